//! Videos as users have them: codecs, headers, rotation, sizes and names.

use std::ffi::OsStr;
use std::os::unix::ffi::OsStrExt;
use std::path::Path;

use denseflow::flow::Size;

use crate::clips::{Clip, difference, read_grey};
use crate::scratch::{Outcome, Scratch};

crate::trials![
    every_common_codec_is_decoded: Ffmpeg,
    rotation_and_mirroring_follow_ffmpeg: Ffmpeg,
    a_wrong_header_count_gives_every_frame_and_no_warning: Ffmpeg,
    a_long_video_gives_the_same_files_on_any_threads: Ffmpeg,
    a_size_that_changes_midway_stays_the_first: Ffmpeg,
    colours_that_change_midway_are_followed: Ffmpeg,
    extreme_sizes_give_flow_of_that_size,
    still_frames_give_no_motion_and_a_cut_does_no_harm,
    any_name_is_a_local_file_and_is_kept,
];

fn panning() -> (Scratch, Clip) {
    let (scratch, clip) = (Scratch::new(), Clip::panning(6, Size::new(96, 64)));
    scratch.clip("pan.y4m", &clip);
    (scratch, clip)
}

fn every_common_codec_is_decoded() {
    let (scratch, clip) = panning();
    let formats = [
        ("h264.mp4", "libx264 -pix_fmt yuv420p"),
        ("h264-10bit-444.mkv", "libx264 -pix_fmt yuv444p10le"),
        ("h264-interlaced.ts", "libx264 -pix_fmt yuv420p -flags +ildct+ilme"),
        ("hevc.mov", "libx265 -pix_fmt yuv420p -x265-params log-level=none"),
        ("vp8.webm", "libvpx -pix_fmt yuv420p"),
        ("vp9.webm", "libvpx-vp9 -pix_fmt yuv420p"),
        ("av1.mkv", "libaom-av1 -pix_fmt yuv420p -cpu-used 8"),
        ("mpeg1.mpg", "mpeg1video"),
        ("mpeg2.vob", "mpeg2video"),
        ("mpeg4.avi", "mpeg4"),
        ("mjpeg.avi", "mjpeg"),
        ("ffv1-grey.mkv", "ffv1 -pix_fmt gray"),
        ("wmv.wmv", "wmv2"),
        ("flv.flv", "flv"),
        ("prores.mov", "prores"),
        ("gif.gif", "gif"),
        ("magicyuv.avi", "magicyuv -pix_fmt yuv422p"),
        ("cineform.mov", "cfhd"),
        ("v210.mov", "v210"),
        ("jpegls.avi", "jpegls"),
        ("jpeg2000.mj2", "jpeg2000 -f mov"),
        ("utvideo.avi", "utvideo"),
        ("ogg.ogv", "libvpx -pix_fmt yuv420p"),
        ("tiff.mov", "tiff -pix_fmt rgb24"),
        ("ffvhuff.nut", "ffvhuff"),
    ];
    scratch.write("in/notes.md", "");
    let outputs = formats.map(|(file, codec)| format!("-c:v {codec} -q:v 2 in/{file}"));
    scratch.ffmpeg(&format!("-i pan.y4m {}", outputs.join(" ")));
    scratch.extract("in -o out --strict").counts(formats.len(), 0, 0);
    for (file, _) in formats {
        clip.assert_every_pair(&scratch, &format!("out/{}", file.split_once('.').unwrap().0));
    }
}

/// Compares the first frame with the one that `ffmpeg` gives.
#[track_caller]
pub fn assert_shown_as_by_ffmpeg(scratch: &Scratch, file: &str) {
    scratch.ffmpeg(&format!("-i {file} -frames:v 1 shown.png"));
    scratch.extract(&format!("{file} -o out --no-flow --force")).counts(1, 0, 0);
    let ours = Path::new("out").join(Path::new(file).with_extension("")).join("img_00001.jpg");
    let [ours, shown] = [&ours, Path::new("shown.png")].map(|path| read_grey(&scratch.path(path)));
    assert!(difference(&ours, &shown) < 3.0, "{file}: {}", difference(&ours, &shown));
}

