//! Opens the devices that a [`Device`] stands for.

use std::num::NonZeroUsize;
use std::sync::atomic::{AtomicUsize, Ordering};
use std::sync::{Mutex, PoisonError};
use std::thread;

use super::Device;
use crate::flow::cpu::{CpuEngine, SimdLevel};
use crate::flow::cuda::{self, CudaError, Gpu, GpuInfo, GpuOptions};
use crate::flow::{
    Cancel, Engine, Field, FieldKind, FlowError, Method, Pair, Params, Size, WarpedEngine,
};
use crate::sync::lock;
use crate::text::counted;
use crate::{Error, Resources};

/// The engines that keep the chosen devices busy. Opening a GPU takes a few tenths of a second,
/// so keep these for as long as there is work.
pub struct Engines {
    engines: Vec<Mutex<Box<dyn Engine>>>,
    device: String,
    gpus: usize,
    notices: Vec<String>,
}

type OpenGpu = (GpuInfo, Vec<Box<dyn Engine>>);

impl Engines {
    /// Engines for `method`, or for plain [`Params`], on the devices of `resources`. They stop when
    /// `cancel` is used.
    pub fn open(
        method: impl Into<Method>,
        resources: &Resources,
        cancel: &Cancel,
    ) -> Result<Self, Error> {
        let Method { params, warp } = method.into();
        params.validate().map_err(|error| Error::Usage(error.to_string()))?;
        let plain = Self::plain(params, resources, cancel)?;
        Ok(if warp { plain.warped(resources.thread_count(), cancel) } else { plain })
    }

    fn warped(mut self, threads: usize, cancel: &Cancel) -> Self {
        let each = NonZeroUsize::new(threads.div_ceil(self.count())).unwrap_or(NonZeroUsize::MIN);
        let wrap = |plain: Mutex<_>| {
            let plain = plain.into_inner().unwrap_or_else(PoisonError::into_inner);
            Mutex::new(Box::new(WarpedEngine::new(plain, each, cancel.clone())) as Box<dyn Engine>)
        };
        self.engines = self.engines.into_iter().map(wrap).collect();
        self
    }

    fn plain(params: Params, resources: &Resources, cancel: &Cancel) -> Result<Self, Error> {
        let ordinals = match &resources.device {
            Device::Cpu => return Self::on_cpu(params, resources, cancel),
            Device::AutoOne(ordinal) => Ok(vec![*ordinal]),
            Device::Cuda(ordinals) if !ordinals.is_empty() => Ok(ordinals.clone()),
            Device::Auto | Device::Cuda(_) => cuda::gpus().map(|all| (0..all.len()).collect()),
        };
        let (gpus, mut errors) = match ordinals {
            Ok(ordinals) => open_gpus(&ordinals, params, resources, cancel),
            Err(error) => (Vec::new(), vec![error]),
        };
        match (&resources.device, errors.first()) {
            (Device::Cuda(_), Some(_)) => Err(errors.swap_remove(0).into()),
            (Device::AutoOne(_), Some(error @ CudaError::NoSuchGpu { .. })) => {
                Err(Error::Usage(format!("{error}. Use -d 0, or --device cpu")))
            }
            (Device::AutoOne(ordinal @ 1..), Some(CudaError::NoDriver | CudaError::NoGpu(_))) => {
                let why = &errors[0];
                Err(Error::Usage(format!("there is no GPU {ordinal}: {why}. Or use --device cpu")))
            }
            (_, Some(error)) if gpus.is_empty() => {
                let notices = vec![format!("using the CPU, because {error}")];
                Ok(Self { notices, ..Self::on_cpu(params, resources, cancel)? })
            }
            _ => Ok(Self {
                device: describe(&gpus),
                gpus: gpus.len(),
                notices: errors.iter().map(|error| format!("leaving out a GPU: {error}")).collect(),
                engines: gpus
                    .into_iter()
                    .flat_map(|(_, engines)| engines)
                    .map(Mutex::new)
                    .collect(),
            }),
        }
    }

    fn on_cpu(params: Params, resources: &Resources, cancel: &Cancel) -> Result<Self, Error> {
        let simd = SimdLevel::selected().map_err(Error::Usage)?;
        let threads = resources.thread_count();
        let engine = || Box::new(CpuEngine::new(params, simd, cancel.clone())) as Box<dyn Engine>;
        Ok(Self {
            engines: std::iter::repeat_with(engine).take(threads).map(Mutex::new).collect(),
            device: format!("cpu ({}, {})", counted(threads, "thread"), simd.name()),
            gpus: 0,
            notices: Vec::new(),
        })
    }

