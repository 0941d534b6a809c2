//! What the robust method is for: large motion and changing light, with the same flow on every engine.

use std::sync::Arc;

use denseflow::flow::{Flow, Frame, Pair, Params, Plane, RobustParams, Size};
use fastrand::Rng;
use libtest_mimic::Trial;

use crate::backend::Backend;

const SIZE: Size = Size::new(200, 136);

type Body = fn(Backend);

pub fn trials(backend: Backend) -> Vec<Trial> {
    let mut bodies: Vec<(&str, Body)> = vec![
        ("follows_a_small_fast_object", follows_a_small_fast_object),
        ("continues_a_zoom_out_of_the_frame", continues_a_zoom_out_of_the_frame),
        ("ignores_a_change_of_brightness", ignores_a_change_of_brightness),
        ("takes_the_nearest_repeat_of_tiles", takes_the_nearest_repeat_of_tiles),
        ("a_cut_gives_flow_no_longer_than_the_frame", a_cut_gives_flow_no_longer_than_the_frame),
    ];
    if !matches!(backend, Backend::Reference) {
        bodies.push(("only_the_refinement_rounds_differently", only_refinement_rounds_differently));
    }
    let trial = |(name, body): (&str, Body)| {
        let name = format!("{}::robust::{name}", backend.name());
        crate::trial(name, backend.is_present(), move || body(backend))
    };
    bodies.into_iter().map(trial).collect()
}

/// Smooth noise at four scales, which does not repeat. Its greys are from 40 to 200.
fn texture(seed: u64, x: f32, y: f32) -> f32 {
    let octave = |cell: f32| {
        let (x, y) = (x / cell + 1000.0, y / cell + 1000.0);
        let corner = |dx: u64, dy: u64| {
            let key = [seed, cell as u64, x as u64 + dx, y as u64 + dy];
            Rng::with_seed(key.into_iter().fold(0, |mixed, n| Rng::with_seed(mixed ^ n).u64(..)))
                .f32()
        };
        let mix = |low: f32, high: f32, t: f32| low + t * t * (3.0 - 2.0 * t) * (high - low);
        let row = |dy| mix(corner(0, dy), corner(1, dy), x.fract());
        mix(row(0), row(1), y.fract())
    };
    40.0 + 40.0 * [3.0, 7.0, 13.0, 29.0].map(octave).iter().sum::<f32>()
}

fn frame(size: Size, grey: impl Fn(f32, f32) -> f32) -> Arc<Frame> {
    Arc::new(Frame::from_fn(size, |x, y| grey(x as f32, y as f32).round() as u8))
}

fn flow(backend: Backend, pair: &Pair) -> Flow {
    backend.engine(Params::Robust(RobustParams::default())).flow(pair).unwrap()
}

/// The mean error at the pixels that have a `truth`.
fn error(flow: &Flow, truth: impl Fn(f32, f32) -> Option<[f32; 2]>) -> f32 {
    let errors = Plane::from_fn(flow.size(), |x, y| {
        truth(x as f32, y as f32).map(|[u, v]| (flow.u[(x, y)] - u).hypot(flow.v[(x, y)] - v))
    });
    let known: Vec<f32> = errors.samples().iter().flatten().copied().collect();
    known.iter().sum::<f32>() / known.len() as f32
}

const PAN: [f32; 2] = [-17.4, 6.3];
const THROW: [f32; 2] = [63.5, -28.2];
const DISC: [f32; 2] = [60.0, 80.0];
const RADIUS: f32 = 20.0;

fn from_disc(x: f32, y: f32) -> f32 {
    (x - DISC[0]).hypot(y - DISC[1])
}

/// A disc that moves by more than its own width, against a pan. The second frame has the `gain`.
fn thrown_disc(size: Size, gain: f32) -> Pair {
    let [a, b] = [(0.0, 1.0), (1.0, gain)].map(|(time, gain)| {
        frame(size, |x, y| {
            let [disc, ground] = [THROW, PAN].map(|[u, v]| (x - time * u, y - time * v));
            match from_disc(disc.0, disc.1) < RADIUS {
                true => gain * 0.7 * texture(2, disc.0, disc.1),
                false => gain * texture(1, ground.0, ground.1),
            }
        })
    });
    Pair { a, b }
}

/// The errors on the disc and on the background, which includes what becomes hidden or leaves.
fn disc_errors(flow: &Flow) -> [f32; 2] {
    [
        error(flow, |x, y| (from_disc(x, y) < RADIUS - 4.0).then_some(THROW)),
        error(flow, |x, y| (from_disc(x, y) > RADIUS + 4.0).then_some(PAN)),
    ]
}

