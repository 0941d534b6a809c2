//! The parameters of Brox, and its pyramid.

use serde::{Deserialize, Serialize};

use crate::flow::Size;
use crate::flow::filters::keys;

/// The parameters of Brox. The defaults are those that the earlier denseflow tools pass.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct BroxParams {
    /// α, the weight of the smoothness term; more gives smoother flow.
    pub alpha: f64,
    /// γ, the weight of a constant gradient beside that of constant brightness.
    pub gamma: f64,
    /// The most levels in the pyramid, the full size included (OpenCV's outer iterations).
    pub scales: usize,
    /// The ratio of a level's sides to those of the level before.
    pub scale_step: f64,
    /// How often the robust weights are renewed on each level (OpenCV's inner iterations).
    pub rounds: usize,
    /// Red-black sweeps in each round (OpenCV's solver iterations).
    pub sweeps: usize,
    /// ω, the over-relaxation of a sweep.
    pub omega: f64,
}

impl Default for BroxParams {
    fn default() -> Self {
        Self {
            alpha: 0.197,
            gamma: 50.0,
            scales: 77,
            scale_step: 0.8,
            rounds: 10,
            sweeps: 10,
            omega: 1.99,
        }
    }
}

/// One sample of a resized line: a weighted sum of the samples from `first` on, all of which lie
/// inside the original line.
#[derive(Debug, PartialEq)]
pub(crate) struct ResizeTaps {
    pub first: usize,
    pub weights: Vec<f32>,
}

impl ResizeTaps {
    fn normalised(first: usize, mut weights: Vec<f32>) -> Self {
        let total: f32 = weights.iter().sum();
        weights.iter_mut().for_each(|weight| *weight /= total);
        Self { first, weights }
    }
}

impl BroxParams {
    /// Brox works on grey values from 0 to 1.
    pub(crate) const GREY_SCALE: f32 = 1.0 / 255.0;

    /// ε, added under the square roots of the robust weights.
    pub(crate) const EPSILON: f32 = 1e-6;

    /// The size of each level, from the full size down.
    pub(crate) fn levels(&self, full: Size) -> Vec<Size> {
        let (mut sizes, mut scale) = (vec![full], 1.0);
        let is_large = |size: Size| size.width.min(size.height) > 15;
        while sizes.len() < self.scales && is_large(sizes[sizes.len() - 1]) {
            // The rounding of these products to f32 shows: 400 gives 320 and then 257.
            scale *= self.scale_step as f32;
            let side = |full: usize| (full as f32 * scale).ceil() as usize;
            sizes.push(Size::new(side(full.width), side(full.height)));
        }
        sizes
    }

    /// 1 / `scale_step`: the factor on the flow when it moves to the next larger level.
    pub(crate) fn level_ratio(&self) -> f32 {
        (1.0 / self.scale_step) as f32
    }

    /// Sample `i` of the next smaller level, from a line of `len` samples.
    pub(crate) fn shrinking(&self, i: usize, len: usize) -> ResizeTaps {
        let (ratio, end) = (self.level_ratio(), (len - 1) as f32);
        let low = (ratio * i as f32 - ratio).clamp(0.0, end);
        let high = (ratio * i as f32 + ratio).min(end);
        let (first, last) = (low as usize, high.ceil() as usize);
        let mut weights = vec![1.0; last - first + 1];
        // OpenCV gives the last sample the share that is not covered.
        weights[last - first] = last as f32 - high;
        weights[0] = 1.0 - low.fract();
        ResizeTaps::normalised(first, weights)
    }

    /// Sample `i` of the next larger level, from a line of `len` samples. It has at most 4 taps.
    pub(crate) fn enlarging(&self, i: usize, len: usize) -> ResizeTaps {
        // A whole pixel past the last sample, no tap would have weight.
        let position = (self.scale_step as f32 * i as f32).min(len as f32 - 1.0 / 64.0);
        let before = (position as usize).min(len - 1);
        let samples = before.saturating_sub(1)..(before + 3).min(len);
        ResizeTaps::normalised(samples.start, samples.map(|j| keys(position - j as f32)).collect())
    }

    /// Where the five-point derivative reads index `i` of a line of `len` samples. As in OpenCV,
    /// the two ends differ: -1 and -2 read 2 and 3, but the far end is mirrored.
    pub(crate) fn derivative_index(i: isize, len: usize) -> usize {
        let last = len as isize - 1;
        let index = if i < 0 { 1 - i } else { i.min(2 * last + 1 - i) };
        index.clamp(0, last) as usize
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_pyramid_ends_with_the_first_side_under_16() {
        let levels = |w, h| BroxParams::default().levels(Size::new(w, h));
        assert_eq!(levels(400, 300)[1..3], [Size::new(320, 240), Size::new(257, 193)]);
        assert_eq!(levels(340, 256)[13..], [Size::new(19, 15)]);
        assert_eq!(levels(101, 77)[8..], [Size::new(17, 13)]);
        assert_eq!(levels(1, 1).len(), 1);
    }

    #[test]
    fn shrinking_weighs_the_last_sample_by_its_uncovered_share() {
        let taps = |i| BroxParams::default().shrinking(i, 20);
        assert_eq!(taps(0), ResizeTaps::normalised(0, vec![1.0, 1.0, 0.75]));
        assert_eq!(taps(2), ResizeTaps::normalised(1, vec![0.75, 1.0, 1.0, 0.25]));
        assert_eq!(taps(3), ResizeTaps::normalised(2, vec![0.5, 1.0, 1.0, 0.0]));
    }

    #[test]
    fn all_taps_lie_inside_and_add_up_to_one() {
        for scale_step in [0.25, 0.5, 0.75, 0.8, 0.95] {
            let params = BroxParams { scale_step, ..Default::default() };
            for side in (16..60).chain([500, 625, 1000]) {
                for pair in params.levels(Size::new(side, side)).windows(2) {
                    let (large, small) = (pair[0].width, pair[1].width);
                    let down = (0..small).map(|i| (params.shrinking(i, large), large));
                    let up = (0..large).map(|i| (params.enlarging(i, small), small));
                    for (ResizeTaps { first, weights }, len) in down.chain(up) {
                        assert!(first + weights.len() <= len);
                        assert!((weights.iter().sum::<f32>() - 1.0).abs() < 1e-5, "{weights:?}");
                    }
                }
            }
        }
    }
}
