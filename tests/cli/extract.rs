//! `extract` and its options for frames and for reporting.

use denseflow::flow::Size;

use crate::clips::{Clip, difference, median, motion, read_grey};
use crate::scratch::{Scratch, numbered};

crate::trials![
    the_sample_gives_its_known_grey_levels,
    no_pair_is_lost_repeated_or_out_of_order,
    bytes_do_not_depend_on_threads_memory_or_company,
    step_and_stride_choose_the_pairs,
    rgb_writes_the_later_frame_and_no_flow_every_frame,
    resizing_scales_the_motion,
    the_summary_and_the_report_count_everything,
    a_dry_run_writes_nothing,
    three_shards_equal_one_run,
    auto_says_why_it_uses_the_cpu: NoGpu,
];

fn the_sample_gives_its_known_grey_levels() {
    let scratch = Scratch::new();
    scratch.sample("pan.avi");
    for (options, levels) in [("", [140, 121]), ("-a farneback", [140, 121]), ("-b 5", [178, 102])]
    {
        scratch
            .run(&format!("extract pan.avi -o out --replace {options}"))
            .succeeds()
            .says("5 pairs");
        assert_eq!(scratch.names("out/pan"), numbered(&["flow_x", "flow_y"], 5));
        let found =
            ["x", "y"].map(|a| median(&scratch.path(format!("out/pan/flow_{a}_00003.jpg"))));
        assert!(found[0].abs_diff(levels[0]) <= 1 && found[1] == levels[1], "{options}: {found:?}");
    }
}

/// Runs hold 16 pairs, and batches 2, 8 or 64.
pub const LENGTHS: [usize; 18] =
    [2, 3, 4, 8, 9, 10, 16, 17, 18, 33, 64, 65, 66, 129, 511, 512, 513, 1025];

pub fn check_lengths(options: &str) {
    let scratch = Scratch::new();
    let clips = LENGTHS.map(|frames| Clip::wandering(frames, frames as u64));
    for (clip, frames) in clips.iter().zip(LENGTHS) {
        scratch.clip(format!("in/{frames}.y4m"), clip);
    }
    scratch.extract(&format!("in -o out {options}")).counts(LENGTHS.len(), 0, 0);
    for (clip, frames) in clips.iter().zip(LENGTHS) {
        clip.assert_every_pair(&scratch, &format!("out/{frames}"));
    }
}

fn no_pair_is_lost_repeated_or_out_of_order() {
    check_lengths("--threads 5");
}

fn bytes_do_not_depend_on_threads_memory_or_company() {
    let scratch = Scratch::new();
    for (index, side) in [40, 57, 40, 33, 57].into_iter().enumerate() {
        let clip = Clip { size: Size::new(side, 36), ..Clip::wandering(7 + 5 * index, 1) };
        scratch.clip(format!("in/{index}.y4m"), &clip);
    }
    for algorithm in ["tvl1", "farneback"] {
        scratch.extract(&format!("in -o one --replace -a {algorithm} --threads 1")).counts(5, 0, 0);
        scratch
            .extract(&format!("in -o many --replace -a {algorithm} --threads 7"))
            .counts(5, 0, 0);
        scratch
            .extract(&format!("in -o low --replace -a {algorithm} --threads 4 --memory 1M"))
            .succeeds();
        scratch.extract(&format!("in/3.y4m -o alone --replace -a {algorithm}")).counts(1, 0, 0);
        scratch.assert_same_trees("one", "many");
        scratch.assert_same_trees("one", "low");
        scratch.assert_same_trees("one/3", "alone/3");
    }
}

fn step_and_stride_choose_the_pairs() {
    let (scratch, clip) = (Scratch::new(), Clip::wandering(9, 3));
    scratch.clip("a.y4m", &clip);
    for (options, pairs) in [
        ("--step 6", vec![(0, 6), (1, 7), (2, 8)]),
        ("--stride 3", vec![(0, 1), (3, 4), (6, 7)]),
        ("--step 4 --stride 4", vec![(0, 4), (4, 8)]),
        ("--step -3 --stride 2", vec![(3, 0), (5, 2), (7, 4)]),
        ("--fps 50 --step 2 --stride 6", vec![(0, 1), (3, 4), (6, 7)]),
    ] {
        scratch.extract(&format!("a.y4m -o out --replace {options}")).counts(1, 0, 0);
        clip.assert_flow(&scratch, "out/a", pairs);
    }
    scratch
        .extract("a.y4m -o out --replace --step 9")
        .counts(0, 0, 1)
        .says("9 frames, and a pair needs 10");
}