fn follows_a_small_fast_object(backend: Backend) {
    let errors = disc_errors(&flow(backend, &thrown_disc(SIZE, 1.0)));
    assert!(errors.iter().all(|&error| error < 0.3), "{errors:?}");
}

/// A third of the pixels leave the frame.
fn continues_a_zoom_out_of_the_frame(backend: Backend) {
    let [a, b] = [1.0, 1.22]
        .map(|zoom| frame(SIZE, |x, y| texture(3, (x - 100.0) / zoom, (y - 68.0) / zoom)));
    let truth = |x, y| Some([0.22 * (x - 100.0), 0.22 * (y - 68.0)]);
    let error = error(&flow(backend, &Pair { a, b }), truth);
    assert!(error < 0.6, "off by {error} px");
}

fn ignores_a_change_of_brightness(backend: Backend) {
    let [same, darker, brighter] =
        [1.0, 0.8, 1.2].map(|gain| flow(backend, &thrown_disc(SIZE, gain)));
    let expected = disc_errors(&same);
    for found in [darker, brighter].map(|flow| disc_errors(&flow)) {
        assert!((0..2).all(|i| found[i] < expected[i] + 0.05), "{found:?}, not {expected:?}");
    }
}

/// The period of a pattern on each axis, and a motion of less than half that.
type Tiling = ([f32; 2], [f32; 2]);
const SLOW_TILES: [Tiling; 2] = [([17.0, 21.7], [1.5, -2.4]), ([31.3, 37.1], [-6.4, 4.5])];
const FAST_TILES: Tiling = ([52.6, 47.3], [10.5, 7.4]);

/// The true motion is far from whole pixels, so the motions to many other repeats need less rounding.
fn tiles((period, motion): Tiling) -> Pair {
    let [a, b] = [0.0, 1.0].map(|time| {
        let stripes = |at: f32, axis: usize| {
            (3.0 * (std::f32::consts::TAU * (at - time * motion[axis]) / period[axis]).sin()).tanh()
        };
        frame(SIZE, |x, y| 128.0 + 80.0 * stripes(x, 0) * stripes(y, 1))
    });
    Pair { a, b }
}

fn takes_the_nearest_repeat_of_tiles(backend: Backend) {
    for (period, motion) in SLOW_TILES {
        let error = error(&flow(backend, &tiles((period, motion))), |_, _| Some(motion));
        assert!(error < 0.3, "{motion:?}: off by {error} px");
    }
    // Tiles that move partly out of the frame are left out, because only another tile can match them.
    let ([width, height], [u, v]) = FAST_TILES;
    let stays = |x: f32, y: f32| {
        x + u + width / 2.0 < SIZE.width as f32 && y + v + height / 2.0 < SIZE.height as f32
    };
    let error = error(&flow(backend, &tiles(FAST_TILES)), |x, y| stays(x, y).then_some([u, v]));
    assert!(error < 0.3, "fast tiles: off by {error} px");
}

fn cut(size: Size) -> Pair {
    let [a, b] = [4, 5].map(|seed| frame(size, |x, y| texture(seed, x, y)));
    Pair { a, b }
}

fn a_cut_gives_flow_no_longer_than_the_frame(backend: Backend) {
    for size in [SIZE, Size::new(700, 7), Size::new(7, 700), Size::new(32_767, 1)] {
        // The refinement may add a few pixels.
        let [width, height] = [size.width, size.height].map(|side| side as f32 + 10.0);
        let flow = flow(backend, &cut(size));
        assert!(flow.vectors().all(|[u, v]| u.abs() < width && v.abs() < height), "{size}");
    }
}

fn only_refinement_rounds_differently(backend: Backend) {
    let sizes = [(1, 1), (2, 70), (70, 3), (31, 33), (67, 65), (701, 40)];
    let scenes = sizes.map(|(width, height)| thrown_disc(Size::new(width, height), 1.1));
    let mut unrefined = RobustParams::default();
    unrefined.warps = 0;
    let mut engines =
        [backend, Backend::Reference].map(|one| one.engine(Params::Robust(unrefined)));
    let others = [thrown_disc(SIZE, 1.1), cut(SIZE), tiles(FAST_TILES)];
    for pair in scenes.into_iter().chain(others).chain(SLOW_TILES.map(tiles)) {
        let [got, want] = engines.each_mut().map(|engine| engine.flow(&pair).unwrap());
        assert!(got == want, "{}: off by {} px", got.size(), got.mean_distance(&want));
        let distance = flow(backend, &pair).mean_distance(&flow(Backend::Reference, &pair));
        assert!(distance < 0.005, "{}: off by {distance} px when refined", got.size());
    }
}
