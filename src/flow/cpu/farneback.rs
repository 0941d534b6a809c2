//! Farneback: the levels and the iterations. The reference explains the symbols.
//!
//! An iteration is one pass down the rows. Each row's equations go into the window, and once the
//! window holds all the rows around an earlier one, that row's flow is replaced in place.

mod expand;
mod window;

use fearless_simd::prelude::*;
use fearless_simd::{Level, dispatch};

use self::expand::Expander;
use self::window::WindowMeans;
use super::Solver;
use super::gather::bilinear;
use super::image::Image;
use super::resample::Resampler;
use super::shrink::Shrinker;
use super::vector::{
    MAX_LANES, columns, flush_tiny, load, load_each, prefetch, span, splat, starts, store,
};
use crate::flow::filters::{DETERMINANT_BIAS, EDGE_FACTORS, Sampling};
use crate::flow::params::FarnebackLevel;
use crate::flow::{Cancel, FarnebackParams, FlowError, Frame, Size};

/// The channels of an expansion (bx, by, cxx, cyy, cxy), and of the equations (G, then q).
const TERMS: usize = 5;

/// Where G is singular the solution is rounding noise, which can grow from one iteration to the
/// next. Motion beyond this many pixels starts again from 0, long before it could overflow.
const MAX_MOTION: f32 = 1e9;

pub struct Farneback {
    params: FarnebackParams,
    levels: Vec<FarnebackLevel>,
    level: Level,
    cancel: Cancel,
    /// Holds the frame while one is prepared.
    flow: Image,
    /// A level's image while a frame is prepared, and the smaller flow between levels.
    spare: Image,
    /// The edge factor of each column.
    trust: Image,
    shrinker: Shrinker,
    expander: Expander,
    window: WindowMeans,
    resampler: Resampler,
}

impl Farneback {
    pub fn new(params: FarnebackParams, size: Size, level: Level, cancel: Cancel) -> Self {
        let levels = params.pyramid(size);
        let second = levels.get(1).map_or(Size::new(1, 1), |second| second.size);
        let taps = levels.iter().map(|level| level.blur.len()).max().unwrap_or(0);
        Self {
            params,
            level,
            cancel,
            flow: Image::reserve(size, 2, 1),
            spare: Image::reserve(size, 1, 1).or(second, 2),
            trust: Image::reserve(Size::new(size.width, 1), 1, 1),
            shrinker: Shrinker::reserve(level, size.width, taps),
            expander: Expander::reserve(level, &params, size.width),
            window: WindowMeans::reserve(level, &params, size.width),
            resampler: Resampler::reserve(level, size.width),
            levels,
        }
    }

    fn iterate(&mut self, frames: [&Image; 2]) -> Result<(), FlowError> {
        let Self { flow, trust, window, .. } = self;
        let (size, radius) = (flow.size(), window.radius());
        window.start(size.width);
        // The rows above the image repeat the first, and those below it the last.
        for n in 0..size.height + 2 * radius {
            self.cancel.check()?;
            let y = n.saturating_sub(radius);
            if n == 0 || (1..size.height).contains(&y) {
                dispatch!(self.level, simd => {
                    write_equations(simd, frames, flow, trust, y, window);
                });
            } else {
                window.repeat_row();
            }
            if window.advance() {
                dispatch!(self.level, simd => solve_row(simd, window, n - 2 * radius, flow));
            }
        }
        Ok(())
    }
}

impl Solver for Farneback {
    fn reserve_pyramid(&self) -> Vec<Image> {
        self.levels.iter().map(|level| Image::reserve(level.size, TERMS, 1)).collect()
    }

    fn prepare(&mut self, frame: &Frame, pyramid: &mut [Image]) -> Result<(), FlowError> {
        self.flow.load_frame(frame, 1.0);
        for (level, expansion) in self.levels.iter().zip(pyramid) {
            self.cancel.check()?;
            self.spare.reshape(level.size, 1);
            let sampling = Sampling::from_corner(frame.size().ratios_to(level.size));
            self.shrinker.shrink(&self.flow, &level.blur, sampling, &mut self.spare);
            expansion.reshape(level.size, TERMS);
            for y in 0..level.size.height {
                self.cancel.check()?;
                self.expander.expand(&self.spare, y, expansion);
            }
        }
        Ok(())
    }

    fn solve(&mut self, a: &[Image], b: &[Image]) -> Result<&Image, FlowError> {
        for (k, (a, b)) in a.iter().zip(b).rev().enumerate() {
            let size = a.size();
            if k == 0 {
                self.flow.reset(size, 2);
            } else {
                let sampling = Sampling::from_corner(self.flow.size().ratios_to(size));
                let factors = [self.params.level_ratio(); 2];
                self.resampler.enlarge(&mut self.flow, size, (sampling, factors), &mut self.spare);
            }
            self.trust.reset(Size::new(size.width, 1), 1);
            for (x, trust) in self.trust.line_mut(0, 0, size.width).iter_mut().enumerate() {
                *trust = edge_factor(x, size.width);
            }
            for _ in 0..self.params.iterations {
                self.iterate([a, b])?;
            }
        }
        Ok(&self.flow)
    }

