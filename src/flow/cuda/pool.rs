//! The device memory that the engines of one GPU share, within a limit.
//!
//! An engine leases one allocation for one batch. When memory is short, the engines take turns.

use std::sync::{Arc, Condvar, Mutex, PoisonError};

use cudarc::driver::result;

use super::CudaResult;
use super::DriverCode;
use super::context::GpuContext;
use crate::sync::lock;

/// Together with the driver's context, this limit keeps a process under 4 GB of device memory.
const DEFAULT_LIMIT: usize = 3 << 30;
/// The free memory that is left to the driver, which allocates while it launches kernels.
const MARGIN: usize = 32 << 20;
const ALIGNMENT: usize = 256;

/// The bytes of an allocation that holds buffers of these lengths.
pub fn allocation_bytes(lengths: &[usize]) -> usize {
    lengths.iter().map(|length| length.next_multiple_of(ALIGNMENT)).sum()
}

struct Allocation {
    context: Arc<GpuContext>,
    address: u64,
    bytes: usize,
}

impl Allocation {
    /// Returns `None` if the GPU is out of memory.
    fn allocate(context: &Arc<GpuContext>, bytes: usize) -> CudaResult<Option<Self>> {
        // SAFETY: the memory is reached only by kernels and copies, never through a reference.
        match unsafe { result::malloc_sync(bytes.max(1)) } {
            Err(error) if DriverCode::of(error) == DriverCode::OUT_OF_MEMORY => Ok(None),
            answer => {
                let address = context.check("allocating memory", answer)?;
                Ok(Some(Self { context: context.clone(), address, bytes }))
            }
        }
    }
}

impl Drop for Allocation {
    fn drop(&mut self) {
        // Freeing fails only in a broken context, which an earlier call has already reported.
        if self.context.bind().is_ok() {
            // SAFETY: the address is from `malloc_sync`, and freeing waits for all queued work.
            let _ = unsafe { result::free_sync(self.address) };
        }
    }
}

struct PoolState {
    idle: Vec<Allocation>,
    lent: usize,
    /// The limit, or less if other programs had left less memory free at the latest lease.
    available: usize,
}

pub struct DeviceMemoryPool {
    context: Arc<GpuContext>,
    state: Mutex<PoolState>,
    returned: Condvar,
}

impl DeviceMemoryPool {
    pub fn new(context: Arc<GpuContext>) -> Self {
        let available = context.options.memory.unwrap_or(DEFAULT_LIMIT);
        let state = Mutex::new(PoolState { idle: Vec::new(), lent: 0, available });
        Self { context, state, returned: Condvar::new() }
    }

    /// The bytes that all engines together should plan for.
    pub fn available(&self) -> usize {
        lock(&self.state).available
    }

    /// Buffers of these lengths, or `None` if they do not fit although nothing else is lent.
    /// Only with `indivisible` may they exceed the default limit.
    pub fn lease(&self, lengths: &[usize], indivisible: bool) -> CudaResult<Option<Lease<'_>>> {
        let bytes = allocation_bytes(lengths);
        let default = DEFAULT_LIMIT.max(if indivisible { bytes } else { 0 });
        let limit = self.context.options.memory.unwrap_or(default);
        let mut state = lock(&self.state);
        loop {
            let (free, _) =
                self.context.check("reading the free memory", result::mem_get_info())?;
            let idle: usize = state.idle.iter().map(|allocation| allocation.bytes).sum();
            state.available = limit.min((state.lent + idle + free).saturating_sub(MARGIN));
            // Reusing a huge frame's allocation for a small batch would keep other engines waiting.
            let sizes = bytes..=(2 * bytes).max(limit / 3);
            if let Some(i) = state.idle.iter().position(|idle| sizes.contains(&idle.bytes)) {
                let allocation = state.idle.swap_remove(i);
                return Ok(Some(self.lend(&mut state, vec![allocation], lengths)));
            }
            state.idle.clear();
            let spare = state.available.saturating_sub(state.lent);
            if bytes <= spare {
                // Allocate an eighth more, since the next batch may have a few more frames.
                match self.allocate(lengths, spare.min(bytes + bytes / 8))? {
                    Some(parts) => {
                        return Ok(Some(self.lend(&mut state, parts, lengths)));
                    }
                    None => state.available = state.lent + bytes / 2,
                }
            }
            if state.lent == 0 {
                return Ok(None);
            }
            state = self.returned.wait(state).unwrap_or_else(PoisonError::into_inner);
        }
    }

    fn allocate(&self, lengths: &[usize], bytes: usize) -> CudaResult<Option<Vec<Allocation>>> {
        let parts = if self.context.options.separate_buffers { lengths } else { &[bytes] };
        parts.iter().map(|&bytes| Allocation::allocate(&self.context, bytes)).collect()
    }

    fn lend(&self, state: &mut PoolState, parts: Vec<Allocation>, lengths: &[usize]) -> Lease<'_> {
        state.lent += parts.iter().map(|allocation| allocation.bytes).sum::<usize>();
        let addresses = match &parts[..] {
            [allocation] => (0..lengths.len())
                .map(|i| allocation.address + allocation_bytes(&lengths[..i]) as u64)
                .collect(),
            parts => parts.iter().map(|allocation| allocation.address).collect(),
        };
        Lease { pool: self, parts, addresses }
    }

    /// Frees the allocations that no engine is using.
    pub fn trim(&self) {
        lock(&self.state).idle.clear();
    }
}

/// Borrowed buffers. No work on them may be queued when the lease is dropped.
pub struct Lease<'a> {
    pool: &'a DeviceMemoryPool,
    /// One allocation for all buffers, or with `separate_buffers` one for each.
    parts: Vec<Allocation>,
    pub addresses: Vec<u64>,
}

impl Drop for Lease<'_> {
    fn drop(&mut self) {
        let mut state = lock(&self.pool.state);
        state.lent -= self.parts.iter().map(|allocation| allocation.bytes).sum::<usize>();
        if !self.pool.context.options.separate_buffers {
            state.idle.append(&mut self.parts);
        }
        self.parts.clear();
        self.pool.returned.notify_all();
    }
}
