//! A second run into one output folder adds to it or is refused, and replaces only when it is told to.

use std::fs;
use std::os::unix::fs::MetadataExt;

use crate::clips::Clip;
use crate::scratch::{Outcome, Scratch, numbered};

crate::trials![
    series_that_a_video_lacks_are_added_and_the_others_stay,
    other_settings_are_refused_as_they_are_typed,
    replace_redoes_only_what_differs_and_leaves_no_stale_frame,
    another_video_under_a_finished_name_fails,
    files_that_no_record_lists_are_not_replaced,
    an_archive_never_loses_a_series,
    a_copy_resumes_and_its_missing_files_are_redone,
    a_failed_redo_leaves_the_old_files,
    two_runs_at_once_cannot_mix_settings,
    frames_that_were_removed_on_purpose_are_forgotten,
    all_videos_may_share_one_folder,
    flow_from_frames_belongs_to_their_video,
    the_users_files_under_recorded_names_are_spared,
    an_output_folder_within_another_is_left_alone,
    a_dry_run_keeps_its_order_and_says_why,
];

fn inode(scratch: &Scratch, file: &str) -> u64 {
    fs::metadata(scratch.path(file)).unwrap().ino()
}

fn series_that_a_video_lacks_are_added_and_the_others_stay() {
    let warp = "--warp --name {name}/warp_{kind}_{n:05}";
    for (first, second, done) in [
        ("--rgb", "", 0),
        ("", "--rgb", 1),
        ("", "--no-flow", 1),
        ("--no-flow", "", 1),
        ("--no-flow --name {name}/{n:06}", "--format npy", 1),
        ("", warp, 1),
    ] {
        let scratch = Scratch::with_clips(&["v.y4m"]);
        scratch.extract(&format!("v.y4m -o out {first}")).counts(1, 0, 0);
        let (mut expected, file) =
            (scratch.files("out"), format!("out/v/{}", scratch.names("out/v")[0]));
        let before = inode(&scratch, &file);
        scratch.extract(&format!("v.y4m -o out {second}")).counts(done, 1 - done, 0);
        scratch.extract(&format!("v.y4m -o fresh {second}")).counts(1, 0, 0);
        expected.extend(scratch.files("fresh"));
        assert!(scratch.files("out") == expected, "{first}, then {second}");
        assert_eq!(inode(&scratch, &file), before, "{file} was written again");
        scratch.run("verify out").succeeds().says(&format!("{} files", expected.len()));
        scratch.extract(&format!("v.y4m -o out {first}")).counts(0, 1, 0);
    }
}

fn other_settings_are_refused_as_they_are_typed() {
    let scratch = Scratch::with_clips(&["a.y4m", "new.y4m"]);
    scratch.extract("a.y4m -o out --rgb").counts(1, 0, 0);
    let before = scratch.tree("out");
    for (options, theirs, ours) in [
        ("-b 5", "-b 20", "-b 5"),
        ("-a brox --warp", "-a farneback, no --warp", "-a brox, --warp"),
        ("--param levels=2", "--param levels=5", "--param levels=2"),
        ("--short-side 32 --fps 5", "no --fps, no --short-side", "--fps 5, --short-side 32"),
        ("--quality 90 --first 0", "--quality 95, --first 1", "--quality 90, --first 0"),
        ("--no-flow", "--rgb", "--no-flow"),
    ] {
        for extra in ["", "--dry-run"] {
            (scratch.extract(&format!("new.y4m -o out {options} {extra}")).exits(2))
                .says(&format!("a was made with {theirs}, and this run has {ours}."))
                .says("--replace");
        }
    }
    assert!(scratch.tree("out") == before);
    fs::remove_dir_all(scratch.path("out/a")).unwrap();
    scratch.extract("a.y4m -o out -b 5").counts(1, 0, 0);
}

fn replace_redoes_only_what_differs_and_leaves_no_stale_frame() {
    let scratch = Scratch::with_clips(&["in/a.y4m"]);
    scratch.clip("in/b.y4m", &Clip::wandering(9, 0));
    scratch.extract("in -o out --rgb").counts(2, 0, 0);
    let frame = inode(&scratch, "out/b/img_00001.jpg");
    scratch.extract("in/b.y4m -o out --rgb -b 5 --replace -v").counts(1, 0, 0).says("had -b 20");
    assert_eq!(inode(&scratch, "out/b/img_00001.jpg"), frame);
    // Until all videos are alike again, neither bound is accepted.
    for bound in [5, 20] {
        scratch.extract(&format!("in -o out -b {bound}")).exits(2);
    }
    scratch.run("index out").exits(2).says("mixed settings").says("-b 5");
    scratch.extract("in -o out -b 5 --replace").counts(1, 1, 0);

    scratch.clip("in/b.y4m", &Clip::wandering(3, 1));
    scratch.extract("in -o out -b 5 --replace").counts(1, 1, 0);
    assert_eq!(scratch.names("out/b"), numbered(&["flow_x", "flow_y"], 2));
    scratch.extract("in -o out -b 5 --rgb").counts(1, 1, 0);
    scratch.extract("in -o fresh -b 5 --rgb").counts(2, 0, 0);
    scratch.assert_same_trees("out", "fresh");
}

