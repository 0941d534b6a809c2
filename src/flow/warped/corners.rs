//! Shi and Tomasi (1994), "Good features to track".
//!
//! The loops are scalar code that the compiler vectorises. They give the same bits on every
//! instruction set.

use fearless_simd::dispatch;

use crate::flow::{Frame, Size};
use crate::simd::SimdLevel;

const MOST_CORNERS: usize = 1000;

/// A corner has at least this share of the strongest one's strength.
const QUALITY: f32 = 0.001;

/// Corners are 3 pixels apart or more, so each one rules out a square of this radius.
const RADIUS: usize = 2;

/// Pixels this close to an edge have no strength: their windows would leave the frame.
const BORDER: usize = 2;

/// The most memory that a search takes: strengths, a mask, and a peak at every fourth pixel in a
/// list that grows by doubling.
pub const BYTES_PER_PIXEL: usize = size_of::<f32>() + 1 + 2 * size_of::<u64>() / 4;

/// The (x, y) of the strongest corners, from the strongest down.
pub fn strongest(frame: &Frame) -> Vec<(usize, usize)> {
    let Size { width, height } = frame.size();
    if width.min(height) <= 2 * BORDER {
        return Vec::new();
    }
    let mut peaks = dispatch!(SimdLevel::current().level(), _ => peaks(&strengths(frame), width));
    peaks.sort_unstable();
    let (mut corners, mut taken) = (Vec::new(), vec![false; width * height]);
    for i in peaks.into_iter().rev().map(|peak| peak as u32 as usize) {
        if taken[i] {
            continue;
        }
        let (x, y) = (i % width, i / width);
        corners.push((x, y));
        if corners.len() == MOST_CORNERS {
            break;
        }
        for row in y - RADIUS..=y + RADIUS {
            taken[row * width + x - RADIUS..][..2 * RADIUS + 1].fill(true);
        }
    }
    corners
}

/// Twice the smaller eigenvalue of the Sobel gradient's products, summed over 3x3 pixels.
#[inline(always)]
fn strengths(frame: &Frame) -> Vec<f32> {
    let Size { width, height } = frame.size();
    let (wide, narrow) = (width - 2, width - 2 * BORDER);
    let mut strengths = vec![0.0; width * height];
    // gx², gy² and gx·gy of the latest three rows, and their sums down the columns.
    let mut rows = [(); 3].map(|()| [(); 3].map(|()| vec![0.0; wide]));
    let mut sums = rows[0].clone();
    for y in 1..height - 1 {
        let [above, here, below] =
            [y - 1, y, y + 1].map(|y| triple(&frame.samples()[y * width..], wide));
        let [xx, yy, xy] = rows[y % 3].each_mut().map(|row| &mut row[..wide]);
        for x in 0..wide {
            let at = |line: &[u8]| i16::from(line[x]);
            let smooth = |a, b, c| at(a) + 2 * at(b) + at(c);
            let gx = smooth(above[2], here[2], below[2]) - smooth(above[0], here[0], below[0]);
            let gy = smooth(below[0], below[1], below[2]) - smooth(above[0], above[1], above[2]);
            let (gx, gy) = (f32::from(gx), f32::from(gy));
            (xx[x], yy[x], xy[x]) = (gx * gx, gy * gy, gx * gy);
        }
        if y <= BORDER {
            continue;
        }
        for (i, sum) in sums.iter_mut().enumerate() {
            let (sum, [a, b, c]) = (&mut sum[..wide], rows.each_ref().map(|row| &row[i][..wide]));
            for x in 0..wide {
                sum[x] = a[x] + b[x] + c[x];
            }
        }
        let [xx, yy, xy] = sums.each_ref().map(|sum| triple(sum, narrow));
        let out = &mut strengths[(y - 1) * width + BORDER..][..narrow];
        for x in 0..narrow {
            let total = |lines: [&[f32]; 3]| lines[0][x] + lines[1][x] + lines[2][x];
            let (xx, yy, xy) = (total(xx), total(yy), total(xy));
            out[x] = (xx + yy) - ((xx - yy) * (xx - yy) + 4.0 * xy * xy).sqrt();
        }
    }
    strengths
}

/// The strong local maxima, as sort keys: the strength's bits above, and the pixel's index below.
#[inline(always)]
fn peaks(strengths: &[f32], width: usize) -> Vec<u64> {
    // Positive floats have the order of their bits, and integers compare without a test for NaN.
    let bits: &[i32] = bytemuck::cast_slice(strengths);
    let best = bits.iter().fold(0, |best, &strength| best.max(strength));
    let least = (QUALITY * f32::from_bits(best as u32)).to_bits() as i32;
    let (wide, mut peaks) = (width - 2, Vec::new());
    let mut flags = vec![0; wide.next_multiple_of(8)];
    for y in BORDER..bits.len() / width - BORDER {
        let [above, here, below] = [y - 1, y, y + 1].map(|y| triple(&bits[y * width..], wide));
        let row = &mut flags[..wide];
        for x in 0..wide {
            let greatest = |lines: [&[i32]; 3]| lines[0][x].max(lines[1][x]).max(lines[2][x]);
            // Of equal neighbours, only the first can be a peak.
            let before = greatest(above).max(here[0][x]).max(least);
            let after = greatest(below).max(here[2][x]);
            row[x] = u8::from((here[1][x] > before) & (here[1][x] >= after));
        }
        for (chunk, start) in flags.as_chunks().0.iter().zip((y * width + 1..).step_by(8)) {
            let mut pending = u64::from_le_bytes(*chunk);
            while pending != 0 {
                let i = start + pending.trailing_zeros() as usize / 8;
                peaks.push((bits[i] as u64) << 32 | i as u64);
                pending &= pending - 1;
            }
        }
    }
    peaks
}

/// `len` samples of `line` from index 0, from 1 and from 2.
#[inline(always)]
fn triple<T>(line: &[T], len: usize) -> [&[T]; 3] {
    [&line[..len], &line[1..][..len], &line[2..][..len]]
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_rectangle_has_four_corners_and_an_edge_has_none() {
        let size = Size::new(40, 30);
        let inside = |x, y| (10..=30).contains(&x) && (8..=20).contains(&y);
        let mut corners = strongest(&Frame::from_fn(size, |x, y| 200 * u8::from(inside(x, y))));
        corners.sort_unstable();
        assert_eq!(corners, [(10, 8), (10, 20), (30, 8), (30, 20)]);
        assert_eq!(strongest(&Frame::from_fn(size, |x, _| 200 * u8::from(x > 20))), []);
    }

    #[test]
    fn corners_are_limited_in_number_and_keep_their_distance() {
        let mut rng = fastrand::Rng::with_seed(1);
        let corners = strongest(&Frame::from_fn(Size::new(211, 180), |_, _| rng.u8(..)));
        assert_eq!(corners.len(), MOST_CORNERS);
        for (i, a) in corners.iter().enumerate() {
            let apart = |b: &(usize, usize)| a.0.abs_diff(b.0).pow(2) + a.1.abs_diff(b.1).pow(2);
            assert!(corners[..i].iter().all(|b| apart(b) >= 9), "{a:?}");
        }
    }
}
