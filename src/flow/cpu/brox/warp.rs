//! The warp of Brox: the derivatives of both frames, and B's sampled where the flow points.

use fearless_simd::prelude::*;
use fearless_simd::{Level, dispatch};

use crate::flow::cpu::filter::Filter;
use crate::flow::cpu::gather::bilinear;
use crate::flow::cpu::image::SimdImage;
use crate::flow::cpu::vector::{columns, load, load_each, span, splat, starts, store};
use crate::flow::{BroxParams, Cancel, Result, Size};

/// The channels that a warp leaves: gx, gy, hxx, hxy and hyy, then the errors in brightness and in
/// its two slopes.
pub const ERRORS: usize = 8;

/// The channels B, Bx, By, Bxx, Bxy and Byy.
const DERIVATIVES: usize = 6;

const FIVE_POINTS: [f32; 5] = [1.0 / 12.0, -8.0 / 12.0, 0.0, 8.0 / 12.0, -1.0 / 12.0];

pub struct Warper {
    level: Level,
    filter: Filter,
    /// One line, with the margins that the derivative along x reads.
    line: SimdImage,
    /// A derivative along y on its way into `b`, or one row of A's two derivatives.
    slopes: SimdImage,
    b: SimdImage,
}

impl Warper {
    pub fn reserve(level: Level, size: Size) -> Self {
        let row = Size::new(size.width, 1);
        Self {
            level,
            filter: Filter::with_capacity(FIVE_POINTS.len()),
            line: SimdImage::reserve(row, 1, 2),
            slopes: SimdImage::reserve(row, 2, 1),
            b: SimdImage::reserve(size, DERIVATIVES, 1),
        }
    }

    pub fn bytes(&self) -> usize {
        self.filter.bytes() + self.line.bytes() + self.slopes.bytes() + self.b.bytes()
    }

    /// Fills `errors` for the motion `flow`.
    pub fn linearise(
        &mut self,
        [a, b]: [&SimdImage; 2],
        flow: &SimdImage,
        errors: &mut SimdImage,
        cancel: &Cancel,
    ) -> Result<()> {
        let (size, len) = (a.size(), a.padded_width());
        self.line.reshape(Size::new(size.width, 1), 1);
        self.slopes.reshape(Size::new(size.width, 1), 2);
        self.b.reshape(size, DERIVATIVES);
        errors.reshape(size, ERRORS);
        for y in 0..size.height {
            cancel.check()?;
            self.b.line_mut(y, 0, len).copy_from_slice(b.line(y, 0, 0, len));
            self.derive(b, y);
            for axis in 0..2 {
                let slope = self.slopes.line(0, axis, 0, len);
                self.b.line_mut(y, 1 + axis, len).copy_from_slice(slope);
                derivative_along_x(&mut self.filter, &mut self.line, slope);
                let second = self.b.line_mut(y, 3 + axis, len);
                self.filter.apply(self.level, self.line.samples(), second);
            }
        }
        for y in 0..size.height {
            cancel.check()?;
            derivative_along_y(&mut self.filter, &self.b, 2, y);
            self.filter.apply(self.level, self.b.samples(), self.slopes.line_mut(0, 0, len));
            self.b.line_mut(y, 5, len).copy_from_slice(self.slopes.line(0, 0, 0, len));
            self.b.extend_edges(y);
        }
        for y in 0..size.height {
            cancel.check()?;
            self.derive(a, y);
            dispatch!(self.level, simd => self.warp_row(simd, a, flow, y, errors));
        }
        Ok(())
    }

    /// Puts both derivatives of row `y` into `slopes`.
    fn derive(&mut self, image: &SimdImage, y: usize) {
        let len = image.padded_width();
        derivative_along_x(&mut self.filter, &mut self.line, image.line(y, 0, 0, len));
        self.filter.apply(self.level, self.line.samples(), self.slopes.line_mut(0, 0, len));
        derivative_along_y(&mut self.filter, image, 0, y);
        self.filter.apply(self.level, image.samples(), self.slopes.line_mut(0, 1, len));
    }

    #[inline(always)]
    fn warp_row<S: Simd>(
        &self,
        simd: S,
        a: &SimdImage,
        flow: &SimdImage,
        y: usize,
        errors: &mut SimdImage,
    ) {
        let Size { width, height } = a.size();
        let len = span(simd, width);
        let (a, flow) = (a.line(y, 0, 0, len), flow.lines::<2>(y, 0, len));
        let (slopes, b) = (self.slopes.lines::<2>(0, 0, len), self.b.view::<DERIVATIVES>());
        let (out, mut shift) = (errors.lines_mut::<ERRORS>(y, len), [0, y as isize]);
        for x in starts(simd, len) {
            let ([u, v], [ax, ay]) = (load_each(simd, &flow, x), load_each(simd, &slopes, x));
            let column = columns(simd, x);
            let position = [reflect(simd, column + u, width), reflect(simd, v + y as f32, height)];
            let [warped, gx, gy, hxx, hxy, hyy] =
                bilinear(simd, &b, x, position, column.simd_lt(width as f32), &mut shift);
            let values = [gx, gy, hxx, hxy, hyy, warped - load(simd, a, x), gx - ax, gy - ay];
            for (i, value) in values.into_iter().enumerate() {
                store(simd, out[i], x, value);
            }
        }
    }
}

/// Copies `samples` to `line`, and makes `filter` the derivative along it.
fn derivative_along_x(filter: &mut Filter, line: &mut SimdImage, samples: &[f32]) {
    let width = line.size().width;
    line.line_mut(0, 0, samples.len()).copy_from_slice(samples);
    for x in [-2, -1, width as isize, width as isize + 1] {
        let outside = line.offset(0, 0, x);
        line.samples_mut()[outside] = samples[BroxParams::derivative_index(x, width)];
    }
    filter.centred(&FIVE_POINTS, |x| line.offset(0, 0, x));
}

/// Makes `filter` the derivative down a channel at row `y`.
fn derivative_along_y(filter: &mut Filter, image: &SimdImage, channel: usize, y: usize) {
    let row = |dy| BroxParams::derivative_index(y as isize + dy, image.size().height);
    filter.centred(&FIVE_POINTS, |dy| image.offset(row(dy), channel, 0));
}

/// Folds positions into a line of `len` samples, as the reference does.
#[inline(always)]
fn reflect<S: Simd>(simd: S, position: S::f32s, len: usize) -> S::f32s {
    let period = 2.0 * len as f32;
    let near = position - ((position + 0.5) / period + 0.5).floor() * period;
    let folded = near.max(-near - 1.0);
    folded.simd_gt(0.0).select(folded, splat(simd, 0.0)).min((len - 1) as f32)
}
