//! Makes the smaller levels of a pyramid.

use fearless_simd::Level;

use super::filter::Filter;
use super::image::SimdImage;
use super::resample::{Columns, locate};
use crate::flow::Size;
use crate::flow::filters::{SampleGrid, mirrored};

/// Blurs and resizes a frame. Only the rows that a level keeps are ever blurred.
pub struct Shrinker {
    level: Level,
    filter: Filter,
    columns: Columns,
    /// A row after the vertical blur, and the same row after the horizontal blur.
    lines: [SimdImage; 2],
}

impl Shrinker {
    /// Reserves memory for images of up to `width` columns, and blurs of up to `taps` weights.
    pub fn reserve(level: Level, width: usize, taps: usize) -> Self {
        let line = Size::new(width, 1);
        Self {
            level,
            filter: Filter::with_capacity(taps + 1),
            columns: Columns::reserve(line.width),
            lines: [taps / 2, 1].map(|margin| SimdImage::reserve(line, 1, margin)),
        }
    }

    pub fn bytes(&self) -> usize {
        self.filter.bytes() + self.columns.bytes() + self.lines[0].bytes() + self.lines[1].bytes()
    }

    /// Fills `out`, which has its shape already, and extends its edges.
    pub fn shrink(
        &mut self,
        frame: &SimdImage,
        blur: &[f32],
        [across, down]: [SampleGrid; 2],
        out: &mut SimdImage,
    ) {
        let (from, len) = (frame.size(), frame.padded_width());
        let to = out.size();
        let radius = (blur.len() / 2) as isize;
        let [half, blurred] = &mut self.lines;
        half.reshape(Size::new(from.width, 1), 1);
        blurred.reshape(Size::new(from.width, 1), 1);
        self.columns.prepare(from.width, to.width, across);
        let keeps_columns = (to.width, across.step, across.offset) == (from.width, 1.0, 0.0);
        for y in 0..to.height {
            // Blurring two rows and interpolating between them is one filter with one more tap.
            let (top, share) = locate(y, down, from.height);
            self.filter.clear();
            let mut previous = 0.0;
            for (&weight, i) in blur.iter().chain(&[0.0]).zip(top as isize - radius..) {
                let offset = frame.offset(mirrored(i, from.height), 0, 0);
                self.filter.push(offset, weight * (1.0 - share) + previous * share);
                previous = weight;
            }
            self.filter.apply(self.level, frame.samples(), half.line_mut(0, 0, len));

            let width = from.width as isize;
            for x in (-radius..0).chain(width..width + radius) {
                let mirror = half.offset(0, 0, mirrored(x, from.width) as isize);
                let outside = half.offset(0, 0, x);
                half.samples_mut()[outside] = half.samples()[mirror];
            }
            self.filter.centred(blur, |x| half.offset(0, 0, x));
            let line = out.line_mut(y, 0, out.padded_width());
            if keeps_columns {
                self.filter.apply(self.level, half.samples(), line);
            } else {
                self.filter.apply(self.level, half.samples(), blurred.line_mut(0, 0, len));
                blurred.extend_edges(0);
                self.columns.apply(self.level, blurred, 1.0, line);
            }
            out.extend_edges(y);
        }
    }
}
