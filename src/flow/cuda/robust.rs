//! The robust method: the buffers and launches for the steps that `flow/robust/` specifies.

use super::arena::{Address, Arena, Stack};
use super::context::Kernel;
use super::engine::{Algorithm, BatchShape, GpuBatch};
use super::field::FlowStack;
use super::peak::Demand;
use super::stream::{CudaStream, Grid};
use super::tvl1::{self, LevelSolver, Scratch, Tvl1Level};
use super::{CudaResult, Gpu};
use crate::flow::params::SearchLevel;
use crate::flow::{Result, RobustParams, Size};

/// Roughly the arithmetic for one pixel in all steps but TV-L1, with the default parameters.
const INSTRUCTIONS_PER_PIXEL: f64 = 6000.0;
/// `RAYS` times `DEPTH` in `kernels/robust/fill.cuh`.
const HITS_PER_NODE: usize = 32 * 4;
/// Each node has a warp.
const NODES_PER_BLOCK: usize = 8;

// The host only needs the sizes of these types, which `kernels/robust/` defines.
type Descriptor = [u8; 8];
type Match = [i16; 4];
type Motion = [i16; 2];
type Seed = [u32; 2];
type Hit = [u32; 2];
type Affine = [f32; 6];

/// The arguments of a kernel that makes one image from another.
#[repr(C)]
struct Convert<A, B> {
    from: Stack<A>,
    to: Stack<B>,
}

#[repr(C)]
#[derive(Clone, Copy)]
struct Search {
    descriptors: Stack<Descriptor>,
    pairs: Address<[i32; 2]>,
    inherited: Stack<Match>,
    from: Stack<Match>,
    to: Stack<Match>,
    stride: i32,
    spacing: i32,
    coarser_stride: i32,
    guesses: i32,
    radius: i32,
    jump: i32,
    salt: u32,
    zoom_step: i32,
}

#[repr(C)]
#[derive(Clone, Copy)]
struct Check {
    search: Search,
    frames: Stack<f32>,
    sound: Stack<Motion>,
    seeds: Stack<Seed>,
}

#[repr(C)]
#[derive(Clone, Copy)]
struct Fill {
    seeds: Stack<Seed>,
    hits: Address<Hit>,
    from: Stack<Affine>,
    to: Stack<Affine>,
    jump: i32,
}

#[repr(C)]
#[derive(Clone, Copy)]
struct WeightedMedian {
    frames: Stack<f32>,
    ranks: Stack<f32>,
    pairs: Address<[i32; 2]>,
    guide: Stack<[f32; 2]>,
    from: FlowStack,
    to: FlowStack,
    step: i32,
}

pub struct CudaRobust {
    params: RobustParams,
    base: Kernel<Convert<u8, f32>>,
    halve: Kernel<Convert<f32, f32>>,
    describe: Kernel<Convert<f32, Descriptor>>,
    rank: Kernel<Convert<f32, f32>>,
    inherit: Kernel<Search>,
    improve: Kernel<Search>,
    try_inherited: Kernel<Search>,
    try_neighbours: Kernel<Search>,
    check: [Kernel<Check>; 2],
    first_motion: Kernel<Fill>,
    next_motion: Kernel<Fill>,
    spread: Kernel<Convert<Affine, [f32; 2]>>,
    median: [Kernel<WeightedMedian>; 2],
    solver: LevelSolver,
}

pub struct RobustBuffers {
    /// The levels of every frame, from the full size down.
    pyramid: Vec<Stack<f32>>,
    descriptors: Vec<Stack<Descriptor>>,
    ranks: Stack<f32>,
    /// The matches that a level starts from, for both directions of every pair.
    inherited: Address<Match>,
    /// Each later step of the search reads one of these and writes the other. All levels share these
    /// two buffers and `inherited`.
    matches: [Address<Match>; 2],
    sound: Stack<Motion>,
    seeds: Stack<Seed>,
    /// The hits of the nodes' rays. Once the flow is dense, this is the median filter's guide.
    hits: Address<Hit>,
    motions: [Stack<Affine>; 2],
    flows: [FlowStack; 2],
    scratch: Scratch,
}

