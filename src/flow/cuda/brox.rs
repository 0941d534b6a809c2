//! Brox: on each level, one warp and then rounds of a linear system and its sweeps.

use super::arena::{Address, Arena, Stack};
use super::context::Kernel;
use super::engine::{Algorithm, BatchShape, GpuBatch};
use super::field::FlowStack;
use super::peak::Demand;
use super::stream::{CudaStream, Grid};
use super::{CudaResult, Gpu};
use crate::flow::params::ResizeTaps;
use crate::flow::{BroxParams, Result, Size};

/// `SYSTEM_PLANES` in `kernels/brox/system.cuh`.
const SYSTEM_PLANES: usize = 7;
/// `TILE` in `kernels/brox/sweep.cuh`.
const TILE: usize = 64;
/// More sweeps in one launch would leave too little of a tile outside its margin.
const SWEEPS_PER_LAUNCH: usize = 5;

#[repr(C)]
struct BroxBase {
    frames: Stack<u8>,
    to: Stack<f32>,
    grey_scale: f32,
}

#[repr(C)]
struct BroxResize<T> {
    from: Stack<T>,
    to: Stack<T>,
    table: Address<f32>,
    taps: i32,
    factor: f32,
}

#[repr(C)]
#[derive(Clone, Copy)]
struct Derivatives {
    images: Stack<f32>,
    first: Stack<[f32; 2]>,
    second: Stack<[f32; 4]>,
}

#[repr(C)]
#[derive(Clone, Copy)]
struct BroxLevel {
    frames: Derivatives,
    pairs: Address<[i32; 2]>,
    flow: FlowStack,
    errors: Stack<[f32; 4]>,
    step: FlowStack,
    system: Stack<f32>,
    half_over_alpha: f32,
    gamma: f32,
    omega: f32,
    epsilon: f32,
}

#[repr(C)]
struct BroxSweeps {
    system: Stack<f32>,
    from: FlowStack,
    to: FlowStack,
    sweeps: i32,
    keep: f32,
}

pub struct CudaBrox {
    params: BroxParams,
    base: Kernel<BroxBase>,
    shrink: Kernel<BroxResize<f32>>,
    enlarge: Kernel<BroxResize<[f32; 2]>>,
    derivatives: [Kernel<Derivatives>; 2],
    warp: Kernel<BroxLevel>,
    system: Kernel<BroxLevel>,
    sweep: Kernel<BroxSweeps>,
    add_step: Kernel<BroxLevel>,
}

/// Apart from the pyramid, each buffer fits the full size and serves every level in turn.
pub struct BroxBuffers {
    /// The levels of every frame, from the full size down.
    pyramid: Vec<Stack<f32>>,
    /// The taps from each level to the next smaller one and back.
    tables: Address<f32>,
    first: Address<[f32; 2]>,
    second: Address<[f32; 4]>,
    /// One flow buffer for the even levels, and one for the odd levels.
    flows: [Address<[f32; 2]>; 2],
    errors: Address<[f32; 4]>,
    steps: [Address<[f32; 2]>; 2],
    system: Address<f32>,
}

fn whole_patches(size: Size) -> Size {
    Size::new(size.width.next_multiple_of(4), size.height.next_multiple_of(4))
}

/// Appends what `BroxResize` in `kernels/brox/images.cuh` reads. Returns where that starts, and the
/// number of taps.
fn append_table(
    tables: &mut Vec<f32>,
    [from, to]: [Size; 2],
    taps: impl Fn(usize, usize) -> ResizeTaps,
) -> (usize, i32) {
    let columns = (0..to.width).map(|x| taps(x, from.width));
    let lines: Vec<_> = columns.chain((0..to.height).map(|y| taps(y, from.height))).collect();
    let (start, most) = (tables.len(), lines.iter().fold(0, |n, line| line.weights.len().max(n)));
    for ResizeTaps { first, weights } in lines {
        tables.push(first as f32);
        tables.extend(weights.into_iter().chain(std::iter::repeat(0.0)).take(most));
    }
    (start, most as i32)
}

impl CudaBrox {
    pub fn load(gpu: &Gpu, params: BroxParams) -> CudaResult<Self> {
        let module = gpu.context.load("Brox", include_str!("../../../kernels/ptx/brox.ptx"))?;
        Ok(Self {
            params,
            base: module.kernel("brox_base")?,
            shrink: module.kernel("brox_shrink")?,
            enlarge: module.kernel("brox_enlarge")?,
            derivatives: [
                module.kernel("brox_first_derivatives")?,
                module.kernel("brox_second_derivatives")?,
            ],
            warp: module.kernel("brox_warp")?,
            system: module.kernel("brox_system")?,
            sweep: module.kernel("brox_sweep")?,
            add_step: module.kernel("brox_add_step")?,
        })
    }

    /// An upper limit on the floats in the tables of these levels.
    fn table_capacity(&self, sizes: &[Size]) -> usize {
        let most_taps = (2.0 * self.params.level_ratio()) as usize + 3;
        sizes.iter().map(|size| 2 * (size.width + size.height) * (1 + most_taps)).sum()
    }

