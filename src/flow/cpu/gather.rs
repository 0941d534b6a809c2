//! Reads an image at displaced positions without gather instructions, which are slow or missing
//! on most processors.
//!
//! Flow is smooth, so neighbouring pixels move by nearly the same amount. One lane's motion is
//! rounded to whole pixels, the *shift*, and plain loads around it serve every lane whose motion is
//! within a pixel of it. Lanes that are left over get another *round*. A [`CachedShift`] keeps a
//! shift, and the address that follows from it, for the same columns of later rows.

use fearless_simd::prelude::*;

use super::image::View;
use super::vector::{MAX_LANES, columns, lanes, load, look_up, splat};

/// How far along x a lane may lie from the shift when it picks from a window of two vectors.
const WINDOW_REACH: isize = MAX_LANES as isize / 2 - 1;

/// The lanes of one vector that are still to be read.
pub struct GatherRounds<S: Simd> {
    simd: S,
    x: usize,
    /// How far each lane's position is from its own column, and from row 0.
    offsets: [S::f32s; 2],
    pending: u64,
}

/// A shift by whole pixels, and the lanes that it serves.
pub struct GatherRound<S: Simd> {
    /// The column to which the shift carries lane 0.
    pub column: isize,
    pub row: isize,
    /// Each lane's motion less the shift, along x and y.
    pub rest: [S::f32s; 2],
    pub served: S::mask32s,
}

impl<S: Simd> GatherRounds<S> {
    /// For the vector that starts at column `x`, whose `wanted` lanes read at `position`.
    #[inline(always)]
    pub fn new(simd: S, x: usize, position: [S::f32s; 2], wanted: S::mask32s) -> Self {
        let offsets = [position[0] - columns(simd, x), position[1]];
        Self { simd, x, offsets, pending: wanted.to_bitmask() }
    }

    /// The one round with this `shift`, if that serves all lanes. Its addresses do not depend on
    /// the motion, so the processor can start on the loads early.
    #[inline(always)]
    fn all_with(&self, shift: [isize; 2], reach: f32, width: usize) -> Option<GatherRound<S>> {
        let rest = [self.offsets[0] - shift[0] as f32, self.offsets[1] - shift[1] as f32];
        let served = rest[0].abs().simd_le(reach) & rest[1].abs().simd_le(1.0);
        let column = self.x as isize + shift[0];
        let fits =
            self.pending & !served.to_bitmask() == 0 && (-1..width as isize).contains(&column);
        fits.then_some(GatherRound { column, row: shift[1], rest, served })
    }

    /// The next round. It serves lanes within `reach` pixels of its shift along x, and 1 along y.
    #[inline(always)]
    pub fn next(&mut self, reach: f32) -> Option<GatherRound<S>> {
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
        Some(GatherRound { column, row: shift[1] as isize, rest, served })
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
    let reach = reach::<S>() as f32;
    let mut values = [splat(simd, 0.0); N];
    let mut rounds = GatherRounds::new(simd, x, position, wanted);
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

/// A shift that is likely to serve the vector at some column, in whatever row. All that does not
/// depend on the row is worked out once.
#[derive(Clone, Copy)]
pub struct CachedShift {
    /// The shift in pixels, along x and y.
    pub shift: [i32; 2],
    /// The shift as floats, or infinity if [`read`](Self::read) cannot serve the vector.
    whole: [f32; 2],
    /// From the index of the vector's row to that of the first sample that is read.
    offset: isize,
}

impl CachedShift {
    /// A shift of zero, with which [`read`](Self::read) always returns `None`.
    pub const NONE: Self = Self { shift: [0; 2], whole: [f32::INFINITY; 2], offset: 0 };

    /// The shift nearest to the middle lane's `motion`, for the vector that starts at column `x`.
    #[inline(always)]
    pub fn new<S: Simd, const N: usize>(
        _: S,
        image: &View<N>,
        x: usize,
        motion: [S::f32s; 2],
    ) -> Self {
        let mut shift = [0; 2];
        for (shift, motion) in shift.iter_mut().zip(&motion) {
            *shift = motion.round_ties_even().to_int::<S::i32s>()[lanes::<S>() / 2];
        }
        let (width, reach) = (image.size.width, reach::<S>());
        let first = x as isize + shift[0] as isize - reach;
        // No lane may reach the last column, which counts as outside.
        let fits = first >= 0 && first as usize + lanes::<S>() + 2 * (reach as usize) < width;
        if !fits || x + lanes::<S>() > width {
            return Self { shift, ..Self::NONE };
        }
        let offset = image.distance(first, shift[1] as isize - 1);
        Self { shift, whole: [shift[0] as f32, shift[1] as f32], offset }
    }

    /// A fast path of [`bilinear`], without masks or clamping. It returns `None` unless the shift
    /// serves the `motion` of every lane, and keeps every lane before the last column and the last
    /// row. `row` is the index of the vector's row.
    #[inline(always)]
    pub fn read<S: Simd, const N: usize>(
        &self,
        simd: S,
        (image, row): (&View<N>, usize),
        motion: [S::f32s; 2],
    ) -> Option<[S::f32s; N]> {
        let rest = [motion[0] - self.whole[0], motion[1] - self.whole[1]];
        let furthest = (rest[0].abs() * (1.0 / reach::<S>() as f32)).max(rest[1].abs());
        if furthest.simd_gt(1.0).any_true() {
            return None;
        }
        let rows = image.inner_windows(row.wrapping_add_signed(self.offset))?;
        if lanes::<S>() == MAX_LANES {
            return Some(from_windows(simd, &rows, WINDOW_REACH, rest));
        }
        // Unlike `from_shifts`, this needs only one sum for each channel, which leaves registers
        // for the caller.
        let (mut sums, along_x) = ([splat(simd, -0.0); N], tent(simd, rest[0]));
        for (windows, weight_y) in rows.iter().zip(tent(simd, rest[1])) {
            for (dx, weight_x) in along_x.into_iter().enumerate() {
                let weight = weight_x * weight_y;
                for (sum, window) in sums.iter_mut().zip(windows) {
                    *sum = load(simd, window, dx).mul_add(weight, *sum);
                }
            }
        }
        Some(sums)
    }
}

/// How far along x a round of bilinear reads reaches.
const fn reach<S: Simd>() -> isize {
    if lanes::<S>() == MAX_LANES { WINDOW_REACH } else { 1 }
}

#[inline(always)]
fn read<S: Simd, const N: usize>(simd: S, image: &View<N>, round: &GatherRound<S>) -> [S::f32s; N] {
    let first = match lanes::<S>() {
        MAX_LANES => (round.column - WINDOW_REACH).max(-(MAX_LANES as isize)),
        _ => round.column - 1,
    };
    let mut rows = [*image.channels(); 3];
    for (windows, y) in rows.iter_mut().zip(round.row - 1..) {
        *windows = image.windows(image.row(y).wrapping_add_signed(first));
    }
    match lanes::<S>() {
        MAX_LANES => from_windows(simd, &rows, round.column - first, round.rest),
        _ => from_shifts(simd, &rows, round.rest),
    }
}

/// The windows of each channel in the rows above, at and below a round's shift.
type Rows<'a, const N: usize> = [[&'a [f32]; N]; 3];

