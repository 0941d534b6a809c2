//! How much of a run's time each stage needs, and so which of them limits it.

use std::sync::Mutex;
use std::sync::atomic::{AtomicU64, AtomicUsize, Ordering};
use std::time::Instant;

use serde::Serialize;

use crate::flow::LeastTime;
use crate::sync::lock;

/// The seconds for which each stage was busy, on average over the threads that it could use.
#[derive(Clone, Copy, Debug, Default, Serialize)]
#[non_exhaustive]
pub struct Stages {
    /// Reading, decoding and resizing.
    pub decode: f64,
    /// Computing flow, with any transfers.
    pub flow: f64,
    /// Compressing.
    pub encode: f64,
    /// Writing and publishing.
    pub disk: f64,
}

impl Stages {
    /// Each stage's name and seconds, in the pipeline's order.
    pub fn named(&self) -> [(&'static str, f64); 4] {
        [("decode", self.decode), ("flow", self.flow), ("encode", self.encode), ("disk", self.disk)]
    }

    /// The name of the busiest stage.
    pub fn limit(&self) -> &'static str {
        self.named().into_iter().max_by(|a, b| a.1.total_cmp(&b.1)).map_or("", |(name, _)| name)
    }
}

/// How near the flow's kernels came to what the GPUs can do.
#[derive(Clone, Copy, Debug, Serialize)]
#[non_exhaustive]
pub struct GpuUse {
    /// The share of that limit, from 0 to 1.
    pub share: f64,
    /// The limit of this algorithm: `arithmetic` or `memory bandwidth`.
    pub limit: &'static str,
}

impl GpuUse {
    /// For work that needed `least` and took `seconds` on each of so many `gpus`.
    pub(super) fn of(least: Option<LeastTime>, seconds: f64, gpus: usize) -> Option<Self> {
        let available = seconds * gpus as f64;
        least.map(|least| Self { share: least.seconds / available, limit: least.limit })
    }
}

impl std::fmt::Display for GpuUse {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        write!(f, "flow uses {:.0}% of the GPU's {}", 100.0 * self.share, self.limit)
    }
}

/// Adds up the time that any number of threads spend on something.
#[derive(Default)]
pub struct Clock(AtomicU64);

impl Clock {
    pub fn time<T>(&self, work: impl FnOnce() -> T) -> T {
        let started = Instant::now();
        let result = work();
        self.0.fetch_add(started.elapsed().as_nanos() as u64, Ordering::Relaxed);
        result
    }

    fn seconds_each(&self, threads: usize) -> f64 {
        self.0.load(Ordering::Relaxed) as f64 * 1e-9 / threads.max(1) as f64
    }
}

#[derive(Default)]
pub struct Clocks {
    pub decode: Clock,
    pub flow: Clock,
    pub encode: Clock,
    pub disk: Clock,
    threads: usize,
    engines: AtomicUsize,
    gpus: AtomicUsize,
    least: Mutex<Option<LeastTime>>,
}

impl Clocks {
    pub fn new(threads: usize) -> Self {
        Self { threads, ..Self::default() }
    }

    pub fn set_engines(&self, engines: usize, gpus: usize) {
        self.engines.store(engines, Ordering::Relaxed);
        self.gpus.store(gpus, Ordering::Relaxed);
    }

    pub fn add_least_time(&self, more: Option<LeastTime>) {
        LeastTime::add(&mut lock(&self.least), more);
    }

    /// Over a run of so many `seconds`.
    pub fn gpu_use(&self, seconds: f64) -> Option<GpuUse> {
        GpuUse::of(*lock(&self.least), seconds, self.gpus.load(Ordering::Relaxed))
    }

    /// The stages of a run that has done this many videos.
    pub fn stages(&self, videos: usize) -> Stages {
        // One thread at a time reads a video, and one writes it.
        let serial = self.threads.min(videos);
        Stages {
            decode: self.decode.seconds_each(serial),
            flow: self.flow.seconds_each(self.engines.load(Ordering::Relaxed)),
            encode: self.encode.seconds_each(self.threads),
            disk: self.disk.seconds_each(serial),
        }
    }
}
