//! Solves one level: on the chip where a team of blocks can hold it, and otherwise in tiles.

use super::CudaTvl1;
use super::teams::{DeviceLimits, Team, Tiling, patches};
use crate::flow::cuda::CudaResult;
use crate::flow::cuda::arena::{Address, Arena, Stack};
use crate::flow::cuda::context::{GpuContext, Kernel, Module};
use crate::flow::cuda::engine::GpuBatch;
use crate::flow::cuda::field::FlowStack;
use crate::flow::cuda::stream::{CudaStream, Grid};
use crate::flow::{Result, Size, Tvl1Params};

/// An upper limit on a block's static shared memory, which comes on top of its band.
const STATIC_BYTES: usize = 1024;
/// Changes are summed as integers, called ticks. A change of ε at one pixel is this many ticks.
const TICKS_PER_EPSILON: f64 = 512.0;
/// `UNIT` in `kernels/tvl1/level.cuh`.
const UNIT: f64 = 1.0 / 131_072.0;
/// The size of `PairState` in `kernels/tvl1/passes.cuh`, in vectors of 16 bytes.
const PAIR_STATE_VECTORS: usize = 10;
/// `PAIR_PLANES` in `kernels/tvl1/tiles.cuh`.
const PAIR_PLANES: usize = 64;

/// Has the layout of `Tvl1Level` in `kernels/tvl1/level.cuh`.
#[repr(C)]
#[derive(Clone, Copy)]
pub struct Tvl1Level {
    images: Stack<f32>,
    flow: FlowStack,
    pairs: Address<[i32; 2]>,
    work: Address<u64>,
    warps: i32,
    iterations: i32,
    skip_outside: i32,
    first_check: i32,
    tau: f32,
    lambda_theta: f32,
    steepness: f32,
    flat: f32,
    ticks_per_change: f32,
    thresholds_per_tick: f32,
}

impl Tvl1Level {
    pub fn new(
        params: &Tvl1Params,
        images: Stack<f32>,
        flow: FlowStack,
        batch: &GpuBatch<CudaTvl1>,
    ) -> Self {
        let (iterations, lambda_theta) = (params.iterations as i32, params.lambda * params.theta);
        Self {
            images,
            flow,
            pairs: batch.pairs,
            work: batch.work,
            warps: params.warps as i32,
            iterations,
            skip_outside: params.skips_outside(batch.shape.size).into(),
            first_check: if params.epsilon > 0.0 { 1 } else { iterations + 1 },
            tau: params.tau as f32,
            lambda_theta: lambda_theta as f32,
            steepness: (params.tau / params.theta / UNIT) as f32,
            flat: (f64::from(f32::EPSILON) * (2.0 * UNIT * lambda_theta).powi(2)) as f32,
            ticks_per_change: (TICKS_PER_EPSILON / params.epsilon.powi(2)).min(1e30) as f32,
            thresholds_per_tick: (1.0 / (TICKS_PER_EPSILON * flow.size().area() as f64)) as f32,
        }
    }
}

#[repr(C)]
struct Tvl1Resident {
    level: Tvl1Level,
    tickets: Address<u32>,
    totals: Address<u64>,
    halo_buffers: Address<[u32; 4]>,
    team_size: i32,
    band: [i32; 2],
}

#[repr(C)]
#[derive(Clone, Copy)]
struct Tvl1Tiled {
    level: Tvl1Level,
    /// `Counts` in `kernels/tvl1/tiles.cuh`, which starts with the number of finished pairs.
    counts: Address<u32>,
    pair_states: Address<[u32; 4]>,
    halo_buffers: Address<[u32; 4]>,
    planes: Stack<[f32; 4]>,
    pairs: i32,
    band: [i32; 2],
    team_size: i32,
    margin: i32,
    tiles: [i32; 2],
}

fn sides(size: Size) -> [i32; 2] {
    [size.width as i32, size.height as i32]
}

#[derive(Clone, Copy)]
enum LevelPlan {
    Resident(Team),
    Tiled(Tiling),
}

impl LevelPlan {
    /// The sync buffer starts as zeros. It holds the launch's counters, each pair's totals or
    /// state, and the halo buffers. Returns the start and end of the halo buffers, in vectors.
    fn sync_buffer(self, pairs: usize) -> (usize, usize) {
        let (own, halos) = match self {
            Self::Resident(team) => (1, team.halo_vectors()),
            Self::Tiled(Tiling { team, tiles, .. }) => {
                (PAIR_STATE_VECTORS, tiles.area() * team.halo_vectors())
            }
        };
        // This aligns the lines of the halo buffers to cache lines.
        let start = (1 + pairs * own).next_multiple_of(8);
        (start, start + pairs * halos)
    }

    fn waiting_blocks(self) -> usize {
        match self {
            Self::Resident(team) => team.blocks,
            Self::Tiled(tiling) => tiling.waiting_blocks(),
        }
    }
}