fn another_video_under_a_finished_name_fails() {
    // The two have the same length and time.
    let scratch = Scratch::with_clips(&["train/walk/1.y4m", "val/walk/1.y4m"]);
    let time = fs::metadata(scratch.path("train/walk/1.y4m")).unwrap().modified().unwrap();
    fs::File::open(scratch.path("val/walk/1.y4m")).unwrap().set_modified(time).unwrap();
    scratch.extract("train -o out").counts(1, 0, 0);
    let before = scratch.files("out");
    for options in ["", "--no-flow"] {
        (scratch.extract(&format!("val -o out {options}")).counts(0, 0, 1))
            .says("out/walk/1: the flow there came from another video")
            .says("--replace");
    }
    assert!(scratch.files("out") == before);
    assert_eq!(scratch.run("index out").exits(1).says("walk/1 has failed").stdout, "");
    scratch.extract("train -o out").counts(0, 1, 0);
    scratch.run("verify out").succeeds();
}

fn files_that_no_record_lists_are_not_replaced() {
    for (file, options) in [
        ("a.npy", "--format npy"),
        ("a/img_00001.jpg", "--rgb"),
        ("a/flow_x_00000.jpg", ""),
        ("a/flow_y_00009.jpg", ""),
        ("a/flow_x_001.jpg", ""),
        ("a-flow_x-7.jpg", "--name {name}-{kind}-{n}"),
    ] {
        let scratch = Scratch::with_clips(&["a.y4m"]);
        ["a/notes.txt", file].iter().for_each(|name| scratch.write(format!("out/{name}"), "mine"));
        let (before, line) = (scratch.files("out"), format!("a.y4m -o out {options}"));
        scratch
            .extract(&line)
            .counts(0, 0, 1)
            .says(&format!("{file} is in the way"))
            .says("--replace");
        assert!(scratch.files("out") == before);
        scratch.extract(&format!("{line} --replace")).counts(1, 0, 0);
        scratch.run("verify out").succeeds();
        assert_eq!(scratch.read("out/a/notes.txt"), b"mine");
    }
}

fn an_archive_never_loses_a_series() {
    let scratch = Scratch::with_clips(&["a.y4m"]);
    let run = |options: &str| scratch.extract(&format!("a.y4m -o out --archive tar {options}"));
    run("").counts(1, 0, 0);
    let before = scratch.read("out/a.tar");
    run("--rgb").counts(0, 0, 1).says("--replace");
    run("--no-flow --replace").counts(0, 0, 1).says("holds flow").says("--rgb and --replace");
    assert!(scratch.read("out/a.tar") == before);
    run("--rgb --replace").counts(1, 0, 0);
    run("").counts(0, 1, 0);
    run("-b 5 --replace").counts(0, 0, 1).says("holds frames");
    run("-b 5 --replace --rgb").counts(1, 0, 0);
    scratch.extract("a.y4m -o fresh --archive tar -b 5 --rgb").counts(1, 0, 0);
    scratch.assert_same_trees("out", "fresh");
}

fn a_copy_resumes_and_its_missing_files_are_redone() {
    let scratch = Scratch::with_clips(&["a/in/u.y4m", "a/in/v.y4m"]);
    scratch.extract("a/in -o a/out").counts(2, 0, 0);
    fs::remove_file(scratch.path("a/out/v/flow_x_00002.jpg")).unwrap();
    for (path, bytes) in scratch.tree("a") {
        bytes.into_iter().for_each(|bytes| scratch.write(scratch.path("b").join(&path), bytes));
    }
    assert_eq!(scratch.run("index b/out").exits(1).says("flow_x_00002.jpg").stdout, "u 3 0\n");
    scratch.extract("b/in -o b/out").counts(1, 1, 0);
    scratch.run("verify b/out").succeeds();
}

fn a_failed_redo_leaves_the_old_files() {
    let scratch = Scratch::with_clips(&["a.y4m"]);
    scratch.extract("a.y4m -o out --layout two-stream").counts(1, 0, 0);
    // The folder for the frames cannot be made, which shows only after the flow has been moved.
    scratch.write("out/rgb", "mine");
    let before = scratch.files("out");
    scratch.extract("a.y4m -o out --layout two-stream --rgb -b 5 --replace").counts(0, 0, 1);
    assert!(scratch.files("out") == before);
    assert_eq!(scratch.run("index out").exits(1).stdout, "a 3 0\n");
    scratch.extract("a.y4m -o out --layout two-stream").counts(0, 1, 0);
    scratch.run("verify out").succeeds();
}

