//! Means over Farneback's window, for rows that arrive one at a time.
//!
//! A box is usually summed by adding the row that enters and subtracting the one that leaves. In
//! f32 that leaves the rounding of a strong edge in the flat region after it, where it outweighs
//! the signal. Here nothing is subtracted. Rows form blocks as tall as the window, so a window is
//! the end of one block plus the start of the next, and both are sums that only grow.

use fearless_simd::prelude::*;
use fearless_simd::{Level, dispatch};

use super::TERMS;
use crate::flow::cpu::filter::Filter;
use crate::flow::cpu::image::SimdImage;
use crate::flow::cpu::vector::{MAX_LANES, lanes, load, load_shifted, span, splat, starts, store};
use crate::flow::{FarnebackParams, Size, Window};

/// The rows of [`WindowMeans::sums`]: the sums down the columns, and the sums of three of those.
const SINGLES: usize = 0;
const TRIPLES: usize = 1;
/// The side of the default box, which [`Box13`] sums.
const BOX: usize = 13;
const RADIUS: isize = BOX as isize / 2;

pub struct WindowMeans {
    level: Level,
    shape: Window,
    weights: Vec<f32>,
    /// Whether rows are summed by [`Box13`], and not by `across`.
    is_box13: bool,
    /// The number of rows that have been added since `start`.
    count: usize,
    /// The latest rows, then a row of zeros; row n is at n modulo the window's side. For a box, a
    /// row of the previous block has been replaced by the sum from it to the end of that block.
    /// The terms of a vector lie side by side, so that one address reaches them all.
    ring: SimdImage,
    /// Laid out like a row of the ring. For a box, the sum of the current block so far.
    block: SimdImage,
    sums: SimdImage,
    down: Filter,
    across: Filter,
}

impl WindowMeans {
    pub fn reserve(level: Level, params: &FarnebackParams, width: usize) -> Self {
        let weights = params.window_weights();
        let side = weights.len();
        let lanes = dispatch!(level, simd => span(simd, 1));
        let is_box13 = (params.window, side) == (Window::Box, BOX) && lanes >= 8;
        let margin = if is_box13 { MAX_LANES } else { side / 2 + MAX_LANES };
        Self {
            level,
            shape: params.window,
            weights,
            is_box13,
            count: 0,
            ring: SimdImage::reserve(interleaved(width, side + 1), 1, 1),
            block: SimdImage::reserve(interleaved(width, 1), 1, 1),
            sums: SimdImage::reserve(Size::new(width, 2), TERMS, margin),
            down: Filter::with_capacity(side),
            across: Filter::with_capacity(side),
        }
    }

    pub fn bytes(&self) -> usize {
        let filters = self.down.bytes() + self.across.bytes();
        self.ring.bytes() + self.block.bytes() + self.sums.bytes() + filters
    }

    pub fn radius(&self) -> usize {
        self.weights.len() / 2
    }

    /// Forgets all rows, and expects rows of `width` pixels.
    pub fn start(&mut self, width: usize) {
        let (side, radius) = (self.weights.len(), self.radius() as isize);
        self.count = 0;
        self.ring.reshape(interleaved(width, side + 1), 1);
        self.ring.row_mut(side).fill(0.0);
        self.block.reset(interleaved(width, 1), 1);
        self.sums.reshape(Size::new(width, 2), TERMS);
        let sums = &self.sums;
        if self.shape == Window::Gaussian {
            self.across.centred(&self.weights, |x| sums.offset(SINGLES, 0, x));
            return;
        }
        self.across.clear();
        let mut x = -radius;
        while x <= radius {
            let (row, covered) = if x + 2 <= radius { (TRIPLES, 3) } else { (SINGLES, 1) };
            self.across.push(sums.offset(row, 0, x), 1.0 / (side * side) as f32);
            x += covered;
        }
    }

