//! `verify` knows of every video that is not right, and following its advice clears the problem.

use std::fs;

use crate::clips::Clip;
use crate::scratch::{Outcome, Scratch};

crate::trials![
    missing_changed_and_extra_files_are_found,
    mixed_settings_are_named,
    a_dropped_video_names_the_record_to_remove,
    a_failed_video_is_named_until_it_succeeds_or_is_dropped,
    a_killed_run_is_named_until_it_is_run_again,
    trees_that_were_written_class_by_class_are_found,
];

fn missing_changed_and_extra_files_are_found() {
    let scratch = Scratch::with_clips(&["in/a.y4m", "in/b.y4m", "in/c.y4m", "in/d.y4m"]);
    scratch.run("verify in").exits(2).says("no records");
    scratch.extract("in -o out").counts(4, 0, 0);
    scratch.run("verify out").succeeds().says("4 videos complete, 24 files");

    fs::remove_file(scratch.path("out/a/flow_y_00002.jpg")).unwrap();
    scratch.write("out/b/flow_x_00001.jpg", &scratch.read("out/b/flow_x_00001.jpg")[..300]);
    scratch.write("out/c/flow_x_00004.jpg", "stale");
    let problems = scratch.run("verify out").exits(1).says("1 video complete, 3 problems").stdout;
    for text in
        ["a/flow_y_00002.jpg", "Remove out/b/flow_x_*.jpg", "c/flow_x_00004.jpg is not part"]
    {
        assert!(problems.contains(text), "{problems}");
    }
    for file in ["b/flow_x_00001", "b/flow_x_00002", "b/flow_x_00003", "c/flow_x_00004"] {
        fs::remove_file(scratch.path(format!("out/{file}.jpg"))).unwrap();
    }
    scratch.extract("in -o out").counts(2, 2, 0);
    scratch.run("verify out").succeeds();
}

fn mixed_settings_are_named() {
    let scratch = Scratch::with_clips(&["in/a.y4m", "in/b.y4m", "in/c.y4m"]);
    scratch.extract("in -o out").counts(3, 0, 0);
    scratch.extract("in/a.y4m -o out -b 5 --replace").counts(1, 0, 0);
    let problems = scratch.run("verify out").exits(1).stdout;
    let line = "1 video such as a had -b 5, and of 2 videos such as b -b 20.";
    assert!(problems.contains(line), "{problems}");
    scratch.extract("in -o out --replace").counts(1, 2, 0);
    scratch.run("verify out").succeeds();
}

/// Checks that both commands fail, and removes the file that they both name.
fn follow_advice(scratch: &Scratch, about: &str) {
    let problem = scratch.run("verify out").exits(1).stdout;
    assert!(problem.contains(about), "{problem}");
    let file = problem.split_whitespace().last().unwrap();
    scratch.run("index out").exits(1).says(&format!("remove {file}"));
    fs::remove_file(scratch.path(file)).unwrap();
}

fn a_dropped_video_names_the_record_to_remove() {
    let scratch = Scratch::with_clips(&["a.y4m", "b.y4m"]);
    scratch.extract("a.y4m b.y4m -o out").counts(2, 0, 0);
    fs::remove_dir_all(scratch.path("out/a")).unwrap();
    follow_advice(&scratch, "a: its files are gone");
    scratch.run("verify out").succeeds().says("1 video complete");
    assert_eq!(scratch.run("index out").succeeds().stdout, "b 3 0\n");
}

fn a_failed_video_is_named_until_it_succeeds_or_is_dropped() {
    let scratch = Scratch::with_clips(&["in/a.y4m"]);
    let remedies: [&dyn Fn(); 3] = [
        &|| follow_advice(&scratch, "b has failed: cannot read in/b.y4m: it is not a video"),
        &|| {
            fs::remove_file(scratch.path("in/b.y4m")).unwrap();
            scratch.extract("./in/ -o out").succeeds();
        },
        &|| {
            scratch.clip("in/b.y4m", &Clip::wandering(2, 0));
            scratch.extract("in/b.y4m -o out").succeeds();
        },
    ];
    for remedy in remedies {
        scratch.write("in/b.y4m", "junk");
        scratch.extract("in -o out").exits(1);
        scratch.extract("in/a.y4m -o out").succeeds();
        scratch.run("verify out").exits(1).says("1 video complete, 1 problem");
        remedy();
        scratch.run("verify out").succeeds();
    }
    scratch.extract("gone.y4m -o none").exits(1);
    scratch.run("verify none").exits(1).says("0 videos complete");
}

fn a_killed_run_is_named_until_it_is_run_again() {
    let scratch = Scratch::with_clips(&["a.y4m"]);
    scratch.clip("in/long.y4m", &Clip::wandering(3000, 0));
    let mut child =
        scratch.extract_command("in -o out --size 999x999 --threads 1").spawn().unwrap();
    crate::faults::wait_for_work(&scratch, &mut child);
    child.kill().unwrap();
    assert_eq!(Outcome::wait(child).status, None);
    scratch.extract("a.y4m -o out").counts(1, 0, 0);
    assert_eq!(scratch.names("out/.denseflow/work"), [""; 0]);
    assert!(scratch.run("verify out").exits(1).stdout.contains("/in is going on, or was stopped"));
    scratch.run("index out").exits(1);

    fs::remove_file(scratch.path("in/long.y4m")).unwrap();
    scratch.clip("in/b.y4m", &Clip::wandering(2, 0));
    scratch.extract("in -o out").counts(1, 0, 0);
    scratch.run("verify out").succeeds().says("2 videos complete");
}

fn trees_that_were_written_class_by_class_are_found() {
    let scratch = Scratch::with_clips(&["in/run/a.y4m", "in/walk/b.y4m"]);
    for line in ["in/run/a.y4m -o=out/run", "in/walk/b.y4m -o=out/walk"] {
        scratch.run(&format!("{line} -s=0")).succeeds();
        scratch.run(&format!("{line} -s=1 -a=farn")).succeeds();
    }
    scratch.run("verify out").succeeds().says("2 videos complete, 20 files");
    assert_eq!(scratch.run("index out").succeeds().stdout, "run/a 3 0\nwalk/b 3 1\n");
    scratch.run("in/run/a.y4m -o=out/run -s=1 -a=farn -b=9").succeeds();
    scratch.run("index out").exits(2).says("mixed settings");
}
