//! The pipeline as a Rust program uses it: shared engines, and a cancellation for each call.

use std::sync::Arc;

use denseflow::flow::{Cancel, FarnebackParams, Field, FieldKind, Pair, Params};
use denseflow::{Device, Engines, Error, Resources, Sampling, VideoFlow};

use crate::clips::Clip;
use crate::scratch::Scratch;

crate::trials![
    videos_and_frames_share_engines_on_the_cpu,
    videos_and_frames_share_engines_on_a_gpu: Gpu,
    an_error_ends_a_videos_fields,
];

fn engines(device: Device) -> Arc<Engines> {
    let mut resources = Resources::default();
    resources.device = device;
    let params = Params::Farneback(FarnebackParams::default());
    Arc::new(Engines::open(params, &resources, &Cancel::default()).unwrap())
}

fn check_sharing(device: Device) {
    let (scratch, clip, engines) = (Scratch::new(), Clip::wandering(3000, 1), engines(device));
    scratch.clip("a.y4m", &clip);
    let pair = |index| Pair { a: clip.frame(index).into(), b: clip.frame(index + 1).into() };
    let pairs: Vec<_> = (0..2999).map(pair).collect();
    let (path, kind) = (scratch.path("a.y4m"), FieldKind::Float);
    let open = || VideoFlow::open(&path, &Sampling::default(), kind, Arc::clone(&engines)).unwrap();

    // A video that nobody reads, one that is dropped, and a cancelled call hold up no other call.
    let (mut paused, mut dropped, cancelled) = (open(), open(), Cancel::default());
    let first = paused.next().unwrap().unwrap();
    dropped.next().unwrap().unwrap();
    drop(dropped);
    cancelled.cancel();
    assert!(matches!(engines.compute(&pairs, kind, &cancelled), Err(Error::Interrupted)));

    let expected = engines.compute(&pairs, kind, &Cancel::default()).unwrap();
    for (field, offsets) in expected.iter().zip(clip.offsets.windows(2)).step_by(50) {
        let Field::Float(flow) = field else { panic!("floats were asked for") };
        let found = [&flow.u, &flow.v].map(|plane| plane[(24, 20)].round() as i32);
        assert_eq!(found, [0, 1].map(|axis| offsets[1][axis] - offsets[0][axis]));
    }
    assert_eq!(paused.size(), clip.size);
    assert!([first].into_iter().chain(paused.map(Result::unwrap)).eq(expected));
}

fn videos_and_frames_share_engines_on_the_cpu() {
    check_sharing(Device::Cpu);
}

fn videos_and_frames_share_engines_on_a_gpu() {
    check_sharing(Device::Cuda(vec![0]));
}

fn an_error_ends_a_videos_fields() {
    let (scratch, clip) = (Scratch::new(), Clip::wandering(9, 1));
    (0..9).for_each(|index| scratch.write(format!("v/{index}.png"), clip.image(index, "png")));
    scratch.write("v/7.png", "text");
    let open = |name| {
        let (path, engines) = (scratch.path(name), engines(Device::Cpu));
        VideoFlow::open(&path, &Sampling::default(), FieldKind::Float, engines)
    };
    let results: Vec<_> = open("v").unwrap().collect();
    let (last, earlier) = results.split_last().unwrap();
    assert!(earlier.len() == 6 && earlier.iter().all(Result::is_ok));
    assert!(last.as_ref().is_err_and(|error| error.to_string().contains("7.png: it is not a")));
    assert!(matches!(open("gone.avi"), Err(Error::Video(_))));
}
