//! The polynomial expansion of a level's image.
//!
//! Along each axis, three filters pick out the constant, the linear and the square part. They are
//! even or odd, so they share the sum and the difference of the two samples at each distance.

use fearless_simd::prelude::*;
use fearless_simd::{Level, dispatch, f32x16};

use super::TERMS;
use crate::flow::cpu::image::SimdImage;
use crate::flow::cpu::vector::MAX_LANES;
use crate::flow::filters::PolynomialFit;
use crate::flow::{FarnebackParams, Size};

/// Fits the polynomials.
pub struct Expander {
    level: Level,
    /// The three filters' weights, from the middle on.
    weights: Vec<[f32; 3]>,
    /// The factor on the part that is linear along both axes.
    cross: f32,
    /// One row of the results of the three filters down the columns.
    columns: SimdImage,
}

impl Expander {
    pub fn reserve(level: Level, params: &FarnebackParams, width: usize) -> Self {
        let radius = params.poly_radius;
        let fit = PolynomialFit::new(radius, params.poly_sigma);
        let [plain, first, second] = &fit.moments;
        let [square, offset] = [fit.square, fit.offset].map(f64::from);
        let weights = (radius..=2 * radius).map(|i| {
            let square = square * f64::from(second[i]) + offset * f64::from(plain[i]);
            [plain[i], first[i] * fit.linear, square as f32]
        });
        Self {
            level,
            weights: weights.collect(),
            cross: fit.cross / fit.linear / fit.linear,
            columns: SimdImage::reserve(Size::new(width, 1), 3, radius + MAX_LANES),
        }
    }

    pub fn bytes(&self) -> usize {
        size_of_val(&*self.weights) + self.columns.bytes()
    }

    /// Fills row `y` of `expansion`, and extends its edges.
    pub fn expand(&mut self, image: &SimdImage, y: usize, expansion: &mut SimdImage) {
        self.columns.reshape(Size::new(image.size().width, 1), 3);
        dispatch!(self.level, simd => {
            self.down(simd, image, y);
            self.columns.extend_edges(0);
            self.across(simd, expansion.lines_mut(y, image.padded_width()));
            expansion.extend_edges(y);
        });
    }

    #[inline(always)]
    fn down<S: Simd>(&mut self, simd: S, image: &SimdImage, y: usize) {
        let (len, image) = (image.padded_width(), image.view::<1>());
        let mut out = self.columns.lines_mut::<3>(0, len);
        for x in (0..len).step_by(MAX_LANES) {
            let [parts] = parts(
                simd,
                &self.weights,
                #[inline(always)]
                |dy| image.windows(image.row(y as isize + dy) + x),
            );
            for (line, part) in out.iter_mut().zip(&parts) {
                part.store_slice(&mut line[x..x + MAX_LANES]);
            }
        }
    }

    #[inline(always)]
    fn across<S: Simd>(&self, simd: S, mut out: [&mut [f32]; TERMS]) {
        let columns = self.columns.view::<3>();
        for x in (0..out[0].len()).step_by(MAX_LANES) {
            let middle = columns.row(0) + x;
            let [[_, bx, cxx], [by, cxy, _], [cyy, _, _]] = parts(
                simd,
                &self.weights,
                #[inline(always)]
                |dx| columns.windows(middle.wrapping_add_signed(dx)),
            );
            for (line, term) in out.iter_mut().zip(&[bx, by, cxx, cyy, cxy * self.cross]) {
                term.store_slice(&mut line[x..x + MAX_LANES]);
            }
        }
    }
}

/// The three parts of `N` channels, whose samples at each distance `lines` gives.
#[inline(always)]
fn parts<'a, S: Simd, const N: usize>(
    simd: S,
    weights: &[[f32; 3]],
    lines: impl Fn(isize) -> [&'a [f32]; N],
) -> [[f32x16<S>; 3]; N] {
    let mut parts = [[f32x16::splat(simd, 0.0); 3]; N];
    for (parts, line) in parts.iter_mut().zip(lines(0)) {
        let middle = f32x16::from_slice(simd, &line[..MAX_LANES]);
        (parts[0], parts[2]) = (middle * weights[0][0], middle * weights[0][2]);
    }
    for (distance, &[constant, linear, square]) in (1..).zip(&weights[1..]) {
        let (before, after) = (lines(-distance), lines(distance));
        for (i, parts) in parts.iter_mut().enumerate() {
            let before = f32x16::from_slice(simd, &before[i][..MAX_LANES]);
            let after = f32x16::from_slice(simd, &after[i][..MAX_LANES]);
            parts[0] = (after + before).mul_add(constant, parts[0]);
            parts[1] = (after - before).mul_add(linear, parts[1]);
            parts[2] = (after + before).mul_add(square, parts[2]);
        }
    }
    parts
}
