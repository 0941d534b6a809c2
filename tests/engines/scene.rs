//! Frames and flow for the tests: generated, or read from files.

use std::path::Path;
use std::sync::Arc;

use denseflow::flow::{Flow, Frame, Pair, Plane, Size};
use fastrand::Rng;

/// A seeded texture with detail at several scales, seen from `offset`, plus a little noise.
pub fn view(seed: u64, size: Size, offset: [f32; 2]) -> Arc<Frame> {
    let mut rng = Rng::with_seed(seed);
    let waves: Vec<[f32; 3]> = (0..8)
        .map(|i| {
            let (frequency, angle) = (0.05 * 1.4f32.powi(i), 6.3 * rng.f32());
            [frequency * angle.cos(), frequency * angle.sin(), 6.3 * rng.f32()]
        })
        .collect();
    let mut noise = Rng::with_seed(seed ^ u64::from((offset[0] + 7.0 * offset[1]).to_bits()));
    Arc::new(Frame::from_fn(size, |x, y| {
        let (x, y) = (x as f32 - offset[0], y as f32 - offset[1]);
        let sum: f32 = waves.iter().map(|[fx, fy, phase]| (fx * x + fy * y + phase).sin()).sum();
        (126.0 + 15.0 * sum + 4.0 * noise.f32()) as u8
    }))
}

/// A pair whose true flow is `motion` everywhere.
pub fn shifted(seed: u64, size: Size, motion: [f32; 2]) -> Pair {
    Pair { a: view(seed, size, [0.0; 2]), b: view(seed, size, motion) }
}

/// The consecutive pairs of a camera that shakes, so that they differ in how much work they are.
pub fn clip(seed: u64, size: Size, pairs: usize) -> Vec<Pair> {
    let mut rng = Rng::with_seed(seed);
    let frames: Vec<_> =
        (0..=pairs).map(|_| view(seed, size, [(); 2].map(|()| 6.0 * rng.f32().powi(3)))).collect();
    frames.windows(2).map(|two| Pair { a: two[0].clone(), b: two[1].clone() }).collect()
}

/// `a.png` and `b.png` in `folder`.
pub fn read_pair(folder: &Path) -> Pair {
    let [a, b] = ["a.png", "b.png"].map(|name| {
        let image = image::open(folder.join(name)).unwrap().into_luma8();
        let size = Size::new(image.width() as usize, image.height() as usize);
        Arc::new(Frame::new(size, image.into_raw()))
    });
    Pair { a, b }
}

/// A Middlebury `.flo` file.
pub fn read_flow(path: &Path) -> Flow {
    let bytes = std::fs::read(path).unwrap();
    let (words, _) = bytes.as_chunks::<4>();
    assert_eq!(&words[0], b"PIEH");
    let [width, height] = [words[1], words[2]].map(|word| u32::from_le_bytes(word) as usize);
    let [u, v] = [3, 4].map(|first| {
        let sample = |x, y| f32::from_le_bytes(words[first + 2 * (y * width + x)]);
        Plane::from_fn(Size::new(width, height), sample)
    });
    Flow { u, v }
}