    /// The writer for the next row, of `len` pixels in whole vectors. Call `advance` after it.
    #[inline(always)]
    pub fn next_row(&mut self, len: usize) -> RowWriter<'_> {
        let slot = self.count % self.weights.len();
        let start = self.ring.offset(0, 0, 0);
        let (earlier, new) = self.ring.two_rows(slot + 1, slot);
        RowWriter {
            new: &mut new[start..][..TERMS * len],
            earlier: &earlier[start..][..TERMS * len],
            block: self.block.line_mut(0, 0, TERMS * len),
            sums: self.sums.lines_mut(SINGLES, len),
            shape: self.shape,
        }
    }

    /// Adds the previous row to the window a second time.
    pub fn repeat_row(&mut self) {
        let side = self.weights.len();
        // The last row of a block is its own sum to the end, so it is always still there.
        let (previous, next) = self.ring.two_rows((self.count - 1) % side, self.count % side);
        next.copy_from_slice(previous);
        dispatch!(self.level, simd => {
            let len = span(simd, self.sums.size().width);
            self.next_row(len).put(simd, #[inline(always)] |_, copy| load_terms(simd, copy, 0));
        });
    }

    /// Completes the row that was just added, and tells whether the window is full.
    pub fn advance(&mut self) -> bool {
        let side = self.weights.len();
        self.count += 1;
        if self.count < side {
            return false;
        }
        match self.shape {
            Window::Box => dispatch!(self.level, simd => self.finish_box(simd)),
            Window::Gaussian => dispatch!(self.level, simd => self.finish_gaussian(simd)),
        }
        true
    }

    /// The factor by which the means are too large.
    pub fn gain(&self) -> f32 {
        if self.is_box13 { (BOX * BOX) as f32 } else { 1.0 }
    }

    /// Hands out the means times [`gain`](Self::gain), for the middle row of the full window: each
    /// vector with its first column, up to `len`. The filter along the row is applied here, so the
    /// means are never stored.
    #[inline(always)]
    pub fn for_each<S: Simd>(
        &self,
        simd: S,
        len: usize,
        mut take: impl FnMut(usize, [S::f32s; TERMS]),
    ) {
        let sums = self.sums.view::<TERMS>();
        if self.is_box13 {
            let start = sums.row(SINGLES as isize);
            let mut box13 = Box13::new(simd, sums.windows(start - lanes::<S>()));
            for x in starts(simd, len) {
                take(x, box13.next(simd, sums.windows(start + x)));
            }
            return;
        }
        for x in starts(simd, len) {
            let mut means = [splat(simd, 0.0); TERMS];
            for tap in self.across.taps() {
                let sums = load_shifted(simd, sums.channels(), x, tap.offset as isize);
                for term in 0..TERMS {
                    means[term] = sums[term].mul_add(tap.weight, means[term]);
                }
            }
            take(x, means);
        }
    }

    #[inline(always)]
    fn finish_box<S: Simd>(&mut self, simd: S) {
        let side = self.weights.len();
        self.sums.extend_edges(SINGLES);
        if !self.is_box13 {
            let (singles, triples) = self.sums.two_rows(SINGLES, TRIPLES);
            // The margins are wide enough for the last cache line to be left out.
            for x in starts(simd, singles.len() - MAX_LANES) {
                let [second] = load_shifted(simd, &[singles], x, 1);
                let [third] = load_shifted(simd, &[singles], x, 2);
                store(simd, triples, x, load(simd, singles, x) + second + third);
            }
        }

        if self.count.is_multiple_of(side) {
            self.block.row_mut(0).fill(0.0);
            let len = span(simd, self.sums.size().width);
            for x in starts(simd, len) {
                let mut sums = [splat(simd, 0.0); TERMS];
                for row in (1..side).rev() {
                    let row = &mut self.ring.line_mut(row, 0, TERMS * len)[TERMS * x..];
                    let terms = load_terms(simd, row, 0);
                    for term in 0..TERMS {
                        sums[term] += terms[term];
                        store(simd, row, term * lanes::<S>(), sums[term]);
                    }
                }
            }
        }
    }

    #[inline(always)]
    fn finish_gaussian<S: Simd>(&mut self, simd: S) {
        let (side, len) = (self.weights.len(), span(simd, self.sums.size().width));
        let (ring, middle) = (&self.ring, (self.count + self.radius()) as isize);
        self.down.centred(&self.weights, |dy| ring.offset((middle + dy) as usize % side, 0, 0));
        let filtered = self.block.line_mut(0, 0, TERMS * len);
        self.down.apply(self.level, ring.samples(), filtered);
        let sums = self.sums.lines_mut::<TERMS>(SINGLES, len);
        for x in starts(simd, len) {
            for (term, sum) in load_terms(simd, filtered, x).into_iter().enumerate() {
                store(simd, sums[term], x, sum);
            }
        }
        self.sums.extend_edges(SINGLES);
    }
}

