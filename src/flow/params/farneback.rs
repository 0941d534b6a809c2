//! The parameters of Farneback, and its pyramid.

use serde::{Deserialize, Serialize};

use crate::flow::Size;
use crate::flow::filters::{self, SampleGrid};

/// The weights with which Farneback averages over its window.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Window {
    /// Equal weights.
    Box,
    /// A Gaussian whose σ is 0.3 times the window's radius.
    Gaussian,
}

/// The parameters of Farneback.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct FarnebackParams {
    /// The most levels in the pyramid, not counting the full size.
    pub levels: usize,
    /// The ratio of a level's sides to those of the level before.
    pub scale_step: f64,
    /// The side of the averaging window. An even one acts as the next odd one.
    pub window_size: usize,
    /// The weights within that window.
    pub window: Window,
    /// Iterations on each level.
    pub iterations: usize,
    /// The radius of the neighbourhood to which a polynomial is fitted.
    pub poly_radius: usize,
    /// σ of the Gaussian weights of that fit.
    pub poly_sigma: f64,
}

impl Default for FarnebackParams {
    fn default() -> Self {
        Self {
            levels: 5,
            scale_step: 0.5,
            window_size: 13,
            window: Window::Box,
            iterations: 10,
            poly_radius: 5,
            poly_sigma: 1.1,
        }
    }
}

/// One level of Farneback's pyramid.
pub(crate) struct FarnebackLevel {
    pub size: Size,
    /// The blur that the full-size frame gets, on both axes, before it is resized to `size`.
    pub blur: Vec<f32>,
}

impl FarnebackParams {
    const MIN_SIDE: f64 = 32.0;

    /// The levels, from the full size down.
    pub(crate) fn pyramid(&self, full: Size) -> Vec<FarnebackLevel> {
        let short_side = full.width.min(full.height) as f64;
        std::iter::successors(Some(1.0), |scale| Some(scale * self.scale_step))
            .take(self.levels + 1)
            .take_while(|&scale| scale == 1.0 || short_side * scale >= Self::MIN_SIDE)
            .map(|scale| FarnebackLevel {
                size: full.scaled(scale),
                blur: filters::pyramid_blur(scale),
            })
            .collect()
    }

    /// Where the next larger level's flow is sampled bilinearly, and the factors on u and v.
    pub(crate) fn enlarging(&self, from: Size, to: Size) -> ([SampleGrid; 2], [f32; 2]) {
        (SampleGrid::from_corner(from.ratios_to(to)), [(1.0 / self.scale_step) as f32; 2])
    }

    /// The window's weights along one axis. They add up to 1.
    pub(crate) fn window_weights(&self) -> Vec<f32> {
        let radius = self.window_size / 2;
        match self.window {
            Window::Gaussian if radius > 0 => filters::gaussian(radius, 0.3 * radius as f64),
            _ => vec![1.0 / (2 * radius + 1) as f32; 2 * radius + 1],
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn farneback_pyramid_rounds_half_to_even() {
        let levels = FarnebackParams::default().pyramid(Size::new(340, 256));
        let shapes: Vec<_> =
            levels.iter().map(|level| (level.size.width, level.blur.len())).collect();
        assert_eq!(shapes, [(340, 3), (170, 3), (85, 9), (42, 19)]);
    }
}
