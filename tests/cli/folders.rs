//! Folders of videos, and folders of images.

use std::os::unix::fs::symlink;

use denseflow::flow::Size;

use crate::clips::Clip;
use crate::scratch::Scratch;

crate::trials![
    videos_are_found_at_any_depth_and_nothing_else,
    a_video_and_a_folder_may_share_a_name,
    finding_nothing_says_what_was_looked_for,
    images_sort_naturally_and_may_be_of_any_type,
    a_bad_image_fails_its_video_by_name,
    flow_may_be_written_beside_its_images,
];

fn videos_are_found_at_any_depth_and_nothing_else() {
    let scratch =
        Scratch::with_clips(&["in/a.Y4M", "in/x/y/b.MP4", "in/out/c.mp4", "in/.git/d.mp4"]);
    for other in ["in/._a.mp4", "in/.DS_Store", "in/labels.txt", "in/x/cover.jpg"] {
        scratch.write(other, "no video");
    }
    symlink("..", scratch.path("in/x/up")).unwrap();
    scratch.extract("in -o in/out --report report").counts(2, 0, 0);
    assert_eq!(scratch.report("report").into_keys().collect::<Vec<_>>(), ["a", "x/y/b"]);
}

fn a_video_and_a_folder_may_share_a_name() {
    let scratch = Scratch::with_clips(&["in/a.y4m", "in/a/b.y4m"]);
    for options in ["", "-b 9 --replace"] {
        scratch.extract(&format!("in -o out {options}")).counts(2, 0, 0);
        scratch.run("verify out").succeeds().says("2 videos complete, 12 files");
    }
}

fn finding_nothing_says_what_was_looked_for() {
    let scratch = Scratch::with_clips(&["videos/a.mp4"]);
    scratch.write("images/1.jpg", "");
    scratch.extract("images -o out").exits(2).says("mp4").says("--images");
    scratch.extract("videos -o out --images").exits(2).says("jpg jpeg png bmp");
}

fn write_images(scratch: &Scratch, folder: &str, clip: &Clip) {
    for index in 0..clip.offsets.len() {
        let extension = ["png", "JPG", "bmp"][index % 3];
        scratch.write(format!("{folder}/f{index}.{extension}"), clip.image(index, extension));
    }
}

fn images_sort_naturally_and_may_be_of_any_type() {
    let (scratch, clip) = (Scratch::new(), Clip::wandering(12, 4));
    write_images(&scratch, "in/class/v.1", &clip);
    write_images(&scratch, "in/other", &Clip::wandering(2, 0));
    scratch.write("in/other/._f0.png", "");
    scratch.extract("in -o out --images").counts(2, 0, 0);
    clip.assert_every_pair(&scratch, "out/class/v.1");
    scratch.extract("in/class/v.1/ -o one --images").counts(1, 0, 0);
    scratch.assert_same_trees("out/class/v.1", "one/v.1");

    write_images(&scratch, "in/other", &Clip::wandering(3, 0));
    scratch.write("list.txt", "class/v.1 12 0\nother 3 1\n");
    scratch.extract("list.txt --root in -o out --images --replace").counts(1, 1, 0);
}

fn a_bad_image_fails_its_video_by_name() {
    let (scratch, clip) = (Scratch::new(), Clip::wandering(40, 0));
    for folder in ["good", "junk", "cut", "small"] {
        write_images(&scratch, &format!("in/{folder}"), &clip);
    }
    scratch.write("in/junk/f36.png", "junk");
    scratch.write("in/cut/f1.JPG", &clip.image(1, "jpg")[..700]);
    scratch.write("in/small/f3.png", Clip::panning(1, Size::new(9, 9)).image(0, "png"));
    (scratch.extract("in -o out --images").counts(1, 0, 3))
        .says("in/junk: f36.png: it is not a JPEG")
        .says("in/cut: f1.JPG: it is a JPEG that was cut short")
        .says("in/small: f3.png: it measures 9x9");
    assert_eq!(scratch.names("out"), [".denseflow", "good"]);
    scratch.run("verify out").exits(1).says("1 video complete, 3 problems");
}

fn flow_may_be_written_beside_its_images() {
    let (scratch, clip) = (Scratch::new(), Clip::wandering(4, 2));
    write_images(&scratch, "data/v", &clip);
    scratch.extract("data -o data --images").counts(1, 0, 0);
    scratch.extract("data -o data --images").counts(0, 1, 0);
    clip.assert_every_pair(&scratch, "data/v");

    // Frames written there would replace the input, or become part of it.
    let before = scratch.tree("data/v");
    scratch.extract("data -o data --images --rgb").counts(0, 0, 1).says("its own images");
    assert!(scratch.tree("data/v") == before);
}