fn rgb_writes_the_later_frame_and_no_flow_every_frame() {
    let (scratch, clip) = (Scratch::new(), Clip::panning(4, Size::new(48, 40)));
    scratch.clip("a.y4m", &clip);
    for (option, prefixes, first) in
        [("--rgb", &["flow_x", "flow_y", "img"][..], 1), ("--no-flow", &["img"], 0)]
    {
        let _ = std::fs::remove_dir_all(scratch.path("out"));
        scratch.extract(&format!("a.y4m -o out {option}")).counts(1, 0, 0);
        assert_eq!(scratch.names("out/a"), numbered(prefixes, 4 - first));
        for (frame, number) in (first..4).zip(1..) {
            let image = read_grey(&scratch.path(format!("out/a/img_{number:05}.jpg")));
            assert!(difference(&image, &clip.frame(frame)) < 2.0, "{option}, frame {frame}");
        }
    }
}

fn resizing_scales_the_motion() {
    let scratch = Scratch::new();
    scratch.sample("pan.avi");
    for (option, size, expected) in [
        ("--size 48x128", Size::new(48, 128), [1, -2]),
        ("--short-side 128", Size::new(192, 128), [4, -2]),
        ("--short-side 51", Size::new(77, 51), [2, -1]),
    ] {
        scratch.extract(&format!("pan.avi -o out --replace --rgb {option}")).counts(1, 0, 0);
        for file in ["flow_x_00001.jpg", "img_00005.jpg"] {
            assert_eq!(read_grey(&scratch.path("out/pan").join(file)).size(), size);
        }
        assert_eq!(motion(&scratch.path("out/pan"), 2, 20.0).map(|m| m.round() as i32), expected);
    }
}

fn the_summary_and_the_report_count_everything() {
    let scratch = Scratch::with_clips(&["in/a.y4m"]);
    scratch.extract("in -o out").counts(1, 0, 0);
    scratch.clip("in/b.y4m", &Clip::wandering(6, 0));
    scratch.write("in/c.mp4", "");
    let outcome = (scratch.extract("in -o out -v --report out/report.jsonl").counts(1, 1, 1))
        .says("3 videos (1 done, 1 skipped, 1 failed), 5 pairs, farneback on cpu")
        .says("the limit is ");
    let summary = outcome.json();
    assert_eq!((&summary["videos"], &summary["pairs"]), (&3.into(), &5.into()));
    assert!(summary["seconds"].as_f64().unwrap() > 0.0);
    assert!(summary["device"].as_str().unwrap().starts_with("cpu"));

    let report = scratch.report("out/report.jsonl");
    for (name, status, frames) in [("a", "skipped", 4), ("b", "done", 6), ("c", "failed", 0)] {
        assert_eq!(report[name]["status"], status);
        assert_eq!(report[name]["frames"], frames);
    }
    assert_eq!(report["c"]["error"], "cannot read in/c.mp4: it is empty");
}

fn a_dry_run_writes_nothing() {
    let scratch = Scratch::with_clips(&["in/a.y4m", "in/deep/b.y4m"]);
    let plan = || scratch.run("extract in -o out -a farneback --dry-run").succeeds().stdout;
    assert_eq!(plan().lines().count(), 2);
    assert!(!scratch.has("out"));
    scratch.extract("in/a.y4m -o out").counts(1, 0, 0);
    let before = scratch.tree("out");
    assert_eq!(plan(), "in/deep/b.y4m\tdeep/b\n");
    assert!(scratch.tree("out") == before);
}

fn three_shards_equal_one_run() {
    let names: Vec<_> = (0..20).map(|n| format!("in/{}/{n}.y4m", n % 3)).collect();
    let scratch = Scratch::with_clips(&names.iter().map(String::as_str).collect::<Vec<_>>());
    scratch.extract("in -o whole").counts(20, 0, 0);
    let shares = [0, 1, 2].map(|shard| {
        let summary = scratch.extract(&format!("in -o parts --shard {shard}/3")).succeeds().json();
        assert_eq!(summary["skipped"], 0);
        summary["done"].as_u64().unwrap()
    });
    assert!(shares.iter().all(|&share| share > 0), "{shares:?}");
    scratch.assert_same_trees("whole", "parts");
}

fn auto_says_why_it_uses_the_cpu() {
    let scratch = Scratch::with_clips(&["a.y4m"]);
    scratch.run("extract a.y4m -o out").succeeds().says("using the CPU, because").says("NVIDIA");
    scratch.extract("a.y4m -o cpu").succeeds().never_says("NVIDIA");
}
