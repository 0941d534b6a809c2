//! The polynomial expansion of a level's image.

use fearless_simd::Level;

use crate::flow::cpu::filter::Filter;
use crate::flow::cpu::image::Image;
use crate::flow::filters::PolynomialFit;
use crate::flow::{FarnebackParams, Size};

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
