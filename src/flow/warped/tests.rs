//! Warped flow of generated clips.

use fastrand::Rng;

use super::*;
use crate::flow::cpu::CpuEngine;
use crate::flow::{FarnebackParams, FlowError, Params};
use crate::simd::SimdLevel;

const SIZE: Size = Size::new(240, 180);
const OBJECT_RADIUS: f32 = 28.0;
/// The object's motion per frame through the scene.
const OBJECT_MOTION: [f32; 2] = [-3.0, 2.0];

fn plain(params: Params) -> Box<dyn Engine> {
    Box::new(CpuEngine::new(params, SimdLevel::selected().unwrap()))
}

fn warped(plain: Box<dyn Engine>, threads: usize) -> WarpedEngine {
    WarpedEngine::new(plain, threads.try_into().unwrap())
}

/// A sum of random waves, which can be sampled anywhere.
fn texture(seed: u64) -> impl Fn([f32; 2]) -> u8 {
    let mut rng = Rng::with_seed(seed);
    let waves = [(); 24].map(|()| {
        let (angle, frequency) = (6.3 * rng.f32(), 0.06 * 14f32.powf(rng.f32()));
        [frequency * angle.cos(), frequency * angle.sin(), 6.3 * rng.f32()]
    });
    move |[x, y]| {
        let sum: f32 = waves.iter().map(|[fx, fy, phase]| (fx * x + fy * y + phase).sin()).sum();
        (128.0 + 11.0 * sum) as u8
    }
}

fn zoom(time: f32) -> f32 {
    1.0 + 0.015 * time
}

/// Where a pixel lies in the scene, for a camera that pans and zooms.
fn in_scene(x: usize, y: usize, time: f32) -> [f32; 2] {
    [(x as f32 - 120.0) / zoom(time) + 2.5 * time, (y as f32 - 90.0) / zoom(time) - 1.2 * time]
}

/// Where a pixel lies relative to the object's centre.
fn on_object(x: usize, y: usize, time: f32) -> [f32; 2] {
    let [x, y] = in_scene(x, y, time);
    [x - 30.0 - OBJECT_MOTION[0] * time, y - OBJECT_MOTION[1] * time]
}

fn clip(pairs: usize) -> Vec<Pair> {
    let (background, object) = (texture(1), texture(2));
    let frame = |time: usize| {
        Arc::new(Frame::from_fn(SIZE, |x, y| match on_object(x, y, time as f32) {
            [s, t] if s.hypot(t) < OBJECT_RADIUS => object([s, t]),
            _ => background(in_scene(x, y, time as f32)),
        }))
    };
    let frames: Vec<_> = (0..=pairs).map(frame).collect();
    frames.windows(2).map(|two| Pair { a: two[0].clone(), b: two[1].clone() }).collect()
}

/// The mean distance from `motion` of the flow at distances in `range` from the object's centre.
fn mean_error(flow: &Flow, time: f32, range: std::ops::Range<f32>, motion: [f32; 2]) -> f32 {
    let errors: Vec<_> = (flow.vectors().enumerate())
        .filter(|(i, _)| {
            let [s, t] = on_object(i % SIZE.width, i / SIZE.width, time);
            range.contains(&s.hypot(t))
        })
        .map(|(_, [u, v])| (u - motion[0]).hypot(v - motion[1]))
        .collect();
    errors.iter().sum::<f32>() / errors.len() as f32
}

#[test]
fn the_background_stands_still_and_the_object_keeps_its_own_motion() {
    let (background, object) = (OBJECT_RADIUS + 10.0..f32::MAX, 0.0..OBJECT_RADIUS - 10.0);
    let pairs = clip(3);
    for params in Params::defaults() {
        for (time, pair) in pairs.iter().enumerate().map(|(i, pair)| (i as f32, pair)) {
            let before = plain(params).flow(pair).unwrap();
            assert!(mean_error(&before, time, background.clone(), [0.0; 2]) > 2.0);
            let flow = warped(plain(params), 1).flow(pair).unwrap();
            let error = mean_error(&flow, time, background.clone(), [0.0; 2]);
            assert!(error < 0.1, "{}: the background moves by {error}", params.name());
            let error =
                mean_error(&flow, time, object.clone(), OBJECT_MOTION.map(|m| m * zoom(time)));
            assert!(error < 0.1, "{}: the object is off by {error}", params.name());
        }
    }
}

