//! How much a video moves, and how much of that the bound cuts off.

use fearless_simd::prelude::*;
use fearless_simd::{Level, dispatch, f32x16, i16x32, u8x64};
use serde::{Deserialize, Serialize};

use crate::flow::{Field, Flow, QuantisedFlow};

/// The number of partial sums. It is fixed, so that every SIMD level gives the same result.
const LANES: usize = 16;
/// How many pixels are taken at once.
const STEP: usize = 4 * LANES;
/// How many pixels are summed as `f32`.
const BLOCK: usize = 4096;

/// The motion in a video's flow, over all pairs and pixels.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Motion {
    /// The mean length, in pixels.
    pub mean: f64,
    /// The largest length. In quantised flow, each axis ends at the bound.
    pub largest: f64,
    /// The share of values that reach the bound, from 0 to 1. It is 0 for formats without one.
    pub clipped: f64,
}

impl Motion {
    /// The motion of one pair.
    pub(super) fn of(level: Level, field: &Field, bound: Option<f32>) -> Self {
        let bound = bound.unwrap_or(f32::INFINITY);
        match field {
            Field::Float(Flow { u, v }) => {
                dispatch!(level, simd => measure(simd, u.samples(), v.samples(), bound))
            }
            Field::Bytes(QuantisedFlow { x, y }) => {
                let levels = dispatch!(level, simd => measure(simd, x.samples(), y.samples(), 255));
                let scale = f64::from(bound) / 255.0;
                Self { mean: levels.mean * scale, largest: levels.largest * scale, ..levels }
            }
        }
    }

    /// Takes in one more pair, which makes `pairs` in all.
    pub(super) fn add(&mut self, pair: Self, pairs: usize) {
        self.mean += (pair.mean - self.mean) / pairs as f64;
        self.largest = self.largest.max(pair.largest);
        self.clipped += (pair.clipped - self.clipped) / pairs as f64;
    }
}

/// A number of a field.
trait Value: Copy {
    const REST: Self;

    /// The square of each pixel's length, and how many of the values reach the bound.
    fn squares<S: Simd>(simd: S, axes: [&[Self; STEP]; 2], bound: Self) -> ([f32x16<S>; 4], u32);
}

impl Value for f32 {
    const REST: Self = 0.0;

    #[inline(always)]
    fn squares<S: Simd>(simd: S, axes: [&[Self; STEP]; 2], bound: Self) -> ([f32x16<S>; 4], u32) {
        let (mut squares, mut clipped) = ([f32x16::splat(simd, 0.0); 4], 0);
        for values in axes {
            for (square, values) in squares.iter_mut().zip(values.as_chunks().0) {
                let values = f32x16::load_array_ref(simd, values);
                *square += values * values;
                clipped += values.abs().simd_ge(bound).to_bitmask().count_ones();
            }
        }
        (squares, clipped)
    }
}

/// Lengths are in half grey levels from the middle, where both 127 and 128 mean rest.
impl Value for u8 {
    const REST: Self = 128;

    #[inline(always)]
    fn squares<S: Simd>(simd: S, axes: [&[Self; STEP]; 2], bound: Self) -> ([f32x16<S>; 4], u32) {
        let (mut distances, mut clipped) = ([u8x64::splat(simd, 0); 2], 0);
        for (distance, bytes) in distances.iter_mut().zip(axes) {
            let bytes = u8x64::load_array_ref(simd, bytes);
            let levels = bytes.max(!bytes) - 128;
            *distance = levels + levels + levels.min(1);
            clipped += distance.simd_eq(bound).to_bitmask().count_ones();
        }
        let (first, second) = distances[0].interleave(distances[1]);
        let ((a, b), (c, d)) = (first.widen(), second.widen());
        let mut squares = [f32x16::splat(simd, 0.0); 4];
        for (square, pixels) in squares.iter_mut().zip(&[a, b, c, d]) {
            let pixels: i16x32<S> = pixels.bitcast();
            *square = pixels.pairwise_dot_product(pixels).to_float();
        }
        (squares, clipped)
    }
}

