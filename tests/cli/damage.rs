//! Damaged videos fail with their cause, `--salvage` takes what is there, and odd but whole files pass.

use std::fmt::Write;

use denseflow::flow::Size;

use crate::clips::{Clip, difference, read_grey};
use crate::scratch::{Outcome, Scratch};

crate::trials![
    a_cut_file_of_any_container_fails_unless_it_is_salvaged: Ffmpeg,
    a_hole_in_any_container_fails_and_salvage_goes_on_behind_it: Ffmpeg,
    a_download_filled_with_zeros_fails: Ffmpeg,
    a_stream_may_stop_anywhere_and_gives_only_real_pairs: Ffmpeg,
    a_clip_that_starts_between_key_frames_starts_at_a_real_picture: Ffmpeg,
    joined_recordings_are_whole: Ffmpeg,
    a_stream_that_was_not_cut_keeps_its_last_frames: Ffmpeg,
    a_cut_video_with_an_unknown_extension_fails_by_name: Ffmpeg,
    damage_at_random_places_gives_right_frames_or_the_cause: Ffmpeg,
    a_read_error_fails_the_video_and_the_next_run_does_it: Ffmpeg & Compiler,
    salvaged_bytes_do_not_depend_on_the_threads: Ffmpeg,
    every_form_of_the_command_salvages: Ffmpeg,
    a_damaged_jpeg_or_a_missing_image_fails_unless_it_is_salvaged,
];

const HEVC: &str = "libx265 -x265-params log-level=none";
const FRAMES: &str = "--no-flow --format png";

/// A folder with `pan.y4m`.
fn panning(frames: usize) -> (Scratch, Clip) {
    let (scratch, clip) = (Scratch::new(), Clip::panning(frames, Size::new(96, 64)));
    scratch.clip("pan.y4m", &clip);
    (scratch, clip)
}

/// Encodes `pan.y4m` with a key frame every ten frames, and returns the file's bytes.
fn encode(scratch: &Scratch, file: &str, codec: &str) -> Vec<u8> {
    scratch.ffmpeg(&format!("-i pan.y4m -pix_fmt yuv420p -g 10 -q:v 2 -c:v {codec} {file}"));
    scratch.read(file)
}

/// Runs `extract` into an empty `out`.
fn extract(scratch: &Scratch, line: &str) -> Outcome {
    let _ = std::fs::remove_dir_all(scratch.path("out"));
    scratch.extract(&format!("{line} -o out"))
}

fn a_cut_file_of_any_container_fails_unless_it_is_salvaged() {
    let (scratch, _) = panning(60);
    for (file, codec) in [
        ("v.avi", "mpeg4"),
        ("v.mp4", "libx264 -movflags faststart"),
        ("v.mov", "mpeg4 -movflags frag_keyframe+empty_moov"),
        ("v.mkv", "libx264"),
        ("v.wmv", "wmv2"),
        ("v.flv", "libx264"),
        ("v.ogv", "libvpx"),
        ("v.ivf", "libvpx"),
        ("v.mxf", "mpeg2video"),
        ("v.rm", "rv20"),
        ("v.gif", "gif -pix_fmt gray"),
    ] {
        let whole = encode(&scratch, file, codec);
        extract(&scratch, &format!("{file} {FRAMES} --strict")).counts(1, 0, 0);
        scratch.write(file, &whole[..whole.len() * 2 / 3]);
        (extract(&scratch, &format!("{file} {FRAMES}")).counts(0, 0, 1))
            .says(&format!("cannot read {file}: it is cut short after "))
            .says("--salvage");
        assert!(!scratch.has("out/v"), "{file}");

        let line = format!("{file} {FRAMES} -o out --salvage --report report");
        scratch.extract(&line).counts(1, 0, 0).says("salvaged: it is cut short");
        assert!((20..60).contains(&scratch.names("out/v").len()), "{file}");
        scratch.extract(&line).counts(0, 1, 0);
        assert_eq!(scratch.report("report")["v"]["salvaged"], true, "{file}");
        scratch.extract(&format!("{file} {FRAMES} -o out")).counts(0, 0, 1);
    }
}

fn a_hole_in_any_container_fails_and_salvage_goes_on_behind_it() {
    let (scratch, _) = panning(200);
    for (file, codec) in [
        ("v.avi", "mpeg4"),
        ("v.mp4", "libx264 -movflags faststart"),
        ("v.mkv", "mpeg4 -cluster_time_limit 200"),
        ("v.mpg", "mpeg2video"),
        ("v.m1v", "mpeg1video"),
        ("v.mxf", "mpeg2video"),
        // After 64 KiB without a sync byte, the demuxer answers "try again".
        ("v.ts", "mpeg2video -g 1 -muxrate 1M"),
    ] {
        let mut bytes = encode(&scratch, file, codec);
        let length = bytes.len();
        bytes[length / 3..][..length / 10].fill(0);
        scratch.write(file, bytes);
        extract(&scratch, &format!("{file} {FRAMES}")).counts(0, 0, 1).says("it is damaged after");
        extract(&scratch, &format!("{file} {FRAMES} --salvage")).counts(1, 0, 0).says("salvaged");
        assert!((150..200).contains(&scratch.names("out/v").len()), "{file}");
    }
}

