//! TV-L1: builds each frame's pyramid, and solves it level by level.

mod level;

use std::sync::Arc;

use self::level::{Level, LevelSolver, Scratch};
use super::CudaError;
use super::arena::{Address, Arena, Stack};
use super::device::{Device, Kernel};
use super::engine::{Algorithm, Batch, Shape};
use super::field::{FieldKernels, FlowStack};
use super::stream::{Grid, Stream};
use crate::flow::{FlowError, Size, Tvl1Params};

#[repr(C)]
struct Base {
    frames: Stack<u8>,
    to: Stack<f32>,
}

#[repr(C)]
struct Shrink {
    from: Stack<f32>,
    to: Stack<f32>,
    ratio: f32,
}

pub struct Tvl1 {
    params: Tvl1Params,
    field: Arc<FieldKernels>,
    base: Kernel<Base>,
    shrink: Kernel<Shrink>,
    solver: LevelSolver,
}

pub struct Buffers {
    /// From the full size down.
    pyramid: Vec<Stack<f32>>,
    /// For the even and the odd levels.
    flows: [Address<[f32; 2]>; 2],
    scratch: Scratch,
}

/// The room of an image with the border that `kernels/tvl1/pyramid.cuh` describes.
fn bordered(size: Size) -> Size {
    Size::new(size.width.max(4) + 2, size.height.max(4) + 2)
}

impl Tvl1 {
    pub fn load(
        device: &Device,
        field: Arc<FieldKernels>,
        params: Tvl1Params,
    ) -> Result<Self, CudaError> {
        let module = device.load("TV-L1", include_str!("../../../kernels/ptx/tvl1.ptx"))?;
        Ok(Self {
            params,
            field,
            base: module.kernel("tvl1_base")?,
            shrink: module.kernel("tvl1_shrink")?,
            solver: LevelSolver::load(device, &module)?,
        })
    }

    fn build_pyramid(
        &self,
        stream: &mut Stream,
        batch: &Batch,
        pyramid: &[Stack<f32>],
    ) -> Result<(), FlowError> {
        let grid = |to: Stack<f32>| Grid::pixels(bordered(to.size()), batch.shape.frames);
        stream.launch(
            &self.base,
            grid(pyramid[0]),
            Base { frames: batch.frames, to: pyramid[0] },
        )?;
        let ratio = self.params.level_ratio();
        for (&from, &to) in pyramid.iter().zip(&pyramid[1..]) {
            stream.launch(&self.shrink, grid(to), Shrink { from, to, ratio })?;
        }
        Ok(())
    }
}

impl Algorithm for Tvl1 {
    type Buffers = Buffers;

    fn reserve(&self, arena: &mut Arena, shape: Shape) -> Buffers {
        let sizes = self.params.levels(shape.size);
        let images = |&size: &Size| {
            let room = bordered(size);
            let first = arena.take(room.area() * shape.frames);
            Stack::within(first.skip(room.width + 1), size, room)
        };
        Buffers {
            pyramid: sizes.iter().map(images).collect(),
            flows: [0, 1].map(|i| arena.take(sizes.get(i).map_or(0, |s| s.area()) * shape.pairs)),
            scratch: self.solver.reserve(arena, &sizes, shape.pairs),
        }
    }

    fn solve(
        &self,
        stream: &mut Stream,
        batch: &Batch,
        buffers: &Buffers,
    ) -> Result<FlowStack, FlowError> {
        let pairs = batch.shape.pairs;
        self.build_pyramid(stream, batch, &buffers.pyramid)?;
        let mut coarser = None;
        for (i, &images) in buffers.pyramid.iter().enumerate().rev() {
            let flow = Stack::new(buffers.flows[i % 2], images.size());
            self.field.start_level(stream, coarser, flow, self.params.level_ratio(), pairs)?;
            let level = Level::new(&self.params, images, flow, batch.pairs);
            self.solver.solve(stream, level, &buffers.scratch, pairs)?;
            coarser = Some(flow);
        }
        Ok(coarser.expect("level 0 always exists"))
    }
}