/// One round of [`bilinear`], as a weighted sum of nine shifted vectors.
#[inline(always)]
fn from_shifts<S: Simd, const N: usize>(
    simd: S,
    rows: &Rows<N>,
    rest: [S::f32s; 2],
) -> [S::f32s; N] {
    let along_x = tent(simd, rest[0]);
    let mut sums = [splat(simd, 0.0); N];
    for (lines, weight_y) in rows.iter().zip(tent(simd, rest[1])) {
        for (sum, line) in sums.iter_mut().zip(lines) {
            let value = load(simd, line, 0) * along_x[0];
            let value = load(simd, line, 1).mul_add(along_x[1], value);
            let value = load(simd, line, 2).mul_add(along_x[2], value);
            *sum = value.mul_add(weight_y, *sum);
        }
    }
    sums
}

/// One round of [`bilinear`], in which each lane picks its two columns from a window. The shift
/// carries lane 0 to the window's `column`.
#[inline(always)]
fn from_windows<S: Simd, const N: usize>(
    simd: S,
    rows: &Rows<N>,
    column: isize,
    rest: [S::f32s; 2],
) -> [S::f32s; N] {
    let whole = rest[0].floor();
    let left = (whole + columns(simd, column as usize)).to_int::<S::i32s>();
    let (right, share) = (left + 1, rest[0] - whole);
    let mut sums = [splat(simd, 0.0); N];
    for (windows, weight) in rows.iter().zip(tent(simd, rest[1])) {
        let right_weight = weight * share;
        let left_weight = weight - right_weight;
        for (sum, window) in sums.iter_mut().zip(windows) {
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

#[cfg(test)]
mod tests {
    use fastrand::Rng;
    use fearless_simd::dispatch;

    use super::*;
    use crate::flow::cpu::image::SimdImage;
    use crate::flow::{Frame, Size};
    use crate::simd::SimdLevel;

    /// Tries a cached shift on a random vector, and tells whether the shift served it.
    #[inline(always)]
    fn try_cached_shift<S: Simd>(simd: S, rng: &mut Rng) -> bool {
        let size = Size::new(rng.usize(1..100), rng.usize(1..20));
        let frame = Frame::from_fn(size, |_, _| rng.u8(..));
        let mut image = SimdImage::reserve(size, 1, 1);
        image.load_frame(&frame, 1.0);
        let image = image.view::<1>();
        let (x, y) =
            (rng.usize(..size.width) / lanes::<S>() * lanes::<S>(), rng.usize(..size.height));
        // Quarters of a pixel hit the ends of the reach and of the image exactly.
        let motion = [reach::<S>() as i32, 1].map(|reach| {
            let (shift, spread) = (rng.i32(-16..=16), rng.i32(0..=4 * reach + 1));
            S::f32s::from_fn(simd, |_| (shift + rng.i32(-spread..=spread)) as f32 / 4.0)
        });
        let cached = CachedShift::new(simd, &image, x, motion);
        let Some([values]) = cached.read(simd, (&image, image.row(y as isize)), motion) else {
            return false;
        };
        for lane in 0..lanes::<S>() {
            let to = [(x + lane) as f32 + motion[0][lane], y as f32 + motion[1][lane]];
            assert!((0.0..(size.width - 1) as f32).contains(&to[0]), "{to:?} in {size}");
            assert!((0.0..(size.height - 1) as f32).contains(&to[1]), "{to:?} in {size}");
            let expected = [(0, 0), (0, 1), (1, 0), (1, 1)].map(|(right, down)| {
                let (x, y) = (to[0] as usize + right, to[1] as usize + down);
                let weight = (1.0 - (to[0] - x as f32).abs()) * (1.0 - (to[1] - y as f32).abs());
                weight * f32::from(frame[(x, y)])
            });
            assert_eq!(values[lane], expected.iter().sum::<f32>(), "{to:?} in {size}");
        }
        true
    }

    #[test]
    fn a_cached_shift_reads_exactly_and_only_inside_the_image() {
        let mut rng = Rng::with_seed(1);
        for level in SimdLevel::available() {
            let mut is_used = || dispatch!(level.level(), simd => try_cached_shift(simd, &mut rng));
            assert!((0..5000).filter(|_| is_used()).count() > 100, "{}", level.name());
        }
    }
}