    fn bytes(&self) -> usize {
        let images = self.flow.bytes() + self.spare.bytes() + self.trust.bytes();
        let filters = self.shrinker.bytes() + self.expander.bytes() + self.window.bytes();
        images + filters + self.resampler.bytes()
    }
}

/// The product of the factors for both ends of a line of `len` samples.
fn edge_factor(i: usize, len: usize) -> f32 {
    [i, len - 1 - i].iter().map(|&distance| EDGE_FACTORS.get(distance).unwrap_or(&1.0)).product()
}

/// Writes G = M·M and q = M·d for row `y`.
#[inline(always)]
fn write_equations<S: Simd>(
    simd: S,
    [a, b]: [&Image; 2],
    flow: &Image,
    trust: &Image,
    y: usize,
    window: &mut WindowMeans,
) {
    let Size { width, height } = flow.size();
    let (last_x, last_y) = ((width - 1) as f32, (height - 1) as f32);
    let len = span(simd, width);
    let b = b.view::<TERMS>();
    // An expansion outgrows the core's cache, and has more lines than the processor follows.
    let next_a = a.view::<TERMS>().clamped_lines(y as isize + 1, 0, len);
    let next_flow = flow.view::<2>().clamped_lines(y as isize + 1, 0, len);
    let next_b = b.clamped_lines(y as isize + 4, 0, len);
    let (a, flow) = (a.lines::<TERMS>(y, 0, len), flow.lines::<2>(y, 0, len));
    // M and d are kept at twice their size, and halved together with the edge factors.
    let (trust, row_trust) = (trust.line(0, 0, 0, len), 0.5 * edge_factor(y, height));
    let (zero, mut out) = (splat(simd, 0.0), window.next_row(simd));
    let mut shift = [0, y as isize];
    for x in starts(simd, len) {
        let [u, v] = load_each(simd, &flow, x);
        if x % MAX_LANES == 0 {
            prefetch(&next_a, x);
            prefetch(&next_flow, x);
            prefetch(&next_b, x);
        }
        let column = columns(simd, x);
        let (to_x, to_y) = (column + u, v + y as f32);
        let inside = to_x.min(to_y).simd_ge(0.0)
            & to_x.simd_lt(last_x)
            & to_y.simd_lt(last_y)
            & column.simd_le(last_x);
        let [bx2, by2, cxx2, cyy2, cxy2] = bilinear(simd, &b, x, [to_x, to_y], inside, &mut shift);
        let [bx, by, cxx, cyy, cxy] = load_each(simd, &a, x);
        let scale = load(simd, trust, x) * row_trust;
        let mxx = (cxx + inside.select(cxx2, cxx)) * scale;
        let myy = (cyy + inside.select(cyy2, cyy)) * scale;
        let mxy = (cxy + inside.select(cxy2, cxy)) * (scale * 0.5);
        let dx = mxx.mul_add(u, mxy.mul_add(v, (bx - inside.select(bx2, zero)) * scale));
        let dy = mxy.mul_add(u, myy.mul_add(v, (by - inside.select(by2, zero)) * scale));
        let terms = [
            mxx.mul_add(mxx, mxy * mxy),
            (mxx + myy) * mxy,
            myy.mul_add(myy, mxy * mxy),
            mxx.mul_add(dx, mxy * dy),
            mxy.mul_add(dx, myy * dy),
        ];
        out.put(simd, x, terms);
    }
}

/// Sets the flow of row `y` from the window's means.
#[inline(always)]
fn solve_row<S: Simd>(simd: S, window: &WindowMeans, y: usize, flow: &mut Image) {
    let len = span(simd, flow.size().width);
    let (means, out) = (window.means(), flow.lines_mut::<2>(y, len));
    for x in starts(simd, len) {
        let [gxx, gxy, gyy, qx, qy] = means.at(simd, x);
        let inverse = splat(simd, 1.0) / (gxx * gyy - gxy * gxy + DETERMINANT_BIAS);
        let solution = [(gyy * qx - gxy * qy) * inverse, (gxx * qy - gxy * qx) * inverse];
        for (i, motion) in solution.into_iter().enumerate() {
            let sane = motion.abs().simd_lt(MAX_MOTION);
            store(simd, out[i], x, sane.select(flush_tiny(simd, motion), splat(simd, 0.0)));
        }
    }
}
