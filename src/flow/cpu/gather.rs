//! Reads an image at displaced positions without gather instructions, which are slow or missing
//! on most processors.
//!
//! Flow is smooth, so neighbouring pixels move by nearly the same amount. One lane's motion is
//! rounded to whole pixels, and plain loads around that shift serve every lane whose motion is
//! within a pixel of it. Lanes that are left over get another round.

use fearless_simd::prelude::*;

use super::image::View;
use super::vector::{MAX_LANES, columns, lanes, load, look_up, splat};

/// How far along x a window of two vectors reaches on both sides of one, with a column to spare.
const WINDOW_REACH: isize = MAX_LANES as isize / 2 - 1;

/// The lanes of one vector that are still to be read.
pub struct Rounds<S: Simd> {
    simd: S,
    x: usize,
    /// How far each lane's position is from its own column, and from row 0.
    offsets: [S::f32s; 2],
    pending: u64,
}

/// A shift by whole pixels, and the lanes that it serves.
pub struct Round<S: Simd> {
    /// The column to which the shift carries lane 0.
    pub column: isize,
    pub row: isize,
    /// The rest of each lane's motion along x and y.
    pub rest: [S::f32s; 2],
    pub served: S::mask32s,
}

impl<S: Simd> Rounds<S> {
    /// For the vector that starts at column `x`, whose `wanted` lanes read at `position`.
    #[inline(always)]
    pub fn new(simd: S, x: usize, position: [S::f32s; 2], wanted: S::mask32s) -> Self {
        let offsets = [position[0] - columns(simd, x), position[1]];
        Self { simd, x, offsets, pending: wanted.to_bitmask() }
    }

    /// The one round with this `shift`, if that serves all lanes. Its addresses do not depend on
    /// the motion, so the processor can start on the loads early.
    #[inline(always)]
    fn all_with(&self, shift: [isize; 2], reach: f32, width: usize) -> Option<Round<S>> {
        let rest = [self.offsets[0] - shift[0] as f32, self.offsets[1] - shift[1] as f32];
        let served = rest[0].abs().simd_le(reach) & rest[1].abs().simd_le(1.0);
        let column = self.x as isize + shift[0];
        let fits =
            self.pending & !served.to_bitmask() == 0 && (-1..width as isize).contains(&column);
        fits.then_some(Round { column, row: shift[1], rest, served })
    }

    /// The next round. It serves lanes within `reach` pixels of its shift along x, and 1 along y.
    #[inline(always)]
    pub fn next(&mut self, reach: f32) -> Option<Round<S>> {
        if self.pending == 0 {
            return None;
        }
        // A lane in the middle has the most lanes near it.
        let half = lanes::<S>() as u32 / 2;
        let leader = (self.pending.rotate_right(half).trailing_zeros() + half) as usize;
        let leader = leader % lanes::<S>();
        let mut shift = [0; 2];
        let mut rest = self.offsets;
        for axis in 0..2 {
            let whole = spread(self.simd, (rest[axis] + 0.5).floor(), leader);
            shift[axis] = whole.to_int::<S::i32s>()[0];
            rest[axis] -= whole;
        }
        let served = rest[0].abs().simd_le(reach) & rest[1].abs().simd_le(1.0);
        self.pending &= !(served.to_bitmask() | 1 << leader);
        let column = self.x as isize + shift[0] as isize;
        Some(Round { column, row: shift[1] as isize, rest, served })
    }
}

/// One lane's value in every lane.
#[inline(always)]
fn spread<S: Simd>(simd: S, vector: S::f32s, lane: usize) -> S::f32s {
    if lanes::<S>() < MAX_LANES {
        return splat(simd, vector[lane]);
    }
    // Indexing goes through memory, and reading part of a 512-bit store stalls.
    let bytes: S::u8s = S::u32s::splat(simd, lane as u32 * 0x0404_0404 + 0x0302_0100).bitcast();
    vector.swizzle_dyn(bytes)
}

