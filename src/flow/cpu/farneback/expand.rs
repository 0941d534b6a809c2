//! What Farneback makes of one frame: each level's image, and its polynomial expansion.

use fearless_simd::Level;

use crate::flow::cpu::filter::Filter;
use crate::flow::cpu::image::Image;
use crate::flow::cpu::resample::{Columns, locate};
use crate::flow::filters::{PolynomialFit, mirrored};
use crate::flow::params::FarnebackLevel;
use crate::flow::{FarnebackParams, Size};

/// Blurs and resizes a frame. Only the rows that a level keeps are ever blurred.
pub struct Shrinker {
    level: Level,
    filter: Filter,
    columns: Columns,
    /// A row blurred down the columns, and then along itself too.
    lines: [Image; 2],
}

impl Shrinker {
    pub fn reserve(level: Level, levels: &[FarnebackLevel]) -> Self {
        let taps = levels.iter().map(|level| level.blur.len()).max().unwrap_or(0);
        let line = Size::new(levels[0].size.width, 1);
        Self {
            level,
            filter: Filter::with_capacity(taps + 1),
            columns: Columns::reserve(line.width),
            lines: [taps / 2, 1].map(|margin| Image::reserve(line, 1, margin)),
        }
    }

    pub fn bytes(&self) -> usize {
        self.filter.bytes() + self.columns.bytes() + self.lines[0].bytes() + self.lines[1].bytes()
    }

    /// Makes `out` the image of the level `to`.
    pub fn shrink(&mut self, frame: &Image, to: &FarnebackLevel, out: &mut Image) {
        let (from, len) = (frame.size(), frame.padded_width());
        let (rx, ry) = from.ratios_to(to.size);
        let radius = (to.blur.len() / 2) as isize;
        let [half, blurred] = &mut self.lines;
        half.reshape(Size::new(from.width, 1), 1);
        blurred.reshape(Size::new(from.width, 1), 1);
        out.reshape(to.size, 1);
        self.columns.aim(from.width, to.size.width, rx);
        for y in 0..to.size.height {
            // Blurring two rows and interpolating between them is one filter with one more tap.
            let (top, share) = locate(y, ry, from.height);
            self.filter.clear();
            let mut previous = 0.0;
            for (&weight, i) in to.blur.iter().chain(&[0.0]).zip(top as isize - radius..) {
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
            self.filter.centred(&to.blur, |x| half.offset(0, 0, x));
            self.filter.apply(self.level, half.samples(), blurred.line_mut(0, 0, len));
            blurred.extend_edges(0);
            self.columns.apply(self.level, blurred, 1.0, out.line_mut(y, 0, out.padded_width()));
        }
    }
}

/// Fits the polynomials.
pub struct Expander {
    level: Level,
    /// The weights that pick out the constant, the linear and the square part along one axis.
    parts: [Vec<f32>; 3],
    /// The weights along x for cxy, which follow the linear part along y.
    cross: Vec<f32>,
    filter: Filter,
    /// The three parts down the columns, for one row.
    columns: Image,
}

impl Expander {
    pub fn reserve(level: Level, params: &FarnebackParams, width: usize) -> Self {
        let fit = PolynomialFit::new(params.poly_radius, params.poly_sigma);
        let [plain, first, second] = &fit.moments;
        let square = second.iter().zip(plain).map(|(&second, &plain)| {
            let [square, offset] = [fit.square, fit.offset].map(f64::from);
            (square * f64::from(second) + offset * f64::from(plain)) as f32
        });
        let first_times = |factor: f32| first.iter().map(|weight| weight * factor).collect();
        Self {
            level,
            parts: [plain.clone(), first_times(fit.linear), square.collect()],
            cross: first_times(fit.cross / fit.linear),
            filter: Filter::with_capacity(plain.len()),
            columns: Image::reserve(Size::new(width, 1), 3, params.poly_radius),
        }
    }

    pub fn bytes(&self) -> usize {
        self.filter.bytes() + self.columns.bytes()
    }

    /// Fills row `y` of `expansion`, and extends its edges.
    pub fn expand(&mut self, image: &Image, y: usize, expansion: &mut Image) {
        let Self { level, parts, cross, filter, columns } = self;
        let len = image.padded_width();
        columns.reshape(Size::new(image.size().width, 1), 3);
        for (part, weights) in parts.iter().enumerate() {
            filter.centred(weights, |dy| image.offset(image.clamp_row(y as isize + dy), 0, 0));
            filter.apply(*level, image.samples(), columns.line_mut(0, part, len));
        }
        columns.extend_edges(0);
        let [constant, linear, square] = &*parts;
        let coefficients = [(linear, 0), (constant, 1), (square, 0), (constant, 2), (cross, 1)];
        for (channel, (along_x, part_along_y)) in coefficients.into_iter().enumerate() {
            filter.centred(along_x, |x| columns.offset(0, part_along_y, x));
            filter.apply(*level, columns.samples(), expansion.line_mut(y, channel, len));
        }
        expansion.extend_edges(y);
    }
}
