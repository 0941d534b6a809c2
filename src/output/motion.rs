//! How much a video moves, and how much of that the bound cuts off.

use serde::{Deserialize, Serialize};

use crate::flow::Field;

/// Independent sums, so that the compiler can use vectors.
const LANES: usize = 16;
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
    pub(super) fn of(field: &Field, bound: Option<f32>) -> Self {
        let bound = bound.unwrap_or(f32::INFINITY);
        match field {
            Field::Float(flow) => measure(flow.u.samples(), flow.v.samples(), bound, f32::abs),
            Field::Bytes(flow) => {
                // In half grey levels from the middle, where both 127 and 128 mean rest.
                let distance = |byte: u8| {
                    let levels = byte.max(!byte) - 128;
                    f32::from(2 * levels + u8::from(levels > 0))
                };
                let levels = measure(flow.x.samples(), flow.y.samples(), 255.0, distance);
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

fn measure<T: Copy>(u: &[T], v: &[T], bound: f32, distance: impl Fn(T) -> f32) -> Motion {
    let (mut sum, mut largest, mut clipped) = (0.0, 0.0, 0);
    let mut lengths = [0.0; BLOCK];
    for (u, v) in u.chunks(BLOCK).zip(v.chunks(BLOCK)) {
        let mut count = 0;
        for ((length, &u), &v) in lengths.iter_mut().zip(u).zip(v) {
            let (u, v) = (distance(u), distance(v));
            *length = (u * u + v * v).sqrt();
            count += u32::from(u >= bound) + u32::from(v >= bound);
        }
        lengths[u.len()..].fill(0.0);
        let (mut sums, mut most) = ([0.0; LANES], [0.0; LANES]);
        for lengths in lengths.as_chunks::<LANES>().0 {
            sums = std::array::from_fn(|i| sums[i] + lengths[i]);
            most = std::array::from_fn(|i| if lengths[i] > most[i] { lengths[i] } else { most[i] });
        }
        sum += f64::from(sums.iter().sum::<f32>());
        largest = most.into_iter().fold(largest, f32::max);
        clipped += u64::from(count);
    }
    // JSON has no numbers that are not finite.
    let [sum, largest] = [sum, largest.into()].map(|value: f64| value.min(f32::MAX.into()));
    let pixels = u.len() as f64;
    Motion { mean: sum / pixels, largest, clipped: clipped as f64 / (2.0 * pixels) }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::flow::{Flow, Plane, Size};

    #[test]
    fn bytes_and_floats_give_the_same_figures() {
        // A quarter of the pixels move by (3, -4), and the rest are still.
        let size = Size::new(100, 71);
        let plane = |motion| Plane::from_fn(size, |x, _| if x < 25 { motion } else { 0.0 });
        let flow = Flow { u: plane(3.0), v: plane(-4.0) };
        let exact = Motion::of(&Field::Float(flow.clone()), None);
        assert_eq!(exact, Motion { mean: 1.25, largest: 5.0, clipped: 0.0 });
        let bytes = Motion::of(&Field::Bytes(flow.quantise(4.0)), Some(4.0));
        assert!((bytes.mean - 1.25).abs() < 0.005 && (bytes.largest - 5.0).abs() < 0.02);
        assert_eq!(bytes.clipped, 0.125);
    }
}
