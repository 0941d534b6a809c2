//! The parameters of the robust method, and the plan of its search.

use serde::{Deserialize, Serialize};

use super::{SkipOutside, Tvl1Params};
use crate::flow::Size;

/// The parameters of the robust method, which matches patches and then refines the flow by TV-L1.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct RobustParams {
    /// The rounds of the search for matches on a level. The smallest level has two more, and the
    /// full size has two fewer.
    pub rounds: usize,
    /// How far from a match the random search looks, in pixels of its level.
    pub radius: usize,
    /// λ, the weight of the refinement's data term; less gives smoother flow.
    pub lambda: f64,
    /// How often the refinement warps the second frame. With 0, there is no refinement.
    pub warps: usize,
    /// The iterations after each warp.
    pub iterations: usize,
}

impl Default for RobustParams {
    fn default() -> Self {
        Self { rounds: 6, radius: 64, lambda: 0.15, warps: 2, iterations: 35 }
    }
}

/// The pixels from one seed to the next at the full size. A seed is a point that gets a match.
pub(crate) const SEED_STRIDE: usize = 3;
/// The seeds from one node to the next. A node is a point that gets an affine motion.
pub(crate) const NODE_STRIDE: usize = 2;
/// The shortest side that a smaller level may have.
const MIN_SIDE: usize = 16;

/// How matches are searched for on one level of the pyramid.
#[derive(Clone, Copy, Debug)]
pub(crate) struct SearchLevel {
    /// The level's number, which is 0 for the full size.
    pub index: usize,
    pub size: Size,
    /// The pixels from one seed to the next.
    pub stride: usize,
    /// The pixels between the 3×3 descriptors of a patch in the first frame.
    pub spacing: usize,
    pub rounds: usize,
    /// The random guesses in a round. Each stays within half the distance of the one before.
    pub guesses: usize,
    /// The distance that the first guess stays within.
    pub radius: usize,
}

impl SearchLevel {
    /// The columns and rows of seeds.
    pub fn seeds(&self) -> Size {
        every(self.stride, self.size)
    }

    /// The columns and rows of nodes, if this level is the full size.
    pub fn nodes(&self) -> Size {
        every(NODE_STRIDE, self.seeds())
    }

    /// The number from which a round's random guesses follow.
    pub fn salt(&self, round: usize) -> u32 {
        (round + 64 * self.index) as u32
    }
}

/// The size of the grid that has a point in every `stride`th column and row.
fn every(stride: usize, size: Size) -> Size {
    Size::new(size.width.div_ceil(stride), size.height.div_ceil(stride))
}

impl RobustParams {
    /// When it chooses between the repeats of a pattern, a seed tries the matches of the neighbours
    /// that are this many seeds away, in one round for each distance.
    pub(crate) const REPEAT_JUMPS: [usize; 2] = [2, 1];
    /// The rounds in which nodes try the motions of their neighbours.
    pub(crate) const FIT_ROUNDS: usize = 4;
    /// The pixels between the samples of the median filters before and after the refinement.
    pub(crate) const MEDIAN_STEPS: [usize; 2] = [4, 2];

    /// The levels of the search, from the full size down.
    pub(crate) fn levels(&self, full: Size) -> Vec<SearchLevel> {
        let halved =
            |&size: &Size| (size.width.min(size.height) / 2 >= MIN_SIDE).then(|| every(2, size));
        let level = |(index, size): (usize, Size)| {
            let (stride, spacing) = [(SEED_STRIDE, 2), (2, 3), (1, 3)][index.min(2)];
            let (rounds, guesses, radius) = match (index, halved(&size)) {
                (_, None) => (self.rounds + 2, 3, size.width.max(size.height) / 2),
                (0, _) => (self.rounds.saturating_sub(2).max(1), 0, 0),
                _ => (self.rounds, 4, self.radius),
            };
            SearchLevel { index, size, stride, spacing, rounds, guesses, radius }
        };
        std::iter::successors(Some(full), halved).enumerate().map(level).collect()
    }

    /// How far away the neighbours are that a seed or a node learns from, in one of its `rounds`.
    /// The distances repeat 8, 4, 2, 1, and the last is 1.
    pub(crate) fn jump(round: usize, rounds: usize) -> usize {
        1 << ((rounds - 1 - round) % 4)
    }

    /// The TV-L1 that refines the flow, at the full size alone. It must not run if `warps` is 0.
    pub(crate) fn refinement(&self) -> Tvl1Params {
        Tvl1Params {
            lambda: self.lambda,
            theta: 0.2,
            scales: 1,
            warps: self.warps.max(1),
            epsilon: 0.0,
            iterations: self.iterations,
            skip_outside: SkipOutside::Always,
            ..Default::default()
        }
    }
}