#[test]
fn featureless_and_tiny_frames_fall_back_to_a_still_camera() {
    let sizes = [(1, 1), (4, 40), (5, 5), (11, 12), (12, 12), (70, 3), (64, 48)];
    for size in sizes.map(|(width, height)| Size::new(width, height)) {
        let flat = Arc::new(Frame::from_fn(size, |_, _| 90));
        let textured = Arc::new(Frame::from_fn(size, |x, y| texture(3)([x as f32, y as f32])));
        for params in Params::defaults() {
            let mut engine = warped(plain(params), 2);
            let pair = Pair { a: flat.clone(), b: flat.clone() };
            assert!(engine.flow(&pair).unwrap().mean_distance(&Flow::zero(size)) < 0.01);
            let fade = Pair { a: flat.clone(), b: Arc::new(flat.map(|grey| grey + 10)) };
            assert!(engine.flow(&fade).unwrap() == plain(params).flow(&fade).unwrap(), "{size}");
            for (a, b) in [(&flat, &textured), (&textured, &flat)] {
                let flow = engine.flow(&Pair { a: a.clone(), b: b.clone() }).unwrap();
                assert!(flow.vectors().flatten().all(f32::is_finite), "{size}");
            }
        }
        let moving = Flow { u: textured.map(|_| 2.0), v: textured.map(|_| 1.0) };
        assert_eq!(camera_motion(&flat, &moving), None);
    }
}

/// Notes the length of each call, and cancels `after_call` at its end.
struct Spy {
    engine: Box<dyn Engine>,
    calls: Arc<Mutex<Vec<usize>>>,
    after_call: Cancel,
}

impl Engine for Spy {
    fn compute(&mut self, pairs: &[Pair], kind: FieldKind, cancel: &Cancel) -> Result<Vec<Field>> {
        self.calls.lock().unwrap().push(pairs.len());
        self.engine.compute(pairs, kind, cancel).inspect(|_| self.after_call.cancel())
    }

    fn batch_size(&self, size: Size) -> usize {
        self.engine.batch_size(size)
    }

    fn host_bytes(&self, size: Size, pairs: usize, kind: FieldKind) -> usize {
        self.engine.host_bytes(size, pairs, kind)
    }

    fn release(&mut self) {
        self.engine.release();
    }
}

fn spy(after_call: Cancel) -> (Box<Spy>, Arc<Mutex<Vec<usize>>>) {
    let (engine, calls) = (plain(Params::Farneback(FarnebackParams::default())), Arc::default());
    (Box::new(Spy { engine, calls: Arc::clone(&calls), after_call }), calls)
}

#[test]
fn a_batch_stays_whole_and_gives_what_its_pairs_give_alone_on_any_number_of_threads() {
    let (pairs, kind, never) = (clip(5), FieldKind::Bytes { bound: 4.0 }, Cancel::default());
    let mut single = warped(spy(Cancel::default()).0, 1);
    let alone: Vec<_> =
        pairs.chunks(1).flat_map(|one| single.compute(one, kind, &never).unwrap()).collect();
    for threads in [1, 2, 9] {
        let (spy, calls) = spy(Cancel::default());
        let mut engine = warped(spy, threads);
        assert!(engine.compute(&pairs, kind, &never).unwrap() == alone, "{threads} threads");
        assert_eq!(*calls.lock().unwrap(), [5, 5]);
        assert!(engine.compute(&[], kind, &never).unwrap().is_empty());
    }
}

#[test]
fn cancelling_between_the_passes_gives_no_flow_and_the_engine_works_again() {
    let (pairs, cancel) = (clip(1), Cancel::default());
    let expected = warped(spy(Cancel::default()).0, 1).flow(&pairs[0]).unwrap();
    let (spy, calls) = spy(cancel.clone());
    let mut engine = warped(spy, 1);
    assert!(matches!(engine.compute(&pairs, FieldKind::Float, &cancel), Err(FlowError::Cancelled)));
    assert_eq!(*calls.lock().unwrap(), [1]);
    assert!(engine.flow(&pairs[0]).unwrap() == expected);
}