impl CudaRobust {
    pub fn load(gpu: &Gpu, params: RobustParams) -> CudaResult<Self> {
        let module = gpu.context.load("robust", include_str!("../../../kernels/ptx/robust.ptx"))?;
        Ok(Self {
            params,
            base: module.kernel("robust_base")?,
            halve: module.kernel("robust_halve")?,
            describe: module.kernel("robust_describe")?,
            rank: module.kernel("robust_rank")?,
            inherit: module.kernel("robust_inherit")?,
            improve: module.kernel("robust_improve")?,
            try_inherited: module.kernel("robust_try_inherited")?,
            try_neighbours: module.kernel("robust_try_neighbours")?,
            check: [module.kernel("robust_check")?, module.kernel("robust_support")?],
            first_motion: module.kernel("robust_first_motion")?,
            next_motion: module.kernel("robust_next_motion")?,
            spread: module.kernel("robust_spread")?,
            median: [module.kernel("robust_guide")?, module.kernel("robust_median")?],
            solver: LevelSolver::load(&gpu.context, &params.refinement())?,
        })
    }

    fn prepare_frames(&self, stream: &mut CudaStream, batch: &GpuBatch<Self>) -> Result<()> {
        let RobustBuffers { pyramid, descriptors, ranks, .. } = &batch.buffers;
        let (size, grid) = (batch.shape.size, |size| Grid::pixels(size, batch.shape.frames));
        stream.launch(&self.base, grid(size), Convert { from: batch.frames, to: pyramid[0] })?;
        for (&from, &to) in pyramid.iter().zip(&pyramid[1..]) {
            stream.launch(&self.halve, grid(to.size()), Convert { from, to })?;
        }
        for (&from, &to) in pyramid.iter().zip(descriptors) {
            stream.launch(&self.describe, grid(to.size()), Convert { from, to })?;
        }
        let rank = Convert { from: pyramid[0], to: *ranks };
        stream.launch(&self.rank, grid(tvl1::bordered(size)), rank)
    }

    /// Returns the arguments of the last round, whose `to` holds the matches at the full size.
    fn search(&self, stream: &mut CudaStream, batch: &GpuBatch<Self>) -> Result<Search> {
        let (mut buffers, mut coarser) = (batch.buffers.matches, None::<Search>);
        for level in self.params.levels(batch.shape.size).iter().rev() {
            let mut next_matches = || {
                buffers.reverse();
                Stack::new(buffers[0], level.seeds())
            };
            let grid = Grid::pixels(level.seeds(), 2 * batch.shape.pairs);
            let inherited = Stack::new(batch.buffers.inherited, level.seeds());
            let mut search = Search {
                descriptors: batch.buffers.descriptors[level.index],
                pairs: batch.pairs,
                inherited,
                from: coarser.map_or(inherited, |coarser| coarser.to),
                to: inherited,
                stride: level.stride as i32,
                spacing: level.spacing as i32,
                coarser_stride: coarser.map_or(0, |coarser| coarser.stride),
                guesses: level.guesses as i32,
                radius: level.radius as i32,
                jump: 0,
                salt: 0,
                zoom_step: 1,
            };
            stream.launch(&self.inherit, grid, search)?;
            for round in 0..level.rounds {
                (search.from, search.to) = (search.to, next_matches());
                search.jump = RobustParams::jump(round, level.rounds) as i32;
                (search.salt, search.zoom_step) = (level.salt(round), -search.zoom_step);
                stream.launch(&self.improve, grid, search)?;
            }
            (search.from, search.to) = (search.to, next_matches());
            stream.launch(&self.try_inherited, grid, search)?;
            for jump in RobustParams::REPEAT_JUMPS {
                (search.from, search.to, search.jump) = (search.to, next_matches(), jump as i32);
                stream.launch(&self.try_neighbours, grid, search)?;
            }
            coarser = Some(search);
        }
        Ok(coarser.expect("level 0 always exists"))
    }