    fn solve_level(&self, stream: &mut CudaStream, batch: &GpuBatch<Self>, k: usize) -> Result<()> {
        let (buffers, images) = (&batch.buffers, batch.buffers.pyramid[k]);
        let (size, BatchShape { frames, pairs, .. }) = (images.size(), batch.shape);
        let (padded, params) = (whole_patches(size), &self.params);
        let (first, second) = (Stack::new(buffers.first, size), Stack::new(buffers.second, size));
        let [step, mut spare] = buffers.steps.map(|step| Stack::new(step, padded));
        let mut level = BroxLevel {
            frames: Derivatives { images, first, second },
            pairs: batch.pairs,
            flow: Stack::new(buffers.flows[k % 2], size),
            errors: Stack::new(buffers.errors, size),
            step,
            system: Stack::new(buffers.system, padded),
            half_over_alpha: (0.5 / params.alpha) as f32,
            gamma: params.gamma as f32,
            omega: params.omega as f32,
            epsilon: BroxParams::EPSILON,
        };
        for kernel in &self.derivatives {
            stream.launch(kernel, Grid::pixels(size, frames), level.frames)?;
        }
        stream.launch(&self.warp, Grid::pixels(size, pairs), level)?;
        stream.clear(step.samples, padded.area() * pairs)?;

        // A level of one tile has no margin.
        let is_one_tile = size.width.max(size.height) <= TILE;
        let at_once = if is_one_tile { params.sweeps.max(1) } else { SWEEPS_PER_LAUNCH };
        for _ in 0..params.rounds {
            stream.launch(&self.system, Grid::pixels(padded, pairs), level)?;
            for done in (0..params.sweeps).step_by(at_once) {
                let sweeps = at_once.min(params.sweeps - done);
                let tiles = |side: usize| match side.saturating_sub(TILE) {
                    0 => 1,
                    rest => 1 + rest.div_ceil(TILE - 4 * sweeps),
                };
                let grid = Grid::new([tiles(padded.width), tiles(padded.height), pairs], 256);
                let (system, from, keep) = (level.system, level.step, 1.0 - level.omega);
                let arguments = BroxSweeps { system, from, to: spare, sweeps: sweeps as i32, keep };
                stream.launch(&self.sweep, grid, arguments)?;
                std::mem::swap(&mut level.step, &mut spare);
            }
        }
        stream.launch(&self.add_step, Grid::pixels(size, pairs), level)
    }
}

impl Algorithm for CudaBrox {
    type Buffers = BroxBuffers;

    fn reserve(&self, arena: &mut Arena, shape: BatchShape) -> BroxBuffers {
        let sizes = self.params.levels(shape.size);
        let [frames, pairs] = [shape.frames, shape.pairs].map(|count| count * shape.size.area());
        let padded = shape.pairs * whole_patches(shape.size).area();
        BroxBuffers {
            pyramid: sizes.iter().map(|&size| arena.stack(size, shape.frames)).collect(),
            tables: arena.take(self.table_capacity(&sizes)),
            first: arena.take(frames),
            second: arena.take(frames),
            flows: [0, 1].map(|i| arena.take(sizes.get(i).map_or(0, |s| s.area()) * shape.pairs)),
            errors: arena.take(2 * pairs),
            steps: [arena.take(padded), arena.take(padded)],
            system: arena.take(SYSTEM_PLANES * padded),
        }
    }

    fn demand(&self, shape: BatchShape, _: u64) -> Demand {
        // A round makes its system from the errors, the flow and the step. A launch of sweeps
        // reads the system, and reads and writes the step.
        let (system, launches) =
            (4 * SYSTEM_PLANES, self.params.sweeps.div_ceil(SWEEPS_PER_LAUNCH));
        let round = (32 + 8 + 8 + system) + launches * (system + 8 + 8);
        let pixels: usize = self.params.levels(shape.size).iter().map(|size| size.area()).sum();
        Demand::Bytes((round * pixels * self.params.rounds * shape.pairs) as f64)
    }

    fn solve(&self, stream: &mut CudaStream, batch: &GpuBatch<Self>) -> Result<FlowStack> {
        let (BatchShape { size, frames, pairs, .. }, buffers) = (batch.shape, &batch.buffers);
        let pyramid = &buffers.pyramid;
        let sizes: Vec<_> = pyramid.iter().map(Stack::size).collect();
        let (mut tables, mut shrinking, mut enlarging) = (Vec::new(), Vec::new(), Vec::new());
        for (&large, &small) in sizes.iter().zip(&sizes[1..]) {
            let (down, up) = ([large, small], [small, large]);
            shrinking.push(append_table(&mut tables, down, |i, n| self.params.shrinking(i, n)));
            enlarging.push(append_table(&mut tables, up, |i, n| self.params.enlarging(i, n)));
        }
        assert!(tables.len() <= self.table_capacity(&sizes), "the taps of {size} have no room");
        stream.upload_table(&tables, buffers.tables)?;

        let grey_scale = BroxParams::GREY_SCALE;
        let base = BroxBase { frames: batch.frames, to: pyramid[0], grey_scale };
        stream.launch(&self.base, Grid::pixels(size, frames), base)?;
        for (k, (start, taps)) in shrinking.into_iter().enumerate() {
            let (from, to, table) = (pyramid[k], pyramid[k + 1], buffers.tables.skip(start));
            let shrink = BroxResize { from, to, table, taps, factor: 1.0 };
            stream.launch(&self.shrink, Grid::pixels(to.size(), frames), shrink)?;
        }

        let flow = |k: usize| Stack::new(buffers.flows[k % 2], sizes[k]);
        for k in (0..sizes.len()).rev() {
            if let Some(&(start, taps)) = enlarging.get(k) {
                let (table, factor) = (buffers.tables.skip(start), self.params.level_ratio());
                let enlarge = BroxResize { from: flow(k + 1), to: flow(k), table, taps, factor };
                stream.launch(&self.enlarge, Grid::pixels(sizes[k], pairs), enlarge)?;
            } else {
                stream.clear(flow(k).samples, sizes[k].area() * pairs)?;
            }
            self.solve_level(stream, batch, k)?;
        }
        Ok(flow(0))
    }
}