fn two_runs_at_once_cannot_mix_settings() {
    let scratch = Scratch::with_clips(&["a.y4m"]);
    scratch.clip("long/b.y4m", &Clip::wandering(3000, 0));
    let mut slow =
        scratch.extract_command("long -o out --size 999x999 --threads 1").spawn().unwrap();
    crate::faults::wait_for_work(&scratch, &mut slow);
    let refusal = scratch.extract("a.y4m -o out");
    slow.kill().unwrap();
    assert_eq!(Outcome::wait(slow).status, None);
    refusal.exits(2).says("another denseflow is writing flow with other settings");
    scratch.extract("a.y4m -o out").counts(1, 0, 0);
}

fn frames_that_were_removed_on_purpose_are_forgotten() {
    let scratch = Scratch::with_clips(&["a.y4m"]);
    scratch.extract("a.y4m -o out --rgb").counts(1, 0, 0);
    for name in numbered(&["img"], 3) {
        fs::remove_file(scratch.path("out/a").join(name)).unwrap();
    }
    assert!(scratch.run("verify out").exits(1).stdout.contains("img_*.jpg are gone. Run extract"));
    scratch.extract("a.y4m -o out").counts(0, 1, 0);
    scratch.run("verify out").succeeds().says("6 files");
}

fn flow_from_frames_belongs_to_their_video() {
    let scratch = Scratch::with_clips(&["in/a.y4m"]);
    scratch.extract("in -o out --no-flow").counts(1, 0, 0);
    (0..4).for_each(|n| {
        scratch.write(format!("other/a/{n}.png"), Clip::wandering(4, 1).image(n, "png"))
    });
    scratch.extract("other --images -o out").counts(0, 0, 1).says("another video");
    scratch.extract("in -o copy --no-flow").counts(1, 0, 0);
    scratch.extract("copy --images -o out").counts(1, 0, 0);
    scratch.extract("in -o out --no-flow").counts(0, 1, 0);

    scratch.clip("in/a.y4m", &Clip::wandering(6, 1));
    let redo = scratch.extract("in -o out --no-flow --replace -v").counts(1, 0, 0);
    redo.says("the flow in out/a/flow_x_*.jpg will be removed");
    assert_eq!(scratch.names("out/a"), numbered(&["img"], 6));
}

fn the_users_files_under_recorded_names_are_spared() {
    let scratch = Scratch::with_clips(&["a.y4m"]);
    scratch.extract("a.y4m -o out").counts(1, 0, 0);
    fs::remove_file(scratch.path("out/a/flow_y_00001.jpg")).unwrap();
    scratch.write("out/a/flow_x_00002.jpg", "mine");
    scratch.extract("a.y4m -o out").counts(0, 0, 1).says("flow_x_00002.jpg").says("--replace");
    assert_eq!(scratch.read("out/a/flow_x_00002.jpg"), b"mine");
    scratch.extract("a.y4m -o out --replace").counts(1, 0, 0);
    scratch.run("verify out").succeeds();
}

fn an_output_folder_within_another_is_left_alone() {
    let scratch = Scratch::with_clips(&["in/run/a.y4m"]);
    scratch.extract("in/run -o out/run").counts(1, 0, 0);
    let before = scratch.tree("out/run");
    scratch.extract("in -o out -b 5 --replace").counts(0, 0, 1).says("out/run is an output folder");
    assert!(scratch.tree("out/run") == before);
}

fn all_videos_may_share_one_folder() {
    let scratch = Scratch::with_clips(&["in/a.y4m", "in/a1.y4m", "in/b.y4m"]);
    let line = "in -o out --name {kind}_{name}_{n}";
    scratch.extract(line).counts(3, 0, 0);
    fs::remove_file(scratch.path("out/flow_y_a_2.jpg")).unwrap();
    scratch.extract(line).counts(1, 2, 0);
    scratch.extract(&format!("{line} --stride 2 --replace")).counts(3, 0, 0);
    scratch.run("verify out").succeeds().says("3 videos complete, 12 files");
    assert_eq!(scratch.files("out").len(), 12);
}

fn a_dry_run_keeps_its_order_and_says_why() {
    let names: Vec<_> = (100..400).map(|number| format!("in/{number}.y4m")).collect();
    let scratch = Scratch::with_clips(&names.iter().map(String::as_str).collect::<Vec<_>>());
    scratch.extract("in/100.y4m in/101.y4m -o out").counts(2, 0, 0);
    fs::remove_file(scratch.path("out/100/flow_x_00002.jpg")).unwrap();
    scratch.clip("in/101.y4m", &Clip::wandering(3, 0));
    let plan = (scratch.run("extract in -o out -a farneback --dry-run --replace --threads 8"))
        .succeeds()
        .says("in/100.y4m would be redone: out/100/flow_x_00002.jpg is missing")
        .says("in/101.y4m would be redone: the flow there came from another video");
    assert!(plan.stdout.lines().map(|line| line.split('\t').next().unwrap()).eq(&names));
}
