//! Files that are an input, another record's or nobody's, where a run wants to write.

use std::fs::{self, File};
use std::io::{BufRead, BufReader};

use crate::clips::Clip;
use crate::scratch::{Outcome, Scratch, numbered};

crate::trials![
    extracted_frames_stay_when_they_become_the_input,
    two_videos_with_one_stem_never_share_files,
    two_runs_of_one_video_never_share_files,
    no_output_replaces_an_input_or_a_recorded_file,
    only_a_real_run_replaces_a_real_report,
    a_container_is_redone_if_it_is_cut_short_and_kept_if_it_is_another,
    a_report_is_added_to_a_stream_and_to_those_of_other_shards,
    waiting_for_a_lock_is_said_once,
    a_video_is_done_once_however_it_is_spelled,
];

fn extracted_frames_stay_when_they_become_the_input() {
    for line in ["extract o --images -o o -a farneback", "o/a -a=farn -s=1 -o=o --if"] {
        let scratch = Scratch::with_clips(&["a.y4m"]);
        scratch.extract("a.y4m --no-flow -o o").counts(1, 0, 0);
        let frames = scratch.tree("o/a");
        for options in ["", "-b 9 --force"] {
            scratch.run(&format!("{line} --json {options}")).counts(1, 0, 0);
            let after = scratch.tree("o/a");
            assert!(frames.iter().all(|(name, bytes)| after.get(name) == Some(bytes)), "{line}");
            assert_eq!(after.len(), frames.len() + 6);
        }
        scratch.run("verify o").succeeds();
    }
}

fn two_videos_with_one_stem_never_share_files() {
    let scratch = Scratch::with_clips(&["B/v.y4m"]);
    scratch.clip("A/v.y4m", &Clip::wandering(6, 1));
    let run = |video| scratch.extract(&format!("{video} --root . -o o --layout two-stream"));
    run("A/v.y4m").counts(1, 0, 0);
    let before = scratch.files("o");
    run("B/v.y4m").counts(0, 0, 1).says("has written the video A/v to");
    assert!(scratch.files("o") == before);

    ["o/u", "o/v"].iter().for_each(|folder| fs::remove_dir_all(scratch.path(folder)).unwrap());
    run("B/v.y4m").counts(1, 0, 0);
    scratch.run("verify o").succeeds().says("1 video complete");
    run("A/v.y4m").counts(0, 0, 1).says("has written the video B/v to");
}

fn two_runs_of_one_video_never_share_files() {
    let scratch = Scratch::with_clips(&["a.y4m", "a_p2.y4m"]);
    scratch.run("a.y4m -s=0 -o=o").succeeds();
    scratch.extract("a.y4m -o o --rgb --layout openmmlab").exits(2).says("made with --no-flow");
    scratch.extract("a.y4m -o o --layout openmmlab").counts(1, 0, 0);
    scratch.run("verify o").succeeds().says("1 video complete, 10 files");

    scratch.run("a.y4m -a=farn -s=2 -st=h5 -o=h").succeeds();
    scratch.extract("a_p2.y4m -o h --format h5").counts(0, 0, 1).says("has written the video a to");
}