/// The memory through which blocks synchronise, and in which tiles keep their state.
#[derive(Clone, Copy)]
pub struct Scratch {
    sync_buffer: Address<[u32; 4]>,
    planes: Address<[f32; 4]>,
    waiting_blocks: usize,
    pairs: usize,
}

pub struct LevelSolver {
    resident: Kernel<Tvl1Resident>,
    tiled: Kernel<Tvl1Tiled>,
    untile: Kernel<Tvl1Tiled>,
    limits: DeviceLimits,
    tiles_only: bool,
}

impl LevelSolver {
    pub fn load(context: &GpuContext, module: &Module<'_>) -> CudaResult<Self> {
        let shared_memory = context.shared_memory()? - STATIC_BYTES;
        let most = context.options.multiprocessors.unwrap_or(usize::MAX);
        let multiprocessors = context.info.multiprocessors.min(most);
        Ok(Self {
            resident: module.kernel_with_shared_memory("tvl1_resident", shared_memory)?,
            tiled: module.kernel_with_shared_memory("tvl1_tiled", shared_memory)?,
            untile: module.kernel("tvl1_untile")?,
            limits: DeviceLimits { shared_memory, multiprocessors },
            tiles_only: context.options.tiles_only,
        })
    }

    fn plan(&self, size: Size) -> LevelPlan {
        match Team::for_level(patches(size), self.limits).filter(|_| !self.tiles_only) {
            Some(team) => LevelPlan::Resident(team),
            None => LevelPlan::Tiled(Tiling::for_level(patches(size), self.limits)),
        }
    }

    /// Takes enough scratch memory for whichever of the levels of these `sizes` needs the most.
    pub fn reserve(&self, arena: &mut Arena, sizes: &[Size], pairs: usize) -> Scratch {
        let (mut sync_buffer, mut tiled_patches, mut waiting_blocks) = (0, 0, 0);
        for &size in sizes {
            let plan = self.plan(size);
            sync_buffer = sync_buffer.max(plan.sync_buffer(pairs).1);
            waiting_blocks = waiting_blocks.max(plan.waiting_blocks());
            if let LevelPlan::Tiled(_) = plan {
                tiled_patches = tiled_patches.max(patches(size).area());
            }
        }
        let planes = arena.take(tiled_patches * PAIR_PLANES * pairs);
        Scratch { sync_buffer: arena.take(sync_buffer), planes, waiting_blocks, pairs }
    }

    pub fn solve(&self, stream: &mut CudaStream, level: Tvl1Level, scratch: Scratch) -> Result<()> {
        let (size, Scratch { sync_buffer, pairs, .. }) = (level.flow.size(), scratch);
        let plan = self.plan(size);
        let (halos, length) = plan.sync_buffer(pairs);
        stream.clear(sync_buffer, length)?;
        match plan {
            LevelPlan::Resident(team) => {
                let arguments = Tvl1Resident {
                    level,
                    tickets: sync_buffer.cast(),
                    totals: sync_buffer.skip(1).cast(),
                    halo_buffers: sync_buffer.skip(halos),
                    team_size: team.blocks as i32,
                    band: sides(team.band),
                };
                stream.admit_teams(scratch.waiting_blocks)?;
                stream.launch(&self.resident, grid(team, pairs * team.blocks), arguments)
            }
            LevelPlan::Tiled(tiling) => {
                let arguments = Tvl1Tiled {
                    level,
                    counts: sync_buffer.cast(),
                    pair_states: sync_buffer.skip(1),
                    halo_buffers: sync_buffer.skip(halos),
                    planes: Stack::new(scratch.planes, patches(size)),
                    pairs: pairs as i32,
                    band: sides(tiling.team.band),
                    team_size: tiling.team.blocks as i32,
                    margin: tiling.margin as i32,
                    tiles: sides(tiling.tiles),
                };
                self.run_passes(stream, arguments, tiling, scratch.waiting_blocks)?;
                stream.launch(&self.untile, Grid::pixels(size, pairs), arguments)
            }
        }
    }

    fn run_passes(
        &self,
        stream: &mut CudaStream,
        arguments: Tvl1Tiled,
        tiling: Tiling,
        waiting_blocks: usize,
    ) -> Result<()> {
        let pairs = arguments.pairs as usize;
        let mut grid = grid(tiling.team, pairs * tiling.bands());
        let at_once = stream.occupancy(&self.tiled, grid)? * self.limits.multiprocessors;
        grid.blocks[0] = grid.blocks[0].min(at_once);
        // A pass after the last pair has finished costs little more than its launch.
        let (mut finished, mut passes) = ([0], 2 * arguments.level.warps);
        while (finished[0] as usize) < pairs {
            stream.admit_teams(waiting_blocks)?;
            (0..passes).try_for_each(|_| stream.launch(&self.tiled, grid, arguments))?;
            stream.wait()?;
            stream.download(arguments.counts, &mut finished)?;
            passes = 8;
        }
        Ok(())
    }
}

fn grid(team: Team, blocks: usize) -> Grid {
    Grid { shared_memory: team.shared_memory(), ..Grid::new([blocks, 1, 1], team.threads()) }
}
