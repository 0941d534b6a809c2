//! Filter weights and constants that all engines share.

/// Where the samples of a resampled line lie in the original: sample i at i·`step` + `offset`,
/// limited to the line.
#[repr(C)]
#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) struct SampleGrid {
    pub step: f32,
    pub offset: f32,
}

impl SampleGrid {
    /// The grids along x and y for which the first new sample lies on the first original one.
    pub fn from_corner((x, y): (f32, f32)) -> [Self; 2] {
        [x, y].map(|step| Self { step, offset: 0.0 })
    }

    /// The grids along x and y for which the new and the original line start at the same edge.
    pub fn centred((x, y): (f32, f32)) -> [Self; 2] {
        [x, y].map(|step| Self { step, offset: 0.5 * step - 0.5 })
    }

    pub fn position(self, i: usize) -> f32 {
        (i as f32 * self.step + self.offset).max(0.0)
    }
}

/// The factor on Farneback's equations at 0 to 4 pixels from an edge; it is 1 further in.
pub(crate) const EDGE_FACTORS: [f32; 5] = [0.14, 0.14, 0.4472, 0.4472, 0.4472];

/// Added to the determinant, so that flat regions get no flow instead of noise.
pub(crate) const DETERMINANT_BIAS: f32 = 0.001;

/// Gaussian weights for the offsets -`radius`..=`radius`. They add up to 1.
pub(crate) fn gaussian(radius: usize, sigma: f64) -> Vec<f32> {
    let weights: Vec<f64> = (0..=2 * radius)
        .map(|i| (-(i as f64 - radius as f64).powi(2) / (2.0 * sigma * sigma)).exp())
        .collect();
    let total: f64 = weights.iter().sum();
    weights.iter().map(|weight| (weight / total) as f32).collect()
}

/// The blur before a frame shrinks to `scale` times its size.
pub(crate) fn pyramid_blur(scale: f64) -> Vec<f32> {
    if scale == 1.0 {
        return vec![0.25, 0.5, 0.25];
    }
    let sigma = (1.0 / scale - 1.0) / 2.0;
    let taps = ((5.0 * sigma).round_ties_even() as usize | 1).max(3);
    gaussian(taps / 2, sigma)
}

/// Keys' cubic with a = -0.5, for |t| ≤ 2.
pub(crate) fn keys(t: f32) -> f32 {
    let t = t.abs();
    if t <= 1.0 { t * t * (1.5 * t - 2.5) + 1.0 } else { t * (t * (2.5 - 0.5 * t) - 4.0) + 2.0 }
}

/// Index `i` of a line of `len` samples that is mirrored at both ends without repeating them.
pub(crate) fn mirrored(i: isize, len: usize) -> usize {
    let period = (2 * len as isize - 2).max(1);
    let i = i.rem_euclid(period);
    i.min(period - i) as usize
}

/// The weighted least-squares fit of 1, x, y, x², y² and xy to a neighbourhood, as separable
/// filters.
///
/// With `m(i, j)` the image filtered by `moments[i]` along x and `moments[j]` along y:
/// - bx = `linear`·m(1, 0) and by = `linear`·m(0, 1),
/// - cxx = `square`·m(2, 0) + `offset`·m(0, 0), and cyy likewise with m(0, 2),
/// - cxy = `cross`·m(1, 1).
pub(crate) struct PolynomialFit {
    /// The Gaussian times 1, t and t², for the offsets t = -radius..=radius.
    pub moments: [Vec<f32>; 3],
    pub linear: f32,
    pub square: f32,
    pub offset: f32,
    pub cross: f32,
}

impl PolynomialFit {
    pub fn new(radius: usize, sigma: f64) -> Self {
        let weights = gaussian(radius, sigma);
        let times_power = |power: i32| {
            (weights.iter().enumerate())
                .map(move |(i, &weight)| f64::from(weight) * (i as f64 - radius as f64).powi(power))
        };
        // The normal equations decouple: 1, x, y, x² - m2, y² - m2 and xy are orthogonal under
        // a separable, symmetric weight.
        let [m0, m2, m4] = [0, 2, 4].map(|power| times_power(power).sum::<f64>());
        let square = 1.0 / (m4 * m0 - m2 * m2);
        Self {
            moments: [0, 1, 2].map(|power| times_power(power).map(|w| w as f32).collect()),
            linear: (1.0 / (m2 * m0)) as f32,
            square: square as f32,
            offset: (-square * m2 / m0) as f32,
            cross: (1.0 / (m2 * m2)) as f32,
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn mirroring_does_not_repeat_the_edge() {
        let indices: Vec<_> = (-4..7).map(|i| mirrored(i, 3)).collect();
        assert_eq!(indices, [0, 1, 2, 1, 0, 1, 2, 1, 0, 1, 2]);
        assert_eq!(mirrored(-1, 1), 0);
    }
}