/// The channels of `image`, bilinearly, for the vector that starts at column `x`. The
/// `wanted` lanes' positions lie inside the image, whose edges are extended. Other lanes are
/// finite but mean nothing. `shift` carries the last round's shift from one vector to the next.
#[inline(always)]
pub fn bilinear<S: Simd, const N: usize>(
    simd: S,
    image: &View<N>,
    x: usize,
    position: [S::f32s; 2],
    wanted: S::mask32s,
    shift: &mut [isize; 2],
) -> [S::f32s; N] {
    let reach = if lanes::<S>() == MAX_LANES { WINDOW_REACH as f32 } else { 1.0 };
    let mut values = [splat(simd, 0.0); N];
    let mut rounds = Rounds::new(simd, x, position, wanted);
    if let Some(round) = rounds.all_with(*shift, reach, image.size.width) {
        return read(simd, image, &round);
    }
    while let Some(round) = rounds.next(reach) {
        *shift = [round.column - x as isize, round.row];
        let sums = read(simd, image, &round);
        for channel in 0..N {
            values[channel] = round.served.select(sums[channel], values[channel]);
        }
    }
    values
}

#[inline(always)]
fn read<S: Simd, const N: usize>(simd: S, image: &View<N>, round: &Round<S>) -> [S::f32s; N] {
    match lanes::<S>() {
        MAX_LANES => from_windows(simd, image, round),
        _ => from_shifts(simd, image, round),
    }
}

/// One round of [`bilinear`], as a weighted sum of nine shifted vectors.
#[inline(always)]
fn from_shifts<S: Simd, const N: usize>(
    simd: S,
    image: &View<N>,
    round: &Round<S>,
) -> [S::f32s; N] {
    let along_x = tent(simd, round.rest[0]);
    let mut sums = [splat(simd, 0.0); N];
    for (dy, weight_y) in tent(simd, round.rest[1]).into_iter().enumerate() {
        let start = image.row(round.row + dy as isize - 1).wrapping_add_signed(round.column - 1);
        for (sum, channel) in sums.iter_mut().zip(image.channels) {
            let line = &channel[start..start + lanes::<S>() + 2];
            let value = load(simd, line, 0) * along_x[0];
            let value = load(simd, line, 1).mul_add(along_x[1], value);
            let value = load(simd, line, 2).mul_add(along_x[2], value);
            *sum = value.mul_add(weight_y, *sum);
        }
    }
    sums
}

/// One round of [`bilinear`], in which each lane picks its two columns from a window.
#[inline(always)]
fn from_windows<S: Simd, const N: usize>(
    simd: S,
    image: &View<N>,
    round: &Round<S>,
) -> [S::f32s; N] {
    let first = (round.column - WINDOW_REACH).max(-(MAX_LANES as isize));
    let whole = round.rest[0].floor();
    let lane_zero = (round.column - first) as usize;
    let left = (whole + columns(simd, lane_zero)).to_int::<S::i32s>();
    let (right, share) = (left + 1, round.rest[0] - whole);
    let mut sums = [splat(simd, 0.0); N];
    for (dy, weight) in tent(simd, round.rest[1]).into_iter().enumerate() {
        let start = image.row(round.row + dy as isize - 1).wrapping_add_signed(first);
        let right_weight = weight * share;
        let left_weight = weight - right_weight;
        for (sum, channel) in sums.iter_mut().zip(image.channels) {
            let window = &channel[start..start + 2 * MAX_LANES];
            *sum = look_up(simd, window, left).mul_add(left_weight, *sum);
            *sum = look_up(simd, window, right).mul_add(right_weight, *sum);
        }
    }
    sums
}

/// The linear weights of the samples at -1, 0 and 1.
#[inline(always)]
fn tent<S: Simd>(simd: S, position: S::f32s) -> [S::f32s; 3] {
    let after = position.max(0.0);
    [after - position, splat(simd, 1.0) - position.abs(), after]
}
