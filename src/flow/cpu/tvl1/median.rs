//! The median of the flow over a small square.

use fearless_simd::prelude::*;
use fearless_simd::{Level, dispatch};

use crate::flow::cpu::image::SimdImage;
use crate::flow::cpu::vector::{lanes, load, span, splat, starts, store};

/// Fills row `y` of `out` from `flow`, whose edges are extended. `side` is 3 or 5.
pub fn median(level: Level, flow: &SimdImage, side: usize, y: usize, out: &mut SimdImage) {
    dispatch!(level, simd => match side {
        3 => median_row::<_, 3, 9>(simd, flow, y, out),
        _ => median_row::<_, 5, 25>(simd, flow, y, out),
    });
}

#[inline(always)]
fn median_row<S: Simd, const SIDE: usize, const AREA: usize>(
    simd: S,
    flow: &SimdImage,
    y: usize,
    out: &mut SimdImage,
) {
    let (len, radius) = (span(simd, flow.size().width), SIDE as isize / 2);
    for channel in 0..2 {
        let mut lines = [&[][..]; SIDE];
        for (line, row) in lines.iter_mut().zip(y as isize - radius..) {
            *line = flow.line(flow.clamp_row(row), channel, -radius, len + SIDE - 1);
        }
        let out = out.line_mut(y, channel, len);
        for x in starts(simd, len) {
            let mut values = [splat(simd, 0.0); AREA];
            for (row, line) in values.chunks_exact_mut(SIDE).zip(lines) {
                let samples = &line[x..x + lanes::<S>() + SIDE - 1];
                for (dx, value) in row.iter_mut().enumerate() {
                    *value = load(simd, samples, dx);
                }
            }
            store(simd, out, x, middle::<S, AREA>(values));
        }
    }
}

/// Among half of the values and two more, neither the least nor the greatest can be the median.
/// Each step drops those two and takes in one more value.
#[inline(always)]
fn middle<S: Simd, const AREA: usize>(mut values: [S::f32s; AREA]) -> S::f32s {
    for step in 0..AREA / 2 {
        let (first, last) = (2 * step, AREA / 2 + 1 + step);
        let (a, b) = (values[first], values[first + 1]);
        let (mut least, mut greatest) = (a.min(b), a.max(b));
        for value in &mut values[first + 2..=last] {
            let (below, above) = (value.min(least), value.max(greatest));
            *value = value.max(least).min(greatest);
            (least, greatest) = (below, above);
        }
    }
    values[AREA - 1]
}
