//! Vector operations that all kernels share.
//!
//! A kernel is generic over the instruction set `S` and is entered through `dispatch!`. It and
//! everything that it calls must be `#[inline(always)]`: a function left out of line is compiled
//! without that set. For the same reason kernels loop over arrays instead of calling `map`.

use fearless_simd::prelude::*;

/// The most lanes that a vector has on any level, and the floats in a cache line.
pub const MAX_LANES: usize = 16;

/// The fewest lanes that a vector has on any level.
pub const MIN_LANES: usize = 4;

/// The lanes of a vector.
#[inline(always)]
pub const fn lanes<S: Simd>() -> usize {
    S::f32s::LEN
}

#[inline(always)]
pub fn splat<S: Simd>(simd: S, value: f32) -> S::f32s {
    S::f32s::splat(simd, value)
}

/// The vector that starts at `line[x]`.
#[inline(always)]
pub fn load<S: Simd>(simd: S, line: &[f32], x: usize) -> S::f32s {
    S::f32s::from_slice(simd, &line[x..x + lanes::<S>()])
}

/// The vectors that start at index `x` of each line. Lines of one length share a bounds check.
#[inline(always)]
pub fn load_each<S: Simd, const N: usize>(simd: S, lines: &[&[f32]; N], x: usize) -> [S::f32s; N] {
    let mut vectors = [splat(simd, 0.0); N];
    for i in 0..N {
        vectors[i] = load(simd, lines[i], x);
    }
    vectors
}

/// [`load_each`] at index `line + x` of channels that start on cache lines, where `line` is a
/// multiple of [`MAX_LANES`] and `x` is not. The channels must go on for a cache line after it.
///
/// An unaligned 512-bit load always spans two cache lines. That takes about three times as long as
/// loading both lines and permuting them.
#[inline(always)]
pub fn load_shifted<S: Simd, const N: usize>(
    simd: S,
    channels: &[&[f32]; N],
    line: usize,
    x: isize,
) -> [S::f32s; N] {
    if lanes::<S>() == MAX_LANES {
        let shift = x.rem_euclid(MAX_LANES as isize);
        let start = line.wrapping_add_signed(x - shift);
        let indices = S::i32s::from_fn(simd, |lane| lane as i32) + shift as i32;
        let mut vectors = [splat(simd, 0.0); N];
        for i in 0..N {
            vectors[i] = look_up(simd, &channels[i][start..start + 2 * MAX_LANES], indices);
        }
        return vectors;
    }
    load_each(simd, channels, line.wrapping_add_signed(x))
}

/// `window[indices]` lane by lane, for a window of two vectors. AVX-512 has an instruction for it;
/// on other levels it is slow.
#[inline(always)]
pub fn look_up<S: Simd>(simd: S, window: &[f32], indices: S::i32s) -> S::f32s {
    #[cfg(target_arch = "x86_64")]
    if let Some(avx512) = simd.level().as_avx512() {
        use std::arch::x86_64::_mm512_permutex2var_ps;

        use fearless_simd::{Avx512, f32x16, i32x16};
        fearless_simd::kernel!(
            #[inline(always)]
            fn pick(avx512: Avx512, both: &[f32], lanes: i32x16<Avx512>) -> f32x16<Avx512> {
                let (first, second) = (load(avx512, both, 0), load(avx512, both, MAX_LANES));
                _mm512_permutex2var_ps(first.into(), lanes.into(), second.into()).simd_into(avx512)
            }
        );
        let picked = pick(avx512, window, i32x16::from_slice(avx512, indices.as_slice()));
        return S::f32s::from_slice(simd, picked.as_slice());
    }
    S::f32s::from_fn(simd, |lane| window[indices[lane] as usize % (2 * lanes::<S>())])
}

#[inline(always)]
pub fn store<S: Simd>(_: S, line: &mut [f32], x: usize, vector: S::f32s) {
    vector.store_slice(&mut line[x..x + lanes::<S>()]);
}

/// Asks for the cache lines of `len` samples from `start` on, where the processor can be asked.
#[inline(always)]
pub fn prefetch(samples: &[f32], start: usize, len: usize) {
    #[cfg(target_arch = "x86_64")]
    for line in 0..len.div_ceil(MAX_LANES) {
        use std::arch::x86_64::{_MM_HINT_T1, _mm_prefetch};
        let address = samples.as_ptr().wrapping_add(start + line * MAX_LANES);
        // SAFETY: every x86-64 processor has SSE, and a prefetch of any address reads nothing.
        unsafe { _mm_prefetch::<_MM_HINT_T1>(address.cast()) };
    }
    #[cfg(not(target_arch = "x86_64"))]
    let _ = (samples, start, len);
}

/// The first index of each vector in a line of `len` samples, a whole number of vectors.
#[inline(always)]
pub fn starts<S: Simd>(_: S, len: usize) -> impl Iterator<Item = usize> {
    (0..len / lanes::<S>()).map(|i| i * lanes::<S>())
}

/// `width` rounded up to whole vectors.
#[inline(always)]
pub fn span<S: Simd>(_: S, width: usize) -> usize {
    width.div_ceil(lanes::<S>()) * lanes::<S>()
}

/// The numbers x, x + 1, and so on.
#[inline(always)]
pub fn columns<S: Simd>(simd: S, x: usize) -> S::f32s {
    S::f32s::from_fn(simd, |lane| lane as f32) + x as i32 as f32
}

/// The square root of positive, normal numbers, to within a few units in the last place.
#[inline(always)]
pub fn root<S: Simd>(simd: S, square: S::f32s) -> S::f32s {
    // The divider is no faster per lane on 512 bits than on 256, so only there is it worth
    // refining an estimate with a Newton step.
    #[cfg(target_arch = "x86_64")]
    if let Some(avx512) = simd.level().as_avx512() {
        use fearless_simd::{Avx512, f32x16};
        fearless_simd::kernel!(
            #[inline(always)]
            fn estimate(avx512: Avx512, square: f32x16<Avx512>) -> f32x16<Avx512> {
                std::arch::x86_64::_mm512_rsqrt14_ps(square.into()).simd_into(avx512)
            }
        );
        let inverse = estimate(avx512, f32x16::from_slice(avx512, square.as_slice()));
        let inverse = S::f32s::from_slice(simd, inverse.as_slice());
        let rough = square * inverse;
        return rough * (rough * inverse).mul_add(-0.5, 1.5);
    }
    #[cfg(not(target_arch = "x86_64"))]
    let _ = simd;
    square.sqrt()
}

/// Rounds to a multiple of 2⁻⁵⁴. Flow that spreads into a still region decays toward zero, and
/// would pass through denormal numbers, on which some processors are a hundred times slower.
/// Rust does not allow the flush-to-zero mode.
#[inline(always)]
pub fn flush_tiny<S: Simd>(_: S, motion: S::f32s) -> S::f32s {
    const SHIFT: f32 = 1.0 / (1 << 30) as f32;
    (motion + SHIFT) - SHIFT
}
