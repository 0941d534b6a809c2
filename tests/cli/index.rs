//! `index`, and where its labels come from.

use crate::clips::Clip;
use crate::scratch::Scratch;

crate::trials![
    index_numbers_the_class_folders,
    index_takes_labels_and_order_from_a_list,
    whole_numbers_are_kept_however_they_are_written,
    mixed_or_missing_labels_are_refused_by_their_line,
    a_class_file_fixes_the_numbers,
];

fn classes() -> Scratch {
    let scratch = Scratch::with_clips(&["in/walk/a.y4m", "in/run/b.y4m"]);
    scratch.clip("in/run/c.y4m", &Clip::wandering(6, 0));
    scratch.extract("in -o out").counts(3, 0, 0);
    scratch
}

fn index_numbers_the_class_folders() {
    assert_eq!(classes().run("index out").succeeds().stdout, "run/b 3 0\nrun/c 5 0\nwalk/a 3 1\n");
}

fn index_takes_labels_and_order_from_a_list() {
    let scratch = classes();
    let index = |list: &str| {
        scratch.write("list.txt", list);
        scratch.run("index out --list list.txt")
    };
    assert_eq!(index("walk/a.y4m 7\r\nc.y4m 12\r\n").succeeds().stdout, "walk/a 3 7\nrun/c 5 12\n");
    let words = index("path,label\nrun/b.y4m,slow\nrun/c.y4m,fast\n");
    assert_eq!(words.succeeds().stdout, "run/b 3 1\nrun/c 5 0\n");
    let partial = index("walk/a.y4m\nswim/d.y4m\n").exits(1).says("swim/d.y4m (line 2)");
    assert_eq!(partial.stdout, "walk/a 3 2\n");
}

fn whole_numbers_are_kept_however_they_are_written() {
    let scratch = classes();
    for list in [
        "path,label\nwalk/a.y4m,5.0\nrun/b.y4m,17.0\n",
        "walk/a.y4m,5,train\nrun/b.y4m,17,val\n",
        "walk/a.y4m\ttrain\t5\nrun/b.y4m\ttest\t17\n",
        "walk/a.y4m 5 train\nrun/b.y4m 17 train\n",
        "video_path,class_idx\nwalk/a.y4m,5\nrun/b.y4m,17\n",
        "video,frames,gt_label\nwalk/a.y4m,4,5\nrun/b.y4m,4,17\n",
    ] {
        scratch.write("list.csv", list);
        let index = scratch.run("index out --list list.csv").succeeds().never_says("note");
        assert_eq!(index.stdout, "walk/a 3 5\nrun/b 3 17\n", "{list}");
    }
}

fn mixed_or_missing_labels_are_refused_by_their_line() {
    let scratch = classes();
    for (labels, line) in [
        (["5", "", "7"], 2),
        (["5", "6", "n/a"], 3),
        (["walk", "NaN", "run"], 2),
        (["5", "run", "7"], 2),
        (["walk", "6", "run"], 2),
        (["5", "6", "7.5"], 3),
        (["5 walk", "6 run", "6 run"], 1),
        (["4,5", "4,6", "6,6"], 1),
    ] {
        let [a, b, c] = labels;
        scratch.write("list.txt", format!("walk/a.y4m,{a}\nrun/b.y4m,{b}\nrun/c.y4m,{c}\n"));
        let refusal = scratch.run("index out --list list.txt").exits(2);
        assert_eq!(refusal.says(&format!("(line {line})")).stdout, "", "{labels:?}");
    }
}

fn a_class_file_fixes_the_numbers() {
    let scratch = classes();
    scratch.run("index out").succeeds().says("2 class folders").says("--classes");
    scratch.write("ucf.txt", "1 jump\r\n2 run\r\n3 walk\r\n");
    scratch.write("names.txt", "walk\nair drumming\nrun\n");
    let index = |list: &str, classes: &str| {
        scratch.write("list.txt", list);
        scratch.run(&format!("index out --list list.txt --classes {classes}"))
    };
    let all = scratch.run("index out --classes ucf.txt").succeeds().never_says("note");
    assert_eq!(all.stdout, "run/b 3 2\nrun/c 5 2\nwalk/a 3 3\n");
    for list in ["walk/a.y4m\n", "walk/a.y4m 3\n", "walk/a.y4m walk\n"] {
        assert_eq!(index(list, "ucf.txt").succeeds().stdout, "walk/a 3 3\n");
    }
    assert_eq!(index("walk/a.y4m air_drumming\n", "names.txt").succeeds().stdout, "walk/a 3 1\n");
    index("walk/a.y4m 3\n", "names.txt").exits(2).says("(line 1) has the label 3");
    index("walk/a.y4m swim\n", "names.txt").exits(2).says("\"swim\", which --classes lacks");
    scratch.write("twice.txt", "run\nwalk\nrun\n");
    index("walk/a.y4m\n", "twice.txt").exits(2).says("line 3 repeats");
}
