//! Lists as data sets ship them, and as editors and spreadsheets save them.

use crate::scratch::Scratch;

crate::trials![
    every_form_of_list_gives_the_same_videos,
    windows_1252_is_not_taken_for_another_code_page,
    a_list_that_cannot_be_decoded_is_refused,
    kinetics_tables_name_their_files_in_parts,
    paths_are_tried_here_then_beside_the_list,
    a_path_outside_gets_its_stem_as_its_name,
    trouble_is_reported_with_its_line,
    lists_above_the_limits_are_refused,
];

/// The names that a dry run finds in a list with these bytes.
#[track_caller]
fn names(scratch: &Scratch, list: impl AsRef<[u8]>, options: &str) -> Vec<String> {
    scratch.write("list.txt", list);
    let line = format!("extract list.txt -o out --dry-run --threads 1 {options}");
    let plan = scratch.run(&line).succeeds().stdout;
    plan.lines().map(|line| line.split_once('\t').unwrap().1.into()).collect()
}

fn utf16(text: &str, to_bytes: fn(u16) -> [u8; 2]) -> Vec<u8> {
    text.encode_utf16().flat_map(to_bytes).collect()
}

fn every_form_of_list_gives_the_same_videos() {
    let scratch = Scratch::with_clips(&["air drumming/é 1.mp4", "#20_a;b&c.avi", "-x/v.avi"]);
    let windows = "\u{feff}air drumming\\é 1.mp4\r\n\r\n#20_a;b&c.avi\r\n-x\\v.avi";
    let texts = [
        "air drumming/é 1.mp4\n#20_a;b&c.avi\n-x/v.avi\n",
        "air drumming/é 1.mp4 11\r\n#20_a;b&c.avi 1 \r\n-x/v.avi 3 4\r\n",
        "# train\n\"air drumming/é 1.mp4\" 3\n'#20_a;b&c.avi'\n  ./-x/v.avi\tplaying drums\n",
        "air drumming/é 1.mp4\n#20_a;b&c.avi\nair drumming/é 1.mp4 5\n-x/v.avi\n./-x/v.avi\n",
        "label,path\n1,air drumming/é 1.mp4\n2,#20_a;b&c.avi\n,\n3,-x/v.avi\n",
        "My clips;\n;\nPath;Label\nair drumming/é 1.mp4;a\n\"#20_a;b&c.avi\";b\n-x/v.avi;c",
        "id\tFile Name\n0\tair drumming/é 1.mp4\n1\t#20_a;b&c.avi\n2\t-x/v.avi\n",
        "sep=,\rvideo\rair drumming/é 1.mp4\r#20_a;b&c.avi\r-x/v.avi\r",
        "air drumming/e\u{301} 1.mp4\n#20_a;b&c.avi\n-x/v.avi\n",
        "0,\"air drumming/é 1.mp4\",\"a, b\"\n1;\"#20_a;b&c.avi\"\n2|-x/v.avi|c\n",
        windows,
    ];
    let encoded = [
        utf16(windows, u16::to_le_bytes),
        utf16(windows, u16::to_be_bytes),
        b"air drumming/\xe9 1.mp4\r\n#20_a;b&c.avi\r\n-x/v.avi\r\n".to_vec(),
    ];
    for list in texts.map(Vec::from).into_iter().chain(encoded) {
        let expected = ["air drumming/é 1", "#20_a;b&c", "-x/v"];
        assert_eq!(names(&scratch, &list, ""), expected, "{}", String::from_utf8_lossy(&list));
    }
    scratch.extract("list.txt -o out").counts(3, 0, 0);
}

fn windows_1252_is_not_taken_for_another_code_page() {
    for name in ["è", "crème brûlée", "Ærø på ø", "año", "São João", "Größe", "£5 – it’s", "Œ½µ"]
    {
        let scratch = Scratch::with_clips(&[&format!("{name}.mp4")]);
        let list = encoding_rs::WINDOWS_1252.encode(&format!("{name}.mp4\r\n")).0.into_owned();
        assert_eq!(names(&scratch, list, ""), [name]);
    }
}

