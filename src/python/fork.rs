//! What does not survive a fork: the GPU driver, the decoders' locks, and whatever is open.

use std::cell::Cell;
use std::mem::ManuallyDrop;
use std::process;
use std::sync::atomic::{AtomicU32, AtomicU64, Ordering};
use std::sync::{PoisonError, RwLockWriteGuard};

use cudarc::driver::sys::CUresult;
use pyo3::{PyResult, pyfunction};

use super::errors::ForkError;
use crate::Device;
use crate::flow::cuda::{self, CudaError, DriverCode};
use crate::input::fork::DECODING;

/// The process in which this module has started the driver, or 0.
static DRIVER_PROCESS: AtomicU32 = AtomicU32::new(0);

/// Fails if `device` may be a GPU and the driver was started before a fork. `auto` would otherwise
/// fall back to the CPU, and blame the driver.
pub fn check_gpu(device: &Device) -> PyResult<()> {
    let owner = DRIVER_PROCESS.load(Ordering::Relaxed);
    let is_forked = match device {
        Device::Cpu => false,
        _ if owner != 0 => owner != process::id(),
        _ => match cuda::gpus() {
            Ok(_) => {
                DRIVER_PROCESS.store(process::id(), Ordering::Relaxed);
                false
            }
            // The driver's answer when another library, such as PyTorch, started it in the parent.
            Err(CudaError::NoGpu(DriverCode(code))) => code == CUresult::CUDA_ERROR_NOT_INITIALIZED,
            Err(_) => false,
        },
    };
    if !is_forked {
        return Ok(());
    }
    Err(ForkError::new_err(
        "this process cannot use the GPU: it was forked from one that had started CUDA. Start \
         workers with \"spawn\", as in DataLoader(..., multiprocessing_context=\"spawn\"), or use \
         device=\"cpu\"",
    ))
}

/// Pauses all decoding between two frames, or lets it go on. Python calls this around each fork.
#[pyfunction]
pub fn pause_decoding(is_paused: bool) {
    thread_local! {
        static PAUSE: Cell<Option<RwLockWriteGuard<'static, ()>>> = const { Cell::new(None) };
    }
    PAUSE.set(is_paused.then(|| DECODING.write().unwrap_or_else(PoisonError::into_inner)));
}

/// A process's number in the upper half, and the number of its calls of `extract` in the lower.
static EXTRACTING: AtomicU64 = AtomicU64::new(0);

/// A call of `extract`. Its encoders are not paused for a fork, and may hold a global lock of
/// OpenCV, which a forked child then never gets.
pub struct Extracting(());

impl Extracting {
    /// Fails in a process that was forked during such a call.
    pub fn begin() -> PyResult<Self> {
        let own = u64::from(process::id()) << 32;
        let begun = EXTRACTING.fetch_update(Ordering::SeqCst, Ordering::SeqCst, |state| {
            let calls = u64::from(state as u32);
            (calls == 0 || state - calls == own).then_some(own + calls + 1)
        });
        begun.map(|_| Self(())).map_err(|_| {
            ForkError::new_err(
                "this process cannot read videos: it was forked while another thread was in \
                 extract. Start workers with \"spawn\", or before that thread",
            )
        })
    }
}

impl Drop for Extracting {
    fn drop(&mut self) {
        EXTRACTING.fetch_sub(1, Ordering::SeqCst);
    }
}

/// A value that only the process that made it may use or drop.
pub struct Unforked<T> {
    value: ManuallyDrop<T>,
    process: u32,
}

impl<T> Unforked<T> {
    pub fn new(value: T) -> Self {
        Self { value: ManuallyDrop::new(value), process: process::id() }
    }

    pub fn get(&self) -> PyResult<&T> {
        (self.process == process::id()).then_some(&*self.value).ok_or_else(|| {
            ForkError::new_err(
                "this video or engine was opened before the process was forked. Open it again in \
                 the process that uses it",
            )
        })
    }
}

impl<T> Drop for Unforked<T> {
    fn drop(&mut self) {
        if self.process == process::id() {
            // SAFETY: this is the value's last use.
            unsafe { ManuallyDrop::drop(&mut self.value) }
        }
    }
}
