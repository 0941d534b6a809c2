//! Real clips, from `DENSEFLOW_TEST_DATA`.

use std::fs;
use std::path::Path;

use crate::clips::{difference, read_grey};
use crate::data;
use crate::scratch::{Scratch, numbered};

crate::trials![
    cricket_agrees_with_opencvs_cuda_flow: Data,
    odd_videos_give_their_frames_and_sizes: Data,
    phone_videos_are_upright: Data & Ffmpeg,
    every_ucf_clip_is_whole: Data,
];

const CRICKET: &str = "ucf/v_CricketShot_g04_c01.avi";

pub fn check_cricket(device: &str) {
    let scratch = Scratch::new();
    scratch
        .run_with(&format!("extract -o out --preset opencv4 --device {device}"), data(CRICKET))
        .succeeds();
    let folder = scratch.path("out/v_CricketShot_g04_c01");
    assert_eq!(scratch.names(&folder), numbered(&["flow_x", "flow_y"], 79));
    assert_agrees_with_openmmlab(&folder, "flow_", "cricket-tvl1-b20", 79);
}

/// Our files, which count from 1, against that tool's in its folder `case`, which count from 0.
pub fn assert_agrees_with_openmmlab(folder: &Path, prefix: &str, case: &str, pairs: usize) {
    for (axis, index) in ["x", "y"].into_iter().flat_map(|a| (0..pairs).map(move |i| (a, i))) {
        let ours = read_grey(&folder.join(format!("{prefix}{axis}_{:05}.jpg", index + 1)));
        let theirs = data(&format!("openmmlab/{case}/flow_{axis}_{index:05}.jpg"));
        let difference = difference(&ours, &read_grey(&theirs));
        assert!(difference <= 0.25, "{axis} of pair {index} is {difference} grey levels off");
    }
}

fn cricket_agrees_with_opencvs_cuda_flow() {
    check_cricket("cpu");
}

/// Runs all odd videos at their own sizes. `options` may thin out the pairs.
pub fn check_odd(options: &str) {
    let scratch = Scratch::new();
    let mut command = scratch.extract_command(&format!("-o out --report report -b 1000 {options}"));
    crate::scratch::Outcome::of(command.arg(data("odd"))).exits(1).never_says("warning");
    let report = scratch.report("report");
    let expected = fs::read_to_string(data("odd/expected.tsv")).unwrap();
    assert_eq!(report.len(), expected.lines().count() - 1);
    for row in expected.lines().skip(1) {
        let [file, frames, size, ..] = row.split('\t').collect::<Vec<_>>()[..] else { panic!() };
        let name = file.rsplit_once('.').unwrap().0;
        let video = &report[name];
        assert_eq!(video["frames"].to_string(), frames, "{video}");
        if frames == "0" {
            assert!(video["error"].as_str().unwrap().contains("audio only"), "{video}");
            continue;
        }
        let last = format!("out/{name}/flow_y_{:05}.jpg", video["pairs"].as_u64().unwrap());
        assert_eq!(read_grey(&scratch.path(last)).size().to_string(), size, "{file}");
    }
}

fn odd_videos_give_their_frames_and_sizes() {
    check_odd("--stride 25");
}

fn phone_videos_are_upright() {
    let scratch = Scratch::new();
    for angle in [0, 90, 180, 270] {
        scratch.write("v.mov", fs::read(data(&format!("odd/video_{angle}.mov"))).unwrap());
        crate::videos::assert_shown_as_by_ffmpeg(&scratch, "v.mov");
    }
}

fn every_ucf_clip_is_whole() {
    let scratch = Scratch::new();
    let mut command = scratch.extract_command("-o out --no-flow --size 8x8 --archive tar --strict");
    crate::scratch::Outcome::of(command.arg(data("ucf"))).counts(11, 0, 0).says("1,858 frames");
}
