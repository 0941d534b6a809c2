//! Bilinear resampling, one axis at a time.

use fearless_simd::prelude::*;
use fearless_simd::{Level, dispatch};

use super::image::SimdImage;
use super::vector::{MAX_LANES, lanes, load, span, starts, store};
use crate::flow::Size;
use crate::flow::filters::SampleGrid;

/// The sample before new sample `i` in a line of `len`, and the share of the one after it.
pub fn locate(i: usize, sampling: SampleGrid, len: usize) -> (usize, f32) {
    let position = sampling.position(i).min((len - 1) as f32);
    let before = (position as usize).min(len - 1);
    (before, position - before as f32)
}

/// [`locate`] for each column of a line.
pub struct Columns {
    before: Vec<u32>,
    shares: Vec<f32>,
}

impl Columns {
    /// Reserves memory for lines of up to `width` samples.
    pub fn reserve(width: usize) -> Self {
        let len = width.next_multiple_of(MAX_LANES);
        Self { before: Vec::with_capacity(len), shares: Vec::with_capacity(len) }
    }

    pub fn bytes(&self) -> usize {
        self.before.capacity() * size_of::<(u32, f32)>()
    }

    /// Prepares for lines of `to` samples, taken from lines of `from`.
    pub fn prepare(&mut self, from: usize, to: usize, sampling: SampleGrid) {
        self.before.clear();
        self.shares.clear();
        for x in 0..to.next_multiple_of(MAX_LANES) {
            let (before, share) = locate(x, sampling, from);
            self.before.push(before as u32);
            self.shares.push(share);
        }
    }

    /// Resamples the one line of `source` into `out`, and multiplies by `factor`.
    pub fn apply(&self, level: Level, source: &SimdImage, factor: f32, out: &mut [f32]) {
        // The sample past the end has no weight. One more vector keeps the loads in the slice.
        let line = source.line(0, 0, 0, source.size().width + MAX_LANES);
        dispatch!(level, simd => self.interpolate(simd, line, factor, out));
    }

    #[inline(always)]
    fn interpolate<S: Simd>(&self, simd: S, line: &[f32], factor: f32, out: &mut [f32]) {
        for x in starts(simd, out.len()) {
            let before = &self.before[x..x + lanes::<S>()];
            let first = before[0];
            let (left, right);
            if ((before[lanes::<S>() - 1] - first) as usize) < lanes::<S>() {
                // When enlarging, one vector holds every sample that is needed.
                let lane = S::u32s::from_slice(simd, before) - first;
                let bytes: S::u8s = (lane * 0x0404_0404 + 0x0302_0100).bitcast();
                left = load(simd, line, first as usize).swizzle_dyn(bytes);
                right = load(simd, line, first as usize + 1).swizzle_dyn(bytes);
            } else {
                left = S::f32s::from_fn(simd, |lane| line[before[lane] as usize]);
                right = S::f32s::from_fn(simd, |lane| line[before[lane] as usize + 1]);
            }
            let share = load(simd, &self.shares, x);
            store(simd, out, x, (right - left).mul_add(share, left) * factor);
        }
    }
}

/// The working memory of resampling.
pub struct Resampler {
    level: Level,
    columns: Columns,
    line: SimdImage,
}

impl Resampler {
    /// Reserves memory for images of up to `width` columns.
    pub fn reserve(level: Level, width: usize) -> Self {
        let line = SimdImage::reserve(Size::new(width, 1), 1, 1);
        Self { level, columns: Columns::reserve(width), line }
    }

    pub fn bytes(&self) -> usize {
        self.columns.bytes() + self.line.bytes()
    }

    /// Carries `flow` to a larger level, on which u and v are longer by their factors. `spare` is
    /// overwritten.
    pub fn enlarge(
        &mut self,
        flow: &mut SimdImage,
        to: Size,
        ([across, down], factors): ([SampleGrid; 2], [f32; 2]),
        spare: &mut SimdImage,
    ) {
        let from = flow.size();
        spare.copy_from(flow);
        flow.reshape(to, 2);
        self.columns.prepare(from.width, to.width, across);
        self.line.reshape(Size::new(from.width, 1), 1);
        for y in 0..to.height {
            for (channel, factor) in factors.into_iter().enumerate() {
                let rows = locate(y, down, from.height);
                dispatch!(self.level, simd => self.blend(simd, spare, channel, rows));
                let out = flow.line_mut(y, channel, flow.padded_width());
                self.columns.apply(self.level, &self.line, factor, out);
            }
            flow.extend_edges(y);
        }
    }

    /// Fills `line` by interpolating between a row and the next, as [`locate`] gives them.
    #[inline(always)]
    fn blend<S: Simd>(&mut self, simd: S, source: &SimdImage, channel: usize, rows: (usize, f32)) {
        let (top, share) = rows;
        let len = span(simd, source.size().width);
        let above = source.line(top, channel, 0, len);
        let below = source.line(source.clamp_row(top as isize + 1), channel, 0, len);
        let out = self.line.line_mut(0, 0, len);
        for x in starts(simd, len) {
            let above = load(simd, above, x);
            store(simd, out, x, (load(simd, below, x) - above).mul_add(share, above));
        }
        self.line.extend_edges(0);
    }
}
