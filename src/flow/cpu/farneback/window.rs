//! Means over Farneback's window, for rows that arrive one at a time.
//!
//! A box is usually summed by adding the row that enters and subtracting the one that leaves. In
//! f32 that leaves the rounding of a strong edge in the flat region after it, where it outweighs
//! the signal. Here nothing is subtracted. Rows form blocks as tall as the window, so a window is
//! the end of one block plus the start of the next, and both are sums that only grow.

use fearless_simd::prelude::*;
use fearless_simd::{Level, dispatch};

use super::TERMS;
use crate::flow::cpu::filter::{Filter, Tap};
use crate::flow::cpu::image::Image;
use crate::flow::cpu::vector::{lanes, load, load_each, span, splat, starts, store};
use crate::flow::{FarnebackParams, Size, Window};

/// The rows of [`WindowMeans::sums`]: the sums down the columns, and the sums of three of those.
const SINGLES: usize = 0;
const TRIPLES: usize = 1;

pub struct WindowMeans {
    level: Level,
    shape: Window,
    weights: Vec<f32>,
    /// The rows so far.
    count: usize,
    /// The latest rows; row n is at n modulo the window's side. For a box, a row of the previous
    /// block has been replaced by the sum from it to the end of that block.
    ring: Image,
    /// For a box, the sum of the current block so far.
    block: Image,
    sums: Image,
    down: Filter,
    across: Filter,
}

impl WindowMeans {
    pub fn reserve(level: Level, params: &FarnebackParams, width: usize) -> Self {
        let weights = params.window_weights();
        let side = weights.len();
        Self {
            level,
            shape: params.window,
            weights,
            count: 0,
            ring: Image::reserve(Size::new(width, side), TERMS, 1),
            block: Image::reserve(Size::new(width, 1), TERMS, 1),
            sums: Image::reserve(Size::new(width, 2), TERMS, side / 2),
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
        self.ring.reshape(Size::new(width, side), TERMS);
        self.block.reset(Size::new(width, 1), TERMS);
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

    /// Where to write the next row.
    #[inline(always)]
    pub fn next_row(&mut self, len: usize) -> [&mut [f32]; TERMS] {
        self.ring.lines_mut(self.count % self.weights.len(), len)
    }

    /// Writes the previous row again.
    pub fn repeat_row(&mut self) {
        let side = self.weights.len();
        // The last row of a block is its own sum to the end, so it is always still there.
        let (previous, next) = self.ring.two_rows((self.count - 1) % side, self.count % side);
        next.copy_from_slice(previous);
    }

    /// Takes in the row that was written, and tells whether there is a full window.
    pub fn advance(&mut self) -> bool {
        let (side, radius) = (self.weights.len(), self.radius());
        let slot = self.count % side;
        self.count += 1;
        let full = self.count >= side;
        match self.shape {
            Window::Box => dispatch!(self.level, simd => self.sum_box(simd, slot)),
            Window::Gaussian if full => {
                let (ring, middle) = (&self.ring, (self.count + radius) as isize);
                for term in 0..TERMS {
                    let row = |dy| (middle + dy) as usize % side;
                    self.down.centred(&self.weights, |dy| ring.offset(row(dy), term, 0));
                    let out = self.sums.line_mut(SINGLES, term, ring.padded_width());
                    self.down.apply(self.level, ring.samples(), out);
                }
                self.sums.extend_edges(SINGLES);
            }
            Window::Gaussian => {}
        }
        full
    }

    /// The means of the row in the middle of the full window.
    #[inline(always)]
    pub fn means(&self) -> Means<'_> {
        let start = |term| self.sums.offset(0, term, 0) - self.sums.offset(0, 0, 0);
        let len = self.sums.samples().len() - start(TERMS - 1);
        let mut terms = [&[][..]; TERMS];
        for (term, samples) in terms.iter_mut().enumerate() {
            *samples = &self.sums.samples()[start(term)..][..len];
        }
        Means { terms, taps: self.across.taps() }
    }

    #[inline(always)]
    fn sum_box<S: Simd>(&mut self, simd: S, slot: usize) {
        let (side, radius) = (self.weights.len(), self.radius());
        let len = span(simd, self.ring.size().width);
        // The first row of a block starts a new sum, and with the last the block is the window.
        let (first, last) = (slot == 0, slot + 1 == side);
        let zero = splat(simd, 0.0);
        for term in 0..TERMS {
            let new = self.ring.line(slot, term, 0, len);
            let earlier = self.ring.line((slot + 1) % side, term, 0, len);
            let block = self.block.line_mut(0, term, len);
            let out = self.sums.line_mut(SINGLES, term, len);
            for x in starts(simd, len) {
                let sum = load(simd, new, x) + if first { zero } else { load(simd, block, x) };
                store(simd, block, x, sum);
                store(simd, out, x, if last { sum } else { sum + load(simd, earlier, x) });
            }
        }
        self.sums.extend_edges(SINGLES);
        if last {
            for row in (1..side - 1).rev() {
                let (below, row) = self.ring.two_rows(row + 1, row);
                for x in starts(simd, row.len()) {
                    let sum = load(simd, row, x) + load(simd, below, x);
                    store(simd, row, x, sum);
                }
            }
        }
        if radius > 0 {
            let (singles, triples) = self.sums.two_rows(SINGLES, TRIPLES);
            let len = singles.len() - 2;
            let shifted = [&singles[..len], &singles[1..][..len], &singles[2..][..len]];
            for x in starts(simd, singles.len()) {
                // The last vector steps back to stay within the row.
                let x = x.min(len - lanes::<S>());
                let [a, b, c] = load_each(simd, &shifted, x);
                store(simd, &mut triples[..len], x, a + b + c);
            }
        }
    }
}

/// The filter along a row, applied on demand so that the means need not be stored.
pub struct Means<'a> {
    terms: [&'a [f32]; TERMS],
    taps: &'a [Tap],
}

impl Means<'_> {
    /// The means for the vector that starts at column `x`.
    #[inline(always)]
    pub fn at<S: Simd>(&self, simd: S, x: usize) -> [S::f32s; TERMS] {
        let mut means = [splat(simd, 0.0); TERMS];
        for tap in self.taps {
            let sums = load_each(simd, &self.terms, tap.offset + x);
            for term in 0..TERMS {
                means[term] = sums[term].mul_add(tap.weight, means[term]);
            }
        }
        means
    }
}
