//! Runs every kernel on generated frames and compares the flow with the reference's.

use std::sync::Arc;

use super::{Gpu, GpuOptions};
use crate::flow::reference::ReferenceEngine;
use crate::flow::{
    BroxParams, Cancel, Engine, FarnebackParams, Field, FieldKind, Flow, FlowError, Frame, Pair,
    Params, Plane, Size, Tvl1Params, Window,
};

/// The result of one check of [`Gpu::self_test`].
#[derive(Debug)]
#[non_exhaustive]
pub struct KernelCheck {
    /// The kernels that it ran.
    pub name: &'static str,
    /// The mean distance from the reference's flow, in pixels, or why there is no flow.
    pub distance: Result<f64, FlowError>,
    /// The largest distance that passes.
    pub limit: f64,
}

impl KernelCheck {
    /// Whether the kernels ran and gave the right flow.
    pub fn passed(&self) -> bool {
        self.distance.as_ref().is_ok_and(|&distance| distance <= self.limit)
    }
}

/// A texture that zooms and drifts.
fn moving_texture(size: Size) -> Pair {
    let zoom = 1.41 / size.width as f32;
    let [a, b] = [0.0, 1.0].map(|time: f32| {
        Arc::new(Frame::from_fn(size, |x, y| {
            let (x, y) = (x as f32 * (1.0 - zoom * time), y as f32 + 0.7 * time);
            let waves = (0.31 * x + 0.11 * y).sin() + (0.37 * y - 0.17 * x).cos();
            (128.0 + 45.0 * waves + 25.0 * (0.05 * x).sin() * (0.6 * y).sin()) as u8
        }))
    });
    Pair { a, b }
}

/// The field's samples as numbers, whatever their kind.
fn samples(field: Field) -> Flow {
    let numbers = |plane: Plane<u8>| plane.map(|&byte| f32::from(byte));
    match field {
        Field::Float(flow) => flow,
        Field::Bytes(bytes) => Flow { u: numbers(bytes.x), v: numbers(bytes.y) },
    }
}

impl Gpu {
    /// Runs each kernel against the reference. That takes about a second.
    pub fn self_test(&self) -> Vec<KernelCheck> {
        let [tvl1, farneback] =
            [Params::Tvl1(Tvl1Params::default()), Params::Farneback(FarnebackParams::default())];
        let gaussian = FarnebackParams { window: Window::Gaussian, ..Default::default() };
        let [median_3, median_5] =
            [3, 5].map(|median| Params::Tvl1(Tvl1Params { median, ..Default::default() }));
        let (float, bytes) = (FieldKind::Float, FieldKind::Bytes { bound: 127.5 });
        let checks = [
            ("tvl1 on the chip", tvl1, false, float, 0.005),
            ("tvl1 in tiles", tvl1, true, float, 0.005),
            ("tvl1, 3x3 median", median_3, false, float, 0.005),
            ("tvl1, 5x5 median", median_5, false, float, 0.005),
            ("farneback, box window", farneback, false, float, 0.002),
            ("farneback, any window", Params::Farneback(gaussian), false, float, 0.002),
            ("brox", Params::Brox(BroxParams::default()), false, float, 0.035),
            // With this bound, one grey level is one pixel.
            ("quantisation", farneback, false, bytes, 0.002),
        ];
        let run = |(name, params, tiles_only, kind, limit)| {
            // Both sizes give several levels and bands, and the first is wider than any tile.
            let size = if tiles_only { Size::new(397, 45) } else { Size::new(141, 77) };
            let (pair, never) = ([moving_texture(size)], Cancel::default());
            let distance = || {
                let options = GpuOptions { tiles_only, ..self.context.options };
                let gpu = Self::open(self.info().ordinal, options)?;
                let got = gpu.engines(params)?[0].compute(&pair, kind, &never)?.remove(0);
                let expected = ReferenceEngine::new(params).compute(&pair, kind, &never)?.remove(0);
                Ok(samples(got).mean_distance(&samples(expected)))
            };
            KernelCheck { name, distance: distance(), limit }
        };
        checks.into_iter().map(run).collect()
    }
}
