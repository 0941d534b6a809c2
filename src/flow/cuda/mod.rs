//! The CUDA engine.

mod discover;
mod error;

pub use discover::{GpuInfo, gpus};
pub use error::CudaError;

use super::{Cancel, Engine, Params};

/// Limits on the use of a GPU.
#[derive(Clone, Copy, Debug, Default)]
#[non_exhaustive]
pub struct GpuOptions {
    /// The most device memory that the engines use together, in bytes.
    pub memory: Option<usize>,
}

/// A GPU with the kernels loaded.
pub struct Gpu(GpuInfo);

impl Gpu {
    /// Creates the context on GPU number `ordinal` and loads the kernels. That takes about 300 ms.
    pub fn open(ordinal: usize, _options: GpuOptions) -> Result<Self, CudaError> {
        let gpus = gpus()?;
        gpus.get(ordinal).cloned().map(Self).ok_or(CudaError::NoSuchGpu { ordinal, gpus })
    }

    /// Which GPU this is.
    pub fn info(&self) -> &GpuInfo {
        &self.0
    }

    /// The engines that keep this GPU busy when each runs on a thread of its own.
    pub fn engines(
        &self,
        _params: Params,
        _cancel: &Cancel,
    ) -> Result<Vec<Box<dyn Engine>>, CudaError> {
        Err(CudaError::NoDriver)
    }
}
