//! Linear filters, along rows or down columns.

use fearless_simd::prelude::*;
use fearless_simd::{Level, dispatch};

use super::vector::{lanes, load, splat, store};

/// One term of a filter: the samples from `offset` on, times `weight`.
#[derive(Clone, Copy)]
pub struct Tap {
    pub offset: usize,
    pub weight: f32,
}

/// A list of taps that keeps its memory from line to line.
pub struct Filter(Vec<Tap>);

impl Filter {
    pub fn with_capacity(taps: usize) -> Self {
        Self(Vec::with_capacity(taps))
    }

    pub fn bytes(&self) -> usize {
        self.0.capacity() * size_of::<Tap>()
    }

    pub fn taps(&self) -> &[Tap] {
        &self.0
    }

    /// Removes all taps.
    pub fn clear(&mut self) -> &mut Self {
        self.0.clear();
        self
    }

    pub fn push(&mut self, offset: usize, weight: f32) {
        self.0.push(Tap { offset, weight });
    }

    /// Replaces the taps by an odd number of `weights`. `offset` turns a weight's distance from the
    /// middle into its tap's offset.
    pub fn centred(&mut self, weights: &[f32], offset: impl Fn(isize) -> usize) -> &mut Self {
        let distances = -((weights.len() / 2) as isize)..;
        let taps = weights.iter().zip(distances);
        self.clear().0.extend(taps.map(|(&weight, i)| Tap { offset: offset(i), weight }));
        self
    }

    /// Sets `out[x]` to the sum of `weight · source[offset + x]`. `out` is whole vectors long.
    pub fn apply(&self, level: Level, source: &[f32], out: &mut [f32]) {
        dispatch!(level, simd => {
            // Four sums at a time hide the latency of the additions.
            let done = sum_taps::<_, 4>(simd, &self.0, source, out, 0);
            sum_taps::<_, 1>(simd, &self.0, source, out, done);
        });
    }
}

/// Fills `out` from `x` on in groups of `N` vectors, and returns where the groups end.
#[inline(always)]
fn sum_taps<S: Simd, const N: usize>(
    simd: S,
    taps: &[Tap],
    source: &[f32],
    out: &mut [f32],
    mut x: usize,
) -> usize {
    let lanes = lanes::<S>();
    for group in out[x..].chunks_exact_mut(N * lanes) {
        let mut sums = [splat(simd, 0.0); N];
        for tap in taps {
            let samples = &source[tap.offset + x..][..N * lanes];
            for (i, sum) in sums.iter_mut().enumerate() {
                *sum = load(simd, samples, i * lanes).mul_add(tap.weight, *sum);
            }
        }
        for (i, sum) in sums.into_iter().enumerate() {
            store(simd, group, i * lanes, sum);
        }
        x += N * lanes;
    }
    x
}