fn no_output_replaces_an_input_or_a_recorded_file() {
    let (scratch, clip) = (Scratch::with_clips(&["a.y4m", "g.gif"]), Clip::wandering(2, 0));
    scratch.write("l.txt", "a.y4m\n");
    (0..2).for_each(|index| scratch.write(format!("f/{index}.png"), clip.image(index, "png")));
    scratch.write("manifest.jsonl", r#"{"path":"a.y4m","name":"a","status":"new"}"#);
    scratch.extract("a.y4m -o tree --format png --rgb").counts(1, 0, 0);
    scratch.extract("a.y4m -o tree --format flo").counts(1, 0, 0);
    let before = scratch.tree("");
    for line in [
        "extract l.txt -o o --report l.txt",
        "extract l.txt -o o --report ./a.y4m",
        "extract l.txt -o o --report manifest.jsonl",
        "extract l.txt -o o --report tree/.denseflow/lock",
        "show a.y4m -o tree/a/img_00001.png",
        "show f/%d.png -o f/1.png",
        "pair f/0.png f/1.png -o tree/a/flow_00002.flo",
        "show g.gif -o ./g.gif",
        "show f --images -o f/1.png",
        "pair f/0.png f/1.png -o f/1.png",
    ] {
        scratch.run(line).exits(2).says("will not write");
    }
    assert!(scratch.tree("") == before);
}

fn only_a_real_run_replaces_a_real_report() {
    let scratch = Scratch::with_clips(&["a.y4m"]);
    for _ in 0..2 {
        scratch.extract("a.y4m -o o --report r --dry-run").succeeds().says("but the report");
    }
    scratch.extract("a.y4m -o o --report r").counts(1, 0, 0);
    let report = scratch.read("r");
    assert_eq!(report.lines().count(), 1);
    scratch.extract("a.y4m -o o --report r --dry-run").exits(2).says("report of a real run");
    scratch.extract("gone.txt -o o --report r").exits(2);
    assert_eq!(scratch.read("r"), report);
}

fn a_container_is_redone_if_it_is_cut_short_and_kept_if_it_is_another() {
    let scratch = Scratch::with_clips(&["a.y4m"]);
    for (options, file) in [("--archive zip", "o/a.zip"), ("--format npy", "o/a.npy")] {
        let run = || scratch.extract(&format!("a.y4m -o o {options}"));
        run().counts(1, 0, 0);
        let whole = scratch.read(file);
        for length in [0, whole.len() / 2] {
            scratch.write(file, &whole[..length]);
            run().counts(1, 0, 0);
            assert!(scratch.read(file) == whole);
        }
        run().counts(0, 1, 0);
        scratch.write(file, "the user's own");
        run().counts(0, 0, 1).says("it is not the file that its record lists");
        assert_eq!(scratch.read(file), b"the user's own");
    }
}

fn a_report_is_added_to_a_stream_and_to_those_of_other_shards() {
    let scratch =
        Scratch::with_clips(&["in/a.y4m", "in/b.y4m", "in/c.y4m", "in/d.y4m", "in/e.y4m"]);
    for shard in [0, 1, 0] {
        scratch.extract(&format!("in -o o --report r --shard {shard}/2")).succeeds();
    }
    assert_eq!(scratch.read("r").lines().count(), 5);
    scratch.write("log", "earlier\n");
    let log = File::options().append(true).open(scratch.path("log")).unwrap();
    let mut command = scratch.command("extract in -o o -a farneback --report /dev/stdout");
    Outcome::of(command.stdout(log)).succeeds();
    assert_eq!(scratch.read("log").lines().count(), 6);
}

fn waiting_for_a_lock_is_said_once() {
    let scratch = Scratch::with_clips(&["a.y4m"]);
    let staging = format!(".denseflow-{:032x}", xxhash_rust::xxh3::xxh3_128(b"flow_i_"));
    fs::create_dir(scratch.path(&staging)).unwrap();
    let lock = File::create(scratch.path(&staging).join("lock")).unwrap();
    lock.lock().unwrap();
    let mut child = scratch.command("-f a.y4m -x o/x -y o/y --device cpu").spawn().unwrap();
    let mut lines = BufReader::new(child.stderr.take().unwrap()).lines().map(Result::unwrap);
    let first = lines.next().unwrap();
    lock.unlock().unwrap();
    assert!(first.contains("waiting for another") && first.contains("flow_i_*.jpg"), "{first}");
    assert_eq!(lines.filter(|line| line.contains("waiting")).count(), 0);
    Outcome::wait(child).succeeds();
    assert_eq!(scratch.names("o"), numbered(&["x", "y"], 3));
}

fn a_video_is_done_once_however_it_is_spelled() {
    let scratch = Scratch::with_clips(&["in/c/a.y4m"]);
    let absolute = scratch.path("in/c/a.y4m");
    scratch.write("l.txt", format!("in/c/a.y4m\n{}\nin/../in/c/a.y4m\n", absolute.display()));
    scratch.extract("l.txt -o o").counts(1, 0, 0);
    assert_eq!(scratch.names("o"), [".denseflow", "in"]);
    scratch.extract("in ./in/c/a.y4m -o p").counts(1, 0, 0);
}
