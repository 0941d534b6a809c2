//! Solves one level: on the chip where a team of blocks can hold it, and otherwise in tiles.

use crate::flow::cuda::CudaError;
use crate::flow::cuda::arena::{Address, Arena, Stack};
use crate::flow::cuda::device::{Device, Kernel, Module};
use crate::flow::cuda::engine::Batch;
use crate::flow::cuda::field::FlowStack;
use crate::flow::cuda::stream::{Grid, Stream};
use crate::flow::{FlowError, Size, Tvl1Params};

/// The side of the square of pixels that one thread holds.
const PATCH: usize = 4;
/// `MOST_THREADS` in `kernels/tvl1/patch.cuh`.
const MOST_THREADS: usize = 384;
/// The shared memory of one thread: `Record` in `kernels/tvl1/patch.cuh`.
const RECORD_BYTES: usize = 336;
/// The shared memory for one column of patches: `Edge` in the same file.
const EDGE_BYTES: usize = 32;
/// The threads of a team's block that only fetch what other blocks send.
const COURIER: usize = 32;
/// The shared memory that a block needs besides, at most.
const STATIC_BYTES: usize = 1024;
/// A change of ε at one pixel counts this many ticks.
const TICKS_PER_EPSILON: f64 = 512.0;
/// `Tally` in `kernels/tvl1/team.cuh` counts fewer warps than this.
const TEAM_WARPS: usize = 1 << 12;
/// The size of `Ledger` in `kernels/tvl1/tiled.cuh`, in vectors of 16 bytes.
const LEDGER_VECTORS: usize = 5;
/// `PAIR_PLANES` in `kernels/tvl1/tiled.cuh`.
const PAIR_PLANES: usize = 64;

/// The twin of `Level` in `kernels/tvl1/level.cuh`.
#[repr(C)]
#[derive(Clone, Copy)]
pub struct Level {
    images: Stack<f32>,
    flow: FlowStack,
    pairs: Address<[i32; 2]>,
    work: Address<u64>,
    warps: i32,
    iterations: i32,
    skip_outside: i32,
    first_check: i32,
    tau: f32,
    tau_over_theta: f32,
    lambda_theta: f32,
    ticks_per_change: f32,
    thresholds_per_tick: f32,
}

impl Level {
    pub fn new(params: &Tvl1Params, images: Stack<f32>, flow: FlowStack, batch: &Batch) -> Self {
        let iterations = params.iterations as i32;
        Self {
            images,
            flow,
            pairs: batch.pairs,
            work: batch.work,
            warps: params.warps as i32,
            iterations,
            skip_outside: params.skip_outside.into(),
            first_check: if params.epsilon > 0.0 { 1 } else { iterations + 1 },
            tau: params.tau as f32,
            tau_over_theta: (params.tau / params.theta) as f32,
            lambda_theta: (params.lambda * params.theta) as f32,
            ticks_per_change: (TICKS_PER_EPSILON / params.epsilon.powi(2)).min(1e30) as f32,
            thresholds_per_tick: (1.0 / (TICKS_PER_EPSILON * flow.size().area() as f64)) as f32,
        }
    }
}

#[repr(C)]
struct Resident {
    level: Level,
    tickets: Address<u32>,
    tallies: Address<u64>,
    mailboxes: Address<[u32; 4]>,
    team_size: i32,
    across: i32,
    down: i32,
}

#[repr(C)]
#[derive(Clone, Copy)]
struct Tiled {
    level: Level,
    ledgers: Address<[u32; 4]>,
    finished: Address<u32>,
    planes: Stack<[f32; 4]>,
    across: i32,
    down: i32,
    widest_margin: i32,
}

fn patches(size: Size) -> Size {
    Size::new(size.width.div_ceil(PATCH), size.height.div_ceil(PATCH))
}

/// The blocks that hold one pair's level, each a band of `band` patches.
#[derive(Clone, Copy, Debug, PartialEq)]
struct Team {
    band: Size,
    blocks: usize,
}

impl Team {
    /// The smallest team of blocks of up to `threads`, if that has at most `most_blocks`.
    fn for_level(size: Size, threads: usize, most_blocks: usize) -> Option<Self> {
        let Size { width, height } = patches(size);
        let blocks = (width <= threads).then(|| height.div_ceil(threads / width))?;
        let team = Self { band: Size::new(width, height.div_ceil(blocks)), blocks };
        (blocks <= most_blocks && blocks * team.threads() / 32 < TEAM_WARPS).then_some(team)
    }

    fn threads(self) -> usize {
        self.band.area().next_multiple_of(32)
    }

    /// The vectors that must start as zeros: one for the tickets, and per pair one for its
    /// tallies and its mailboxes.
    fn signals(self, pairs: usize) -> usize {
        1 + pairs * (1 + self.blocks * 4 * self.band.width)
    }
}

/// The memory in which blocks talk to each other, and in which tiles keep their state.
pub struct Scratch {
    signals: Address<[u32; 4]>,
    planes: Address<[f32; 4]>,
    largest_team: usize,
}

pub struct LevelSolver {
    resident: Kernel<Resident>,
    tiled: Kernel<Tiled>,
    threads: usize,
    most_blocks: usize,
}

