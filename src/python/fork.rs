//! What does not survive a fork: the GPU driver, the decoders' locks, and whatever is open.

use std::cell::Cell;
use std::mem::ManuallyDrop;
use std::process;
use std::sync::atomic::{AtomicU32, Ordering};
use std::sync::{PoisonError, RwLockWriteGuard};

use pyo3::{PyResult, pyfunction};

use super::errors::ForkError;
use crate::Device;
use crate::flow::cuda::{self, CudaError, DriverCode};
use crate::fork::CODING;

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
            Err(CudaError::NoGpu(code)) => code == DriverCode::NOT_INITIALIZED,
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

/// Pauses all decoding and encoding, or lets them go on. Python calls this around each fork.
#[pyfunction]
pub fn pause_coding(is_paused: bool) {
    thread_local! {
        static PAUSE: Cell<Option<RwLockWriteGuard<'static, ()>>> = const { Cell::new(None) };
    }
    PAUSE.set(is_paused.then(|| CODING.write().unwrap_or_else(PoisonError::into_inner)));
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
