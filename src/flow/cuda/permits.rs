//! Keeps blocks that wait for each other from filling a GPU.
//!
//! A TV-L1 launch has at most one team of which only some blocks have started, and those wait for
//! the rest. Permits keep the waiting blocks of all launches fewer than the multiprocessors. So
//! some multiprocessor is always free or will become so, and every team becomes complete.

use std::collections::BTreeMap;
use std::sync::{Condvar, Mutex, PoisonError};

use super::GpuInfo;
use crate::sync::lock;

/// The permits taken on each GPU. Everything in a process shares one context per GPU.
static TAKEN: Mutex<BTreeMap<usize, usize>> = Mutex::new(BTreeMap::new());
static RETURNED: Condvar = Condvar::new();

/// The right to run teams that need up to `blocks` blocks on the chip at once.
pub struct Permit {
    ordinal: usize,
    pub blocks: usize,
}

impl Permit {
    /// Waits until other streams leave enough multiprocessors.
    pub fn take(gpu: &GpuInfo, blocks: usize) -> Self {
        assert!(blocks <= gpu.multiprocessors, "a team of {blocks} blocks cannot run on {gpu}");
        let taken = lock(&TAKEN);
        let full = |taken: &mut BTreeMap<usize, usize>| {
            taken.get(&gpu.ordinal).unwrap_or(&0) + blocks > gpu.multiprocessors
        };
        let mut taken = RETURNED.wait_while(taken, full).unwrap_or_else(PoisonError::into_inner);
        *taken.entry(gpu.ordinal).or_default() += blocks;
        Self { ordinal: gpu.ordinal, blocks }
    }
}

impl Drop for Permit {
    fn drop(&mut self) {
        let mut taken = lock(&TAKEN);
        *taken.entry(self.ordinal).or_default() -= self.blocks;
        RETURNED.notify_all();
    }
}
