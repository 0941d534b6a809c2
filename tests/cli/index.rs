//! `index`, and where its labels come from.

use crate::clips::Clip;
use crate::scratch::Scratch;

crate::trials![
    index_numbers_the_class_folders,
    index_takes_labels_and_order_from_a_list,
    a_class_has_one_number_in_every_split_or_classes_are_asked_for,
    class_folders_that_are_numbers_keep_them,
    counts_times_and_unknown_columns_never_pass_for_labels,
    a_row_is_answered_only_by_its_own_video,
    no_name_breaks_a_row,
    a_list_without_labels_must_agree_with_the_list_beside_it,
    the_class_among_nested_folders_is_not_guessed,
    a_series_at_another_rate_does_not_change_the_count,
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
    let words = index("path,label\nrun/b.y4m,slow\nrun/c.y4m,fast\nwalk/a.y4m,slow\n");
    assert_eq!(words.succeeds().stdout, "run/b 3 1\nrun/c 5 0\nwalk/a 3 1\n");
    let partial = index("walk/a.y4m\nrun/d.y4m\n").exits(1).says("run/d.y4m (line 2)");
    assert_eq!(partial.stdout, "walk/a 3 1\n");
    assert_eq!(
        index("walk/a.y4m 5\nwalk/a.y4m 6\nwalk/a.y4m 5\n").succeeds().stdout,
        "walk/a 3 5 6\n"
    );
    assert_eq!(
        index("walk/a.y4m 5 6\nrun/b.y4m 1\n").succeeds().stdout,
        "walk/a 3 5 6\nrun/b 3 1\n"
    );
}

fn a_class_has_one_number_in_every_split_or_classes_are_asked_for() {
    let scratch = classes();
    scratch.write("in/jump/x.y4m", "junk");
    scratch.extract("in -o out").counts(0, 3, 1);
    let index = |list: &str| {
        scratch.write("list.txt", list);
        scratch.run("index out --list list.txt")
    };
    assert!(
        scratch
            .run("index out")
            .exits(1)
            .says("jump/x has failed")
            .stdout
            .ends_with("walk/a 3 2\n")
    );
    for list in ["walk/a.y4m\n", "walk/a.y4m walk\n", "walk/a.y4m,test\n"] {
        assert_eq!(index(list).succeeds().stdout, "walk/a 3 2\n");
    }
    for list in ["walk/a.y4m slow\n", "walk/a.y4m\nswim/d.y4m\n"] {
        assert_eq!(index(list).exits(2).says("--classes").stdout, "");
    }

    let paths =
        ["in/walk/a.y4m", "in/run/b.y4m"].map(|path| scratch.path(path).display().to_string());
    scratch.write("absolute.txt", paths.join("\n"));
    scratch.extract("absolute.txt -o flat").counts(2, 0, 0);
    scratch.run("index flat").exits(2).says("no class folder");
    scratch.write("names.txt", "walk\nrun\n");
    assert_eq!(scratch.run("index flat --classes names.txt").succeeds().stdout, "a 3 0\nb 3 1\n");
}

fn class_folders_that_are_numbers_keep_them() {
    let scratch = Scratch::with_clips(&["in/10/a.y4m", "in/2/b.y4m"]);
    scratch.extract("in -o out").counts(2, 0, 0);
    assert_eq!(scratch.run("index out").succeeds().stdout, "10/a 3 10\n2/b 3 2\n");
}

fn counts_times_and_unknown_columns_never_pass_for_labels() {
    let scratch = classes();
    for (list, cause) in [
        ("walk/a 3\nrun/c 5\n", "frame count"),
        ("walk/a 90 5\nrun/c 70 6\n", "frame count"),
        ("walk/a.y4m 0 10 5\nrun/c.y4m 4 14 6\n", "or times"),
        ("walk/a.y4m 0:01\nrun/b.y4m 0:02\nrun/c.y4m 0:03\n", "(line 1) has the label"),
        ("0,walk/a.y4m,120,5\n1,run/b.y4m,80,6\n", "(line 1) has the label"),
        ("path,target_fps\nwalk/a.y4m,5\n", "which column"),
        ("path,num_labels\nwalk/a.y4m,5\n", "which column"),
        ("path,label\nwalk/a.y4m,1,2\nrun/b.y4m,1\nrun/c.y4m,1\n", "(line 2) has the label"),
        ("walk/a.y4m,cat,x\nrun/b.y4m,cat,y\n", "(line 1) has the label"),
        ("path,gesture\nwalk/a.y4m,5\n", "which column"),
        ("path,verb_class,noun_class\nwalk/a.y4m,5,6\n", "which column"),
    ] {
        scratch.write("list.txt", list);
        assert_eq!(scratch.run("index out --list list.txt").exits(2).says(cause).stdout, "");
    }
}

