//! From YUV to grey in one pass. The grey is not Y: it is OpenCV's weighted sum of the blue, green
//! and red that libswscale gives, each of them rounded down and clipped.

use std::arch::x86_64::*;

use bytemuck::{cast, pod_read_unaligned};

use super::{Planes, block_starts};
use crate::flow::Size;
use crate::simd::SimdLevel;

const BLOCK: usize = 32;

/// The colours' shares of grey, times 2¹⁵.
const BLUE: i16 = 3735;
const GREEN: i16 = 19235;
const RED: i16 = 9798;

/// Exists only where the processor has AVX2.
pub struct Grey {
    width: usize,
    /// The Y of black, and the factors of Y and of the matrix, times 2¹³.
    black: i16,
    y_gain: i16,
    matrix: [i16; 4],
}

impl Grey {
    /// For pictures of `size`, with the `factors` of `ColourCoding`. With an odd height, libswscale
    /// interpolates the colours instead.
    pub fn new(size: Size, [black, y_gain, matrix @ ..]: [i16; 6]) -> Option<Self> {
        let fits = size.width >= BLOCK && (size.width | size.height).is_multiple_of(2);
        let grey = Self { width: size.width, black, y_gain, matrix };
        (fits && SimdLevel::current().has_avx2()).then_some(grey)
    }

    pub fn apply(&self, planes: Planes, grey: &mut [u8]) {
        // SAFETY: `new` has found AVX2.
        unsafe { convert(planes, self, grey) }
    }
}

#[target_feature(enable = "avx2")]
fn convert(planes: Planes, setup: &Grey, grey: &mut [u8]) {
    let Grey { width, black, y_gain, matrix: [v_to_red, u_to_blue, u_to_green, v_to_green] } =
        *setup;
    let row = |plane: usize, number: usize| &planes[plane].0[number * planes[plane].1..];
    for (pair, rows) in grey.chunks_exact_mut(2 * width).enumerate() {
        let (upper, lower) = rows.split_at_mut(width);
        let (y, u, v) = ([row(0, 2 * pair), row(0, 2 * pair + 1)], row(1, pair), row(2, pair));
        for x in block_starts(width, BLOCK) {
            let chroma = |row: &[u8]| {
                centred(_mm256_cvtepu8_epi16(pod_read_unaligned(&row[x / 2..][..BLOCK / 2])), 128)
            };
            let (u, v) = (chroma(u), chroma(v));
            let green = _mm256_add_epi16(times(u, u_to_green), times(v, v_to_green));
            let tints = [times(u, u_to_blue), green, times(v, v_to_red)];
            for (y, grey) in y.into_iter().zip([&mut *upper, &mut *lower]) {
                let block: [u8; BLOCK] =
                    cast(block(pod_read_unaligned(&y[x..][..BLOCK]), [black, y_gain], tints));
                grey[x..][..BLOCK].copy_from_slice(&block);
            }
        }
    }
}

/// Each of the 16 `tints` belongs to an even column of `y` and the odd one after it.
#[target_feature(enable = "avx2")]
#[inline]
fn block(y: __m256i, luma: [i16; 2], tints: [__m256i; 3]) -> __m256i {
    let even = weigh(_mm256_and_si256(y, _mm256_set1_epi16(0xff)), luma, tints);
    let odd = weigh(_mm256_srli_epi16::<8>(y), luma, tints);
    _mm256_or_si256(even, _mm256_slli_epi16::<8>(odd))
}

#[target_feature(enable = "avx2")]
#[inline]
fn weigh(y: __m256i, [black, gain]: [i16; 2], [blue, green, red]: [__m256i; 3]) -> __m256i {
    let light = times(centred(y, black), gain);
    let colour = |tint| {
        let colour = _mm256_max_epi16(_mm256_add_epi16(light, tint), _mm256_setzero_si256());
        _mm256_min_epi16(colour, _mm256_set1_epi16(255))
    };
    // The weights add up to 1, so grey is green plus the weighted differences from it.
    const _: () = assert!(BLUE as i32 + GREEN as i32 + RED as i32 == 1 << 15);
    let green = colour(green);
    let (blue, red) = (_mm256_sub_epi16(colour(blue), green), _mm256_sub_epi16(colour(red), green));
    let sum = |pairs| {
        let sum = _mm256_madd_epi16(pairs, cast([[BLUE, RED]; 8]));
        _mm256_srai_epi32::<15>(_mm256_add_epi32(sum, _mm256_set1_epi32(1 << 14)))
    };
    let (low, high) = (_mm256_unpacklo_epi16(blue, red), _mm256_unpackhi_epi16(blue, red));
    _mm256_add_epi16(green, _mm256_packs_epi32(sum(low), sum(high)))
}

/// The distance from `zero`, times 2³.
#[target_feature(enable = "avx2")]
#[inline]
fn centred(samples: __m256i, zero: i16) -> __m256i {
    _mm256_slli_epi16::<3>(_mm256_sub_epi16(samples, _mm256_set1_epi16(zero)))
}

#[target_feature(enable = "avx2")]
#[inline]
fn times(centred: __m256i, factor: i16) -> __m256i {
    _mm256_mulhi_epi16(centred, _mm256_set1_epi16(factor))
}
