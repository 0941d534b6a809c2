//! Running a command again, and running it several times at once.

use std::fs::{self, File};
use std::path::PathBuf;
use std::time::{Duration, SystemTime};

use crate::clips::Clip;
use crate::scratch::{Outcome, Scratch, numbered};

crate::trials![
    finished_videos_are_not_decoded_and_failed_ones_are_tried_again,
    changed_settings_or_input_leave_no_stale_files,
    files_of_others_are_never_deleted,
    missing_files_or_a_damaged_record_are_redone,
    a_record_of_version_1_still_counts,
    a_newer_record_is_left_alone,
    eight_processes_share_one_output,
];

fn set_age(scratch: &Scratch, relative: &str, seconds: u64) {
    let file = File::options().write(true).open(scratch.path(relative)).unwrap();
    file.set_modified(SystemTime::UNIX_EPOCH + Duration::from_secs(seconds)).unwrap();
}

/// The path of the only record.
fn record(scratch: &Scratch) -> PathBuf {
    let records = scratch.tree("out/.denseflow/records");
    let (path, _) = records.into_iter().find(|(_, bytes)| bytes.is_some()).unwrap();
    scratch.path("out/.denseflow/records").join(path)
}

fn finished_videos_are_not_decoded_and_failed_ones_are_tried_again() {
    let scratch = Scratch::with_clips(&["in/a.y4m"]);
    set_age(&scratch, "in/a.y4m", 1000);
    scratch.write("in/b.y4m", "half a download");
    scratch.extract("in -o out --fsync").counts(1, 0, 1);

    // Of the same size and age, but no longer a video.
    scratch.write("in/a.y4m", vec![0; scratch.read("in/a.y4m").len()]);
    set_age(&scratch, "in/a.y4m", 1000);
    scratch.clip("in/b.y4m", &Clip::wandering(3, 0));
    scratch.extract("in -o out").counts(1, 1, 0);
    scratch.extract("in -o out --threads 1").counts(0, 2, 0);
    scratch.extract("in -o out --force").counts(1, 0, 1);
    assert_eq!(scratch.names("out/a").len(), 6, "a failed redo keeps the earlier files");
}

fn changed_settings_or_input_leave_no_stale_files() {
    let scratch = Scratch::new();
    scratch.clip("a.y4m", &Clip::wandering(9, 0));
    for options in ["--rgb", "", "-b 10", "-a tvl1", "--stride 2", "--size 30x30", "--fps 5"] {
        scratch.extract(&format!("a.y4m -o out {options}")).counts(1, 0, 0);
    }
    scratch.extract("a.y4m -o out").counts(1, 0, 0);
    scratch.clip("a.y4m", &Clip::wandering(3, 1));
    scratch.extract("a.y4m -o out").counts(1, 0, 0);
    scratch.extract("a.y4m -o fresh").counts(1, 0, 0);
    scratch.assert_same_trees("out", "fresh");
}

fn files_of_others_are_never_deleted() {
    let scratch = Scratch::with_clips(&["a.y4m"]);
    let others = ["flow_x_00009.jpg", "img_00001.jpg", "notes/todo.txt"];
    scratch.write("out/a/notes/todo.txt", "mine");
    scratch.extract("a.y4m -o out").counts(1, 0, 0);
    others.iter().for_each(|name| scratch.write(format!("out/a/{name}"), "mine"));
    scratch.extract("a.y4m -o out").counts(0, 1, 0);
    scratch.extract("a.y4m -o out --stride 3").counts(1, 0, 0);
    others.iter().for_each(|name| assert_eq!(scratch.read(format!("out/a/{name}")), b"mine"));
    assert_eq!(scratch.names("out/a").len(), 2 + others.len());
}

fn missing_files_or_a_damaged_record_are_redone() {
    let scratch = Scratch::with_clips(&["a.y4m"]);
    scratch.extract("a.y4m -o whole").counts(1, 0, 0);
    scratch.extract("a.y4m -o out").counts(1, 0, 0);
    let damages: [&dyn Fn() -> std::io::Result<()>; 3] = [
        &|| fs::remove_dir_all(scratch.path("out/a")),
        &|| fs::remove_file(scratch.path("out/a/flow_y_00002.jpg")),
        &|| fs::write(record(&scratch), "{\"version\": 1, \"na"),
    ];
    for damage in damages {
        damage().unwrap();
        scratch.extract("a.y4m -o out").counts(1, 0, 0);
        scratch.assert_same_trees("out", "whole");
    }
}

/// If this fails, users would redo their data sets after an update. Mend the program, and never
/// the fixture.
fn a_record_of_version_1_still_counts() {
    let scratch = Scratch::new();
    scratch.clip("a.y4m", &Clip::wandering(4, 0));
    set_age(&scratch, "a.y4m", 1000);
    let record = include_bytes!("../data/record-v1.json");
    scratch.write("out/.denseflow/records/a9/a96faf705af16834e6c632b61e964e1f.json", record);
    for name in numbered(&["flow_x", "flow_y"], 3) {
        scratch.write(format!("out/a/{name}"), "a JPEG");
    }
    scratch.extract("a.y4m -o out -a tvl1 --preset opencv4").counts(0, 1, 0);
    assert_eq!(scratch.run("index out").succeeds().stdout, "a 3 0\n");
}

fn a_newer_record_is_left_alone() {
    let scratch = Scratch::with_clips(&["a.y4m"]);
    scratch.extract("a.y4m -o out").counts(1, 0, 0);
    fs::write(record(&scratch), "{\"version\": 999}").unwrap();
    let before = scratch.tree("out");
    scratch.extract("a.y4m -o out -b 3").counts(0, 0, 1).says("version 999");
    assert!(scratch.tree("out") == before);
}

pub fn check_eight_processes(options: &str) {
    let scratch = Scratch::new();
    for index in 0..40 {
        scratch.clip(format!("in/{}/{index}.y4m", index % 4), &Clip::wandering(20, index));
    }
    scratch.extract(&format!("in -o whole {options}")).counts(40, 0, 0);
    let start = |_| scratch.extract_command(&format!("in -o out --threads 2 {options}")).spawn();
    let children: Vec<_> = (0..8).map(start).collect();
    let summaries =
        children.into_iter().map(|child| Outcome::wait(child.unwrap()).succeeds().json());
    assert_eq!(summaries.map(|summary| summary["done"].as_u64().unwrap()).sum::<u64>(), 40);
    scratch.assert_same_trees("whole", "out");
}

fn eight_processes_share_one_output() {
    check_eight_processes("");
}