fn rotation_and_mirroring_follow_ffmpeg() {
    let (scratch, _) = panning();
    scratch.ffmpeg("-i pan.y4m -c:v mpeg4 -q:v 2 plain.mp4");
    let mut bytes = scratch.read("plain.mp4");
    let matrix = bytes.windows(4).rposition(|name| name == b"tkhd").unwrap() + 44;
    let turns = [[0, 1, -1, 0], [-1, 0, 0, -1], [0, -1, 1, 0]];
    let mirrors = [[-1, 0, 0, 1], [1, 0, 0, -1], [0, 1, 1, 0], [0, -1, -1, 0]];
    for linear in turns.into_iter().chain(mirrors) {
        for (index, value) in [0, 1, 3, 4].into_iter().zip(linear) {
            bytes[matrix + 4 * index..][..4].copy_from_slice(&i32::to_be_bytes(value << 16));
        }
        scratch.write("turned.mp4", &bytes);
        assert_shown_as_by_ffmpeg(&scratch, "turned.mp4");
    }
    scratch.extract("turned.mp4 -o out --short-side 32").counts(1, 0, 0);
    assert_eq!(read_grey(&scratch.path("out/turned/flow_x_00001.jpg")).size(), Size::new(32, 48));
}

fn a_wrong_header_count_gives_every_frame_and_no_warning() {
    let (scratch, clip) = panning();
    scratch.ffmpeg("-i pan.y4m -c:v mpeg4 -q:v 2 exact.avi -c:v libvpx -live 1 missing.webm");
    scratch.ffmpeg("-i pan.y4m -f lavfi -i sine=d=9 -c:v libvpx -c:a libvorbis long-sound.webm");
    scratch.ffmpeg("-i pan.y4m -c:v mpeg4 -q:v 2 -g 2 -movflags frag_keyframe fragments.mp4");
    let mut bytes = scratch.read("exact.avi");
    let length = bytes.windows(4).position(|name| name == b"strh").unwrap() + 40;
    for (name, count) in [("high.avi", 7), ("low.avi", 2)] {
        bytes[length] = count;
        scratch.write(name, &bytes);
    }
    scratch
        .extract("high.avi low.avi missing.webm long-sound.webm fragments.mp4 -o out --strict")
        .counts(5, 0, 0);
    for name in ["high", "low", "missing", "long-sound", "fragments"] {
        clip.assert_every_pair(&scratch, &format!("out/{name}"));
    }
}

fn a_long_video_gives_the_same_files_on_any_threads() {
    let scratch = Scratch::new();
    let source = "-f lavfi -i testsrc=d=44:s=48x32 -pix_fmt yuv420p";
    scratch.ffmpeg(&format!("{source} -g 40 -preset veryfast plain.mp4"));
    scratch.ffmpeg("-i plain.mp4 -c copy -metadata:s:v rotate=90 turned.mp4");
    scratch.ffmpeg(&format!("{source} -c:v mpeg4 -q:v 3 -bf 2 open.avi"));
    let whole = scratch.read("open.avi");
    scratch.write("cut.avi", &whole[..whole.len() * 2 / 3]);
    for (line, says) in [
        ("turned.mp4 --rgb --step -3 --stride 7 --size 20x30", "157 pairs"),
        ("plain.mp4 --no-flow --fps 30", "1,320 frames"),
        ("open.avi --fps 10 --stride 3", "147 pairs"),
        ("cut.avi --no-flow --salvage", "of the 1100 frames"),
    ] {
        for threads in [1, 5] {
            let options = format!("-o {threads} --threads {threads} --archive tar --replace");
            scratch.extract(&format!("{line} {options}")).counts(1, 0, 0).says(says);
        }
        scratch.assert_same_trees("1", "5");
    }
}

fn a_size_that_changes_midway_stays_the_first() {
    let (scratch, _) = panning();
    for (codec, stream, container) in [("libx264 -bf 0", "h264", "mp4"), ("mpeg4", "m4v", "avi")] {
        let parts = ["96x64", "192x128", "48x32"].map(|size| {
            scratch.ffmpeg(&format!(
                "-i pan.y4m -pix_fmt yuv420p -s {size} -c:v {codec} -q:v 2 -f {stream} part"
            ));
            scratch.read("part")
        });
        scratch.write(format!("bare.{stream}"), parts.concat());
        scratch.ffmpeg(&format!("-i bare.{stream} -c copy packed.{container}"));
        scratch
            .extract(&format!("bare.{stream} packed.{container} -o out --replace"))
            .counts(2, 0, 0)
            .says("34 pairs");
        for folder in ["out/bare", "out/packed"].map(|folder| scratch.path(folder)) {
            assert_eq!(read_grey(&folder.join("flow_x_00017.jpg")).size(), Size::new(96, 64));
            for pair in [3, 9, 15] {
                let motion = crate::clips::motion(&folder, pair, 20.0);
                assert_eq!(motion.map(f32::round), [2.0, -1.0], "{container}, pair {pair}");
            }
        }
    }
}