fn a_download_filled_with_zeros_fails() {
    let (scratch, _) = panning(200);
    for (file, codec) in [
        ("v.mp4", "libx264 -bf 0 -movflags faststart"),
        ("v.ts", "libx264"),
        ("v.mpg", "mpeg2video"),
        ("v.y4m", "wrapped_avframe"),
        ("v.avi", "mpeg4"),
        ("v.mxf", "mpeg2video"),
        ("v.wmv", "wmv2"),
        ("v.webm", "libvpx -live 1"),
    ] {
        let mut bytes = encode(&scratch, file, codec);
        let half = bytes.len() / 2;
        bytes[half..].fill(0);
        scratch.write(file, bytes);
        extract(&scratch, &format!("{file} {FRAMES}")).counts(0, 0, 1).says("--salvage");
    }
}

fn a_stream_may_stop_anywhere_and_gives_only_real_pairs() {
    let (scratch, clip) = panning(30);
    let mut random = fastrand::Rng::with_seed(1);
    for codec in ["libx264 -crf 10", "mpeg2video -bf 2"] {
        let whole = encode(&scratch, "v.ts", codec);
        for _ in 0..8 {
            scratch.write("v.ts", &whole[..random.usize(whole.len() / 2..whole.len())]);
            let pairs = extract(&scratch, "v.ts --strict").counts(1, 0, 0).json()["pairs"].as_u64();
            assert!(pairs >= Some(5), "{codec}");
            clip.assert_flow(&scratch, "out/v", (0..pairs.unwrap() as usize).map(|k| (k, k + 1)));
        }
    }
}

fn a_clip_that_starts_between_key_frames_starts_at_a_real_picture() {
    let (scratch, clip) = panning(30);
    let hevc = format!("{HEVC}:keyint=10:bframes=0:scenecut=0");
    for (extension, codec) in [
        ("mkv", "libx264 -bf 0 -sc_threshold 0"),
        ("mp4", &hevc),
        ("ts", &hevc),
        ("avi", "mpeg4 -sc_threshold 1000000000"),
    ] {
        encode(&scratch, &format!("whole.{extension}"), codec);
        scratch.ffmpeg(&format!("-i whole.{extension} -ss 0.12 -c copy -copyinkf v.{extension}"));
        extract(&scratch, &format!("v.{extension} --strict")).counts(1, 0, 0);
        clip.assert_flow(&scratch, "out/v", (10..29).map(|k| (k, k + 1)));
    }
}

fn a_stream_that_was_not_cut_keeps_its_last_frames() {
    let (scratch, _) = panning(30);
    let uneven = r"libx264 -x264-params b-adapt=0 -vf select=not(eq(n\,27)) -fps_mode vfr";
    for (file, codec) in [("v.ts", uneven), ("v.mkv", &format!("{uneven} -live 1"))] {
        encode(&scratch, file, codec);
        extract(&scratch, &format!("{file} --no-flow")).counts(1, 0, 0).says("29 frames");
    }
    scratch.write("v.ts", [encode(&scratch, "v.ts", HEVC), b"\n".into()].concat());
    extract(&scratch, "v.ts --no-flow").counts(1, 0, 0).says("30 frames");
}

fn a_cut_video_with_an_unknown_extension_fails_by_name() {
    let (scratch, _) = panning(30);
    scratch.write("in/v.camera", &encode(&scratch, "v.mp4", "libx264")[..1000]);
    extract(&scratch, "in").counts(0, 0, 1).says("v.camera: it is cut short");
}

fn joined_recordings_are_whole() {
    let (scratch, _) = panning(25);
    for offset in [0, 5, 600] {
        let parts = [0, offset]
            .map(|start| encode(&scratch, "v.ts", &format!("libx264 -output_ts_offset {start}")));
        scratch.write("v.ts", parts.concat());
        extract(&scratch, "v.ts --no-flow --strict").counts(1, 0, 0).says("50 frames");
    }
    extract(&scratch, "v.ts --no-flow --fps 25").counts(1, 0, 0).says("50 frames");
}

