//! The cosine transform and the quantisation, with one block in each lane.
//!
//! The transform is Loeffler, Ligtenberg and Moschytz's, with the precision and the rounding of
//! libjpeg's default. Everything is exact, so all levels give the same numbers.

use fearless_simd::prelude::*;

use super::SIDE;

pub const AREA: usize = SIDE * SIDE;
/// The most lanes that a vector has on any level.
pub const MAX_BLOCKS: usize = 16;
/// Quantised coefficients lie in `-ZERO..ZERO`, and are stored with this added.
pub const ZERO: usize = 1024;

/// The bits after the point in the transform's factors, and in the results of its first pass.
const FACTOR_BITS: u32 = 13;
const PASS_BITS: u32 = 2;
/// Floats from 2²³ on are whole numbers, so adding this rounds into the lowest bits.
const BIAS: f32 = ((1 << 23) + ZERO) as f32;

/// Each coefficient's place in the scan, column by column. The scan goes up and down the diagonals.
const ZIGZAG: [[usize; SIDE]; SIDE] = {
    let (mut places, mut x, mut y, mut place) = ([[0; SIDE]; SIDE], 0, 0, 0);
    while place < AREA {
        places[x][y] = place;
        (x, y) = match ((x + y) % 2 == 0, x, y) {
            (true, 7, _) | (false, 0, ..7) => (x, y + 1),
            (false, _, 7) | (true, _, 0) => (x + 1, y),
            (true, ..) => (x + 1, y - 1),
            (false, ..) => (x - 1, y + 1),
        };
        place += 1;
    }
    places
};

/// The factor that divides the transform's results, which are 8 times too large, by `step`. It is
/// a little high, so that halves round away from zero. They have at most 14 bits, so no other
/// quotient comes that close to a half.
pub fn scale(step: u8) -> f32 {
    (1.0 + 1.0 / (1 << 18) as f32) / (8.0 * f32::from(step))
}

/// The quantised coefficients of some blocks.
#[repr(align(64))]
pub struct Blocks {
    /// The results of the first pass, column by column.
    halfway: [[[i32; MAX_BLOCKS]; SIDE]; SIDE],
    /// In zigzag order, each for all blocks.
    coefficients: [[i32; MAX_BLOCKS]; AREA],
    /// The lower and the upper half of [`nonzero`](Self::nonzero).
    masks: [[i32; MAX_BLOCKS]; 2],
}

impl Blocks {
    pub const EMPTY: Self =
        Self { halfway: [[[0; _]; _]; _], coefficients: [[0; _]; _], masks: [[0; _]; _] };

    /// The coefficient at `place` in the scan of one block, plus [`ZERO`].
    #[inline(always)]
    pub fn coefficient(&self, block: usize, place: usize) -> usize {
        self.coefficients[place][block] as usize % (2 * ZERO)
    }

    /// A bit for each place whose coefficient is not 0.
    #[inline(always)]
    pub fn nonzero(&self, block: usize) -> u64 {
        u64::from(self.masks[0][block] as u32) | u64::from(self.masks[1][block] as u32) << 32
    }

    /// Takes a block for each lane, from column `x` of `lines` on.
    #[inline(always)]
    pub fn transform<S: Simd>(
        &mut self,
        simd: S,
        lines: &[Vec<u8>; SIDE],
        x: usize,
        scales: &[f32; AREA],
    ) {
        let (lanes, zero) = (S::i32s::LEN, S::i32s::splat(simd, 0));
        for (y, line) in lines.iter().enumerate() {
            let row =
                cosines::<S>(samples(simd, &line[x..][..SIDE * lanes]), FACTOR_BITS - PASS_BITS);
            for (column, value) in self.halfway.iter_mut().zip(&row) {
                value.store_slice(&mut column[y][..lanes]);
            }
        }
        for (halfway, places) in self.halfway.iter().zip(&ZIGZAG) {
            let mut column = [zero; SIDE];
            for (value, stored) in column.iter_mut().zip(halfway) {
                *value = S::i32s::from_slice(simd, &stored[..lanes]);
            }
            for (value, &place) in cosines::<S>(column, FACTOR_BITS + PASS_BITS).iter().zip(places)
            {
                let quantised = value.to_float::<S::f32s>().mul_add(scales[place], BIAS);
                quantised.bitcast::<S::i32s>().store_slice(&mut self.coefficients[place][..lanes]);
            }
        }
        for (half, mask) in self.coefficients.chunks_exact(AREA / 2).zip(&mut self.masks) {
            let mut bits = zero;
            for (place, coefficients) in half.iter().enumerate() {
                let coefficients = S::i32s::from_slice(simd, &coefficients[..lanes]);
                let is_zero = coefficients.simd_eq(BIAS.to_bits() as i32);
                bits |= is_zero.select(S::i32s::splat(simd, 1 << place), zero);
            }
            (!bits).store_slice(&mut mask[..lanes]);
        }
    }
}

