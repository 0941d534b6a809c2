//! The iterations of TV-L1, several in one pass down the rows.
//!
//! An iteration updates the flow of row y, and then the dual fields of row y - 1. That is all
//! that the next iteration needs for row y - 1, so it follows one row behind, in place, while
//! those rows are in the cache.

use fearless_simd::prelude::*;
use fearless_simd::{Level, dispatch};

use crate::flow::cpu::image::SimdImage;
use crate::flow::cpu::vector::{
    columns, flush_tiny, load, load_each, root, span, splat, starts, store,
};
use crate::flow::{Cancel, Result, Size, Tvl1Params};

/// The rows of a pass should fit this much of a core's second-level cache.
const CACHE_BYTES: usize = 512 << 10;

/// Added to sums of squares to keep them positive. It is lost in any sum that matters.
const TINY: f32 = 1e-30;

/// The fields of one level.
pub struct Tvl1Fields {
    /// u and v.
    pub flow: SimdImage,
    /// px and py of u, then of v. Image row y is row y + 1 here, below a row of zeros.
    pub duals: SimdImage,
    /// The data term: gx, gy and c.
    pub data: SimdImage,
    theta: f32,
    /// λθ.
    limit: f32,
    /// τ/θ.
    step: f32,
}

impl Tvl1Fields {
    pub fn reserve(size: Size, params: &Tvl1Params) -> Self {
        Self {
            flow: SimdImage::reserve(size, 2, 1),
            duals: SimdImage::reserve(Size::new(size.width, size.height + 1), 4, 1),
            data: SimdImage::reserve(size, 3, 1),
            theta: params.theta as f32,
            limit: (params.lambda * params.theta) as f32,
            step: (params.tau / params.theta) as f32,
        }
    }

    pub fn bytes(&self) -> usize {
        self.flow.bytes() + self.duals.bytes() + self.data.bytes()
    }

    /// Gives the other fields the size of the flow, with the dual fields at 0.
    pub fn start_level(&mut self, cancel: &Cancel) -> Result<()> {
        let size = self.flow.size();
        self.duals.reshape(Size::new(size.width, size.height + 1), 4);
        self.data.reshape(size, 3);
        for y in 0..=size.height {
            cancel.check()?;
            self.duals.row_mut(y).fill(0.0);
        }
        Ok(())
    }

    /// The most iterations that one pass down the rows should run. The number changes no result.
    pub fn depth(&self) -> usize {
        let channels = self.flow.channels() + self.duals.channels() + self.data.channels();
        (CACHE_BYTES / (self.flow.padded_width() * channels * size_of::<f32>())).clamp(4, 32)
    }

    /// Runs `count` iterations. If `measure` is set, returns the last one's squared change.
    pub fn iterate(
        &mut self,
        level: Level,
        count: usize,
        measure: bool,
        cancel: &Cancel,
    ) -> Result<f64> {
        let height = self.flow.size().height;
        let mut change = 0.0;
        for front in 0..height + count {
            cancel.check()?;
            dispatch!(level, simd => {
                for n in front.saturating_sub(height)..count.min(front + 1) {
                    let y = front - n;
                    if y < height && measure && n + 1 == count {
                        change += f64::from(self.step_flow::<_, true>(simd, y));
                    } else if y < height {
                        self.step_flow::<_, false>(simd, y);
                    }
                    if y > 0 {
                        self.step_duals(simd, y - 1);
                    }
                }
            });
        }
        Ok(change)
    }

    /// Updates the flow of row `y`. With `MEASURE`, returns the squared change.
    #[inline(always)]
    fn step_flow<S: Simd, const MEASURE: bool>(&mut self, simd: S, y: usize) -> f32 {
        let (width, theta, limit) = (self.flow.size().width, self.theta, self.limit);
        let len = span(simd, width);
        let data = self.data.lines::<3>(y, 0, len);
        let here = self.duals.lines::<4>(y + 1, 0, len);
        let left = [self.duals.line(y + 1, 0, -1, len), self.duals.line(y + 1, 2, -1, len)];
        let above = [self.duals.line(y, 1, 0, len), self.duals.line(y, 3, 0, len)];
        let mut flow = self.flow.lines_mut::<2>(y, len + 1);
        let mut change = splat(simd, 0.0);
        for x in starts(simd, len) {
            let [gx, gy, c] = load_each(simd, &data, x);
            let p = load_each(simd, &here, x);
            let (left, above) = (load_each(simd, &left, x), load_each(simd, &above, x));
            let old = [load(simd, &flow[0][..len], x), load(simd, &flow[1][..len], x)];
            let rho = gx.mul_add(old[0], gy.mul_add(old[1], c));
            let norm = gx.mul_add(gx, gy.mul_add(gy, TINY));
            let t = -(rho / norm).max(-limit).min(limit);
            for (i, g) in [gx, gy].into_iter().enumerate() {
                let divergence = (p[2 * i] - left[i]) + (p[2 * i + 1] - above[i]);
                let new = flush_tiny(simd, divergence.mul_add(theta, t.mul_add(g, old[i])));
                store(simd, &mut flow[i][..len], x, new);
                if MEASURE {
                    let inside = columns(simd, x).simd_lt(width as f32);
                    change = inside.select((new - old[i]).mul_add(new - old[i], change), change);
                }
            }
        }
        // This makes the forward difference 0 across the last column.
        for line in &mut flow {
            line[width] = line[width - 1];
        }
        change.reduce_sum()
    }

    /// Updates the dual fields of row `y`.
    #[inline(always)]
    fn step_duals<S: Simd>(&mut self, simd: S, y: usize) {
        let (len, step) = (span(simd, self.flow.size().width), self.step);
        let here = self.flow.lines::<2>(y, 0, len);
        let right = self.flow.lines::<2>(y, 1, len);
        let below = self.flow.lines::<2>(self.flow.clamp_row(y as isize + 1), 0, len);
        let duals = self.duals.lines_mut::<4>(y + 1, len);
        for x in starts(simd, len) {
            let here = load_each(simd, &here, x);
            let (right, below) = (load_each(simd, &right, x), load_each(simd, &below, x));
            let mut slopes = [splat(simd, 0.0); 4];
            let mut divisors = [splat(simd, 0.0); 2];
            for i in 0..2 {
                let (dx, dy) = (right[i] - here[i], below[i] - here[i]);
                (slopes[2 * i], slopes[2 * i + 1]) = (dx, dy);
                divisors[i] = root(simd, dx.mul_add(dx, dy.mul_add(dy, TINY))).mul_add(step, 1.0);
            }
            // The divider limits this loop, so one division serves both fields.
            let shared = splat(simd, 1.0) / (divisors[0] * divisors[1]);
            let factors = [shared * divisors[1], shared * divisors[0]];
            for i in 0..4 {
                let p = slopes[i].mul_add(step, load(simd, duals[i], x));
                store(simd, duals[i], x, p * factors[i / 2]);
            }
        }
    }
}
