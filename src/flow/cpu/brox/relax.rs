//! Red-black sweeps over the rows that a round of Brox has in flight.
//!
//! Each colour is packed in images of half the width, so every lane of a vector does useful work.
//! All four neighbours of a pixel lie in the other colour's image.

use fearless_simd::prelude::*;
use fearless_simd::{Level, dispatch};

use super::equations::COEFFICIENTS;
use crate::flow::cpu::image::SimdImage;
use crate::flow::cpu::vector::{flush_tiny, lanes, load, load_each, span, starts, store};
use crate::flow::{BroxParams, Size};

/// The latest rows, by colour. Pixel (x, y) has the colour x + y modulo 2.
pub struct SweepRing {
    /// The number of rows in the ring. Row y is stored at y modulo this number.
    rows: usize,
    /// The height of the level.
    height: usize,
    /// 1 - ω.
    kept: f32,
    coefficients: [SimdImage; 2],
    /// The flow's increment (p, q), for each colour.
    steps: [SimdImage; 2],
}

impl SweepRing {
    pub fn reserve(params: &BroxParams, size: Size) -> Self {
        let rows = (2 * params.sweeps + 2).min(size.height);
        let half = Size::new(size.width.div_ceil(2), rows);
        Self {
            rows,
            height: size.height,
            kept: 1.0 - params.omega as f32,
            coefficients: [(); 2].map(|()| SimdImage::reserve(half, COEFFICIENTS, 1)),
            steps: [(); 2].map(|()| SimdImage::reserve(half, 2, 1)),
        }
    }

    pub fn bytes(&self) -> usize {
        self.coefficients.iter().chain(&self.steps).map(SimdImage::bytes).sum()
    }

    pub fn start_level(&mut self, size: Size) {
        let half = Size::new(size.width.div_ceil(2), self.rows);
        self.height = size.height;
        self.coefficients.iter_mut().for_each(|image| image.reshape(half, COEFFICIENTS));
        self.steps.iter_mut().for_each(|image| image.reset(half, 2));
    }

    /// Takes in row `y`: its coefficients, and then its p and q.
    pub fn enter(&mut self, level: Level, y: usize, row: &SimdImage) {
        let slot = y % self.rows;
        dispatch!(level, simd => {
            let len = span(simd, self.steps[0].size().width);
            for channel in 0..COEFFICIENTS + 2 {
                let ([red, black], target) = match channel.checked_sub(COEFFICIENTS) {
                    None => (&mut self.coefficients, channel),
                    Some(target) => (&mut self.steps, target),
                };
                let mut halves = [red.line_mut(slot, target, len), black.line_mut(slot, target, len)];
                halves.rotate_left(y % 2);
                split(simd, row.line(0, channel, 0, 2 * len), halves);
            }
        });
    }

    /// Updates the pixels of one colour in row `y`.
    pub fn relax(&mut self, level: Level, y: usize, colour: usize) {
        dispatch!(level, simd => self.relax_row(simd, y, colour));
    }

    /// Sets row `y` of `flow` to `start` plus the increment, and extends its edges.
    pub fn leave(&self, level: Level, y: usize, start: &SimdImage, flow: &mut SimdImage) {
        dispatch!(level, simd => self.merge_row(simd, y, start, flow));
        flow.extend_edges(y);
    }

    #[inline(always)]
    fn relax_row<S: Simd>(&mut self, simd: S, y: usize, colour: usize) {
        let (len, slot) = (span(simd, self.steps[0].size().width), y % self.rows);
        let [red, black] = &mut self.steps;
        let (own, other) = if colour == 0 { (red, &*black) } else { (black, &*red) };
        let (first_column, other) = (((y + colour) % 2) as isize, other.view::<2>());
        // A link out of the image weighs 0, so any row will do for it.
        let neighbours = [
            other.lines(slot, first_column - 1, len),
            other.lines(slot, first_column, len),
            other.lines(y.saturating_sub(1) % self.rows, 0, len),
            other.lines((y + 1).min(self.height - 1) % self.rows, 0, len),
        ];
        let coefficients = self.coefficients[colour].lines::<COEFFICIENTS>(slot, 0, len);
        let [own_p, own_q] = own.lines_mut(slot, len);
        for x in starts(simd, len) {
            let [left, right, above, below, mut sum_p, mut sum_q, scale_p, scale_q, j12] =
                load_each(simd, &coefficients, x);
            for (side, k) in [left, right, above, below].into_iter().enumerate() {
                let [p, q] = load_each(simd, &neighbours[side], x);
                (sum_p, sum_q) = (k.mul_add(p, sum_p), k.mul_add(q, sum_q));
            }
            let (p, q) = (load(simd, own_p, x), load(simd, own_q, x));
            let p = (-j12).mul_add(q, sum_p).mul_add(scale_p, p * self.kept);
            let q = (-j12).mul_add(p, sum_q).mul_add(scale_q, q * self.kept);
            store(simd, own_p, x, flush_tiny(simd, p));
            store(simd, own_q, x, flush_tiny(simd, q));
        }
    }

    #[inline(always)]
    fn merge_row<S: Simd>(&self, simd: S, y: usize, start: &SimdImage, flow: &mut SimdImage) {
        let (len, slot) = (span(simd, self.steps[0].size().width), y % self.rows);
        for channel in 0..2 {
            let even = self.steps[y % 2].line(slot, channel, 0, len);
            let odd = self.steps[1 - y % 2].line(slot, channel, 0, len);
            let (start, out) =
                (start.line(y, channel, 0, 2 * len), flow.line_mut(y, channel, 2 * len));
            for x in starts(simd, len) {
                let (first, second) = load(simd, even, x).interleave(load(simd, odd, x));
                for (x, step) in [(2 * x, first), (2 * x + lanes::<S>(), second)] {
                    store(simd, out, x, load(simd, start, x) + step);
                }
            }
        }
    }
}

/// Splits `line` into one line of its even columns and one of its odd columns.
#[inline(always)]
fn split<S: Simd>(simd: S, line: &[f32], [even, odd]: [&mut [f32]; 2]) {
    for x in starts(simd, even.len()) {
        let halves = load(simd, line, 2 * x).deinterleave(load(simd, line, 2 * x + lanes::<S>()));
        store(simd, even, x, halves.0);
        store(simd, odd, x, halves.1);
    }
}