/// One row of each block, less 128.
#[inline(always)]
fn samples<S: Simd>(simd: S, line: &[u8]) -> [S::i32s; SIDE] {
    let (first, second) = line.split_at(S::u8s::LEN);
    let first: S::i32s = (S::u8s::from_slice(simd, first) ^ 0x80).bitcast();
    let second: S::i32s = (S::u8s::from_slice(simd, second) ^ 0x80).bitcast();
    let (left, right) = first.deinterleave(second);
    let mut samples = [left, left, left, left, right, right, right, right];
    for (x, sample) in samples.iter_mut().enumerate() {
        *sample = (*sample << (24 - 8 * (x as u32 % 4))) >> 24;
    }
    samples
}

/// The transform along one axis, without the last `dropped` bits. In the comments, cₖ is
/// √2 · cos(kπ/16).
#[inline(always)]
fn cosines<S: Simd>(x: [S::i32s; SIDE], dropped: u32) -> [S::i32s; SIDE] {
    let half = 1 << (dropped - 1);
    let [s0, s1, s2, s3] = [x[0] + x[7], x[1] + x[6], x[2] + x[5], x[3] + x[4]];
    let (outer, inner) = (s0 + s3, s1 + s2);
    let even = times::<S>(s0 - s3 + s1 - s2, 4433) + half; // c₆

    let [d0, d1, d2, d3] = [x[0] - x[7], x[1] - x[6], x[2] - x[5], x[3] - x[4]];
    let all = times::<S>(d0 + d1 + d2 + d3, 9633) + half; // c₃
    let d02 = all + times::<S>(d0 + d2, -3196); // c₅ - c₃
    let d13 = all + times::<S>(d1 + d3, -16069); // -c₃ - c₅
    let d03 = times::<S>(d0 + d3, -7373); // c₇ - c₃
    let d12 = times::<S>(d1 + d2, -20995); // -c₁ - c₃

    let mut sums = [
        ((outer + inner) << FACTOR_BITS) + half,
        times::<S>(d0, 12299) + d02 + d03, // c₁ + c₃ - c₅ - c₇
        times::<S>(s0 - s3, 6270) + even,  // c₂ - c₆
        times::<S>(d1, 25172) + d12 + d13, // c₁ + c₃ + c₅ - c₇
        ((outer - inner) << FACTOR_BITS) + half,
        times::<S>(d2, 16819) + d02 + d12,  // c₁ + c₃ - c₅ + c₇
        times::<S>(s1 - s2, -15137) + even, // -c₂ - c₆
        times::<S>(d3, 2446) + d03 + d13,   // -c₁ + c₃ + c₅ - c₇
    ];
    for sum in &mut sums {
        *sum >>= dropped;
    }
    sums
}

/// Multiplies 16-bit values, which on x86 is twice as fast as a 32-bit multiplication.
#[inline(always)]
fn times<S: Simd>(values: S::i32s, factor: i16) -> S::i32s {
    let factor = S::i32s::splat(values.token(), (factor as u16).into());
    values.bitcast::<S::i16s>().pairwise_dot_product(factor.bitcast::<S::i16s>())
}