#[inline(always)]
fn measure<S: Simd, T: Value>(simd: S, u: &[T], v: &[T], bound: T) -> Motion {
    let (mut sum, mut most, mut clipped) = (0.0, f32x16::splat(simd, 0.0), 0);
    for (u, v) in u.chunks(BLOCK).zip(v.chunks(BLOCK)) {
        let ((u, u_end), (v, v_end)) = (u.as_chunks(), v.as_chunks());
        let [u_last, v_last] = [u_end, v_end].map(|end| {
            let mut filled = [T::REST; STEP];
            filled[..end.len()].copy_from_slice(end);
            filled
        });
        let last = (!u_end.is_empty()).then_some((&u_last, &v_last));
        let mut sums = f32x16::splat(simd, 0.0);
        for (u, v) in u.iter().zip(v).chain(last) {
            let (squares, count) = T::squares(simd, [u, v], bound);
            for square in &squares {
                let lengths = square.sqrt();
                sums += lengths;
                most = lengths.simd_gt(most).select(lengths, most);
            }
            clipped += u64::from(count);
        }
        sum += f64::from(sums.iter().sum::<f32>());
    }
    let largest = most.reduce_max();
    // JSON has no numbers that are not finite.
    let [sum, largest] = [sum, largest.into()].map(|value: f64| value.min(f32::MAX.into()));
    let pixels = u.len() as f64;
    Motion { mean: sum / pixels, largest, clipped: clipped as f64 / (2.0 * pixels) }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::flow::{Plane, Size};
    use crate::simd::SimdLevel;

    /// One pixel at a time, in the order of sums that the records depend on.
    fn plainly(distances: &[[f32; 2]], bound: f32) -> Motion {
        let lengths: Vec<_> = distances.iter().map(|[u, v]| (u * u + v * v).sqrt()).collect();
        let lane = |block: &[f32], lane| block.iter().skip(lane).step_by(LANES).sum::<f32>();
        let block = |block| f64::from((0..LANES).map(|i| lane(block, i)).sum::<f32>());
        let sum = lengths.chunks(BLOCK).map(block).sum::<f64>().min(f32::MAX.into());
        let largest = lengths.iter().copied().fold(0.0, f32::max).min(f32::MAX).into();
        let clipped = distances.as_flattened().iter().filter(|d| d.abs() >= bound).count() as f64;
        let pixels = lengths.len() as f64;
        Motion { mean: sum / pixels, largest, clipped: clipped / (2.0 * pixels) }
    }

    #[test]
    fn every_level_gives_the_figures_of_the_plain_sums() {
        let mut rng = fastrand::Rng::with_seed(1);
        for round in 0..100 {
            let size = Size::new(rng.usize(1..200), rng.usize(1..100));
            let (range, odd) = (700.0 * rng.f32(), [0.0, 0.0, f32::NAN, f32::INFINITY][round % 4]);
            let mut motion = |x, y| if (x, y) == (3, 3) { odd } else { range * (rng.f32() - 0.5) };
            let [u, v] = [(); 2].map(|()| Plane::from_fn(size, &mut motion));
            let flow = Flow { u, v };
            let floats = plainly(&flow.vectors().collect::<Vec<_>>(), 255.0);

            let QuantisedFlow { x, y } = flow.quantise(255.0);
            let distance = |&byte: &u8| match byte {
                127 | 128 => 0.0,
                _ => 2.0 * f32::from(byte) - 255.0,
            };
            let distances = Flow { u: x.map(distance), v: y.map(distance) };
            let bytes = plainly(&distances.vectors().collect::<Vec<_>>(), 255.0);

            let fields = [Field::Float(flow), Field::Bytes(QuantisedFlow { x, y })];
            for simd in SimdLevel::available() {
                let found = fields.each_ref().map(|f| Motion::of(simd.level(), f, Some(255.0)));
                assert_eq!(found, [floats, bytes], "{size} on {}", simd.name());
            }
        }
    }

    #[test]
    fn bytes_and_floats_give_the_same_figures() {
        // A quarter of the pixels move by (3, -4), and the rest are still.
        let size = Size::new(100, 71);
        let plane = |motion| Plane::from_fn(size, |x, _| if x < 25 { motion } else { 0.0 });
        let flow = Flow { u: plane(3.0), v: plane(-4.0) };
        let exact = Motion::of(Level::new(), &Field::Float(flow.clone()), None);
        assert_eq!(exact, Motion { mean: 1.25, largest: 5.0, clipped: 0.0 });
        let bytes = Motion::of(Level::new(), &Field::Bytes(flow.quantise(4.0)), Some(4.0));
        assert!((bytes.mean - 1.25).abs() < 0.005 && (bytes.largest - 5.0).abs() < 0.02);
        assert_eq!(bytes.clipped, 0.125);
    }
}
