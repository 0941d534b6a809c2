//! `show`, and what goes with an installation: `link`, `completions` and `man`.

use std::io::Cursor;

use denseflow::flow::Size;
use image::codecs::gif::GifDecoder;
use image::{AnimationDecoder, RgbImage};

use crate::clips::Clip;
use crate::scratch::Scratch;
use crate::storage::KINDS;

crate::trials![
    a_sheet_spans_the_video_with_each_frame_beside_its_flow,
    an_animation_has_a_picture_for_each_pair,
    any_output_can_be_shown,
    show_names_what_is_wrong,
    link_replaces_links_and_nothing_else,
    completions_and_the_manual_know_the_options,
];

const GAP: u32 = 6;

fn picture(scratch: &Scratch, name: &str) -> RgbImage {
    image::load_from_memory(&scratch.read(name)).unwrap().into_rgb8()
}

/// Right is red, and left is a light blue.
fn direction(picture: &RgbImage, x: u32, y: u32) -> &'static str {
    match picture[(x, y)].0 {
        [200..=255, 0..90, 0..90] => "right",
        [0..90, 150..=255, 200..=255] => "left",
        _ => "other",
    }
}

/// Eight pairs to the right, and then eight to the left.
fn there_and_back(side: usize) -> Scratch {
    let (scratch, offsets) = (Scratch::new(), (-8..=8).map(|k: i32| [-2 * k.abs(), 0]).collect());
    scratch.clip("in/c/a.y4m", &Clip { size: Size::new(side, side), offsets });
    scratch
}

fn a_sheet_spans_the_video_with_each_frame_beside_its_flow() {
    let scratch = there_and_back(64);
    scratch
        .run("show in/c/a.y4m -o s.png --pairs 2 -a farneback")
        .succeeds()
        .says("2 pairs")
        .says("is 2.0 px");
    let sheet = picture(&scratch, "s.png");
    let [grey, same, _] = sheet[(GAP + 32, GAP + 32)].0;
    assert_eq!(grey, same);
    assert_eq!(
        [GAP + 96, 2 * GAP + 224].map(|x| direction(&sheet, x, GAP + 32)),
        ["right", "left"]
    );
    // The wheel is the legend.
    assert_eq!(direction(&sheet, sheet.width() - GAP - 2, GAP + 32), "right");
}

fn an_animation_has_a_picture_for_each_pair() {
    let scratch = there_and_back(64);
    scratch.run("show in/c/a.y4m -o s.gif -a farneback").succeeds();
    let frames = GifDecoder::new(Cursor::new(scratch.read("s.gif"))).unwrap().into_frames();
    let rgb =
        frames.map(|frame| image::DynamicImage::from(frame.unwrap().into_buffer()).into_rgb8());
    let directions: Vec<_> = rgb.map(|frame| direction(&frame, GAP + 96, GAP + 32)).collect();
    assert_eq!(directions, [["right"; 8], ["left"; 8]].concat());
}

fn any_output_can_be_shown() {
    let scratch = there_and_back(224);
    for (options, path) in KINDS {
        let _ = std::fs::remove_dir_all(scratch.path("out"));
        scratch.extract(&format!("in -o out --stride 8 {options}")).counts(1, 0, 0);
        scratch.run(&format!("show out/{path} -o s.png")).succeeds().says("2 pairs");
        let sheet = picture(&scratch, "s.png");
        let side = sheet.height() - 2 * GAP;
        let left = if options.contains("--rgb") { side } else { 0 };
        assert_eq!(direction(&sheet, GAP + left + side / 2, GAP + side / 2), "right", "{options}");
    }
    scratch.run("show out -o s.png").succeeds();
    scratch.extract("in -o out --format flo").counts(1, 0, 0);
    scratch.run("show out/c/a/flow_00016.flo -o s.png").succeeds().says("1 pair;");
    assert_eq!(direction(&picture(&scratch, "s.png"), GAP + 32, GAP + 32), "left");
}

fn show_names_what_is_wrong() {
    let scratch = Scratch::with_clips(&["in/a.y4m", "in/b.y4m"]);
    scratch.extract("in -o out").counts(2, 0, 0);
    ["zip", "tar", "npy", "h5", "flo"]
        .iter()
        .for_each(|end| scratch.write(format!("junk.{end}"), [7; 999]));
    for input in ["junk.zip", "junk.tar", "junk.npy", "junk.h5", "junk.flo", "gone.avi", "in"] {
        scratch
            .run(&format!("show {input} -o s.png"))
            .exits(1)
            .says(&format!("cannot read {input}"));
    }
    scratch.run("show out -o s.png").exits(1).says("several videos");
    scratch.run("show in/a.y4m -o s.jpg").exits(2).says(".png or .gif");
    assert!(!scratch.has("s.png"));
}

fn link_replaces_links_and_nothing_else() {
    let scratch = Scratch::new();
    scratch.run("link bin").succeeds();
    scratch.run("link bin").succeeds();
    let names = ["denseFlow_gpu", "extract_cpu", "extract_gpu", "extract_warp_gpu"];
    assert_eq!(scratch.names("bin"), names);
    scratch.write("old/extract_gpu", "a build");
    scratch.run("link old").exits(2).says("old/extract_gpu exists");
    assert_eq!(scratch.names("old"), ["extract_gpu"]);
}

fn completions_and_the_manual_know_the_options() {
    let scratch = Scratch::new();
    for shell in ["bash", "zsh", "fish"] {
        assert!(
            scratch.run(&format!("completions {shell}")).succeeds().stdout.contains("short-side")
        );
    }
    let page = scratch.run("man").succeeds().stdout;
    for text in [".TH denseflow 1", r"\-\-archive", "xFlowFile", "classFolder"] {
        assert!(page.contains(text), "{text}");
    }
    for (line, text) in
        [("extract -h", "Examples:"), ("-f v --help", "xFlowFile"), ("v -h", "saveType")]
    {
        assert!(scratch.run(line).succeeds().stdout.contains(text), "{line}");
    }
}
