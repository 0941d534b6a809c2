//! A GPU's context, and its kernels loaded from the embedded PTX.

use std::marker::PhantomData;
use std::sync::Arc;

use cudarc::driver::sys::{CUdevice_attribute, CUfunction_attribute};
use cudarc::driver::{CudaContext, CudaFunction, CudaModule, DriverError};

use super::{CudaError, CudaResult, GpuInfo, GpuOptions};

/// The shared memory that a block may have on every GPU, in bytes.
const BASELINE_SHARED_MEMORY: usize = 48 << 10;

/// The context that all engines of one GPU share.
pub struct GpuContext {
    pub cuda: Arc<CudaContext>,
    pub info: GpuInfo,
    pub options: GpuOptions,
}

impl GpuContext {
    pub fn open(info: GpuInfo, options: GpuOptions) -> CudaResult<Self> {
        match CudaContext::new(info.ordinal) {
            Ok(cuda) => Ok(Self { cuda, info, options }),
            Err(source) => Err(CudaError::call("creating the context", &info, source)),
        }
    }

    /// Gives a driver's failure the name of the `operation` and of this GPU.
    pub fn check<T>(
        &self,
        operation: impl std::fmt::Display,
        result: Result<T, DriverError>,
    ) -> CudaResult<T> {
        result.map_err(|source| CudaError::call(operation, &self.info, source))
    }

    /// Makes this the GPU that the calling thread talks to.
    pub fn bind(&self) -> CudaResult<()> {
        self.check("selecting the context", self.cuda.bind_to_thread())
    }

    /// The most shared memory that one block may ask for, in bytes.
    pub fn shared_memory(&self) -> CudaResult<usize> {
        let limit = CUdevice_attribute::CU_DEVICE_ATTRIBUTE_MAX_SHARED_MEMORY_PER_BLOCK_OPTIN;
        let bytes = self.check("reading the limits", self.cuda.attribute(limit))?;
        let allowed = self.options.shared_memory.unwrap_or(usize::MAX);
        Ok(allowed.min(bytes as usize).max(BASELINE_SHARED_MEMORY))
    }

    /// Has the driver compile `ptx`, which holds the kernels for `purpose`.
    pub fn load(&self, purpose: &str, ptx: &'static str) -> CudaResult<Module<'_>> {
        let loaded = self.cuda.load_module(ptx.into());
        let loaded = self.check(format_args!("loading the {purpose} kernels"), loaded)?;
        Ok(Module { context: self, loaded, ptx })
    }
}

/// The kernels of one PTX file.
pub struct Module<'a> {
    context: &'a GpuContext,
    loaded: Arc<CudaModule>,
    ptx: &'static str,
}

impl Module<'_> {
    /// The kernel `name`, whose one parameter has the layout of `A`.
    pub fn kernel<A>(&self, name: &'static str) -> CudaResult<Kernel<A>> {
        let parameter = format!(" {name}_param_0[{}]", size_of::<A>());
        assert!(self.ptx.contains(&parameter), "the arguments of {name} differ from its PTX");
        let function = self.loaded.load_function(name);
        let function = self.context.check(format_args!("loading kernel {name}"), function)?;
        Ok(Kernel { name, function, arguments: PhantomData })
    }

    /// Like [`kernel`](Self::kernel), for launches with up to `bytes` of dynamic shared memory.
    pub fn kernel_with_shared_memory<A>(
        &self,
        name: &'static str,
        bytes: usize,
    ) -> CudaResult<Kernel<A>> {
        let kernel = self.kernel(name)?;
        if bytes > BASELINE_SHARED_MEMORY {
            let limit = CUfunction_attribute::CU_FUNC_ATTRIBUTE_MAX_DYNAMIC_SHARED_SIZE_BYTES;
            let raised = kernel.function.set_attribute(limit, bytes as i32);
            self.context.check(format_args!("giving shared memory to kernel {name}"), raised)?;
        }
        Ok(kernel)
    }
}

/// A loaded kernel whose parameter has the size of `A`.
pub struct Kernel<A> {
    pub name: &'static str,
    pub function: CudaFunction,
    arguments: PhantomData<fn(A)>,
}
