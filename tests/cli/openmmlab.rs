//! The command line of OpenMMLab's tool, against what that tool really wrote.

use std::fs;
use std::path::{Path, PathBuf};

use denseflow::flow::Size;

use crate::clips::{Clip, difference, read_grey};
use crate::scratch::{Outcome, Scratch};

crate::trials![
    every_case_gives_the_originals_files,
    mmaction2s_lines_work_eight_at_once_into_one_folder,
    a_list_leaves_markers_and_skips_by_them,
    each_step_and_type_has_files_of_its_own,
    one_side_alone_keeps_the_aspect_ratio,
    mistakes_get_their_remedy,
];

const FIXTURES: &str = "tests/data/openmmlab";

/// The files under a folder, without our records.
fn files(root: &Path) -> Vec<PathBuf> {
    let entries = walkdir::WalkDir::new(root).sort_by_file_name().into_iter().map(Result::unwrap);
    let files = entries.filter(|entry| entry.file_type().is_file());
    let relative = files.map(|entry| entry.path().strip_prefix(root).unwrap().to_owned());
    relative.filter(|path| !path.starts_with(".denseflow")).collect()
}

pub fn check_cases(device: &str) {
    let (scratch, fixtures) = (Scratch::new(), Path::new(FIXTURES));
    for line in fs::read_to_string(fixtures.join("cases.txt")).unwrap().lines() {
        let (case, arguments) = line.split_once(' ').unwrap();
        let (ours, theirs) = (scratch.path(case), fixtures.join("expected").join(case));
        let mut command = scratch.command(&format!("{arguments} --device {device} -o"));
        Outcome::of(command.arg(&ours).current_dir(fixtures.join("input"))).succeeds();
        assert_eq!(files(&ours), files(&theirs), "{case}");
        for file in files(&ours) {
            let [ours, theirs] = [&ours, &theirs].map(|root| root.join(&file));
            if !file.file_name().unwrap().to_string_lossy().starts_with("flow") {
                assert!(fs::read(&ours).unwrap() == fs::read(theirs).unwrap(), "{ours:?}");
            } else if case == "png" {
                let [a, b] = [&ours, &theirs].map(|path| image::open(path).unwrap().into_rgb8());
                for (channel, limit) in [0.0, 0.25, 0.25].into_iter().enumerate() {
                    let pixels = a.pixels().zip(b.pixels());
                    let sum: f64 =
                        pixels.map(|(a, b)| f64::from(a[channel].abs_diff(b[channel]))).sum();
                    assert!(sum <= limit * b.pixels().len() as f64, "{ours:?}, channel {channel}");
                }
            } else {
                let difference = difference(&read_grey(&ours), &read_grey(&theirs));
                assert!(difference <= 0.25, "{ours:?} is {difference} grey levels off");
            }
        }
    }
}

fn every_case_gives_the_originals_files() {
    check_cases("cpu");
}

fn mmaction2s_lines_work_eight_at_once_into_one_folder() {
    let scratch = Scratch::new();
    (0..8).for_each(|video| scratch.sample(&format!("{video}.avi")));
    let at_once = |line: &str| {
        let start = |video: u8| scratch.command(&line.replace('#', &video.to_string())).spawn();
        let children: Vec<_> = (0..8).map(start).collect();
        children.into_iter().for_each(|child| drop(Outcome::wait(child.unwrap()).succeeds()));
    };
    at_once("#.avi -b=20 -s=0 -o=O -nw=0 -nh=0 -v");
    at_once("#.avi -a=tvl1 -b=20 -s=1 -o=O -nw=0 --nh=0 -v");
    let from_video = scratch.tree("O/7");
    assert_eq!(from_video.len(), 1 + 6 + 2 * 5);
    at_once("O/# -a=tvl1 -b=20 -s=1 -o=O -ns=256 -v --if");
    let from_images = scratch.tree("O");
    assert!(scratch.tree("O/7").keys().eq(from_video.keys()));
    for again in ["", "-f"] {
        at_once(&format!("O/# -a=tvl1 -b=20 -s=1 -o=O -ns=256 -v --if {again}"));
        assert!(scratch.tree("O") == from_images);
    }
    scratch.run("verify O").succeeds().says("8 videos complete");
    assert!(scratch.run("index O").succeeds().stdout.starts_with("0 5 0\n1 5 0\n"));
}

