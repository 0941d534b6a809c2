//! The linear system of one round of Brox, a row at a time.

use fearless_simd::prelude::*;
use fearless_simd::{Level, dispatch};

use super::MARGIN;
use super::warp::ERRORS;
use crate::flow::cpu::image::SimdImage;
use crate::flow::cpu::vector::{columns, load, load_each, root, span, splat, starts, store};
use crate::flow::{BroxParams, Size};

/// What a sweep needs to know of a pixel: k to the left, right, above and below; the constant part
/// of the sums for p and q; ω over their divisors; and d·J12.
pub const COEFFICIENTS: usize = 9;

pub struct LinearSystem {
    params: BroxParams,
    /// The weights of the links to the left and downward, for the latest even and odd row.
    links: SimdImage,
    /// The coefficients, then p and q. All are 0 past the last column.
    row: SimdImage,
}

impl LinearSystem {
    pub fn reserve(params: &BroxParams, width: usize) -> Self {
        Self {
            params: *params,
            links: SimdImage::reserve(Size::new(width, 2), 2, 1),
            row: SimdImage::reserve(Size::new(width, 1), COEFFICIENTS + 2, MARGIN),
        }
    }

    pub fn bytes(&self) -> usize {
        self.links.bytes() + self.row.bytes()
    }

    /// The coefficients and the increment of row `y`, from the flow at the level's start and now.
    /// Rows must come in order.
    pub fn build(
        &mut self,
        level: Level,
        flows: [&SimdImage; 2],
        errors: &SimdImage,
        y: usize,
    ) -> &SimdImage {
        if y == 0 {
            let width = errors.size().width;
            self.links.reset(Size::new(width, 2), 2);
            self.row.reset(Size::new(width, 1), COEFFICIENTS + 2);
        }
        dispatch!(level, simd => {
            self.weigh_links(simd, flows[1], y);
            self.write_row(simd, flows, errors, y);
        });
        &self.row
    }

    #[inline(always)]
    fn weigh_links<S: Simd>(&mut self, simd: S, flow: &SimdImage, y: usize) {
        let Size { width, height } = flow.size();
        let (len, zero) = (span(simd, width), splat(simd, 0.0));
        let above = flow.lines::<2>(y.saturating_sub(1), -1, len + 2);
        let here = flow.lines::<2>(y, -1, len + 2);
        let below = flow.lines::<2>(flow.clamp_row(y as isize + 1), -1, len + 2);
        let [to_left, downward] = self.links.lines_mut(y % 2, len);
        let half_if_below = if y + 1 < height { 0.5 } else { 0.0 };
        for x in starts(simd, len) {
            let (nw, n) = (load_each(simd, &above, x), load_each(simd, &above, x + 1));
            let (w, z) = (load_each(simd, &here, x), load_each(simd, &here, x + 1));
            let (sw, s) = (load_each(simd, &below, x), load_each(simd, &below, x + 1));
            let (e, se) = (load_each(simd, &here, x + 2), load_each(simd, &below, x + 2));
            let mut squares = [splat(simd, BroxParams::EPSILON); 2];
            for i in 0..2 {
                let along = [z[i] - w[i], s[i] - z[i]];
                let across = [(s[i] - n[i]) + (sw[i] - nw[i]), (se[i] - sw[i]) + (e[i] - w[i])];
                for link in 0..2 {
                    let (along, across) = (along[link], across[link] * 0.25);
                    squares[link] = along.mul_add(along, across.mul_add(across, squares[link]));
                }
            }
            let column = columns(simd, x);
            let has_left = column.simd_gt(0.0) & column.simd_lt(width as f32);
            let left = splat(simd, 0.5) / root(simd, squares[0]);
            store(simd, to_left, x, has_left.select(left, zero));
            store(simd, downward, x, splat(simd, half_if_below) / root(simd, squares[1]));
        }
    }

    #[inline(always)]
    fn write_row<S: Simd>(
        &mut self,
        simd: S,
        [start, flow]: [&SimdImage; 2],
        errors: &SimdImage,
        y: usize,
    ) {
        let (width, zero) = (start.size().width, splat(simd, 0.0));
        let (len, gamma) = (span(simd, width), self.params.gamma as f32);
        let half_over_alpha = splat(simd, (0.5 / self.params.alpha) as f32);
        let omega = splat(simd, self.params.omega as f32);
        let links = [
            self.links.line(y % 2, 0, 0, len),
            self.links.line(y % 2, 0, 1, len),
            self.links.line(1 - y % 2, 1, 0, len),
            self.links.line(y % 2, 1, 0, len),
        ];
        let neighbours = [
            start.lines::<2>(y, -1, len),
            start.lines::<2>(y, 1, len),
            start.lines::<2>(y.saturating_sub(1), 0, len),
            start.lines::<2>(start.clamp_row(y as isize + 1), 0, len),
        ];
        let (start, flow) = (start.lines::<2>(y, 0, len), flow.lines::<2>(y, 0, len));
        let errors = errors.lines::<ERRORS>(y, 0, len);
        let out = self.row.lines_mut::<{ COEFFICIENTS + 2 }>(0, len);
        for x in starts(simd, len) {
            let [gx, gy, hxx, hxy, hyy, e, ex, ey] = load_each(simd, &errors, x);
            let (here, moved) = (load_each(simd, &start, x), load_each(simd, &flow, x));
            let (p, q) = (moved[0] - here[0], moved[1] - here[1]);
            let (by_p, by_q, constant) = ([gx, hxx, hxy], [gy, hxy, hyy], [e, ex, ey]);
            let mut r = constant;
            for i in 0..3 {
                r[i] = by_p[i].mul_add(p, by_q[i].mul_add(q, r[i]));
            }
            let d = half_over_alpha / root(simd, product::<S>(r, r, gamma) + BroxParams::EPSILON);

            let (mut k, mut total) = ([zero; 4], zero);
            let mut sums = [
                -d * product::<S>(by_p, constant, gamma),
                -d * product::<S>(by_q, constant, gamma),
            ];
            for side in 0..4 {
                k[side] = load(simd, links[side], x);
                total += k[side];
                let other = load_each(simd, &neighbours[side], x);
                for i in 0..2 {
                    sums[i] = k[side].mul_add(other[i] - here[i], sums[i]);
                }
            }
            let values = [
                k[0],
                k[1],
                k[2],
                k[3],
                sums[0],
                sums[1],
                omega / d.mul_add(product::<S>(by_p, by_p, gamma), total),
                omega / d.mul_add(product::<S>(by_q, by_q, gamma), total),
                d * product::<S>(by_p, by_q, gamma),
                p,
                q,
            ];
            // The pixel of a 1x1 frame has no links, and stays where it is.
            let solvable = columns(simd, x).simd_lt(width as f32) & total.simd_gt(0.0);
            for (i, value) in values.into_iter().enumerate() {
                store(simd, out[i], x, solvable.select(value, zero));
            }
        }
    }
}

/// The sum of products over the three errors, in which those of the slopes weigh `gamma`.
#[inline(always)]
fn product<S: Simd>(a: [S::f32s; 3], b: [S::f32s; 3], gamma: f32) -> S::f32s {
    a[1].mul_add(b[1], a[2] * b[2]).mul_add(gamma, a[0] * b[0])
}
