//! Bilinear resampling as OpenCV's CUDA code does it: no half-pixel shift and no blur.

use crate::flow::{Flow, Plane, Size};

/// The bilinear value at (x, y), with the edges clamped.
pub fn bilinear(image: &Plane<f32>, x: f32, y: f32) -> f32 {
    let (left, top) = (x.floor(), y.floor());
    let (fx, fy) = (x - left, y - top);
    let at = |dx: isize, dy: isize| image.clamped(left as isize + dx, top as isize + dy);
    at(0, 0) * ((1.0 - fx) * (1.0 - fy))
        + at(1, 0) * (fx * (1.0 - fy))
        + at(0, 1) * ((1.0 - fx) * fy)
        + at(1, 1) * (fx * fy)
}

/// The image of `size` whose pixel (x, y) is `image` at (x·rx, y·ry).
pub fn resample(image: &Plane<f32>, size: Size, (rx, ry): (f32, f32)) -> Plane<f32> {
    Plane::from_fn(size, |x, y| bilinear(image, x as f32 * rx, y as f32 * ry))
}

pub fn resize(image: &Plane<f32>, size: Size) -> Plane<f32> {
    resample(image, size, image.size().ratios_to(size))
}

/// Carries `flow` to a larger level, on which motion is `factor` times as long.
pub fn enlarge(flow: &Flow, size: Size, factor: f32) -> Flow {
    let [u, v] = [&flow.u, &flow.v].map(|plane| resize(plane, size).map(|motion| motion * factor));
    Flow { u, v }
}
