//! The algorithms' parameters, and the pyramids that follow from them. The defaults are those of
//! OpenCV 4's CUDA implementations.

use serde::{Deserialize, Serialize};

use super::Size;

/// An algorithm with its parameters.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
#[serde(tag = "algorithm", rename_all = "lowercase")]
#[non_exhaustive]
pub enum Params {
    /// Zach, Pock and Bischof (2007), "A duality based approach for realtime TV-L1 optical flow".
    Tvl1(Tvl1Params),
    /// Farnebäck (2003), "Two-frame motion estimation based on polynomial expansion".
    Farneback(FarnebackParams),
}

impl Params {
    /// Every algorithm, with its default parameters.
    pub fn defaults() -> Vec<Self> {
        vec![Self::Tvl1(Tvl1Params::default()), Self::Farneback(FarnebackParams::default())]
    }

    /// The algorithm's name on the command line.
    pub fn name(&self) -> &'static str {
        match self {
            Self::Tvl1(_) => "tvl1",
            Self::Farneback(_) => "farneback",
        }
    }
}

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
                blur: super::filters::pyramid_blur(scale),
            })
            .collect()
    }

    /// The factor on the flow when it moves to the next larger level.
    pub(crate) fn level_ratio(&self) -> f32 {
        (1.0 / self.scale_step) as f32
    }

    /// The window's weights along one axis. They add up to 1.
    pub(crate) fn window_weights(&self) -> Vec<f32> {
        let radius = self.window_size / 2;
        match self.window {
            Window::Gaussian if radius > 0 => super::filters::gaussian(radius, 0.3 * radius as f64),
            _ => vec![1.0 / (2 * radius + 1) as f32; 2 * radius + 1],
        }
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

    #[test]
    fn farneback_pyramid_rounds_half_to_even() {
        let levels = FarnebackParams::default().pyramid(Size::new(340, 256));
        let shapes: Vec<_> =
            levels.iter().map(|level| (level.size.width, level.blur.len())).collect();
        assert_eq!(shapes, [(340, 3), (170, 3), (85, 9), (42, 19)]);
    }
}
