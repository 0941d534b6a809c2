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
    the_scripts_lines_work_eight_at_once_into_one_folder,
    runs_that_share_the_default_prefix_take_turns,
    its_archives_are_shown_by_folder_or_by_either_axis,
    each_old_name_has_its_defaults,
    a_failed_video_leaves_no_files,
    a_series_is_replaced_whole_and_other_files_stay,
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

fn linked() -> Scratch {
    let scratch = Scratch::new();
    scratch.sample("V");
    scratch.run("link bin").succeeds();
    scratch
}

/// Starts a line whose first word is one of the old names.
fn start(scratch: &Scratch, line: &str) -> std::process::Child {
    let (name, rest) = line.split_once(' ').unwrap();
    scratch.command_of(scratch.path("bin").join(name), rest).spawn().unwrap()
}

fn entries(scratch: &Scratch, path: &str) -> Vec<String> {
    let mut zip = zip::ZipArchive::new(std::io::Cursor::new(scratch.read(path))).unwrap();
    let name = |index| String::from_utf8(zip.by_index(index).unwrap().name_raw().into()).unwrap();
    (0..5).map(name).collect()
}

fn the_scripts_lines_work_eight_at_once_into_one_folder() {
    let scratch = linked();
    for line in [
        "denseFlow_gpu -f V -x O/#/tmp/flow_x -y O/#/tmp/flow_y -i O/#/tmp/image -b 20 -t 1 -d 0 -s 1",
        "extract_gpu -f V -x O/#/flow_x -y O/#/flow_y -i O/#/img -b 20 -t 1 -d 0 -s 1 -o dir -w 340 -h 256",
        "extract_gpu -f=V -x=O/#/flow_x -y=O/#/flow_y -i=O/#/img -b=20 -t=1 -d=0 -s=1 -o=zip -w=0 -h=0",
    ] {
        let lines = (0..8).map(|video| line.replace('#', &video.to_string()));
        let children: Vec<_> = lines.map(|line| start(&scratch, &line)).collect();
        children.into_iter().for_each(|child| drop(Outcome::wait(child).succeeds()));
    }
    (1..8).for_each(|video| scratch.assert_same_trees("O/0", &format!("O/{video}")));
    assert_eq!(scratch.names("O/0/tmp"), numbered(&["flow_x", "flow_y", "image"], 5));
    assert_eq!(median(&scratch.path("O/0/tmp/flow_x_00002.jpg")), 140);
    assert_eq!(read_grey(&scratch.path("O/0/img_00005.jpg")).size(), Size::new(340, 256));
    for (archive, prefix) in [("flow_x", "x"), ("flow_y", "y"), ("img", "img")] {
        assert_eq!(entries(&scratch, &format!("O/0/{archive}.zip")), numbered(&[prefix], 5));
    }
}

fn runs_that_share_the_default_prefix_take_turns() {
    let scratch = Scratch::new();
    scratch.clip("v.y4m", &Clip::wandering(30, 0));
    let start = |run| scratch.command(&format!("-f v.y4m -x {run}/x -y {run}/y")).spawn().unwrap();
    let children: Vec<_> = (0..6).map(start).collect();
    children.into_iter().for_each(|child| drop(Outcome::wait(child).succeeds()));
    (1..6).for_each(|run| scratch.assert_same_trees("0", &run.to_string()));
    assert_eq!(scratch.names("0"), numbered(&["x", "y"], 29));
    assert_eq!(scratch.names("")[6..35], numbered(&["flow_i"], 29));
}

fn its_archives_are_shown_by_folder_or_by_either_axis() {
    let scratch = Scratch::with_clips(&["a.y4m"]);
    scratch.run("-f a.y4m -x O/flow_x -y O/flow_y -i O/img -o zip -b 2.5").succeeds();
    for (input, out) in [("O", "o.png"), ("O/flow_x.zip", "x.png"), ("O/flow_y.zip", "y.png")] {
        scratch.run(&format!("show {input} -b 2.5 -o {out}")).succeeds().says("3 pairs");
    }
    assert!(scratch.read("x.png") == scratch.read("y.png"));
    scratch.run("show O -b 0 -o o.png").exits(2).says("the bound must");
}

fn each_old_name_has_its_defaults() {
    let scratch = linked();
    let run = |line: &str| Outcome::wait(start(&scratch, line)).succeeds();
    assert!(run("denseFlow_gpu -h").stdout.contains("--xFlowFile"));
    for (name, files) in [
        ("extract_gpu", &["i.zip", "x.zip", "y.zip"][..]),
        ("extract_cpu", &["i.zip", "x.zip", "y.zip"]),
        ("extract_warp_gpu", &["x.zip", "y.zip"]),
    ] {
        run(&format!("{name} -f V -x {name}/x -y {name}/y -i {name}/i"));
        assert_eq!(scratch.names(name), files);
    }
    // The whole picture pans, which is the camera's motion.
    let mut warped =
        denseflow::read_flow(&scratch.path("extract_warp_gpu/x.zip"), Some(15.0)).unwrap();
    assert!(warped.get(0).unwrap().u[(48, 32)].abs() < 0.2);

    run("extract_cpu -f V -x c/x -y c/y -i c/i").says("farneback on cpu").never_says("NVIDIA");
    let params =
        "scale_step=0.702 window=gaussian window_size=10 iterations=2 poly_radius=7 poly_sigma=1.5";
    let params = params.replace(' ', " --param ");
    run(&format!("extract_gpu -f V -x g/x -y g/y -i g/i --device cpu --param {params}"));
    scratch.assert_same_trees("c", "g");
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

fn a_series_is_replaced_whole_and_other_files_stay() {
    let scratch = Scratch::with_clips(&["a.y4m"]);
    let line = "-f a.y4m -x o/x -y o/y -i o/i";
    ["x_00004", "x_00007", "y_00000"]
        .iter()
        .for_each(|old| scratch.write(format!("o/{old}.jpg"), "old"));
    scratch.run(&format!("{line} --strict")).succeeds();
    assert_eq!(scratch.names("o"), numbered(&["i", "x", "y"], 3));

    scratch.write("o/i_20240101.jpg", "a photo");
    scratch.run(&format!("{line} --strict")).exits(1).says("o/i_20240101.jpg");
    scratch.run(line).succeeds().says("o/i_20240101.jpg is named like this video's files");
    assert_eq!(scratch.read("o/i_20240101.jpg"), b"a photo");
}