fn a_row_is_answered_only_by_its_own_video() {
    let scratch = Scratch::with_clips(&["train/walk/1.y4m", "train/run/1.y4m", "val/walk/1.y4m"]);
    scratch.extract("train -o out").counts(2, 0, 0);
    let index = |list: &str| {
        scratch.write("list.txt", list);
        scratch.run("index out --list list.txt")
    };
    for list in ["val/walk/1.y4m 5\n", "/elsewhere/test/walk/1.y4m 5\n"] {
        assert_eq!(index(list).exits(1).says("another video of that name").stdout, "");
    }
    index("1.y4m 5\n").exits(2).says("could mean run/1 or walk/1");
    std::fs::rename(scratch.path("train"), scratch.path("moved")).unwrap();
    for list in ["moved/walk/1.y4m 5\n", "/elsewhere/train/walk/1.y4m 5\n", "walk/1.y4m 5\n"] {
        assert_eq!(index(list).succeeds().stdout, "walk/1 3 5\n");
    }
}

fn a_list_without_labels_must_agree_with_the_list_beside_it() {
    let scratch = classes();
    scratch.write("lists/test.txt", "walk/a.y4m\n");
    scratch.write("lists/train.txt", "run/b.y4m 1\nwalk/a.y4m 2\n");
    scratch.run("index out --list lists/test.txt").exits(2).says("train.txt").says("--classes");
    scratch.write("lists/train.txt", "run/b.y4m 0\nwalk/a.y4m 1\n");
    assert_eq!(scratch.run("index out --list lists/test.txt").succeeds().stdout, "walk/a 3 1\n");
}

fn the_class_among_nested_folders_is_not_guessed() {
    let scratch = Scratch::with_clips(&["in/jump/s1/a.y4m", "in/run/s1/b.y4m"]);
    scratch.extract("in -o out").counts(2, 0, 0);
    scratch.run("index out").exits(2).says("--classes");
    scratch.write("names.txt", "run\njump\n");
    let index = scratch.run("index out --classes names.txt").succeeds();
    assert_eq!(index.stdout, "jump/s1/a 3 1\nrun/s1/b 3 0\n");

    let scratch = Scratch::with_clips(&["in/train_256/run/a.y4m", "in/val_256/run/b.y4m"]);
    scratch.extract("in -o out").counts(2, 0, 0);
    assert_eq!(
        scratch.run("index out").succeeds().stdout,
        "train_256/run/a 3 0\nval_256/run/b 3 0\n"
    );
}

fn a_series_at_another_rate_does_not_change_the_count() {
    let scratch = classes();
    scratch.extract("in -o out --stride 2 --name {name}/s2_{kind}_{n:05}").counts(3, 0, 0);
    assert_eq!(scratch.run("index out").succeeds().stdout, "run/b 3 0\nrun/c 5 0\nwalk/a 3 1\n");
}

fn no_name_breaks_a_row() {
    let scratch = Scratch::with_clips(&[
        "in/c/new\nline.y4m",
        "in/c/\x1b[31m.y4m",
        "in/c/clip 2.y4m",
        "in/c/a b.y4m",
    ]);
    scratch.extract("in -o out").counts(4, 0, 0);
    let index =
        scratch.run("index out").exits(1).says(r"new\nline").says("clip 2").never_says("\x1b");
    assert_eq!(index.says("split each row from its right end").stdout, "c/a b 3 0\n");
}

fn whole_numbers_are_kept_however_they_are_written() {
    let scratch = classes();
    for list in [
        "path,label\nwalk/a.y4m,5.0\nrun/b.y4m,17.0\n",
        "walk/a.y4m,5,train\nrun/b.y4m,17,val\n",
        "walk/a.y4m\ttrain\t5\nrun/b.y4m\ttest\t17\n",
        "walk/a.y4m 5 train\nrun/b.y4m 17 train\n",
        "path,activity\nwalk/a.y4m,5\nrun/b.y4m,17\n",
        "5,walk/a.y4m,train\n17,run/b.y4m,val\n",
        "walk/a 3 5\nrun/b 4 17\n",
        "path,label,label_id\nwalk/a.y4m,walk,5\nrun/b.y4m,run,17\n",
        "path frames label\nwalk/a.y4m 90 5\nrun/b.y4m 70 17\n",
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
    assert_eq!(all.stdout, "run/b 3 1\nrun/c 5 1\nwalk/a 3 2\n");
    for list in ["walk/a.y4m\n", "walk/a.y4m 3\n", "walk/a.y4m walk\n"] {
        assert_eq!(index(list, "ucf.txt").succeeds().stdout, "walk/a 3 2\n");
    }
    assert_eq!(index("walk/a.y4m air_drumming\n", "names.txt").succeeds().stdout, "walk/a 3 1\n");
    index("walk/a.y4m 3\n", "names.txt").exits(2).says("(line 1) has the label 3");
    index("walk/a.y4m 2\n", "ucf.txt").exits(2).says("--classes gives \"walk\" another");
    index("walk/a.y4m swim\n", "names.txt").exits(2).says("\"swim\", which --classes lacks");
    scratch.write("twice.txt", "run\nwalk\nrun\n");
    index("walk/a.y4m\n", "twice.txt").exits(2).says("line 3 repeats");
}
