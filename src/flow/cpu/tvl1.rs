//! TV-L1: the pyramid, the warps and the stopping rule. The reference explains the symbols.

mod iterate;
mod warp;

use fearless_simd::Level;

use self::iterate::State;
use super::Solver;
use super::image::Image;
use super::resample::Resampler;
use crate::flow::{Cancel, FlowError, Frame, Size, Tvl1Params};

pub struct Tvl1 {
    params: Tvl1Params,
    sizes: Vec<Size>,
    level: Level,
    cancel: Cancel,
    state: State,
    resampler: Resampler,
}

impl Tvl1 {
    pub fn new(params: Tvl1Params, size: Size, level: Level, cancel: Cancel) -> Self {
        Self {
            params,
            sizes: params.levels(size),
            level,
            cancel,
            state: State::reserve(size, &params),
            resampler: Resampler::reserve(level, size.width),
        }
    }

    /// Iterates until the stopping rule ends the warp.
    fn converge(&mut self) -> Result<(), FlowError> {
        let Tvl1Params { epsilon, iterations, .. } = self.params;
        let threshold = epsilon * epsilon * self.state.flow.size().area() as f64;
        let depth = self.state.depth();
        let (mut credit, mut waiting) = (0.0, 0);
        for n in 0..iterations {
            let checked = epsilon > 0.0 && n % 2 == 1 && credit < threshold;
            credit -= threshold;
            // The rule needs nothing from an unchecked iteration, so these wait to share a pass.
            waiting += 1;
            if checked || waiting == depth || n + 1 == iterations {
                let change = self.state.iterate(self.level, waiting, checked, &self.cancel)?;
                waiting = 0;
                if checked {
                    credit = change;
                    if credit <= threshold {
                        break;
                    }
                }
            }
        }
        Ok(())
    }
}

impl Solver for Tvl1 {
    fn reserve_pyramid(&self) -> Vec<Image> {
        self.sizes.iter().map(|&size| Image::reserve(size, 1, warp::MARGIN)).collect()
    }

    fn prepare(&mut self, frame: &Frame, pyramid: &mut [Image]) -> Result<(), FlowError> {
        let ratio = self.params.level_ratio();
        pyramid[0].load_frame(frame, 1.0);
        for k in 1..pyramid.len() {
            self.cancel.check()?;
            let (larger, smaller) = pyramid.split_at_mut(k);
            smaller[0].reshape(self.sizes[k], 1);
            self.resampler.resample(&larger[k - 1], (ratio, ratio), 1.0, &mut smaller[0]);
        }
        Ok(())
    }

    fn solve(&mut self, a: &[Image], b: &[Image]) -> Result<&Image, FlowError> {
        for (k, (a, b)) in a.iter().zip(b).rev().enumerate() {
            let State { flow, duals, .. } = &mut self.state;
            if k == 0 {
                flow.reset(a.size(), 2);
            } else {
                self.resampler.enlarge(flow, a.size(), self.params.level_ratio(), duals);
            }
            self.state.start_level(&self.cancel)?;
            for _ in 0..self.params.warps {
                let State { flow, data, .. } = &mut self.state;
                for y in 0..a.size().height {
                    self.cancel.check()?;
                    warp::linearise(self.level, [a, b], flow, y, data);
                }
                self.converge()?;
            }
        }
        Ok(&self.state.flow)
    }

    fn bytes(&self) -> usize {
        self.state.bytes() + self.resampler.bytes()
    }
}
