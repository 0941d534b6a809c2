//! Flow as a picture, with the colour wheel of Baker et al. (2011), "A database and evaluation
//! methodology for optical flow": hue is the direction, and saturation the speed.

use std::f32::consts::TAU;

use image::{Rgb, RgbImage};

use crate::flow::Flow;

/// The wheel's corners, clockwise from motion to the right, each with the steps to the next.
const CORNERS: [([f32; 3], f32); 6] = [
    ([1.0, 0.0, 0.0], 15.0),
    ([1.0, 1.0, 0.0], 6.0),
    ([0.0, 1.0, 0.0], 4.0),
    ([0.0, 1.0, 1.0], 11.0),
    ([0.0, 0.0, 1.0], 13.0),
    ([1.0, 0.0, 1.0], 6.0),
];

/// The motion that gets full colour: that of the fastest hundredth of the pixels, so that a few
/// outliers do not bleach the rest, but at least a pixel, so that a still scene stays nearly white.
pub fn scale<'a>(flows: impl IntoIterator<Item = &'a Flow>) -> f32 {
    let vectors = flows.into_iter().flat_map(|flow| flow.vectors().step_by(7));
    let known = vectors.filter(|&vector| Flow::is_known(vector));
    let mut lengths: Vec<_> = known.map(|[u, v]| u.hypot(v)).chain([0.0]).collect();
    let index = lengths.len() * 99 / 100;
    lengths.select_nth_unstable_by(index, f32::total_cmp).1.max(1.0)
}

/// Motion of `scale` pixels or more is fully saturated, and unknown motion is black.
pub fn draw(flow: &Flow, scale: f32) -> RgbImage {
    RgbImage::from_fn(flow.size().width as u32, flow.size().height as u32, |x, y| {
        let [u, v] = [&flow.u, &flow.v].map(|plane| plane[(x as usize, y as usize)]);
        let scale = scale.max(u.hypot(v));
        Rgb(if Flow::is_known([u, v]) { colour(u / scale, v / scale) } else { [0; 3] })
    })
}

/// The legend: each point has the colour of the motion from the centre to it.
pub fn wheel(side: u32, background: Rgb<u8>) -> RgbImage {
    RgbImage::from_fn(side, side, |x, y| {
        let [u, v] = [x, y].map(|at| (2 * at + 1) as f32 / side as f32 - 1.0);
        if u.hypot(v) <= 1.0 { Rgb(colour(u, v)) } else { background }
    })
}

fn colour(u: f32, v: f32) -> [u8; 3] {
    let all_steps: f32 = CORNERS.iter().map(|(_, steps)| steps).sum();
    let mut position = (v.atan2(u) / TAU).rem_euclid(1.0) * all_steps;
    let mut corner = 0;
    while corner < 5 && position > CORNERS[corner].1 {
        position -= CORNERS[corner].1;
        corner += 1;
    }
    let ((from, steps), (to, _)) = (CORNERS[corner], CORNERS[(corner + 1) % 6]);
    std::array::from_fn(|channel| {
        let hue = from[channel] + (to[channel] - from[channel]) * position / steps;
        (255.0 * (1.0 - u.hypot(v) * (1.0 - hue))).round() as u8
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn rest_is_white_and_each_direction_has_its_hue() {
        assert_eq!(colour(0.0, 0.0), [255, 255, 255]);
        assert_eq!(colour(1.0, 0.0), [255, 0, 0]);
        assert_eq!(colour(0.5, 0.0), [255, 128, 128]);
        assert_eq!(colour(0.0, 1.0), [255, 234, 0]);
        assert_eq!(colour(-1.0, 0.0), [0, 197, 255]);
    }
}
