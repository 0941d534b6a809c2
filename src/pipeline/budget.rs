//! The host memory of a run, divided among decoders, samples on their way, and engines.
//!
//! Each part is a [`Pool`] of its own, so no stage can starve the one that would free its memory.

use std::sync::{Arc, Condvar, Mutex, PoisonError};

use super::{Device, TICK, memory};
use crate::flow::{Cancel, Size};
use crate::sync::lock;
use crate::{Format, Resources, Settings};

/// What the pools share without `--memory`, for each GPU or for the CPU.
const DEFAULT_BYTES: usize = 1000 << 20;
/// What the driver holds on the host for each GPU.
const DRIVER_BYTES: usize = 240 << 20;
/// Stacks, the encoders' buffers, and code that is not loaded yet.
const SLACK_BYTES: usize = 32 << 20;
/// The least that a sample is charged. More tiny samples in flight would gain nothing.
const MIN_SAMPLE_BYTES: usize = 192 << 10;
/// The most samples in a run.
const MAX_RUN: usize = 16;

pub struct Budget {
    pub decoders: Arc<Pool>,
    pub samples: Arc<Pool>,
    pub engines: Arc<Pool>,
    /// The limit without what the process held at the start.
    limit: Option<usize>,
    /// The same for the container's limit, which only ever lowers the pools.
    ceiling: Option<usize>,
    /// The pools' parts, in hundredths.
    shares: [usize; 3],
    bytes_per_pixel: usize,
}

impl Budget {
    pub fn new(settings: &Settings, resources: &Resources) -> Self {
        let shrinks = settings.sampling.resize.typical().is_some_and(|size| size.area() < 1 << 19);
        let field = settings.flow.map_or(0, |_| 1 + settings.field_kind().bytes_per_pixel());
        let frame = if settings.storage.format == Format::I3d { 12 } else { 3 };
        let rest = |limit: usize| limit.saturating_sub(memory::resident() + SLACK_BYTES);
        let budget = Self {
            decoders: Arc::default(),
            samples: Arc::default(),
            engines: Arc::default(),
            limit: resources.memory.map(rest),
            ceiling: memory::container_limit().map(rest),
            shares: match settings.flow {
                None => [60, 40, 0],
                // Warped flow holds a batch of float flow between its two passes.
                Some(method) if shrinks && method.warp => [40, 20, 40],
                Some(_) if shrinks => [55, 28, 17],
                Some(_) => [25, 25, 50],
            },
            bytes_per_pixel: field + if settings.rgb { frame } else { 0 },
        };
        // Until the devices are open, one GPU is the guess.
        budget.divide(usize::from(settings.flow.is_some() && resources.device != Device::Cpu));
        budget
    }

    /// Sizes the pools for a run on this many GPUs.
    pub fn divide(&self, gpus: usize) {
        // The allocator holds on to some of what is freed.
        let usable = |limit: usize| limit.saturating_sub(gpus * DRIVER_BYTES) / 10 * 9;
        let total = self.limit.map_or(DEFAULT_BYTES * gpus.max(1), usable);
        let total = total.min(self.ceiling.map_or(usize::MAX, usable));
        for (pool, share) in [&self.decoders, &self.samples, &self.engines].iter().zip(self.shares)
        {
            lock(&pool.level).capacity = total / 100 * share;
        }
    }

    /// What a sample holds at most between its decoder and the disk.
    pub fn sample_bytes(&self, size: Size) -> usize {
        (size.area() * self.bytes_per_pixel).max(MIN_SAMPLE_BYTES)
    }

    /// How many samples of this size can be on their way.
    pub fn samples_in_flight(&self, size: Size) -> usize {
        self.samples.capacity() / self.sample_bytes(size)
    }

    /// Long runs let an engine prepare most frames once; short ones keep every stage supplied.
    pub fn run_length(&self, size: Size) -> usize {
        (self.samples_in_flight(size) / 12).clamp(1, MAX_RUN)
    }
}

/// A number of bytes to borrow from. A lone borrower gets any amount, so work always goes on.
#[derive(Default)]
pub struct Pool {
    level: Mutex<Level>,
    freed: Condvar,
    /// Held while waiting, so that small requests cannot pass a large one for ever.
    turn: Mutex<()>,
}

#[derive(Default)]
struct Level {
    capacity: usize,
    used: usize,
}

impl Level {
    /// Changes a loan, if there is room.
    fn exchange(&mut self, held: usize, wanted: usize) -> bool {
        let others = self.used - held;
        let granted = wanted <= held || others == 0 || others + wanted <= self.capacity;
        if granted {
            self.used = others + wanted;
        }
        granted
    }
}

impl Pool {
    pub fn capacity(&self) -> usize {
        lock(&self.level).capacity
    }

    /// A loan of nothing.
    pub fn empty_loan(self: &Arc<Self>) -> Loan {
        Loan { pool: Arc::clone(self), bytes: 0 }
    }

    /// Waits for `bytes`. Gives nothing once `stop` was used.
    pub fn borrow(self: &Arc<Self>, bytes: usize, stop: &Cancel) -> Option<Loan> {
        let _turn = lock(&self.turn);
        let mut level = lock(&self.level);
        while !stop.is_cancelled() {
            if level.exchange(0, bytes) {
                return Some(Loan { pool: Arc::clone(self), bytes });
            }
            level = self.freed.wait_timeout(level, TICK).unwrap_or_else(PoisonError::into_inner).0;
        }
        None
    }
}

/// Bytes that return to their pool when this is dropped.
pub struct Loan {
    pool: Arc<Pool>,
    bytes: usize,
}

impl Loan {
    pub fn bytes(&self) -> usize {
        self.bytes
    }

    /// Changes the amount, unless that would mean waiting.
    pub fn try_resize(&mut self, bytes: usize) -> bool {
        let granted = lock(&self.pool.level).exchange(self.bytes, bytes);
        if granted && std::mem::replace(&mut self.bytes, bytes) > bytes {
            self.pool.freed.notify_one();
        }
        granted
    }

    /// Moves `bytes` into a loan of their own.
    pub fn split(&mut self, bytes: usize) -> Self {
        self.bytes -= bytes;
        Self { pool: Arc::clone(&self.pool), bytes }
    }
}

impl Drop for Loan {
    fn drop(&mut self) {
        self.try_resize(0);
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn pool(capacity: usize) -> Arc<Pool> {
        Arc::new(Pool { level: Mutex::new(Level { capacity, used: 0 }), ..Pool::default() })
    }

    #[test]
    fn only_a_lone_borrower_exceeds_the_capacity() {
        let pool = pool(10);
        let (mut first, mut second) = (pool.empty_loan(), pool.empty_loan());
        assert!(first.try_resize(25));
        assert!(!second.try_resize(1));
        drop(first.split(19));
        assert!(second.try_resize(4));
        assert!(!second.try_resize(5));
        drop(first);
        assert!(second.try_resize(25));
    }

    #[test]
    fn a_wait_ends_when_the_run_stops() {
        let (pool, stop) = (pool(10), Cancel::default());
        let _all = pool.borrow(10, &stop);
        std::thread::scope(|scope| {
            let waiter = scope.spawn(|| pool.borrow(1, &stop).is_none());
            stop.cancel();
            assert!(waiter.join().unwrap());
        });
    }
}
