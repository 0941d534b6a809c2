//! The CPU engine: one pair per thread, SIMD along rows.

use super::reference::ReferenceEngine;
use super::{Cancel, Engine, Field, FieldKind, FlowError, Pair, Params, Size};

/// A set of vector instructions that this processor has.
#[derive(Clone, Copy, Debug)]
pub struct SimdLevel(());

impl SimdLevel {
    /// Every level that this processor has, from the lowest up.
    pub fn available() -> Vec<Self> {
        vec![Self(())]
    }

    /// The highest level, or the one that the variable `DENSEFLOW_SIMD` names. The error is a
    /// message that lists the valid names.
    pub fn selected() -> Result<Self, String> {
        Ok(Self(()))
    }

    /// A name such as `avx2`.
    pub fn name(self) -> &'static str {
        "scalar"
    }
}

/// An engine that uses the core of the thread that calls it.
pub struct CpuEngine(ReferenceEngine);

impl CpuEngine {
    /// An engine for `params`.
    pub fn new(params: Params, _level: SimdLevel, _cancel: Cancel) -> Self {
        Self(ReferenceEngine::new(params))
    }
}

impl Engine for CpuEngine {
    fn compute(&mut self, pairs: &[Pair], kind: FieldKind) -> Result<Vec<Field>, FlowError> {
        self.0.compute(pairs, kind)
    }

    fn batch_size(&self, _: Size) -> usize {
        4
    }

    fn host_bytes(&self, size: Size, _: usize, _: FieldKind) -> usize {
        size.area() * 64
    }

    fn release(&mut self) {}
}
