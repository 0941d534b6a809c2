//! The parameters of TV-L1, and its pyramid.

use serde::{Deserialize, Serialize};

use crate::flow::Size;

/// The parameters of TV-L1.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Tvl1Params {
    /// τ, the time step of the dual fields.
    pub tau: f64,
    /// λ, the weight of the data term; less gives smoother flow.
    pub lambda: f64,
    /// θ, the coupling of the data term and the smoothness term.
    pub theta: f64,
    /// The most levels in the pyramid, the full size included.
    pub scales: usize,
    /// The ratio of a level's sides to those of the level before.
    pub scale_step: f64,
    /// How often the second frame is warped on each level.
    pub warps: usize,
    /// ε: a warp ends when an iteration changes the flow by this many pixels or fewer (root mean
    /// square). With 0, every warp runs all its iterations.
    pub epsilon: f64,
    /// The most iterations in a warp.
    pub iterations: usize,
}

impl Default for Tvl1Params {
    fn default() -> Self {
        Self {
            tau: 0.25,
            lambda: 0.15,
            theta: 0.3,
            scales: 5,
            scale_step: 0.8,
            warps: 5,
            epsilon: 0.01,
            iterations: 300,
        }
    }
}

impl Tvl1Params {
    const MIN_SIDE: usize = 16;

    /// The size of each level, from the full size down.
    pub(crate) fn levels(&self, full: Size) -> Vec<Size> {
        let smaller = |size: &Size| {
            Some(size.scaled(self.scale_step))
                .filter(|next| next.width.min(next.height) >= Self::MIN_SIDE)
        };
        std::iter::successors(Some(full), smaller).take(self.scales).collect()
    }

    /// 1 / `scale_step`: the step at which a level is sampled for the next smaller one, and the
    /// factor on the flow when it moves to the next larger one.
    pub(crate) fn level_ratio(&self) -> f32 {
        (1.0 / self.scale_step) as f32
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn tvl1_pyramid_stops_before_a_side_under_16() {
        let widths = |w, h| -> Vec<_> {
            let levels = Tvl1Params::default().levels(Size::new(w, h));
            levels.iter().map(|size| size.width).collect()
        };
        assert_eq!(widths(340, 256), [340, 272, 218, 174, 139]);
        assert_eq!(widths(31, 23), [31, 25]);
        assert_eq!(widths(1, 1), [1]);
    }
}