/// Some overwritten bytes still decode without a complaint. No decoder can know of those, so a
/// changed picture passes only where the `ffmpeg` program reports nothing either.
fn damage_at_random_places_gives_right_frames_or_the_cause() {
    let (scratch, _) = panning(24);
    let frames = || {
        let paths = scratch.names("out/v").into_iter().map(|name| format!("out/v/{name}"));
        paths.map(|path| read_grey(&scratch.path(path))).collect::<Vec<_>>()
    };
    let (mut random, mut wrong, mut failures) = (fastrand::Rng::with_seed(1), String::new(), 0);
    for (file, codec) in [
        ("v.mp4", "libx264 -movflags faststart"),
        ("v.mkv", HEVC),
        ("v.webm", "libvpx-vp9"),
        ("v.avi", "mpeg4 -bf 2"),
        ("v.ts", "mpeg2video -bf 2"),
        ("v.flv", "flv"),
    ] {
        let whole = encode(&scratch, file, codec);
        extract(&scratch, &format!("{file} {FRAMES}")).counts(1, 0, 0);
        let right = frames();
        for round in 0..15 {
            let (mut bytes, place) = (whole.clone(), random.usize(1..whole.len()));
            let end = whole.len().min(place + random.choice([20, 200, 2000]).unwrap());
            match round % 3 {
                0 => bytes.truncate(place),
                1 => bytes[place..end].fill(0),
                _ => random.fill(&mut bytes[place..end]),
            }
            scratch.write(file, bytes);
            let outcome = extract(&scratch, &format!("{file} {FRAMES}"));
            if outcome.status != Some(0) {
                let causes = ["damaged", "cut short"].map(|cause| outcome.stderr.contains(cause));
                assert!(causes.contains(&true), "{outcome:#?}");
                outcome.counts(0, 0, 1).says(file);
                failures += 1;
                continue;
            }
            let (found, is_cut) = (frames(), round % 3 == 0);
            // A transport stream has no length, and damage to its last two packets looks like its end.
            let may_be_short = file == "v.ts" && (is_cut || found.len() + 2 >= right.len());
            let is_whole = found.len() == right.len() || may_be_short;
            let are_right = found.iter().zip(&right).all(|(a, b)| difference(a, b) == 0.0);
            let is_invisible = || !is_cut && scratch.ffmpeg_complaints(file).is_empty();
            if !(is_whole && (are_right || is_invisible())) {
                writeln!(wrong, "{file}, round {round}: {} frames", found.len()).unwrap();
            }
        }
    }
    assert!(wrong.is_empty() && failures >= 45, "{failures} failures\n{wrong}");
}

fn a_read_error_fails_the_video_and_the_next_run_does_it() {
    let (scratch, _) = panning(120);
    let library = crate::faults::build_library(&scratch);
    for file in ["v.mkv", "v.mp4", "v.ts"] {
        encode(&scratch, file, "libx264 -qp 0");
        let line = format!("{file} -o out --no-flow --size 8x8 --threads 1 --force --salvage");
        let fails = |read: &usize| {
            let mut command = scratch.extract_command(&line);
            command.env("LD_PRELOAD", &library).env("FAULT_AT", "0");
            let outcome = Outcome::of(command.env("FAULT_AT_READ", read.to_string()));
            let is_hit = outcome.stderr.contains("fault injected");
            match is_hit {
                true => outcome.counts(0, 0, 1).says(&format!("{file}: Input/output error")),
                false => outcome.counts(1, 0, 0).says("120 frames"),
            };
            is_hit
        };
        assert!((1..).take_while(fails).count() >= 3, "{file}");
    }
}

fn salvaged_bytes_do_not_depend_on_the_threads() {
    let (scratch, _) = panning(300);
    let mut bytes = encode(&scratch, "v.mp4", "libx264 -crf 10 -movflags faststart");
    for place in [2, 3, 4].map(|sixths| bytes.len() * sixths / 6) {
        bytes[place..][..300].fill(0);
    }
    scratch.write("v.mp4", bytes);
    encode(&scratch, "fields.avi", "mpeg4 -flags +ildct+ilme -bf 1");
    for threads in [1, 8] {
        for file in ["v.mp4", "fields.avi"] {
            let options = format!("--no-flow --archive tar --salvage --threads {threads}");
            scratch.extract(&format!("{file} -o {threads} {options}")).counts(1, 0, 0);
        }
    }
    scratch.assert_same_trees("1", "8");
}

fn every_form_of_the_command_salvages() {
    let (scratch, _) = panning(20);
    let whole = encode(&scratch, "v.avi", "mpeg4");
    scratch.write("v.avi", &whole[..whole.len() * 3 / 4]);
    for line in ["-f v.avi -x c/x -y c/y -i c/i", "v.avi -s=1 -a=farn -o=m", "show v.avi -o s.png"]
    {
        scratch.run(line).exits(1).says("it is cut short after");
        scratch.run(&format!("{line} --salvage")).succeeds().says("warning: v.avi: salvaged");
    }
}

fn a_damaged_jpeg_or_a_missing_image_fails_unless_it_is_salvaged() {
    let (scratch, clip) = panning(6);
    for (folder, index) in ["hole", "zeros"].into_iter().flat_map(|f| (0..6).map(move |i| (f, i))) {
        let mut bytes = clip.image(index, "jpg");
        let length = bytes.len();
        match (folder, index) {
            ("hole", 2 | 3) => continue,
            ("zeros", 2) => bytes[length / 3..][..length / 3].fill(0),
            _ => {}
        }
        scratch.write(format!("in/{folder}/{index}.jpg"), bytes);
    }
    (scratch.extract("in --images -o out").counts(0, 0, 2))
        .says("in/hole: numbers 2 to 3 are missing between 1.jpg and 4.jpg")
        .says("in/zeros: 2.jpg: it is a damaged JPEG");
    scratch.extract("in --images -o out --salvage").counts(2, 0, 0).says("8 pairs");
}
