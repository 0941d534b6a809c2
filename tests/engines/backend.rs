//! The engines under test.

use denseflow::flow::cpu::{CpuEngine, SimdLevel};
use denseflow::flow::cuda::{Gpu, GpuOptions, gpus};
use denseflow::flow::reference::ReferenceEngine;
use denseflow::flow::{Cancel, Engine, Params};

#[derive(Clone, Copy)]
pub enum Backend {
    Reference,
    Cpu(SimdLevel),
    /// `baseline` is how a Kepler card works, and `tiles_only` how a very small one does.
    Gpu {
        baseline: bool,
        tiles_only: bool,
    },
}

pub fn has_gpu() -> bool {
    gpus().is_ok()
}

impl Backend {
    pub fn all() -> Vec<Self> {
        let cpus = SimdLevel::available().into_iter().map(Self::Cpu);
        [Self::Reference].into_iter().chain(cpus).chain(Self::gpus()).collect()
    }

    pub fn gpus() -> [Self; 4] {
        [(false, false), (true, false), (false, true), (true, true)]
            .map(|(baseline, tiles_only)| Self::Gpu { baseline, tiles_only })
    }

    pub fn name(self) -> String {
        match self {
            Self::Reference => "reference".into(),
            Self::Cpu(level) => format!("cpu_{}", level.name()),
            Self::Gpu { baseline, tiles_only } => {
                let limits = if baseline { "sm30" } else { "native" };
                format!("gpu_{limits}{}", if tiles_only { "_tiles" } else { "" })
            }
        }
    }

    pub fn is_present(self) -> bool {
        !matches!(self, Self::Gpu { .. }) || has_gpu()
    }

    pub fn engine(self, params: Params) -> Box<dyn Engine> {
        match self {
            Self::Reference => Box::new(ReferenceEngine::new(params)),
            Self::Cpu(level) => Box::new(CpuEngine::new(params, level, Cancel::default())),
            Self::Gpu { baseline, tiles_only } => {
                // The context ends with its last user, and takes long to create.
                static KEEP_CONTEXT: std::sync::OnceLock<Gpu> = std::sync::OnceLock::new();
                KEEP_CONTEXT.get_or_init(|| Gpu::open(0, GpuOptions::default()).unwrap());
                let mut options = GpuOptions::default();
                options.baseline = baseline;
                options.tiles_only = tiles_only;
                options.separate_buffers = true;
                let gpu = Gpu::open(0, options).unwrap();
                gpu.engines(params, &Cancel::default()).unwrap().remove(0)
            }
        }
    }
}