fn a_list_leaves_markers_and_skips_by_them() {
    let scratch = Scratch::with_clips(&["v/run/a.y4m", "v/walk/b.y4m"]);
    scratch.write("list.txt", "v/run/a.y4m\nv/walk/b.y4m\n");
    let run = |keys: &str| scratch.run(&format!("list.txt -o=O -cf -a=farn --json {keys}"));
    // The original has done the flow of b, and nothing else.
    for file in [".done/walk/b", "walk/b/flow_x_00000.jpg", "walk/b/flow_y_00000.jpg"] {
        scratch.write(format!("O/{file}"), "the original's");
    }
    run("-s=1").counts(1, 1, 0);
    assert!(scratch.read("O/.done/run/a").is_empty() && scratch.names("O/walk/b").len() == 2);
    run("-s=1 -f=false").counts(0, 2, 0);
    run("-s=1 -b=9").counts(1, 1, 0);
    run("-s=0").counts(2, 0, 0);
    assert_eq!(scratch.names("O/run/a").len(), 4 + 2 * 3);
    fs::remove_file(scratch.path("O/.done/run/a")).unwrap();
    run("-s=0").counts(1, 1, 0);
    run("-s=0 -f").counts(2, 0, 0);

    // A series is replaced whole.
    scratch.write("O/walk/b/flow_x_00007.jpg", "of a longer video");
    run("-s=1").counts(2, 0, 0);
    scratch.run("verify O").succeeds();

    scratch.run("list.txt -o=flat").succeeds();
    assert_eq!(scratch.names("flat"), [".denseflow", ".done", "a", "b"]);
    assert_eq!(scratch.names("flat/.done"), ["a", "b"]);
}

fn each_step_and_type_has_files_of_its_own() {
    let scratch = Scratch::new();
    scratch.sample("v.avi");
    for keys in [
        "-s=0",
        "-s=1",
        "-s 2",
        "-s -1",
        "-s=1 -st=png",
        "-s=-2 -st=png",
        "-s=1 -st=h5",
        "-s=2 -st=h5",
    ] {
        scratch.run(&format!("v.avi -o=O -a=farn {keys}")).succeeds();
    }
    assert_eq!(scratch.names("O"), [".denseflow", "v", "v.h5", "v_p2.h5"]);
    assert_eq!(scratch.names("O/v").len(), 6 + 10 + 8 + 10 + 5 + 4);
    assert!(scratch.has("O/v/flow_m2_00005.png"));
    scratch.run("verify O").succeeds();
    assert_eq!(denseflow::read_flow(&scratch.path("O/v_p2.h5"), None).unwrap().pairs(), 4);
    // None of that flow counts as a frame.
    scratch.run("O/v -if -s=1 -a=farn -o=again").succeeds().says("5 pairs");
}

fn one_side_alone_keeps_the_aspect_ratio() {
    let scratch = Scratch::new();
    scratch.clip("v.y4m", &Clip::panning(2, Size::new(96, 64)));
    for (keys, width, height) in
        [("-nh=35", 53, 35), ("--newWidth 200", 200, 133), ("-nw=9 -nh=30", 9, 30)]
    {
        scratch.run(&format!("v.y4m {keys}")).succeeds();
        assert_eq!(read_grey(&scratch.path("v/img_00001.jpg")).size(), Size::new(width, height));
    }
}

fn mistakes_get_their_remedy() {
    let scratch = Scratch::with_clips(&["v.y4m"]);
    for (line, remedy) in [
        ("v.y4m -a=None -s=1", "--flow-type"),
        ("v.y4m -a=nv -s=1", "not supported"),
        ("v.y4m -ns=20 -nw=30", "cannot be combined"),
        ("v.y4m -st=gif", "jpg, png, h5"),
        ("v.y4m -nw=", "needs a value"),
        ("v.y4m -q", "unknown key '-q'"),
        ("extrakt v.y4m -o out", "'extrakt' is no subcommand"),
        ("doctr", "Did you mean doctor?"),
        ("--device cpu doctor", "comes before its options"),
        ("--device cpu extract v.y4m -o out", "comes before its options"),
        ("--device cpu extract v.y4m -o out --rgb", "comes before its options"),
    ] {
        scratch.run(line).exits(2).says(remedy);
    }
    assert_eq!(scratch.names(""), ["v.y4m"]);
    scratch.run("v.y4m -a=tvl1").succeeds().says("add -s=1");
    scratch.run("v.y4m -a=warp_tvl1 -s=1").succeeds().says("warp").never_says("add -s=1");
}