    /// Turns the seeds into the first of the flows.
    fn fill(&self, stream: &mut CudaStream, batch: &GpuBatch<Self>) -> Result<()> {
        let RobustBuffers { seeds, hits, motions: [from, to], flows, .. } = batch.buffers;
        let (Size { width, height }, pairs) = (to.size(), batch.shape.pairs);
        let blocks = [width.div_ceil(NODES_PER_BLOCK), height, pairs];
        let grid = Grid { threads: [32, NODES_PER_BLOCK], ..Grid::new(blocks, 0) };
        let mut fill = Fill { seeds, hits, from, to, jump: 0 };
        stream.launch(&self.first_motion, grid, fill)?;
        for round in 0..RobustParams::FIT_ROUNDS {
            (fill.from, fill.to) = (fill.to, fill.from);
            fill.jump = RobustParams::jump(round, RobustParams::FIT_ROUNDS) as i32;
            stream.launch(&self.next_motion, grid, fill)?;
        }
        let spread = Convert { from: fill.to, to: flows[0] };
        stream.launch(&self.spread, Grid::pixels(batch.shape.size, pairs), spread)
    }

    /// Runs median filter number `pass`, which reads that flow buffer and writes the other.
    fn filter(&self, stream: &mut CudaStream, batch: &GpuBatch<Self>, pass: usize) -> Result<()> {
        let (buffers, BatchShape { size, pairs, .. }) = (&batch.buffers, batch.shape);
        let median = WeightedMedian {
            frames: buffers.pyramid[0],
            ranks: buffers.ranks,
            pairs: batch.pairs,
            guide: Stack::new(buffers.hits.cast(), size),
            from: buffers.flows[pass],
            to: buffers.flows[1 - pass],
            step: RobustParams::MEDIAN_STEPS[pass] as i32,
        };
        let grid = Grid::pixels(size, pairs);
        self.median.iter().try_for_each(|kernel| stream.launch(kernel, grid, median))
    }
}

impl Algorithm for CudaRobust {
    type Buffers = RobustBuffers;

    fn reserve(&self, arena: &mut Arena, shape: BatchShape) -> RobustBuffers {
        let BatchShape { size, frames, pairs, .. } = shape;
        let levels = self.params.levels(size);
        let (seeds, nodes) = (levels[0].seeds(), levels[0].nodes());
        let most_seeds = levels.iter().map(SearchLevel::seeds).fold(0, |n, s| s.area().max(n));
        RobustBuffers {
            pyramid: levels.iter().map(|level| arena.stack(level.size, frames)).collect(),
            descriptors: levels.iter().map(|level| arena.stack(level.size, frames)).collect(),
            ranks: tvl1::reserve_images(arena, size, frames),
            inherited: arena.take(2 * pairs * most_seeds),
            matches: [(); 2].map(|()| arena.take(2 * pairs * most_seeds)),
            sound: arena.stack(seeds, pairs),
            seeds: arena.stack(seeds, pairs),
            // A node has more hits than pixels.
            hits: arena.take(pairs * nodes.area() * HITS_PER_NODE),
            motions: [(); 2].map(|()| arena.stack(nodes, pairs)),
            flows: [(); 2].map(|()| arena.stack(size, pairs)),
            scratch: self.solver.reserve(arena, &[size], pairs),
        }
    }

    fn demand(&self, shape: BatchShape, pixel_iterations: u64) -> Demand {
        let own = INSTRUCTIONS_PER_PIXEL * (shape.size.area() * shape.pairs) as f64;
        Demand::Instructions(own + tvl1::INSTRUCTIONS_PER_ITERATION * pixel_iterations as f64)
    }

    fn solve(&self, stream: &mut CudaStream, batch: &GpuBatch<Self>) -> Result<FlowStack> {
        let RobustBuffers { ref pyramid, ranks, sound, seeds, flows, scratch, .. } = batch.buffers;
        self.prepare_frames(stream, batch)?;
        let check = Check { search: self.search(stream, batch)?, frames: pyramid[0], sound, seeds };
        for kernel in &self.check {
            stream.launch(kernel, Grid::pixels(seeds.size(), batch.shape.pairs), check)?;
        }
        self.fill(stream, batch)?;
        self.filter(stream, batch, 0)?;
        if self.params.warps > 0 {
            let level = Tvl1Level::new(&self.params.refinement(), ranks, flows[1], batch);
            self.solver.solve(stream, level, scratch)?;
        }
        self.filter(stream, batch, 1)?;
        Ok(flows[0])
    }
}
