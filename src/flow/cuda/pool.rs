//! The device memory that the engines of one GPU share, within a limit.
//!
//! An engine borrows one block for one batch. When memory is short, the engines take turns.

use std::sync::{Arc, Condvar, Mutex, MutexGuard, PoisonError};

use cudarc::driver::sys::CUresult;
use cudarc::driver::{DriverError, result};

use super::CudaError;
use super::device::Device;
use crate::sync::lock;

/// With the context, this keeps a process under 4 GB.
const DEFAULT_LIMIT: usize = 3 << 30;
/// Left to the driver, which allocates while it launches kernels.
const MARGIN: usize = 32 << 20;
const ALIGNMENT: usize = 256;

/// The bytes of a block that holds buffers of these lengths.
pub fn block_bytes(lengths: &[usize]) -> usize {
    lengths.iter().map(|length| length.next_multiple_of(ALIGNMENT)).sum()
}

struct Block {
    device: Arc<Device>,
    address: u64,
    bytes: usize,
}

impl Block {
    /// `None` if the GPU has no room.
    fn allocate(device: &Arc<Device>, bytes: usize) -> Result<Option<Self>, CudaError> {
        // SAFETY: the memory is reached only by kernels and copies, never through a reference.
        match unsafe { result::malloc_sync(bytes.max(1)) } {
            Err(DriverError(CUresult::CUDA_ERROR_OUT_OF_MEMORY)) => Ok(None),
            answer => {
                let address = device.check("allocating memory", answer)?;
                Ok(Some(Self { device: device.clone(), address, bytes }))
            }
        }
    }
}

impl Drop for Block {
    fn drop(&mut self) {
        // A context that cannot free has failed, and the call that found that out has said so.
        if self.device.bind().is_ok() {
            // SAFETY: the address is from `malloc_sync`, and freeing waits for all queued work.
            let _ = unsafe { result::free_sync(self.address) };
        }
    }
}

struct State {
    idle: Vec<Block>,
    lent: usize,
    /// The limit, or less when other programs left less at the last look.
    available: usize,
}

pub struct Pool {
    device: Arc<Device>,
    state: Mutex<State>,
    returned: Condvar,
}

impl Pool {
    pub fn new(device: Arc<Device>) -> Self {
        let available = device.options.memory.unwrap_or(DEFAULT_LIMIT);
        let state = Mutex::new(State { idle: Vec::new(), lent: 0, available });
        Self { device, state, returned: Condvar::new() }
    }

    fn state(&self) -> MutexGuard<'_, State> {
        lock(&self.state)
    }

    /// The bytes that all engines together should plan for.
    pub fn available(&self) -> usize {
        self.state().available
    }

    /// Buffers of these lengths, or `None` if they do not fit although nothing else is lent.
    /// Only with `indivisible` may they exceed the default limit.
    pub fn borrow(
        &self,
        lengths: &[usize],
        indivisible: bool,
    ) -> Result<Option<Loan<'_>>, CudaError> {
        let bytes = block_bytes(lengths);
        let default = DEFAULT_LIMIT.max(if indivisible { bytes } else { 0 });
        let limit = self.device.options.memory.unwrap_or(default);
        let mut state = self.state();
        loop {
            let (free, _) = self.device.check("reading the free memory", result::mem_get_info())?;
            let idle: usize = state.idle.iter().map(|block| block.bytes).sum();
            state.available = limit.min((state.lent + idle + free).saturating_sub(MARGIN));
            // A block left by one huge frame would keep all other engines waiting.
            let sizes = bytes..=(2 * bytes).max(limit / 3);
            if let Some(i) = state.idle.iter().position(|block| sizes.contains(&block.bytes)) {
                let block = state.idle.swap_remove(i);
                return Ok(Some(self.lend(&mut state, vec![block], lengths)));
            }
            state.idle.clear();
            let room = state.available.saturating_sub(state.lent);
            if bytes <= room {
                // The next batch may have a few more frames.
                match self.allocate(lengths, room.min(bytes + bytes / 8))? {
                    Some(blocks) => return Ok(Some(self.lend(&mut state, blocks, lengths))),
                    None => state.available = state.lent + bytes / 2,
                }
            }
            if state.lent == 0 {
                return Ok(None);
            }
            state = self.returned.wait(state).unwrap_or_else(PoisonError::into_inner);
        }
    }

    fn allocate(&self, lengths: &[usize], bytes: usize) -> Result<Option<Vec<Block>>, CudaError> {
        let blocks = if self.device.options.separate_buffers { lengths } else { &[bytes] };
        blocks.iter().map(|&bytes| Block::allocate(&self.device, bytes)).collect()
    }

    fn lend(&self, state: &mut State, blocks: Vec<Block>, lengths: &[usize]) -> Loan<'_> {
        state.lent += blocks.iter().map(|block| block.bytes).sum::<usize>();
        let addresses = match &blocks[..] {
            [block] => (0..lengths.len())
                .map(|i| block.address + block_bytes(&lengths[..i]) as u64)
                .collect(),
            blocks => blocks.iter().map(|block| block.address).collect(),
        };
        Loan { pool: self, blocks, addresses }
    }

    /// Frees the blocks that no engine is using.
    pub fn trim(&self) {
        self.state().idle.clear();
    }
}

/// Borrowed buffers. No work on them may be queued when the loan ends.
pub struct Loan<'a> {
    pool: &'a Pool,
    blocks: Vec<Block>,
    pub addresses: Vec<u64>,
}

impl Drop for Loan<'_> {
    fn drop(&mut self) {
        let mut state = self.pool.state();
        state.lent -= self.blocks.iter().map(|block| block.bytes).sum::<usize>();
        if !self.pool.device.options.separate_buffers {
            state.idle.append(&mut self.blocks);
        }
        self.blocks.clear();
        self.pool.returned.notify_all();
    }
}
