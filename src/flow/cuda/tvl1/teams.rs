//! How a level is divided among blocks (see `docs/cuda-engine.md`). All sizes are in patches.

use crate::flow::Size;

/// The side of a patch, the square of pixels that one thread holds. A tile's margin of one patch is
/// enough for this many iterations.
const PATCH: usize = 4;
/// `MOST_THREADS` in `kernels/tvl1/links.cuh`.
const MOST_THREADS: usize = 384;
/// The threads of a block that only fetch halo messages. The others are its compute threads.
const EXCHANGE_WARP: usize = 32;
/// The shared memory per compute thread and per column: `Record` and `TopLinks` in `links.cuh`.
const RECORD_BYTES: usize = 400;
const TOP_LINKS_BYTES: usize = 80;
/// `ChangeSum` in `kernels/tvl1/resident.cuh` counts fewer warps than this.
const TEAM_WARPS: usize = 1 << 12;
/// `LONGEST_PASS` in `kernels/tvl1/passes.cuh`, as a margin.
const WIDEST_MARGIN: usize = 32 / PATCH;
/// `WIDEST_TILE` in `kernels/tvl1/tiled.cuh`.
const WIDEST_TILE: usize = 96;
/// A band's two halo buffers have this many vectors for each column, in groups of 32 columns.
const HALO_LINES: usize = 10;

pub fn patches(pixels: Size) -> Size {
    Size::new(pixels.width.div_ceil(PATCH), pixels.height.div_ceil(PATCH))
}

/// What a GPU offers to one level.
#[derive(Clone, Copy, Debug)]
pub struct DeviceLimits {
    /// The bytes of shared memory that a block may use for its band.
    pub shared_memory: usize,
    pub multiprocessors: usize,
}

impl DeviceLimits {
    /// The most patches in a band of this `width`.
    fn most_patches(self, width: usize) -> usize {
        let records = self.shared_memory.saturating_sub(width * TOP_LINKS_BYTES) / RECORD_BYTES;
        (records.saturating_sub(1) / 32 * 32).min(MOST_THREADS - EXCHANGE_WARP)
    }

    /// The most blocks that a launch may need on the chip together. With more, only one stream
    /// worker at a time could use the GPU.
    fn most_blocks(self) -> usize {
        self.multiprocessors / 2
    }
}

/// Blocks that hold a `band` each, one below the other, and exchange halo messages.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Team {
    pub band: Size,
    pub blocks: usize,
}

impl Team {
    /// The team that covers `size` with equal bands of up to `rows` rows.
    fn covering(size: Size, rows: usize) -> Self {
        let blocks = size.height.div_ceil(rows);
        Self { band: Size::new(size.width, size.height.div_ceil(blocks)), blocks }
    }

    /// The smallest team that holds all of `level` on the chip, if there is one.
    pub fn for_level(level: Size, gpu: DeviceLimits) -> Option<Self> {
        let rows = gpu.most_patches(level.width) / level.width;
        (rows > 0).then(|| Self::covering(level, rows)).filter(|team| {
            team.blocks <= gpu.most_blocks()
                && team.blocks * team.compute_threads() / 32 < TEAM_WARPS
        })
    }

    fn compute_threads(self) -> usize {
        self.band.area().next_multiple_of(32)
    }

    /// The number of threads in each block.
    pub fn threads(self) -> usize {
        self.compute_threads() + EXCHANGE_WARP
    }

    /// The bytes of dynamic shared memory that each block needs.
    pub fn shared_memory(self) -> usize {
        (self.compute_threads() + 1) * RECORD_BYTES + self.band.width * TOP_LINKS_BYTES
    }

    /// The size of the team's halo buffers, in vectors of 16 bytes.
    pub fn halo_vectors(self) -> usize {
        let columns = if self.blocks > 1 { self.band.width.next_multiple_of(32) } else { 0 };
        self.blocks * columns * HALO_LINES
    }
}

/// Tiles that overlap by twice the `margin`, each held by a `team`.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Tiling {
    pub team: Team,
    pub tiles: Size,
    pub margin: usize,
}

/// The number and the least length of the tiles of up to `longest` that cover a line.
fn cover(line: usize, longest: usize, margin: usize) -> Option<(usize, usize)> {
    if line <= longest {
        return Some((1, line));
    }
    let step = longest.checked_sub(2 * margin).filter(|&step| step > 0)?;
    let count = (line - 2 * margin).div_ceil(step);
    Some((count, (line - 2 * margin).div_ceil(count) + 2 * margin))
}

impl Tiling {
    /// Strips of the full height, or else tiles of one block, with bands of up to `rows`.
    fn of(
        level: Size,
        gpu: DeviceLimits,
        margin: usize,
        rows: usize,
        strips: bool,
    ) -> Option<Self> {
        let widest = (gpu.most_patches(WIDEST_TILE) / rows).min(WIDEST_TILE);
        let (across, width) = cover(level.width, widest, margin)?;
        let (down, height) = cover(level.height, if strips { usize::MAX } else { rows }, margin)?;
        let team = Team::covering(Size::new(width, height), rows);
        Some(Self { team, tiles: Size::new(across, down), margin })
    }

