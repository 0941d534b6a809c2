//! The parameters of TV-L1, and its pyramid.

use serde::{Deserialize, Deserializer, Serialize, Serializer};

use crate::flow::Size;
use crate::flow::filters::{SampleGrid, gaussian};

/// How each level of TV-L1's pyramid is made from the one before.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Pyramid {
    /// Sampled without a blur, as in OpenCV 4.
    Plain,
    /// Blurred and halved whatever `scale_step` is, as in OpenCV 2.4.
    Halving,
    /// Blurred against aliasing, and sampled so that all levels cover the same area.
    Smooth,
}

/// In which frames a pixel that moves out of the frame ignores brightness and follows its
/// neighbours. In the others it is compared with the frame's edge, as in OpenCV.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum SkipOutside {
    /// In none.
    Never,
    /// In those whose shorter side is above 480 pixels, where motion is large.
    Large,
    /// In all.
    Always,
}

/// Records hold `false`, `"large"` or `true`.
impl Serialize for SkipOutside {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        match self {
            Self::Large => serializer.serialize_str("large"),
            _ => serializer.serialize_bool(*self == Self::Always),
        }
    }
}

impl<'de> Deserialize<'de> for SkipOutside {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        match serde_json::Value::deserialize(deserializer)? {
            serde_json::Value::Bool(always) => Ok(if always { Self::Always } else { Self::Never }),
            value if value == "large" => Ok(Self::Large),
            _ => Err(serde::de::Error::custom("skip_outside is not false, \"large\" or true")),
        }
    }
}

/// The parameters of TV-L1. The default is the preset `standard`.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Tvl1Params {
    /// τ, the time step of the dual fields.
    pub tau: f64,
    /// λ, the weight of the data term; less gives smoother flow.
    pub lambda: f64,
    /// θ, the coupling of the data term and the smoothness term.
    pub theta: f64,
    /// How the levels are made.
    pub pyramid: Pyramid,
    /// The most levels in the pyramid, the full size included.
    pub scales: usize,
    /// The ratio of a level's sides to those of the level before.
    pub scale_step: f64,
    /// The pyramid ends before a level with a shorter side than this.
    pub min_side: usize,
    /// The finest level that is solved (0 is the full size). Its flow is enlarged to the full size.
    pub finest_level: usize,
    /// How often the second frame is warped on each level.
    pub warps: usize,
    /// ε: a warp ends when an iteration changes the flow by this many pixels or fewer (root mean
    /// square). With 0, every warp runs all its iterations.
    pub epsilon: f64,
    /// The most iterations in a warp.
    pub iterations: usize,
    /// The side of the median filter that the flow of each solved level gets: 1 (none), 3 or 5.
    pub median: usize,
    /// What a pixel does that moves out of the frame.
    pub skip_outside: SkipOutside,
}

impl Default for Tvl1Params {
    fn default() -> Self {
        Self {
            tau: 0.25,
            lambda: 0.15,
            theta: 0.3,
            pyramid: Pyramid::Halving,
            scales: 100,
            scale_step: 0.5,
            min_side: 16,
            finest_level: 0,
            warps: 5,
            epsilon: 0.01,
            iterations: 300,
            median: 1,
            skip_outside: SkipOutside::Large,
        }
    }
}

impl Tvl1Params {
    /// The size of each level, from the full size down.
    pub(crate) fn levels(&self, full: Size) -> Vec<Size> {
        let smaller = |size: &Size| {
            let next = match self.pyramid {
                Pyramid::Halving => Size::new(size.width.div_ceil(2), size.height.div_ceil(2)),
                Pyramid::Plain | Pyramid::Smooth => size.scaled(self.scale_step),
            };
            // A step near 1 leaves a small level as it is.
            (next.width.min(next.height) >= self.min_side && next != *size).then_some(next)
        };
        std::iter::successors(Some(full), smaller).take(self.scales).collect()
    }

    /// Whether `skip_outside` holds for frames of size `full`.
    pub(crate) fn skips_outside(&self, full: Size) -> bool {
        match self.skip_outside {
            SkipOutside::Large => full.width.min(full.height) > 480,
            other => other == SkipOutside::Always,
        }
    }

    /// Whether level `k` of `count` is solved. The smallest always is.
    pub(crate) fn solves(&self, k: usize, count: usize) -> bool {
        k >= self.finest_level.min(count - 1)
    }

    /// 1 / `scale_step`, the ratio between two levels of the plain pyramid.
    pub(crate) fn level_ratio(&self) -> f32 {
        (1.0 / self.scale_step) as f32
    }

    /// The blur that a level gets on both axes, mirrored without repeating the edge, before the
    /// next smaller one is sampled from it. It has an odd number of weights, 15 at most.
    pub(crate) fn blur(&self) -> Vec<f32> {
        match self.pyramid {
            Pyramid::Plain => vec![1.0],
            Pyramid::Halving => [1.0, 4.0, 6.0, 4.0, 1.0].map(|weight| weight / 16.0).into(),
            Pyramid::Smooth => {
                // This leaves every level blurred with a σ of 0.6 of that level's pixels.
                let sigma = 0.6 * (self.scale_step.powi(-2) - 1.0).sqrt();
                gaussian((2.5 * sigma).ceil() as usize, sigma)
            }
        }
    }

    /// Where the next smaller level is sampled bilinearly in a blurred one.
    pub(crate) fn shrinking(&self, from: Size, to: Size) -> [SampleGrid; 2] {
        match self.pyramid {
            Pyramid::Plain => SampleGrid::from_corner((self.level_ratio(), self.level_ratio())),
            Pyramid::Halving => SampleGrid::from_corner((2.0, 2.0)),
            Pyramid::Smooth => SampleGrid::centred(from.ratios_to(to)),
        }
    }

    /// Where the next larger level's flow is sampled bilinearly, and the factors on u and v.
    pub(crate) fn enlarging(&self, from: Size, to: Size) -> ([SampleGrid; 2], [f32; 2]) {
        let steps = from.ratios_to(to);
        match self.pyramid {
            Pyramid::Plain => (SampleGrid::from_corner(steps), [self.level_ratio(); 2]),
            Pyramid::Halving => (SampleGrid::centred(steps), [2.0; 2]),
            Pyramid::Smooth => (SampleGrid::centred(steps), to.ratios_to(from).into()),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn tvl1_pyramid_stops_before_a_side_under_16() {
        let widths = |w, h| -> Vec<_> {
            let plain = Tvl1Params {
                pyramid: Pyramid::Plain,
                scales: 5,
                scale_step: 0.8,
                ..Default::default()
            };
            let levels = plain.levels(Size::new(w, h));
            levels.iter().map(|size| size.width).collect()
        };
        assert_eq!(widths(340, 256), [340, 272, 218, 174, 139]);
        assert_eq!(widths(31, 23), [31, 25]);
        assert_eq!(widths(1, 1), [1]);
    }

    #[test]
    fn the_halving_pyramid_rounds_up_and_keeps_the_even_samples() {
        let params = Tvl1Params { pyramid: Pyramid::Halving, ..Default::default() };
        let levels = params.levels(Size::new(340, 256));
        assert_eq!(levels[2..], [Size::new(85, 64), Size::new(43, 32), Size::new(22, 16)]);
        assert_eq!(params.shrinking(levels[2], levels[3])[0].position(42), 84.0);
        let ([_, down], factors) = params.enlarging(levels[3], levels[2]);
        assert_eq!(([0, 1, 2].map(|i| down.position(i)), factors), ([0.0, 0.25, 0.75], [2.0; 2]));
    }
}