impl LevelSolver {
    pub fn load(device: &Device, module: &Module<'_>) -> Result<Self, CudaError> {
        let fitting = (device.shared_memory()? - STATIC_BYTES) / (RECORD_BYTES + EDGE_BYTES);
        let threads = (fitting / 32 * 32).min(MOST_THREADS);
        let shared_memory = threads * (RECORD_BYTES + EDGE_BYTES);
        Ok(Self {
            resident: module.kernel_with_shared_memory("tvl1_resident", shared_memory)?,
            tiled: module.kernel_with_shared_memory("tvl1_tiled", shared_memory)?,
            threads,
            // Larger teams would leave the GPU to one engine at a time.
            most_blocks: if device.options.tiles_only {
                0
            } else {
                device.info.multiprocessors / 2
            },
        })
    }

    fn team(&self, size: Size) -> Option<Team> {
        Team::for_level(size, self.threads - COURIER, self.most_blocks)
    }

    /// Takes enough for the largest need among the levels of these `sizes`.
    pub fn reserve(&self, arena: &mut Arena, sizes: &[Size], pairs: usize) -> Scratch {
        let (mut signals, mut tiled_patches, mut largest_team) = (1 + LEDGER_VECTORS * pairs, 0, 0);
        for &size in sizes {
            match self.team(size) {
                Some(team) => {
                    signals = signals.max(team.signals(pairs));
                    largest_team = largest_team.max(team.blocks);
                }
                None => tiled_patches = tiled_patches.max(patches(size).area()),
            }
        }
        let planes = arena.take(tiled_patches * PAIR_PLANES * pairs);
        Scratch { signals: arena.take(signals), planes, largest_team }
    }

    pub fn solve(
        &self,
        stream: &mut Stream,
        level: Level,
        scratch: &Scratch,
        pairs: usize,
    ) -> Result<(), FlowError> {
        let Some(team) = self.team(level.flow.size()) else {
            return self.solve_in_tiles(stream, level, scratch, pairs);
        };
        stream.admit_teams(scratch.largest_team)?;
        stream.clear(scratch.signals, team.signals(pairs))?;
        let arguments = Resident {
            level,
            tickets: scratch.signals.cast(),
            tallies: scratch.signals.skip(1).cast(),
            mailboxes: scratch.signals.skip(1 + pairs),
            team_size: team.blocks as i32,
            across: team.band.width as i32,
            down: team.band.height as i32,
        };
        let mut grid = grid([pairs * team.blocks, 1, 1], team.threads() + COURIER);
        grid.shared_memory += team.band.width * EDGE_BYTES;
        stream.launch(&self.resident, grid, arguments)
    }

    fn solve_in_tiles(
        &self,
        stream: &mut Stream,
        level: Level,
        scratch: &Scratch,
        pairs: usize,
    ) -> Result<(), FlowError> {
        let patches = patches(level.flow.size());
        // Wide tiles read longer runs of memory.
        let across = (self.threads * 3 / 2).isqrt();
        let down = self.threads / across;
        let margin = if down >= 14 { 2 } else { 1 };
        let tiles =
            |n: usize, side: usize| n.saturating_sub(2 * margin).div_ceil(side - 2 * margin).max(1);
        let grid = grid(
            [tiles(patches.width, across) * tiles(patches.height, down), pairs, 1],
            self.threads,
        );
        let arguments = Tiled {
            level,
            finished: scratch.signals.cast(),
            ledgers: scratch.signals.skip(1),
            planes: Stack::new(scratch.planes, patches),
            across: across as i32,
            down: down as i32,
            widest_margin: margin as i32,
        };
        stream.clear(scratch.signals, 1 + LEDGER_VECTORS * pairs)?;
        // A pass after the last pair has finished costs little more than its launch.
        let (mut finished, mut passes) = ([0], level.warps + 1);
        while (finished[0] as usize) < pairs {
            (0..passes).try_for_each(|_| stream.launch(&self.tiled, grid, arguments))?;
            stream.wait()?;
            stream.download(arguments.finished, &mut finished)?;
            passes = 16;
        }
        Ok(())
    }
}

fn grid(blocks: [usize; 3], threads: usize) -> Grid {
    Grid { shared_memory: threads * RECORD_BYTES, ..Grid::new(blocks, threads) }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_team_covers_its_level_and_has_no_empty_band() {
        let mut rng = fastrand::Rng::with_seed(1);
        let mut teams = 0;
        for _ in 0..2000 {
            let size = Size::new(rng.usize(1..1200), rng.usize(1..1200));
            let Some(team) = Team::for_level(size, 256, 132) else { continue };
            let rows = team.band.height * PATCH;
            assert!(team.threads() <= 256 && team.blocks <= 132, "{size}: {team:?}");
            assert!(team.band.width * PATCH >= size.width, "{size}: {team:?}");
            assert_eq!(size.height.div_ceil(rows), team.blocks, "{size}: {team:?}");
            teams += 1;
        }
        assert!(teams > 500);
    }

    #[test]
    fn a_level_that_is_too_wide_or_too_large_has_no_team() {
        assert_eq!(Team::for_level(Size::new(1025, 4), 256, 132), None);
        assert_eq!(Team::for_level(Size::new(340, 256), 128, 8), None);
    }
}