fn a_list_that_cannot_be_decoded_is_refused() {
    let scratch = Scratch::with_clips(&["a.mp4"]);
    let cut = &utf16("\u{feff}a.mp4\n", u16::to_le_bytes)[..13];
    for list in [cut, b"\xef\xbb\xbfa.mp4\n\xe9.mp4\n", &utf16("a.mp4\n", u16::to_le_bytes)] {
        scratch.write("list.txt", list);
        let outcome = scratch.extract("list.txt -o out").exits(2);
        outcome.says("list.txt: it cannot be decoded as text. Save it as UTF-8");
    }
}

fn kinetics_tables_name_their_files_in_parts() {
    let files = ["k/air drumming/-ab_000001_000011.mp4", "k/cd_000120_000130.mp4"];
    let table = "label,youtube_id,time_start,time_end,split\n\
        air drumming,-ab,1,11,train\n\"sorting, by hand\",cd,120.0,1.3E+02,train\n";
    let expected = ["air drumming/-ab_000001_000011", "cd_000120_000130"];
    assert_eq!(names(&Scratch::with_clips(&files), table, "--root k"), expected);
}

fn paths_are_tried_here_then_beside_the_list() {
    let scratch = Scratch::with_clips(&["a.mp4", "set/a.mp4", "set/b.mp4", "root/b.mp4"]);
    scratch.write("set/list.txt", "a.mp4\nb.mp4\n");
    let line = "extract set/list.txt -o out --dry-run --threads 1";
    assert_eq!(scratch.run(line).succeeds().stdout, "a.mp4\ta\nset/b.mp4\tb\n");
    let rooted = scratch.run_with(line, "--root=root").exits(1).says("under root; line 1");
    assert_eq!(rooted.stdout, "root/b.mp4\tb\n");
}

fn a_path_outside_gets_its_stem_as_its_name() {
    let scratch = Scratch::with_clips(&["data/class/a.mp4", "other/b.mp4"]);
    let list = format!("{}\ndata/../other/b.mp4\n", scratch.path("data/class/a.mp4").display());
    assert_eq!(names(&scratch, list, ""), ["a", "b"]);
    let list = format!("{}\n../other/b.mp4\n", scratch.path("data/class/a.mp4").display());
    assert_eq!(names(&scratch, list, "--root data"), ["class/a", "b"]);
}

fn trouble_is_reported_with_its_line() {
    let scratch = Scratch::with_clips(&["a.mp4", "b.mp4"]);
    for (list, status, message) in [
        ("a.mp4\n\ngone.mp4 3\n", 1, "cannot read gone.mp4: No such file"),
        ("a.mp4\n\ngone.mp4 3\n", 1, "line 3 of list.txt"),
        ("a.mp4\na.mp4 b.mp4\n", 2, "line 2 could mean a.mp4 or b.mp4"),
        ("path,label\na.mp4,1\n\"b.mp4,2\nc.mp4,3\n", 2, "line 3 opens a quote"),
        ("\r\n \r\n", 2, "it names no videos"),
        ("PK\x03\x04\0\0\0\0 a spreadsheet", 2, "a spreadsheet as CSV"),
    ] {
        scratch.write("list.txt", list);
        scratch.extract("list.txt -o out").exits(status).says(message);
    }
}

fn lists_above_the_limits_are_refused() {
    let scratch = Scratch::new();
    scratch.write("wide.txt", "a".repeat(70_000));
    scratch.write("long.txt", "\n".repeat(10_000_001));
    std::fs::File::create(scratch.path("huge.txt")).unwrap().set_len(2 << 30).unwrap();
    for (list, limit) in [("wide", "65536 bytes"), ("long", "10000000 lines"), ("huge", "1 GiB")] {
        scratch.extract(&format!("{list}.txt -o out")).exits(2).says(limit);
    }
}
