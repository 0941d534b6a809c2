//! The kernels of `kernels/field.cu`: operations on flow that do not depend on the algorithm.

use super::CudaError;
use super::arena::{Address, Stack};
use super::device::{Device, Kernel};
use super::stream::{Grid, Stream};
use crate::flow::{FieldKind, FlowError};

/// Flow fields, as `[u, v]` at each pixel.
pub type FlowStack = Stack<[f32; 2]>;

#[repr(C)]
struct EnlargeFlow {
    from: FlowStack,
    to: FlowStack,
    ratios: [f32; 2],
    factor: f32,
}

#[repr(C)]
struct SplitFlow {
    flow: FlowStack,
    planes: Stack<f32>,
}

#[repr(C)]
struct QuantiseFlow {
    flow: FlowStack,
    planes: Stack<u8>,
    bound: f32,
}

pub struct FieldKernels {
    enlarge: Kernel<EnlargeFlow>,
    split: Kernel<SplitFlow>,
    quantise: Kernel<QuantiseFlow>,
}

impl FieldKernels {
    pub fn load(device: &Device) -> Result<Self, CudaError> {
        let module = device.load("field", include_str!("../../../kernels/ptx/field.ptx"))?;
        Ok(Self {
            enlarge: module.kernel("enlarge_flow")?,
            split: module.kernel("split_flow")?,
            quantise: module.kernel("quantise_flow")?,
        })
    }

    /// Fills `to` with the flow that a level starts from: that of the `coarser` level, enlarged
    /// and `factor` times as long, or else zero.
    pub fn start_level(
        &self,
        stream: &mut Stream,
        coarser: Option<FlowStack>,
        to: FlowStack,
        factor: f32,
        pairs: usize,
    ) -> Result<(), FlowError> {
        let Some(from) = coarser else {
            return Ok(stream.clear(to.samples, to.size().area() * pairs)?);
        };
        let ratios = from.size().ratios_to(to.size()).into();
        let arguments = EnlargeFlow { from, to, ratios, factor };
        stream.launch(&self.enlarge, Grid::pixels(to.size(), pairs), arguments)
    }

    /// Writes two planes per pair to `to`, with the samples of `kind`.
    pub fn export(
        &self,
        stream: &mut Stream,
        flow: FlowStack,
        to: Address<u8>,
        kind: FieldKind,
        pairs: usize,
    ) -> Result<(), FlowError> {
        let grid = Grid::pixels(flow.size(), pairs);
        match kind {
            FieldKind::Float => {
                let planes = Stack::new(to.cast(), flow.size());
                stream.launch(&self.split, grid, SplitFlow { flow, planes })
            }
            FieldKind::Bytes { bound } => {
                let planes = Stack::new(to, flow.size());
                stream.launch(&self.quantise, grid, QuantiseFlow { flow, planes, bound })
            }
        }
    }
}
