//! One engine's queue of copies and launches, each of them checked.

use std::sync::Arc;

use bytemuck::Pod;
use cudarc::driver::sys::CUevent_flags;
use cudarc::driver::{self, CudaEvent, result};

use super::CudaResult;
use super::arena::Address;
use super::context::{GpuContext, Kernel};
use super::permits::Permit;
use crate::flow::{Cancel, Result, Size};

/// The shape of a launch.
#[derive(Clone, Copy)]
pub struct Grid {
    pub blocks: [usize; 3],
    pub threads: [usize; 2],
    pub shared_memory: usize,
}

impl Grid {
    /// Blocks of one row of threads.
    pub fn new(blocks: [usize; 3], threads: usize) -> Self {
        Self { blocks, threads: [threads, 1], shared_memory: 0 }
    }

    /// One thread for each pixel of `count` images.
    pub fn pixels(size: Size, count: usize) -> Self {
        let blocks = [size.width.div_ceil(32), size.height.div_ceil(8), count];
        Self { blocks, threads: [32, 8], shared_memory: 0 }
    }
}

/// Host memory that the GPU copies to and from while the host goes on.
pub struct PinnedMemory {
    context: Arc<GpuContext>,
    start: *mut u8,
    length: usize,
}

// SAFETY: the memory belongs to this value alone, and the driver frees it from any thread.
unsafe impl Send for PinnedMemory {}

impl PinnedMemory {
    pub fn new(context: &Arc<GpuContext>, length: usize) -> CudaResult<Self> {
        // SAFETY: the memory is zeroed before any reference to it exists.
        let start = unsafe {
            let start = result::malloc_host(length, 0);
            let start = context.check("allocating pinned host memory", start)?.cast::<u8>();
            start.write_bytes(0, length);
            start
        };
        Ok(Self { context: context.clone(), start, length })
    }

    /// The memory, which is aligned to a page.
    pub fn bytes(&mut self) -> &mut [u8] {
        // SAFETY: `start` points to `length` initialised bytes that only this value reaches.
        unsafe { std::slice::from_raw_parts_mut(self.start, self.length) }
    }
}

impl Drop for PinnedMemory {
    fn drop(&mut self) {
        if self.context.bind().is_ok() {
            // SAFETY: the pointer is from `malloc_host`, and freeing waits for all queued work.
            let _ = unsafe { result::free_host(self.start.cast()) };
        }
    }
}

/// The calling thread must be [bound](GpuContext::bind) to the stream's device.
pub struct CudaStream {
    pub context: Arc<GpuContext>,
    queue: Arc<driver::CudaStream>,
    /// Waiting for this event sleeps, where waiting for the stream would spin on a core.
    reached: CudaEvent,
    /// The kernels launched since the last wait, to be named if one of them fails.
    running: Vec<&'static str>,
    permit: Option<Permit>,
    /// The token of the engine's current call, which every launch checks.
    pub cancel: Cancel,
}

impl CudaStream {
    pub fn new(context: Arc<GpuContext>) -> CudaResult<Self> {
        let queue = context.check("creating a stream", context.cuda.new_stream())?;
        Self::around(context, queue)
    }

    /// A stream whose short kernels go before the waiting blocks of all ordinary streams.
    pub fn urgent(context: Arc<GpuContext>) -> CudaResult<Self> {
        let queue =
            context.check("creating a stream", context.cuda.new_stream_with_priority(-1))?;
        Self::around(context, queue)
    }

    fn around(context: Arc<GpuContext>, queue: Arc<driver::CudaStream>) -> CudaResult<Self> {
        let reached = context.cuda.new_event(Some(CUevent_flags::CU_EVENT_BLOCKING_SYNC));
        let reached = context.check("creating an event", reached)?;
        let cancel = Cancel::default();
        Ok(Self { context, queue, reached, running: Vec::new(), permit: None, cancel })
    }

    /// The driver's handle, for a library that queues work of its own.
    pub fn handle(&self) -> usize {
        self.queue.cu_stream().expose_provenance()
    }