fn colours_that_change_midway_are_followed() {
    let scratch = Scratch::new();
    let formats = ["yuvj444p", "yuvj420p", "yuvj422p"];
    let parts = formats.map(|format| {
        scratch
            .ffmpeg(&format!("-f lavfi -i testsrc=d=0.2:s=96x64 -pix_fmt {format} {format}.mjpeg"));
        scratch.extract(&format!("{format}.mjpeg -o out --no-flow")).counts(1, 0, 0);
        scratch.read(format!("{format}.mjpeg"))
    });
    scratch.write("joined.mjpeg", parts.concat());
    scratch.extract("joined.mjpeg -o out --no-flow").counts(1, 0, 0);
    let frames = |name: &str| scratch.tree(&format!("out/{name}")).into_values().flatten();
    assert!(frames("joined").eq(formats.into_iter().flat_map(frames)));
}

fn extreme_sizes_give_flow_of_that_size() {
    let scratch = Scratch::new();
    let sizes = [(1, 1), (2, 4000), (161, 121), (3840, 2160)].map(|(w, h)| Size::new(w, h));
    for size in sizes {
        let folder = if size.width > 2000 { "large" } else { "small" };
        scratch.clip(format!("{folder}/{size}.y4m"), &Clip::panning(2, size));
    }
    scratch.extract("small -o out -a tvl1").counts(3, 0, 0);
    scratch.extract("small large -o out --replace").counts(4, 0, 0);
    for size in sizes {
        assert_eq!(read_grey(&scratch.path(format!("out/{size}/flow_x_00001.jpg"))).size(), size);
    }
}

fn still_frames_give_no_motion_and_a_cut_does_no_harm() {
    let (scratch, clip) =
        (Scratch::new(), Clip { offsets: vec![[0, 0]; 2], ..Clip::wandering(0, 0) });
    let black = [b"FRAME\n".to_vec(), vec![0; clip.size.area()]].concat();
    scratch.write("a.y4m", [clip.y4m(), black.clone(), black].concat());
    for algorithm in ["tvl1", "farneback"] {
        let line = format!("a.y4m -o out --replace -a {algorithm}");
        scratch.extract(&format!("{line} --format png")).counts(1, 0, 0).says("3 pairs");
        for file in ["x_00001", "y_00001", "x_00003", "y_00003"] {
            let flow = read_grey(&scratch.path(format!("out/a/flow_{file}.png")));
            // Farneback, in OpenCV too, sees a little motion at the edges of a repeated frame.
            let inner = (10..30).flat_map(|y| (10..30).map(move |x| (x, y)));
            assert!(inner.map(|at| flow[at]).all(|grey| grey == 127 || grey == 128), "{file}");
        }
        scratch.extract(&format!("{line} --format npy")).counts(1, 0, 0);
        let cut = denseflow::read_flow(&scratch.path("out/a.npy"), None).unwrap().get(1).unwrap();
        assert!(cut.vectors().flatten().all(f32::is_finite));
    }
}

fn any_name_is_a_local_file_and_is_kept() {
    let scratch = Scratch::new();
    let stems: [&[u8]; 9] = [
        b"a b #&;!'()[]",
        b"frame%03d",
        b"concat:a|b",
        b"pipe:0",
        b"-dash",
        b"a.b.c",
        "видео 動画".as_bytes(),
        b"latin\xe9",
        b"bell\x07\x1b[31m\n",
    ];
    let mut command = scratch.extract_command("-o out -v --");
    for stem in stems {
        let file = [stem, b".y4m"].concat();
        scratch.clip(OsStr::from_bytes(&file), &Clip::wandering(2, 0));
        command.arg(OsStr::from_bytes(&file));
    }
    let outcome = Outcome::of(&mut command).counts(stems.len(), 0, 0);
    outcome.says(r"latin\xe9.y4m").says(r"bell\u{7}\u{1b}[31m\n.y4m").never_says("\x1b");
    for stem in stems {
        assert!(
            scratch.has(Path::new("out").join(OsStr::from_bytes(stem)).join("flow_x_00001.jpg"))
        );
    }
    scratch.run("verify out").succeeds().says("9 videos complete");
}
