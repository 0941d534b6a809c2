//! Brox: the pyramid and the levels. The reference explains the symbols.

mod equations;
mod relax;
mod warp;

use fearless_simd::Level;

use self::equations::LinearSystem;
use self::relax::SweepRing;
use self::warp::{ERRORS, Warper};
use super::Solver;
use super::filter::Filter;
use super::image::SimdImage;
use super::vector::MAX_LANES;
use crate::flow::params::ResizeTaps;
use crate::flow::{BroxParams, Cancel, Frame, Result, Size};

/// Lines are split into red and black two vectors at a time, so the margin has an extra vector.
const MARGIN: usize = 2 * MAX_LANES;

pub struct CpuBrox {
    params: BroxParams,
    sizes: Vec<Size>,
    level: Level,
    /// u and v at the start of a level.
    start: SimdImage,
    /// u + p and v + q as of the last round, with the edges extended.
    flow: SimdImage,
    errors: SimdImage,
    /// A row on its way through [`resize`](Self::resize).
    line: SimdImage,
    warper: Warper,
    equations: LinearSystem,
    ring: SweepRing,
}

impl CpuBrox {
    pub fn new(params: BroxParams, size: Size, level: Level) -> Self {
        Self {
            params,
            sizes: params.levels(size),
            level,
            start: SimdImage::reserve(size, 2, MARGIN),
            flow: SimdImage::reserve(size, 2, MARGIN),
            errors: SimdImage::reserve(size, ERRORS, 1),
            line: SimdImage::reserve(Size::new(size.width, 1), 1, 1),
            warper: Warper::reserve(level, size),
            equations: LinearSystem::reserve(&params, size.width),
            ring: SweepRing::reserve(&params, size),
        }
    }

    /// One pass down the rows. A row's equations are built from the flow of the round before,
    /// each half of a sweep follows one row behind the last, and then the row's flow is replaced.
    fn round(&mut self, cancel: &Cancel) -> Result<()> {
        let Self { level, start, flow, errors, equations, ring, .. } = self;
        let (height, halves) = (start.size().height, 2 * self.params.sweeps);
        for front in 0..height + halves {
            cancel.check()?;
            if front < height {
                ring.enter(*level, front, equations.build(*level, [start, flow], errors, front));
            }
            for half in front.saturating_sub(height)..halves.min(front) {
                ring.relax(*level, front - 1 - half, half % 2);
            }
            if let Some(y) = front.checked_sub(halves) {
                ring.leave(*level, y, start, flow);
            }
        }
        Ok(())
    }

    /// Fills `out`, which has its shape already, with `factor` times `source`, and extends its
    /// edges. `taps` gets the index of a new sample and the old length.
    fn resize(
        (level, cancel, line): (Level, &Cancel, &mut SimdImage),
        source: &SimdImage,
        taps: impl Fn(usize, usize) -> ResizeTaps,
        factor: f32,
        out: &mut SimdImage,
    ) -> Result<()> {
        let (from, to) = (source.size(), out.size());
        let columns: Vec<_> = (0..to.width).map(|x| taps(x, from.width)).collect();
        let mut filter = Filter::with_capacity(0);
        line.reshape(Size::new(from.width, 1), 1);
        let line = line.line_mut(0, 0, source.padded_width());
        for y in 0..to.height {
            cancel.check()?;
            let rows = taps(y, from.height);
            for channel in 0..source.channels() {
                filter.clear();
                for (weight, row) in rows.weights.iter().zip(rows.first..) {
                    filter.push(source.offset(row, channel, 0), weight * factor);
                }
                filter.apply(level, source.samples(), line);
                for (sample, taps) in out.line_mut(y, channel, to.width).iter_mut().zip(&columns) {
                    let terms = taps.weights.iter().zip(&line[taps.first..]);
                    *sample = terms.map(|(weight, value)| weight * value).sum();
                }
            }
            out.extend_edges(y);
        }
        Ok(())
    }
}

impl Solver for CpuBrox {
    fn reserve_pyramid(&self) -> Vec<SimdImage> {
        self.sizes.iter().map(|&size| SimdImage::reserve(size, 1, 1)).collect()
    }

    fn prepare(&mut self, frame: &Frame, pyramid: &mut [SimdImage], cancel: &Cancel) -> Result<()> {
        pyramid[0].load_frame(frame, BroxParams::GREY_SCALE);
        for k in 1..pyramid.len() {
            let (larger, smaller) = pyramid.split_at_mut(k);
            smaller[0].reshape(self.sizes[k], 1);
            let context = (self.level, cancel, &mut self.line);
            let taps = |i, len| self.params.shrinking(i, len);
            Self::resize(context, &larger[k - 1], taps, 1.0, &mut smaller[0])?;
        }
        Ok(())
    }

    fn solve(&mut self, a: &[SimdImage], b: &[SimdImage], cancel: &Cancel) -> Result<&SimdImage> {
        for (k, (a, b)) in a.iter().zip(b).rev().enumerate() {
            if k == 0 {
                self.start.reset(a.size(), 2);
            } else {
                self.start.reshape(a.size(), 2);
                let context = (self.level, cancel, &mut self.line);
                let taps = |i, len| self.params.enlarging(i, len);
                let factor = self.params.level_ratio();
                Self::resize(context, &self.flow, taps, factor, &mut self.start)?;
            }
            self.flow.copy_from(&self.start);
            self.warper.linearise([a, b], &self.start, &mut self.errors, cancel)?;
            self.ring.start_level(a.size());
            for _ in 0..self.params.rounds {
                self.round(cancel)?;
            }
        }
        Ok(&self.flow)
    }

    fn bytes(&self) -> usize {
        let images = [&self.start, &self.flow, &self.errors, &self.line].map(SimdImage::bytes);
        let parts = self.warper.bytes() + self.equations.bytes() + self.ring.bytes();
        images.iter().sum::<usize>() + parts
    }
}
