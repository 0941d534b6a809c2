//! Flow as a picture, with the colour wheel of Baker et al. (2011), "A database and evaluation
//! methodology for optical flow": hue is the direction, and saturation the speed.

use std::f32::consts::TAU;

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

/// Red, green and blue for each pixel. The largest motion is fully saturated, unless it is under
/// a pixel: noise in a still scene stays nearly white.
pub fn draw(flow: &Flow) -> Vec<u8> {
    let largest = flow.vectors().map(|[u, v]| u.hypot(v)).fold(1.0, f32::max);
    flow.vectors().flat_map(|[u, v]| colour(u / largest, v / largest)).collect()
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
