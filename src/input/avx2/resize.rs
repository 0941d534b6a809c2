//! OpenCV's bilinear resizing of grey frames: along the rows and then across them, with weights of
//! 11 bits.

use std::arch::x86_64::*;

use bytemuck::{cast, pod_read_unaligned};

use super::block_starts;
use crate::flow::Size;
use crate::simd::SimdLevel;

/// The columns that are made at once, and the most that four of them may be made from.
const BLOCK: usize = 16;
const ONE: f32 = 2048.0;

/// Two neighbouring rows or columns, with their weights.
#[derive(Clone, Copy)]
struct Taps {
    places: [usize; 2],
    weights: [i16; 2],
}

/// How four groups of four columns are made. The first vector of each kind serves groups 0 and 2,
/// and the second groups 1 and 3, so that packing puts them in order.
struct Block {
    windows: [usize; 4],
    picks: [__m256i; 2],
    weights: [__m256i; 2],
}

/// Exists only where the processor has AVX2.
pub struct Resizer {
    from: Size,
    to: Size,
    blocks: Vec<Block>,
    rows: Vec<Taps>,
    /// The latest even and odd row of the source, resized along their length.
    stretched: [Vec<__m256i>; 2],
}

impl Resizer {
    /// There is none for frames narrower than a block, or that shrink to less than about a fifth.
    pub fn new(from: Size, to: Size) -> Option<Self> {
        if from.width.min(to.width) < BLOCK || !SimdLevel::current().has_avx2() {
            return None;
        }
        let columns = taps(from.width, to.width, true);
        let block = |start: usize| Block::new(&columns[start..][..BLOCK], from.width);
        let blocks: Vec<_> = block_starts(to.width, BLOCK).map(block).collect::<Option<_>>()?;
        let stretched = [(); 2].map(|()| vec![cast([0u8; 32]); blocks.len()]);
        Some(Self { from, to, blocks, rows: taps(from.height, to.height, false), stretched })
    }

    pub fn apply(&mut self, from: &[u8], to: &mut [u8]) {
        // SAFETY: `new` has found AVX2.
        unsafe { self.resize(from, to) }
    }

    #[target_feature(enable = "avx2")]
    fn resize(&mut self, from: &[u8], to: &mut [u8]) {
        let mut held = [usize::MAX; 2];
        for (taps, row) in self.rows.iter().zip(to.chunks_exact_mut(self.to.width)) {
            for place in taps.places {
                if std::mem::replace(&mut held[place % 2], place) != place {
                    let row = &from[place * self.from.width..][..self.from.width];
                    stretch(row, &self.blocks, &mut self.stretched[place % 2]);
                }
            }
            blend(taps.places.map(|place| &self.stretched[place % 2][..]), taps.weights, row);
        }
    }
}

/// Past the ends, OpenCV takes the last column alone, but blends the last row with itself. The two
/// round differently.
fn taps(from: usize, to: usize, are_columns: bool) -> Vec<Taps> {
    let (scale, last) = (1.0 / (to as f64 / from as f64), (from - 1) as f32);
    let taps = |index: usize| {
        let place = ((index as f64 + 0.5) * scale - 0.5) as f32;
        let place = if are_columns { place.clamp(0.0, last) } else { place };
        let (whole, part) = (place.floor(), place - place.floor());
        Taps {
            places: [whole, whole + 1.0].map(|place| place.clamp(0.0, last) as usize),
            weights: [1.0 - part, part].map(|weight| (weight * ONE).round_ties_even() as i16),
        }
    };
    (0..to).map(taps).collect()
}

impl Block {
    /// For these `columns` of rows that have `width`.
    fn new(columns: &[Taps], width: usize) -> Option<Self> {
        let windows = [0, 4, 8, 12].map(|first| columns[first].places[0].min(width - BLOCK));
        let (mut picks, mut weights) = ([[0i16; 2]; BLOCK], [[0i16; 2]; BLOCK]);
        for (column, taps) in columns.iter().enumerate() {
            let (window, slot) = (windows[column / 4], [0, 8, 4, 12][column / 4] + column % 4);
            if taps.places[1] >= window + BLOCK {
                return None;
            }
            // The sign bit makes the shuffle clear the upper byte.
            picks[slot] = taps.places.map(|place| (place - window) as i16 | i16::MIN);
            weights[slot] = taps.weights;
        }
        Some(Self { windows, picks: cast(picks), weights: cast(weights) })
    }
}

#[target_feature(enable = "avx2")]
#[inline]
fn stretch(row: &[u8], blocks: &[Block], stretched: &mut [__m256i]) {
    for (block, stretched) in blocks.iter().zip(stretched) {
        let window = |group: usize| pod_read_unaligned(&row[block.windows[group]..][..BLOCK]);
        let half = |index: usize| {
            let bytes = _mm256_set_m128i(window(index + 2), window(index));
            let pairs = _mm256_shuffle_epi8(bytes, block.picks[index]);
            _mm256_srai_epi32::<4>(_mm256_madd_epi16(pairs, block.weights[index]))
        };
        *stretched = _mm256_packs_epi32(half(0), half(1));
    }
}

#[target_feature(enable = "avx2")]
#[inline]
fn blend([upper, lower]: [&[__m256i]; 2], weights: [i16; 2], row: &mut [u8]) {
    let (above, below) = (_mm256_set1_epi16(weights[0]), _mm256_set1_epi16(weights[1]));
    for ((&upper, &lower), x) in upper.iter().zip(lower).zip(block_starts(row.len(), BLOCK)) {
        let sum =
            _mm256_add_epi16(_mm256_mulhi_epi16(upper, above), _mm256_mulhi_epi16(lower, below));
        let sum = _mm256_srai_epi16::<2>(_mm256_add_epi16(sum, _mm256_set1_epi16(2)));
        let bytes =
            _mm_packus_epi16(_mm256_castsi256_si128(sum), _mm256_extracti128_si256::<1>(sum));
        row[x..][..BLOCK].copy_from_slice(&cast::<_, [u8; BLOCK]>(bytes));
    }
}

#[cfg(test)]
mod tests {
    use opencv::core::Mat;
    use opencv::prelude::*;

    use super::*;
    use crate::flow::Plane;
    use crate::picture::mat_of;

    #[test]
    #[cfg_attr(not(has_avx2), ignore = "needs AVX2")]
    fn every_size_gives_opencvs_bytes() {
        let mut random = fastrand::Rng::with_seed(1);
        let mut size = || Size::new(random.usize(14..200), random.usize(1..60));
        let common = [(320, 240), (680, 512), (1280, 720), (340, 255), (341, 256), (16, 1)]
            .map(|(width, height)| (Size::new(width, height), Size::new(340, 256)));
        let sizes: Vec<_> = (0..1000).map(|_| (size(), size())).chain(common).collect();
        for (from, to) in sizes {
            let Some(mut resizer) = Resizer::new(from, to) else {
                let is_unfit = from.width.min(to.width) < BLOCK || from.width > 4 * to.width;
                assert!(is_unfit, "{from} to {to}");
                continue;
            };
            let frame = Plane::from_fn(from, |_, _| random.u8(..));
            let (mut ours, mut theirs) = (vec![0; to.area()], Mat::default());
            resizer.apply(frame.samples(), &mut ours);
            crate::input::convert::resize(&mat_of(&frame).unwrap(), &mut theirs, to).unwrap();
            assert!(ours == theirs.data_bytes().unwrap(), "{from} to {to}");
        }
    }
}
