//! The bytes must be OpenCV's, on every level.

use std::f32::consts::PI;

use fastrand::Rng;

use super::*;
use crate::simd::SimdLevel;

/// Compares the images in turn, so that anything left over from one would show in the next.
fn assert_like_opencv(quality: u8, images: &[Plane<u8>]) {
    for simd in SimdLevel::available() {
        let mut encoder = JpegEncoder::new(quality, simd.level());
        let tables = encoder.tables().expect("the trial image has OpenCV's bytes");
        for (index, image) in images.iter().enumerate() {
            assert!(
                encoder.encode(tables, image) == encoder.picture(&mat_of(image).unwrap()).unwrap(),
                "image {index} of {}, at quality {quality} on {}",
                image.size(),
                simd.name()
            );
        }
    }
}

/// A slope with noise of any strength and density, which saturates at times.
fn random_image(rng: &mut Rng, size: Size) -> Plane<u8> {
    let [base, across, down] = [300.0, 4.0, 4.0].map(|range| range * (rng.f32() - 0.5));
    let (strength, sparseness) = ((1 << rng.u32(..13)) as f32, 1 << rng.u32(..8));
    Plane::from_fn(size, |x, y| {
        let noise = if rng.u32(..sparseness) == 0 { strength * (rng.f32() - 0.5) } else { 0.0 };
        (128.0 + base + across * x as f32 + down * y as f32 + noise) as u8
    })
}

/// Each block is the wave of one coefficient, with both signs.
fn waves(amplitude: f32) -> Plane<u8> {
    Plane::from_fn(Size::new(2 * SIDE * SIDE, SIDE * SIDE), |x, y| {
        let wave = |i: usize, k: usize| ((2 * (i % SIDE) + 1) as f32 * k as f32 * PI / 16.0).cos();
        let sign = if (x / SIDE).is_multiple_of(2) { 1.0 } else { -1.0 };
        (128.0 + sign * amplitude * wave(x, x / (2 * SIDE)) * wave(y, y / SIDE)) as u8
    })
}

#[test]
fn random_images_have_opencvs_bytes_at_every_quality() {
    let mut rng = Rng::with_seed(1);
    for quality in 1..=100 {
        let images = [(); 12].map(|()| {
            let size = Size::new(rng.usize(1..300), rng.usize(1..50));
            random_image(&mut rng, size)
        });
        assert_like_opencv(quality, &images);
    }
}

#[test]
fn the_largest_coefficients_and_the_longest_runs_have_opencvs_bytes() {
    for quality in 1..=100 {
        assert_like_opencv(quality, &[3.0, 20.0, 127.0, 1e6].map(waves));
    }
}

#[test]
fn every_edge_has_opencvs_bytes() {
    let mut rng = Rng::with_seed(2);
    let widths = (1..=17).chain(119..=137).chain([340]);
    let sizes = widths.flat_map(|width| (1..=17).map(move |height| Size::new(width, height)));
    let sizes = sizes.chain([Size::new(MAX_SIDE, 1), Size::new(1, MAX_SIDE)]);
    assert_like_opencv(95, &sizes.map(|size| random_image(&mut rng, size)).collect::<Vec<_>>());
}

#[test]
fn an_image_that_is_too_long_is_refused() {
    let image = Plane::from_fn(Size::new(MAX_SIDE + 1, 1), |_, _| 0);
    assert!(JpegEncoder::new(95, Level::new()).grey(&image).is_err());
}

#[test]
fn every_quotient_rounds_halves_away_from_zero() {
    for step in 1..=255 {
        let (scale, divisor) = (transform::scale(step), 8 * i32::from(step));
        for value in 0..=8192 {
            let expected = f64::from((value + divisor / 2) / divisor);
            // Without and with a fused multiplication.
            let quotients = [f64::from(value as f32 * scale), f64::from(value) * f64::from(scale)];
            assert_eq!(quotients.map(f64::round_ties_even), [expected; 2], "{value} / {divisor}");
        }
    }
}

#[test]
fn a_progressive_model_gives_no_tables() {
    let image = waves(20.0);
    let (mut model, options) = (Vector::new(), [imgcodecs::IMWRITE_JPEG_PROGRESSIVE, 1]);
    let options = Vector::from_slice(&options);
    imgcodecs::imencode(".jpg", &mat_of(&image).unwrap(), &mut model, &options).unwrap();
    assert!(Tables::of(model.as_slice()).is_none());
}
