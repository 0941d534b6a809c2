//! Running a command again, and running it several times at once.

use std::fs;
use std::path::PathBuf;

use crate::clips::Clip;
use crate::scratch::{Outcome, Scratch};

crate::trials![
    finished_videos_are_skipped_and_failed_ones_are_tried_again,
    missing_files_or_a_damaged_record_are_redone,
    a_newer_record_is_left_alone,
    eight_processes_share_one_output,
];

/// The path of the only record.
fn record(scratch: &Scratch) -> PathBuf {
    let records = scratch.tree("out/.denseflow/records");
    let (path, _) = records.into_iter().find(|(_, bytes)| bytes.is_some()).unwrap();
    scratch.path("out/.denseflow/records").join(path)
}

fn finished_videos_are_skipped_and_failed_ones_are_tried_again() {
    let scratch = Scratch::with_clips(&["in/a.y4m"]);
    scratch.write("in/b.y4m", "half a download");
    scratch.extract("in -o out --fsync").counts(1, 0, 1);
    scratch.clip("in/b.y4m", &Clip::wandering(3, 0));
    scratch.extract("in -o out").counts(1, 1, 0);
    let again = scratch.extract("in -o out --threads 1").counts(0, 2, 0).json();
    assert_eq!(again["stages"]["decode"], 0.0);

    scratch.write("in/a.y4m", "no longer a video");
    scratch.extract("in -o out --force").counts(1, 0, 1);
    assert_eq!(scratch.names("out/a").len(), 6, "a failed redo keeps the earlier files");
}

fn missing_files_or_a_damaged_record_are_redone() {
    let scratch = Scratch::with_clips(&["a.y4m"]);
    scratch.extract("a.y4m -o whole").counts(1, 0, 0);
    scratch.extract("a.y4m -o out").counts(1, 0, 0);
    let damages: [&dyn Fn() -> std::io::Result<()>; 2] =
        [&|| fs::remove_dir_all(scratch.path("out/a")), &|| {
            fs::remove_file(scratch.path("out/a/flow_y_00002.jpg"))
        }];
    for damage in damages {
        damage().unwrap();
        scratch.extract("a.y4m -o out").counts(1, 0, 0);
        scratch.assert_same_trees("out", "whole");
    }
    // Without its record, nothing says that the files are ours.
    fs::write(record(&scratch), "{\"version\": 1, \"na").unwrap();
    assert!(scratch.run("verify out").exits(1).stdout.contains("Run extract with --replace"));
    scratch.extract("a.y4m -o out").counts(0, 0, 1).says("--replace");
    scratch.extract("a.y4m -o out --replace").counts(1, 0, 0);
    scratch.assert_same_trees("out", "whole");
}

fn a_newer_record_is_left_alone() {
    let scratch = Scratch::with_clips(&["a.y4m"]);
    scratch.extract("a.y4m -o out").counts(1, 0, 0);
    let (record, before) = (record(&scratch), scratch.files("out"));
    fs::write(&record, "{\"version\": 999}").unwrap();
    scratch.extract("a.y4m -o out -b 3 --force").counts(0, 0, 1).says("version 999");
    assert!(scratch.files("out") == before && scratch.read(record) == b"{\"version\": 999}");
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