/// The size of `rows` rows whose terms lie side by side.
fn interleaved(width: usize, rows: usize) -> Size {
    Size::new(TERMS * width.next_multiple_of(MAX_LANES), rows)
}

/// The terms of the vector that starts at column `x`, from such a row.
#[inline(always)]
fn load_terms<S: Simd>(simd: S, row: &[f32], x: usize) -> [S::f32s; TERMS] {
    let samples = &row[TERMS * x..][..TERMS * lanes::<S>()];
    let mut terms = [splat(simd, 0.0); TERMS];
    for (i, term) in terms.iter_mut().enumerate() {
        *term = load(simd, samples, i * lanes::<S>());
    }
    terms
}

/// Adds a row to the window. A box is summed down the columns here, while the terms are still in
/// registers.
pub struct RowWriter<'a> {
    new: &'a mut [f32],
    /// The sum of the rows of the previous block that are still in the window.
    earlier: &'a [f32],
    block: &'a mut [f32],
    sums: [&'a mut [f32]; TERMS],
    shape: Window,
}

impl RowWriter<'_> {
    /// Stores the row. For each vector, `terms` gets its first column and the present contents of
    /// its slot in the ring, which `repeat_row` reads, and returns the terms to store.
    #[inline(always)]
    pub fn put<S: Simd>(self, simd: S, mut terms: impl FnMut(usize, &[f32]) -> [S::f32s; TERMS]) {
        let (len, slot) = (self.sums[0].len(), TERMS * lanes::<S>());
        let slots = starts(simd, len).zip(self.new.chunks_exact_mut(slot));
        let boxes = self.block.chunks_exact_mut(slot).zip(self.earlier.chunks_exact(slot));
        for ((x, new), (block, earlier)) in slots.zip(boxes) {
            let terms = terms(x, new);
            for (i, term) in terms.iter().enumerate() {
                store(simd, new, i * lanes::<S>(), *term);
            }
            if self.shape == Window::Box {
                for (i, term) in terms.iter().enumerate() {
                    let sum = load(simd, block, i * lanes::<S>()) + *term;
                    store(simd, block, i * lanes::<S>(), sum);
                    store(simd, self.sums[i], x, sum + load(simd, earlier, i * lanes::<S>()));
                }
            }
        }
    }
}

/// Sums of 13 samples along a row, which is the default box, for vectors of 8 or 16 lanes. Each is
/// three sums of four and one more sample. Those stay in registers from one vector to the next,
/// where other boxes store their sums of three and load them again, shifted.
struct Box13<S: Simd>([S::f32s; TERMS]);

impl<S: Simd> Box13<S> {
    /// `lines` start one vector before the row.
    #[inline(always)]
    fn new(simd: S, lines: [&[f32]; TERMS]) -> Self {
        let mut fours = [splat(simd, 0.0); TERMS];
        for (four, line) in fours.iter_mut().zip(lines) {
            *four = Self::fours(simd, line);
        }
        Self(fours)
    }

    /// The sums around the next vector, at which `lines` start.
    #[inline(always)]
    fn next(&mut self, simd: S, lines: [&[f32]; TERMS]) -> [S::f32s; TERMS] {
        let mut sums = self.0;
        for term in 0..TERMS {
            let (first, next) = (self.0[term], Self::fours(simd, lines[term]));
            let third = if lanes::<S>() == 8 { next } else { first.slide::<8>(next) };
            let [last] = load_shifted(simd, &[lines[term]], 0, RADIUS);
            sums[term] = (first + last) + (first.slide::<4>(next) + third);
            self.0[term] = next;
        }
        sums
    }

    /// The first four samples of each box of the second vector in `line`.
    #[inline(always)]
    fn fours(simd: S, line: &[f32]) -> S::f32s {
        let mut samples = [splat(simd, 0.0); 4];
        for (sample, x) in samples.iter_mut().zip(lanes::<S>() as isize - RADIUS..) {
            [*sample] = load_shifted(simd, &[line], 0, x);
        }
        (samples[0] + samples[1]) + (samples[2] + samples[3])
    }
}