    /// The tiling with the lowest estimated cost among those that the GPU can run.
    pub fn for_level(level: Size, gpu: DeviceLimits) -> Self {
        (1..=WIDEST_MARGIN)
            .flat_map(|margin| (1..=gpu.most_patches(WIDEST_TILE)).map(move |rows| (margin, rows)))
            .flat_map(|(margin, rows)| [true, false].map(|s| Self::of(level, gpu, margin, rows, s)))
            .flatten()
            .filter(|tiling| tiling.waiting_blocks() <= gpu.most_blocks().max(1))
            .min_by(|a, b| a.cost(gpu).total_cmp(&b.cost(gpu)))
            .expect("a block holds more than 3 x 3 patches")
    }

    pub fn bands(self) -> usize {
        self.tiles.area() * self.team.blocks
    }

    /// How many blocks must be on the chip for the first of them to finish its pass.
    pub fn waiting_blocks(self) -> usize {
        self.team.blocks.min(PATCH * self.margin + 1)
    }

    /// The estimated time of one image warp, in units of one iteration of one block.
    fn cost(self, gpu: DeviceLimits) -> f64 {
        // A usual image warp has 30 iterations, and linearising costs 10 more. It takes two passes
        // plus those that its iterations fill. A pass's loads, stores and waits cost 11 iterations.
        let passes = 2.0 + 30.0 / (PATCH * self.margin) as f64;
        let idle = 0.5 * (self.waiting_blocks() - 1) as f64 / gpu.multiprocessors as f64;
        self.bands() as f64 * (40.0 + 11.0 * passes) / (1.0 - idle)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn cases() -> impl Iterator<Item = (Size, DeviceLimits)> {
        let mut rng = fastrand::Rng::with_seed(1);
        (0..1000).map(move |_| {
            let [width, height] = [(); 2].map(|()| rng.usize(1..1000).div_ceil(rng.usize(1..20)));
            let gpu = DeviceLimits {
                shared_memory: rng.usize(47..227) << 10,
                multiprocessors: rng.usize(1..150),
            };
            (Size::new(width, height), gpu)
        })
    }

    fn fits(team: Team, gpu: DeviceLimits) -> bool {
        team.threads() <= MOST_THREADS && team.shared_memory() <= gpu.shared_memory
    }

    #[test]
    fn an_a100_holds_bands_as_large_as_any_card() {
        let gpu = DeviceLimits { shared_memory: 162 << 10, multiprocessors: 108 };
        assert_eq!(Team::for_level(Size::new(85, 64), gpu).unwrap().blocks, 16);
    }

    /// The GPU tests and the self-test rely on these sizes to reach both cases.
    #[test]
    fn a_strip_may_be_longer_than_the_chip_and_a_wide_level_has_several() {
        for multiprocessors in [20, 34] {
            let gpu = DeviceLimits { shared_memory: 226 << 10, multiprocessors };
            let tiling = Tiling::for_level(patches(Size::new(1282, 723)), gpu);
            assert!(tiling.team.blocks > multiprocessors, "{tiling:?}");
            assert!(Tiling::for_level(patches(Size::new(397, 45)), gpu).tiles.width > 1);
        }
    }

    #[test]
    fn a_team_covers_its_level_and_has_no_empty_band() {
        let mut teams = 0;
        for (level, gpu) in cases() {
            let Some(team) = Team::for_level(level, gpu) else { continue };
            assert!(fits(team, gpu) && 2 * team.blocks <= gpu.multiprocessors);
            assert_eq!(team.band.width, level.width);
            assert_eq!(level.height.div_ceil(team.band.height), team.blocks, "{level}: {team:?}");
            teams += 1;
        }
        assert!(teams > 300);
    }

    #[test]
    fn a_level_that_is_too_wide_or_too_large_has_no_team() {
        let gpu = DeviceLimits { shared_memory: 120 << 10, multiprocessors: 16 };
        assert_eq!(Team::for_level(Size::new(257, 1), gpu), None);
        assert_eq!(Team::for_level(Size::new(85, 64), gpu), None);
    }

    #[test]
    fn tiles_cover_their_level_and_none_is_empty() {
        for (level, gpu) in cases() {
            let tiling @ Tiling { team, tiles, margin } = Tiling::for_level(level, gpu);
            assert!(fits(team, gpu) && team.band.width <= WIDEST_TILE, "{level}: {tiling:?}");
            assert!(tiling.waiting_blocks() <= gpu.multiprocessors, "{level}: {tiling:?}");
            let across = (level.width, tiles.width, team.band.width);
            let down = (level.height, tiles.height, team.band.height * team.blocks);
            for (line, count, length) in [across, down] {
                let last = (count - 1) * length - (count - 1) * 2 * margin;
                assert!(last < line && line <= last + length, "{level}: {tiling:?}");
            }
        }
    }

    #[test]
    fn a_large_gpu_takes_strips_and_a_tiny_one_takes_lone_blocks() {
        let level = patches(Size::new(1920, 1080));
        let gpu = DeviceLimits { shared_memory: 226 << 10, multiprocessors: 132 };
        let large = Tiling::for_level(level, gpu);
        assert_eq!((large.tiles.height, large.margin), (1, 4));
        let tiny =
            Tiling::for_level(level, DeviceLimits { shared_memory: 47 << 10, multiprocessors: 1 });
        assert_eq!((tiny.team.blocks, tiny.margin), (1, 1));
    }
}
