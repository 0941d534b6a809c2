//! Wrong usage and unusable inputs: each gets its cause and its exit status.

use std::process::Command;

use denseflow::flow::Size;

use crate::clips::Clip;
use crate::scratch::Scratch;

crate::trials![
    wrong_usage_does_nothing,
    each_bad_video_is_named_and_the_rest_finish,
    audio_is_no_video: Ffmpeg,
    an_unwritable_output_is_named,
    one_blocked_video_does_not_stop_the_others,
    frames_above_the_limit_are_refused_unless_resized,
    two_inputs_with_one_name_are_refused,
    only_a_demanded_gpu_must_exist,
];

fn wrong_usage_does_nothing() {
    let scratch = Scratch::with_clips(&["a.y4m"]);
    for (line, cause) in [
        ("", "Usage"),
        ("extract a.y4m", "--out"),
        ("extract a.y4m -o out --colour", "--colour"),
        ("extract a.y4m -o out -a lucas", "tvl1, farneback"),
        ("extract a.y4m -o out -b 0", "bound"),
        ("extract a.y4m -o out -b nan", "bound"),
        ("extract a.y4m -o out --step 0", "step"),
        ("extract a.y4m -o out --size 340", "WIDTHxHEIGHT"),
        ("extract a.y4m -o out --size 9000x9000", "limit"),
        ("extract a.y4m -o out --shard 3/3", "I/N"),
        ("extract a.y4m -o out --memory 512", "512M"),
        ("extract a.y4m -o out --device tpu", "cuda:0,2"),
        ("extract a.y4m -o out --root gone", "gone is not a folder"),
        ("extract . -o out --images --fps 5", "--stride"),
        ("-f a.y4m -x out/x -y out/y -q 1", "unknown key '-q'"),
        ("-f a.y4m -x out/x -y out/y -b=", "'-b=' needs a value"),
        ("-f a.y4m -x out/x -y out/y -t 9", "0 is farneback"),
        ("-f -x out/x -y out/y", "'-f' needs a value"),
        ("-x out/x -y out/y", "--vidFile"),
    ] {
        let outcome = scratch.run(line).exits(2).says(cause);
        assert_eq!(outcome.stdout, "");
        assert_eq!(scratch.names(""), ["a.y4m"], "{line}");
    }
}

fn each_bad_video_is_named_and_the_rest_finish() {
    let scratch = Scratch::with_clips(&["good.y4m"]);
    scratch.write("empty.mp4", "");
    scratch.write("page.mp4", "<html>404 Not Found</html>");
    scratch.write("folder.mp4/inside", "");
    scratch.clip("still.y4m", &Clip::wandering(1, 0));
    assert!(Command::new("mkfifo").arg(scratch.path("pipe.mp4")).status().unwrap().success());
    std::os::unix::fs::symlink("loop.mp4", scratch.path("loop.mp4")).unwrap();
    let causes = [
        ("gone.mp4", "No such file"),
        ("empty.mp4", "it is empty"),
        ("page.mp4", "it is not a video"),
        ("folder.mp4", "it is a folder"),
        ("pipe.mp4", "it is a pipe"),
        ("loop.mp4", "Too many levels of symbolic links"),
        ("still.y4m", "it has 1 frame, and a pair needs 2"),
    ];
    scratch.write("list.txt", causes.map(|(name, _)| name).join("\n") + "\ngood.y4m");
    let mut outcome = scratch.extract("list.txt -o out").counts(1, 0, causes.len());
    for (name, cause) in causes {
        outcome = outcome.says(&format!("error: cannot read {name}: {cause}"));
    }
    assert_eq!(outcome.stderr.lines().count(), causes.len() + 1, "{}", outcome.stderr);
    assert_eq!(scratch.names("out"), [".denseflow", "good"]);
}

fn audio_is_no_video() {
    let scratch = Scratch::new();
    scratch.write("cover.png", Clip::wandering(1, 0).image(0, "png"));
    scratch.ffmpeg("-f lavfi -i sine=d=0.3 sound.mp4");
    scratch.ffmpeg(
        "-i sound.mp4 -i cover.png -map 0 -map 1 -c copy -disposition:v attached_pic art.mp4",
    );
    for options in ["", "--no-flow"] {
        (scratch.extract(&format!("sound.mp4 art.mp4 -o out {options}")).counts(0, 0, 2))
            .says("sound.mp4: it has no video stream (audio only)")
            .says("art.mp4: it has no video stream (audio only, with cover art)");
    }
}

fn an_unwritable_output_is_named() {
    let scratch = Scratch::with_clips(&["a.y4m"]);
    scratch.write("file", "");
    scratch.extract("a.y4m -o file").exits(2).says("cannot write file: it is a file");
    scratch.extract("a.y4m -o file/out").exits(2).says("cannot write file/out: Not a directory");
    scratch.extract("a.y4m -o out --report file/r").exits(2).says("cannot write file/r");
    scratch.run("-f a.y4m -x file/x -y y").exits(2).says("cannot write file");
    scratch.extract("a.y4m -o out --report /dev/full").exits(3).says("No space left");
}

fn one_blocked_video_does_not_stop_the_others() {
    let scratch = Scratch::with_clips(&["in/a.y4m", "in/b.y4m"]);
    scratch.write("out/a", "mine");
    scratch.extract("in -o out").counts(1, 0, 1).says("cannot write out/a: it is a file");
    assert_eq!(scratch.read("out/a"), b"mine");
}

fn frames_above_the_limit_are_refused_unless_resized() {
    let scratch = Scratch::new();
    scratch.clip("wide.y4m", &Clip::panning(2, Size::new(33_000, 2)));
    scratch.extract("wide.y4m -o out").counts(0, 0, 1).says("limit").says("--short-side");
    scratch.extract("wide.y4m -o out --size 3300x2").counts(1, 0, 0);
}

fn two_inputs_with_one_name_are_refused() {
    let scratch = Scratch::with_clips(&["in/a.mp4", "in/a.avi", "in/b.avi"]);
    scratch.extract("in -o out").exits(2).says("in/a.avi and in/a.mp4");
    assert!(!scratch.has("out"));
}

fn only_a_demanded_gpu_must_exist() {
    let scratch = Scratch::with_clips(&["a.y4m"]);
    // The older scripts assume eight GPUs.
    scratch.run("-f a.y4m -x o/x -y o/y -i o/i -d 99").succeeds().says("note: ");
    scratch.run("extract a.y4m -o out --device cuda:99").exits(3).says("error: ").says("NVIDIA");
    assert!(!scratch.has("out/a"));
}