    /// The devices in words, such as `cuda:0 (NVIDIA H100)`.
    pub fn device(&self) -> &str {
        &self.device
    }

    /// Why a GPU is not used, if one is not.
    pub fn notices(&self) -> &[String] {
        &self.notices
    }

    /// The flow of each pair, in order, computed on all engines. The frames must have one size.
    pub fn compute(&self, pairs: &[Pair], kind: FieldKind) -> Result<Vec<Field>, FlowError> {
        let Some(first) = pairs.first() else {
            return Ok(Vec::new());
        };
        let length = self.batch_size(first.a.size()).min(pairs.len().div_ceil(self.count()));
        let batches: Vec<_> = pairs.chunks(length).collect();
        let results = Mutex::new(vec![Vec::new(); batches.len()]);
        self.share(batches.len(), |engine, index| {
            let fields = engine.compute(batches[index], kind)?;
            lock(&results)[index] = fields;
            Ok(())
        })?;
        Ok(lock(&results).drain(..).flatten().collect())
    }

    /// Does `work` for each number below `count`, on the engine that is free first.
    pub(crate) fn share(
        &self,
        count: usize,
        work: impl Fn(&mut dyn Engine, usize) -> Result<(), FlowError> + Sync,
    ) -> Result<(), FlowError> {
        let next = AtomicUsize::new(0);
        let engines = &self.engines[..count.min(self.count())];
        let results = on_threads(engines, |engine| {
            let mut engine = lock(engine);
            let indices = std::iter::repeat_with(|| next.fetch_add(1, Ordering::Relaxed));
            indices.take_while(|&index| index < count).try_for_each(|i| work(engine.as_mut(), i))
        });
        results.into_iter().collect()
    }

    pub(crate) fn batch_size(&self, size: Size) -> usize {
        lock(&self.engines[0]).batch_size(size).max(1)
    }

    pub(crate) fn count(&self) -> usize {
        self.engines.len()
    }

    pub(crate) fn gpus(&self) -> usize {
        self.gpus
    }

    pub(super) fn into_parts(self) -> impl Iterator<Item = Box<dyn Engine>> {
        self.engines.into_iter().map(|e| e.into_inner().unwrap_or_else(PoisonError::into_inner))
    }
}

/// Opens all at once. Returns those that work, and why the others do not.
fn open_gpus(
    ordinals: &[usize],
    params: Params,
    resources: &Resources,
    cancel: &Cancel,
) -> (Vec<OpenGpu>, Vec<CudaError>) {
    let results = on_threads(ordinals, |&ordinal| {
        let sharers = ordinals.iter().filter(|&&other| other == ordinal).count();
        let memory = resources.gpu_memory.map(|bytes| bytes / sharers);
        let gpu = Gpu::open(ordinal, GpuOptions { memory, ..GpuOptions::default() })?;
        Ok((gpu.info().clone(), gpu.engines(params, cancel)?))
    });
    let (mut gpus, mut errors) = (Vec::new(), Vec::new());
    for result in results {
        match result {
            Ok(gpu) => gpus.push(gpu),
            Err(error) => errors.push(error),
        }
    }
    (gpus, errors)
}

fn describe(gpus: &[OpenGpu]) -> String {
    let ordinals: Vec<_> = gpus.iter().map(|(gpu, _)| gpu.ordinal.to_string()).collect();
    let mut names: Vec<_> = gpus.iter().map(|(gpu, _)| gpu.name.as_str()).collect();
    names.dedup();
    format!("cuda:{} ({})", ordinals.join(","), names.join(", "))
}

/// The results of `work` on each item, each on a thread of its own.
pub fn on_threads<T: Send, R: Send>(
    items: impl IntoIterator<Item = T>,
    work: impl Fn(T) -> R + Sync,
) -> Vec<R> {
    thread::scope(|scope| {
        let work = &work;
        let threads: Vec<_> =
            items.into_iter().map(|item| scope.spawn(move || work(item))).collect();
        let results = threads.into_iter().map(|thread| thread.join());
        results.map(|result| result.unwrap_or_else(|p| std::panic::resume_unwind(p))).collect()
    })
}
