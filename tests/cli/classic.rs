//! The command line of the classic tools.

use denseflow::flow::Size;

use crate::clips::{Clip, difference, median, read_grey};
use crate::scratch::{Outcome, Scratch, numbered, program};

crate::trials![
    the_defaults_are_farneback_at_bound_15,
    every_spelling_gives_the_same_files,
    a_step_uses_every_nth_frame,
    it_resizes_only_when_both_sides_are_given,
    one_prefix_for_both_is_refused_with_a_command_that_works,
    a_link_with_the_old_name_needs_no_other_key,
    a_failed_video_leaves_no_files,
    files_of_a_longer_video_are_kept_with_a_warning,
];

fn the_defaults_are_farneback_at_bound_15() {
    let scratch = Scratch::new();
    scratch.sample("pan.avi");
    scratch.run("-f pan.avi -x flow_x -y flow_y").succeeds().says("5 pairs, farneback on");
    let mut expected = numbered(&["flow_i", "flow_x", "flow_y"], 5);
    expected.push("pan.avi".into());
    assert_eq!(scratch.names(""), expected);
    assert!(median(&scratch.path("flow_x_00001.jpg")).abs_diff(144) <= 1);
    assert_eq!(median(&scratch.path("flow_y_00005.jpg")), 119);
}

fn every_spelling_gives_the_same_files() {
    let scratch = Scratch::new();
    scratch.sample("-v.avi");
    let lines = [
        "-f -v.avi -x 0/a/x -y 0/y -i 0/i -b 20 -t 1 -d 0 -s 1 -o dir -w 64 -h 48",
        "-f=-v.avi -x=1/a/x -y=1/y -i=1/i -b=20 -t=1 -d=0 -s=1 -o=dir -w=64 -h=48",
        "--f=-v.avi --x 2/a/x --y=2/y --i 2/i --b 5 --b=20 --t tvl1 --w=64 --h 48 --threads 3",
        "-vidFile=-v.avi --xFlowFile 3/a/x -yFlowFile 3/y --imgFile=3/i -bound 20 --type=1 \
         --device_id 0 -step=1 --out dir -newWidth 64 --newHeight=48 -device=auto",
    ];
    for (index, line) in lines.iter().enumerate() {
        scratch.run(line).succeeds().says("tvl1");
        scratch.assert_same_trees("0", &index.to_string());
    }
    assert_eq!(scratch.names("0/a"), numbered(&["x"], 5));
}

fn a_step_uses_every_nth_frame() {
    let (scratch, clip) = (Scratch::new(), Clip::wandering(11, 5));
    scratch.clip("a.y4m", &clip);
    scratch.run("-f a.y4m -x o/flow_x -y o/flow_y -i o/img -b 20 -s 3").succeeds();
    clip.assert_flow(&scratch, "o", [(0, 3), (3, 6), (6, 9)]);
    assert!(difference(&read_grey(&scratch.path("o/img_00002.jpg")), &clip.frame(6)) < 2.0);
}

fn it_resizes_only_when_both_sides_are_given() {
    let scratch = Scratch::with_clips(&["a.y4m"]);
    for (keys, width, height) in [("-w 30 -h 20", 30, 20), ("-w 30", 48, 40), ("-w 0 -h 9", 48, 40)]
    {
        scratch.run(&format!("-f a.y4m -x x -y y -i i {keys}")).succeeds();
        for file in ["x_00001.jpg", "i_00001.jpg"] {
            assert_eq!(read_grey(&scratch.path(file)).size(), Size::new(width, height), "{keys}");
        }
    }
}

fn one_prefix_for_both_is_refused_with_a_command_that_works() {
    let scratch = Scratch::with_clips(&["a.y4m"]);
    let refusal = scratch.run("-f a.y4m -x tmp/flow_x -y ./tmp/flow_x -i tmp/image -b 20").exits(2);
    assert!(!scratch.has("tmp"));
    let corrected = refusal.stderr.lines().nth(1).unwrap().trim();
    scratch.run(corrected.strip_prefix(program().to_str().unwrap()).unwrap()).succeeds();
    assert_eq!(scratch.names("tmp"), numbered(&["flow_x", "flow_y", "image"], 3));
}

fn a_link_with_the_old_name_needs_no_other_key() {
    let scratch = Scratch::new();
    let link = scratch.path("denseFlow_gpu");
    std::os::unix::fs::symlink(program(), &link).unwrap();
    let output = std::process::Command::new(link).arg("-h").output().unwrap();
    assert!(output.status.success());
    assert!(String::from_utf8_lossy(&output.stdout).contains("--xFlowFile"));
}

fn a_failed_video_leaves_no_files() {
    let scratch = Scratch::new();
    scratch.clip("one.y4m", &Clip::wandering(1, 0));
    for (video, cause) in [("one.y4m", "a pair needs 2"), ("gone.avi", "No such file")] {
        let line = format!("-f {video} -x o/x -y o/y -i o/i");
        Outcome::of(&mut scratch.command(&line)).exits(1).says(video).says(cause);
        assert_eq!(scratch.names("o"), [""; 0]);
    }
}

fn files_of_a_longer_video_are_kept_with_a_warning() {
    let scratch = Scratch::with_clips(&["a.y4m"]);
    scratch.write("o/x_00004.jpg", "older");
    scratch.run("-f a.y4m -x o/x -y o/y -i o/i").succeeds().says("x_00004.jpg and later files");
    assert_eq!(scratch.read("o/x_00004.jpg"), b"older");
}
