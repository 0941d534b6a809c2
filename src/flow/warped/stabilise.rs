//! Warps the second frame back by the camera's motion.

use fearless_simd::dispatch;

use super::homography::Homography;
use crate::flow::{Frame, Size};
use crate::simd::SimdLevel;

/// Positions this close to the first or the last pixel of `b` are not read.
const BORDER: usize = 5;

/// Pixels are handled in runs, so that all but the reads themselves can be vectorised.
const RUN: usize = 64;

/// Added to a small number, this leaves the nearest whole number in the sum's lowest bits. A cast
/// to an integer saturates, which keeps the compiler from vectorising it.
const ROUNDER: f32 = (3 << 22) as f32;

/// The frame whose pixel x is `b` at `camera`(x), bilinearly. Where that is in the border or
/// outside, the pixel is that of `a`, which gives it no flow.
pub fn stabilise(a: &Frame, b: &Frame, camera: &Homography) -> Frame {
    let Size { width, height } = a.size();
    let mut samples = a.samples().to_vec();
    if width.min(height) > 2 * BORDER + 1 {
        dispatch!(SimdLevel::current().level(), _ => {
            for (y, row) in samples.chunks_exact_mut(width).enumerate() {
                for (i, run) in row.chunks_mut(RUN).enumerate() {
                    fill(run, [(i * RUN) as f32, y as f32], b, camera);
                }
            }
        });
    }
    Frame::new(a.size(), samples)
}

/// Overwrites the pixels of `run`, which starts at (`left`, `y`), that have a position in `b`.
#[inline(always)]
fn fill(run: &mut [u8], [left, y]: [f32; 2], b: &Frame, camera: &Homography) {
    let Size { width, height } = b.size();
    let (first, last) = (BORDER as f32, [width, height].map(|side| (side - 1 - BORDER) as f32));
    // 0 stands for a pixel that is left as it is.
    let mut indices = [0; RUN];
    let (mut across, mut down) = ([0.0; RUN], [0.0; RUN]);
    for i in 0..RUN {
        let [x, y] = camera.apply([left + i as f32, y]);
        let inside = (x > first) & (x < last[0]) & (y > first) & (y < last[1]);
        let ((column, fx), (row, fy)) = (split(x), split(y));
        let index = row.wrapping_mul(width as u32).wrapping_add(column);
        (indices[i], across[i], down[i]) = (if inside { index } else { 0 }, fx, fy);
    }
    let mut squares = [0; RUN];
    for i in 0..RUN {
        let square = &b.samples()[indices[i] as usize..][..width + 2];
        let two = |at: usize| u32::from(u16::from_le_bytes([square[at], square[at + 1]]));
        squares[i] = two(0) | two(width) << 16;
    }
    let mut greys = [0; RUN];
    for i in 0..RUN {
        let at = |byte: u32| f32::from((squares[i] >> (8 * byte)) as u8);
        let mix = |from: f32, to: f32, share: f32| from + share * (to - from);
        let grey = mix(mix(at(0), at(1), across[i]), mix(at(2), at(3), across[i]), down[i]);
        greys[i] = (grey + ROUNDER).to_bits() as u8;
    }
    for ((pixel, grey), index) in run.iter_mut().zip(greys).zip(indices) {
        *pixel = if index == 0 { *pixel } else { grey };
    }
}

/// Splits `position` into a whole number and a fraction from 0 to 1.
#[inline(always)]
fn split(position: f32) -> (u32, f32) {
    let sum = (position - 0.5) + ROUNDER;
    (sum.to_bits().wrapping_sub(ROUNDER.to_bits()), position - (sum - ROUNDER))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn pixels_come_from_the_second_frame_inside_the_border_and_otherwise_from_the_first() {
        let (size, mut rng) = (Size::new(RUN + 13, 31), fastrand::Rng::with_seed(1));
        let [a, b] = [(); 2].map(|()| Frame::from_fn(size, |_, _| rng.u8(..)));
        let tilted = Homography([[1.1, -0.1, -3.3], [0.05, 0.9, 1.7], [1e-3, -2e-3, 1.0]]);
        for camera in [Homography::IDENTITY, tilted] {
            let stabilised = stabilise(&a, &b, &camera);
            for (x, y) in (0..size.area()).map(|i| (i % size.width, i / size.width)) {
                let [s, t] = camera.apply([x as f32, y as f32]);
                let expected = if s > 5.0 && s < 71.0 && t > 5.0 && t < 25.0 {
                    let tent = |distance: f32| 1.0 - distance.abs();
                    let near = [(0, 0), (0, 1), (1, 0), (1, 1)];
                    (near.map(|(i, j)| (s as usize + i, t as usize + j)).into_iter())
                        .map(|(i, j)| {
                            tent(s - i as f32) * tent(t - j as f32) * f32::from(b[(i, j)])
                        })
                        .sum()
                } else {
                    f32::from(a[(x, y)])
                };
                assert!((f32::from(stabilised[(x, y)]) - expected).abs() < 0.501, "({x}, {y})");
            }
        }
    }
}
