//! GPU failures, each with its cause and its remedy.

use std::path::Path;

use cudarc::driver::DriverError;
use cudarc::driver::sys::CUresult;

use super::GpuInfo;
use crate::flow::{ParamError, Size};

/// The result of work that only the driver can make fail.
pub(super) type CudaResult<T> = Result<T, CudaError>;

/// The driver's answer to a call that failed.
#[derive(Clone, Debug)]
pub struct DriverCode(pub(crate) CUresult);

/// Why a GPU cannot be used, or failed.
#[derive(Clone, Debug, thiserror::Error)]
#[non_exhaustive]
pub enum CudaError {
    /// The driver's library is not installed.
    #[error("no NVIDIA driver was found (libcuda.so.1){}", without_driver())]
    NoDriver,
    /// The driver is there, but gives no GPU.
    #[error("the NVIDIA driver gives no GPU: {}. {}", describe(.0), remedy(.0))]
    NoGpu(DriverCode),
    /// A GPU number past the last one.
    #[error("there is no GPU {ordinal}: this machine has {} ({})", gpus.len(), list(gpus))]
    NoSuchGpu {
        /// The number that was asked for.
        ordinal: usize,
        /// The GPUs that exist.
        gpus: Vec<GpuInfo>,
    },
    /// A parameter is out of its range.
    #[error(transparent)]
    Params(#[from] ParamError),
    /// Not even one pair fits in the GPU's memory.
    #[error(
        "one pair of {size} needs {} MiB on {gpu}, and only {} MiB are available. \
         Raise any --gpu-memory, stop other programs on that GPU, resize the frames, or use --device cpu",
        needed.div_ceil(1 << 20),
        available >> 20
    )]
    OutOfMemory {
        /// The GPU.
        gpu: Box<GpuInfo>,
        /// The frames' size.
        size: Size,
        /// Bytes for one pair.
        needed: usize,
        /// Bytes that are free and within the limit.
        available: usize,
    },
    /// A call of the driver or a kernel failed.
    #[error("{operation} failed on {gpu}: {}. {}", describe(code), remedy(code))]
    Call {
        /// What was being done, with the kernel's name if one was involved.
        operation: String,
        /// The GPU.
        gpu: Box<GpuInfo>,
        /// The driver's answer.
        code: DriverCode,
    },
}

impl CudaError {
    pub(super) fn call(operation: impl ToString, gpu: &GpuInfo, source: DriverError) -> Self {
        Self::Call {
            operation: operation.to_string(),
            gpu: Box::new(gpu.clone()),
            code: DriverCode(source.0),
        }
    }
}

fn without_driver() -> &'static str {
    // Docker and Podman each leave one of these in a container.
    if ["/.dockerenv", "/run/.containerenv"].iter().any(|marker| Path::new(marker).exists()) {
        ": this container was started without --gpus. Use `docker run --gpus all`, on a host with \
         the driver and NVIDIA's container toolkit"
    } else {
        ". Install the driver; no CUDA toolkit is needed"
    }
}

fn list(gpus: &[GpuInfo]) -> String {
    let entries: Vec<_> = gpus.iter().map(|gpu| format!("{}: {}", gpu.ordinal, gpu.name)).collect();
    entries.join(", ")
}

/// The error's constant. Its text would need another call into the driver.
fn describe(error: &DriverCode) -> String {
    format!("{:?}", error.0)
}

fn remedy(error: &DriverCode) -> &'static str {
    use CUresult::*;
    match error.0 {
        CUDA_ERROR_NO_DEVICE | CUDA_ERROR_INVALID_DEVICE => {
            "Check that nvidia-smi lists a GPU and that CUDA_VISIBLE_DEVICES does not hide it"
        }
        CUDA_ERROR_OUT_OF_MEMORY => "Stop other programs on that GPU, or use --device cpu",
        CUDA_ERROR_STUB_LIBRARY => "Take the CUDA toolkit's stubs folder out of LD_LIBRARY_PATH",
        CUDA_ERROR_SYSTEM_DRIVER_MISMATCH | CUDA_ERROR_COMPAT_NOT_SUPPORTED_ON_DEVICE => {
            "The driver's library and its kernel module differ: reboot, or reinstall the driver"
        }
        CUDA_ERROR_INVALID_PTX
        | CUDA_ERROR_UNSUPPORTED_PTX_VERSION
        | CUDA_ERROR_NO_BINARY_FOR_GPU => {
            "The kernels need sm_30 or later and driver 440 or later: update the driver, or use --device cpu"
        }
        CUDA_ERROR_JIT_COMPILER_NOT_FOUND => {
            "Install the driver's PTX compiler (libnvidia-ptxjitcompiler), or use --device cpu"
        }
        CUDA_ERROR_LAUNCH_TIMEOUT => {
            "The display's watchdog stopped a kernel: use a GPU without a display, or resize the frames"
        }
        _ => "Check the GPU with nvidia-smi and `denseflow doctor`, or use --device cpu",
    }
}