    /// Queues a kernel, unless the call was cancelled.
    pub fn launch<A>(&mut self, kernel: &Kernel<A>, grid: Grid, mut arguments: A) -> Result<()> {
        self.cancel.check()?;
        let [x, y, z] = grid.blocks.map(|n| n as u32);
        let [across, down] = grid.threads.map(|n| n as u32);
        // SAFETY: the driver copies one parameter, whose size was checked against `A` when the
        // kernel was loaded. Arguments hold only device addresses, so no host memory is touched.
        let launched = unsafe {
            result::launch_kernel(
                kernel.function.cu_function(),
                (x, y, z),
                (across, down, 1),
                grid.shared_memory as u32,
                self.queue.cu_stream(),
                &mut [(&raw mut arguments).cast()],
            )
        };
        if !self.running.contains(&kernel.name) {
            self.running.push(kernel.name);
        }
        Ok(self.context.check(format_args!("launching kernel {}", kernel.name), launched)?)
    }

    /// How many blocks of this `grid` a multiprocessor can run at once.
    pub fn occupancy<A>(&self, kernel: &Kernel<A>, grid: Grid) -> CudaResult<usize> {
        let (threads, bytes) = ((grid.threads[0] * grid.threads[1]) as u32, grid.shared_memory);
        let each =
            kernel.function.occupancy_max_active_blocks_per_multiprocessor(threads, bytes, None);
        let each = self.context.check(format_args!("planning kernel {}", kernel.name), each)?;
        Ok(each.max(1) as usize)
    }

    /// Allows launches with teams of up to `blocks` blocks until the next [`wait`](Self::wait).
    pub fn admit_teams(&mut self, blocks: usize) -> CudaResult<()> {
        if self.permit.as_ref().is_some_and(|permit| permit.blocks < blocks) {
            self.wait()?;
        }
        self.permit.get_or_insert_with(|| Permit::take(&self.context.info, blocks));
        Ok(())
    }

    /// Queues the zeroing of `count` values.
    pub fn clear<T>(&mut self, start: Address<T>, count: usize) -> CudaResult<()> {
        let (bytes, queue) = (count * size_of::<T>(), self.queue.cu_stream());
        // SAFETY: only device memory is written, and the driver checks the range.
        let cleared = unsafe { result::memset_d8_async(start.0, 0, bytes, queue) };
        self.context.check("clearing memory", cleared)
    }

    /// Queues a copy to the device.
    ///
    /// # Safety
    /// Pinned `values` must stay alive and unchanged until the next [`wait`](Self::wait).
    pub unsafe fn upload<T: Pod>(&mut self, values: &[T], to: Address<T>) -> CudaResult<()> {
        // SAFETY: the caller keeps `values` for as long as the copy may read them.
        let queued = unsafe { result::memcpy_htod_async(to.0, values, self.queue.cu_stream()) };
        self.context.check("copying to the GPU", queued)
    }

    /// Queues a copy of a few values from the heap to the device.
    #[expect(clippy::ptr_arg, reason = "a slice could lie in pinned memory")]
    pub fn upload_table<T: Pod>(&mut self, values: &Vec<T>, to: Address<T>) -> CudaResult<()> {
        // SAFETY: the driver has read memory that is not pinned by the time the call returns.
        unsafe { self.upload(values, to) }
    }

    /// Copies from the device once all queued work is done.
    pub fn download<T: Pod>(&mut self, from: Address<T>, values: &mut [T]) -> CudaResult<()> {
        // SAFETY: any bytes are a valid `T`, and `values` stays borrowed until the copy has ended.
        let queued = unsafe { result::memcpy_dtoh_async(values, from.0, self.queue.cu_stream()) };
        self.wait()?;
        self.context.check("copying from the GPU", queued)
    }

    /// Waits for all queued work.
    pub fn wait(&mut self) -> CudaResult<()> {
        let done = self.reached.record(&self.queue).and_then(|()| self.reached.synchronize());
        self.permit = None;
        let kernels = std::mem::take(&mut self.running);
        match done {
            Ok(()) => Ok(()),
            Err(_) if kernels.is_empty() => self.context.check("waiting for a copy", done),
            Err(_) => self.context.check(format!("running {}", kernels.join(" or ")), done),
        }
    }
}
