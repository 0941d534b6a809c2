//! The frames are the ones that the file means: its colours, levels, shape, stream and times.

use std::path::PathBuf;

use denseflow::flow::Size;
use image::{ImageBuffer, Luma};

use crate::clips::{Clip, difference, read_grey};
use crate::scratch::Scratch;

crate::trials![
    skipping_unwanted_pictures_changes_no_byte: Ffmpeg,
    tagged_matrices_and_ranges_give_the_colours_that_went_in: Ffmpeg,
    a_dark_full_range_video_has_its_motion: Ffmpeg,
    deep_grey_gets_one_range_for_the_whole_video: Ffmpeg,
    wide_pixels_stay_unless_the_shape_is_kept_in_a_resize: Ffmpeg,
    the_stream_is_the_one_that_ffmpeg_chooses: Ffmpeg,
    a_playlist_is_refused: Ffmpeg,
    videos_with_rarer_extensions_are_found: Ffmpeg,
    fps_picks_the_frames_that_ffmpeg_picks: Ffmpeg,
    images_named_by_times_or_even_steps_are_in_order,
    an_image_above_the_limit_is_refused_by_its_header,
    the_orientation_tag_of_a_png_is_followed,
];

fn panning(frames: usize) -> (Scratch, Clip) {
    let (scratch, clip) = (Scratch::new(), Clip::panning(frames, Size::new(96, 64)));
    scratch.clip("pan.y4m", &clip);
    (scratch, clip)
}

fn tagged_matrices_and_ranges_give_the_colours_that_went_in() {
    const BARS: [[u8; 3]; 4] = [[200, 30, 30], [30, 200, 30], [30, 30, 200], [8, 8, 8]];
    let scratch = Scratch::new();
    let bars = image::RgbImage::from_fn(64, 32, |x, _| BARS[x as usize / 16].into());
    bars.save(scratch.path("bars.png")).unwrap();
    for (matrix, tag) in [("bt601", "smpte170m"), ("bt709", "bt709"), ("bt2020", "bt2020nc")] {
        for (range, format) in [
            ("tv", "yuv420p -c:v ffv1"),
            ("pc", "yuv420p -c:v ffv1"),
            ("pc", "yuv444p10le -c:v ffv1"),
            ("tv", "yuv420p -c:v libvpx -qmin 0 -crf 4 -qmax 4 -b:v 5M"),
        ] {
            scratch.ffmpeg(&format!(
                "-i bars.png -vf scale=out_color_matrix={matrix}:out_range={range} \
                 -colorspace {tag} -color_range {range} -pix_fmt {format} v.mkv"
            ));
            scratch.extract("v.mkv -o out --no-flow --format png --force").counts(1, 0, 0);
            let found = image::open(scratch.path("out/v/img_00001.png")).unwrap().into_rgb8();
            for (bar, x) in BARS.into_iter().zip((8..).step_by(16)) {
                let found = found.get_pixel(x, 16).0;
                let is_near = bar.iter().zip(found).all(|(a, b)| a.abs_diff(b) <= 4);
                assert!(is_near, "{matrix} {range} {format}: {found:?} for {bar:?}");
            }
        }
    }
}

fn a_dark_full_range_video_has_its_motion() {
    let (scratch, clip) = panning(4);
    let dark = "lut=y=val/16,scale=out_range=pc -color_range pc -pix_fmt yuv420p";
    scratch.ffmpeg(&format!("-i pan.y4m -vf {dark} -c:v libvpx-vp9 -lossless 1 v.webm"));
    scratch.extract("v.webm -o out -a tvl1").counts(1, 0, 0);
    clip.assert_every_pair(&scratch, "out/v");
}

fn deep_grey_gets_one_range_for_the_whole_video() {
    let (scratch, clip) = panning(4);
    std::fs::create_dir(scratch.path("images")).unwrap();
    let frames = (0..4).map(|index| clip.frame(index));
    let samples: Vec<_> = frames.flat_map(|frame| frame.samples().to_vec()).collect();
    for (index, frame) in samples.chunks(96 * 64).enumerate() {
        let deep = frame.iter().map(|&grey| 7700 + u16::from(grey)).collect::<Vec<_>>();
        let image = ImageBuffer::<Luma<u16>, _>::from_raw(96, 64, deep).unwrap();
        image.save(scratch.path(format!("images/{index}.png"))).unwrap();
    }
    scratch.ffmpeg("-i images/%d.png -c:v ffv1 video.mkv");
    let used = [samples.iter().min(), samples.iter().max()].map(|end| 7700 + *end.unwrap() as u64);
    for (input, name) in [("images --images", "images"), ("video.mkv", "video")] {
        scratch.extract(&format!("{input} -o out --report report")).counts(1, 0, 0);
        clip.assert_every_pair(&scratch, &format!("out/{name}"));
        scratch.extract(&format!("{input} -o out --report report")).counts(0, 1, 0);
        assert_eq!(scratch.report("report")[name]["levels"], serde_json::json!(used));

        let line = format!("{input} -o set --no-flow --format png --levels 7700:7955");
        scratch.extract(&line).counts(1, 0, 0);
        assert!(read_grey(&scratch.path(format!("set/{name}/img_00001.png"))) == clip.frame(0));
    }
    scratch.extract("pan.y4m -o out --levels 9:9").exits(2).says("LOW:HIGH");
}

fn wide_pixels_stay_unless_the_shape_is_kept_in_a_resize() {
    let (scratch, _) = panning(2);
    scratch.ffmpeg("-i pan.y4m -vf setsar=2 -pix_fmt yuv420p v.mp4");
    for (options, width, height) in [("", 96, 64), ("--short-side 32", 96, 32)] {
        scratch.extract(&format!("v.mp4 -o out --force {options}")).counts(1, 0, 0);
        let size = read_grey(&scratch.path("out/v/flow_x_00001.jpg")).size();
        assert_eq!(size, Size::new(width, height));
    }
}

fn the_stream_is_the_one_that_ffmpeg_chooses() {
    let (scratch, clip) = panning(6);
    let both = "-f lavfi -i testsrc=d=0.1:s=48x32 -i pan.y4m -map 0 -map 1 -c:v mpeg4 -q:v 2";
    for file in ["a.mp4", "b.mkv"] {
        scratch.ffmpeg(&format!("{both} -disposition:v:0 0 -disposition:v:1 default {file}"));
    }
    scratch.ffmpeg("-f lavfi -i testsrc=s=320x240 -frames:v 1 cover.png");
    let cover = "-map 0 -map 1 -c copy -disposition:v:0 attached_pic";
    scratch.ffmpeg("-i pan.y4m -c:v mpeg4 -q:v 2 plain.mp4");
    scratch.ffmpeg(&format!("-i cover.png -i plain.mp4 {cover} c.mp4"));
    scratch.extract("a.mp4 b.mkv c.mp4 -o out --strict").counts(3, 0, 0);
    ["a", "b", "c"]
        .into_iter()
        .for_each(|name| clip.assert_every_pair(&scratch, &format!("out/{name}")));
}

fn a_playlist_is_refused() {
    let (scratch, _) = panning(6);
    scratch.ffmpeg("-i pan.y4m -c:v mpeg2video other.ts");
    let other = scratch.path("other.ts").display().to_string();
    let hls = "#EXTM3U\n#EXT-X-TARGETDURATION:1\n#EXT-X-MEDIA-SEQUENCE:0\n#EXTINF:0.2,";
    for text in [
        format!("{hls}\n{other}\n#EXT-X-ENDLIST\n"),
        format!("ffconcat version 1.0\nfile {other}\n"),
        "ffconcat version 1.0\nfile 3\n".into(),
    ] {
        scratch.write("v.mp4", text);
        for decoder in ["auto", "opencv"] {
            (scratch.extract(&format!("v.mp4 -o out --decoder {decoder}")).counts(0, 0, 1))
                .says("v.mp4: it is a playlist");
        }
    }
}

fn videos_with_rarer_extensions_are_found() {
    let (scratch, _) = panning(3);
    scratch.write("in/readme", "These are the videos.\n");
    for (name, format) in [("a.mod", "vob"), ("b.360", "mp4"), ("c.rec", "mpegts"), ("d", "avi")] {
        scratch.ffmpeg(&format!("-i pan.y4m -c:v mpeg2video -f {format} in/{name}"));
    }
    scratch.extract("in -o out").counts(4, 0, 0);
}

fn fps_picks_the_frames_that_ffmpeg_picks() {
    let (scratch, clip) = (Scratch::new(), Clip::panning(30, Size::new(48, 40)));
    scratch.clip("steady.y4m", &clip);
    // The gaps between frames grow from 40 to 120 ms after the tenth.
    let uneven = r"-vf setpts=N+2*max(N-10\,0) -fps_mode vfr";
    let h264 = "-c:v libx264 -crf 10 -pix_fmt yuv420p";
    let files = [
        ("uneven.mkv", format!("-i steady.y4m {uneven} -c:v ffv1")),
        ("reordered.mp4", format!("-i steady.y4m {uneven} {h264}")),
        ("mpeg4.avi", "-i steady.y4m -c:v mpeg4 -bf 2 -q:v 2".into()),
        ("h264.avi", format!("-i steady.y4m {h264}")),
        ("bare.h264", format!("-i steady.y4m {h264}")),
        ("offset.ts", format!("-i steady.y4m {h264} -output_ts_offset 7.31")),
        ("late.mp4", format!("-f lavfi -i sine=d=2 -itsoffset 0.53 -i steady.y4m {h264}")),
    ];
    files.iter().for_each(|(file, line)| scratch.ffmpeg(&format!("{line} {file}")));
    scratch.extract("uneven.mkv -o out --strict").counts(1, 0, 0);
    clip.assert_every_pair(&scratch, "out/uneven");

    for file in files.iter().map(|(file, _)| *file).chain(["steady.y4m"]) {
        for (fps, folder) in [("10", "slow"), ("30000/1001", "fast")] {
            let [ours, theirs] = ["ours", "theirs"].map(|who| format!("{who}-{folder}-{file}"));
            std::fs::create_dir(scratch.path(&theirs)).unwrap();
            let filter = format!("-vf fps={fps} -fps_mode passthrough");
            scratch.ffmpeg(&format!("-i {file} {filter} {theirs}/%05d.png"));
            scratch.extract(&format!("{file} -o {ours} --no-flow --fps {fps}")).counts(1, 0, 0);
            let ours = format!("{ours}/{}", file.split_once('.').unwrap().0);
            let [ours, theirs] = [ours, theirs].map(|folder| -> Vec<PathBuf> {
                scratch.names(&folder).iter().map(|name| scratch.path(&folder).join(name)).collect()
            });
            assert_eq!(ours.len(), theirs.len(), "{file} at {fps}");
            for (ours, theirs) in ours.iter().zip(theirs) {
                assert!(difference(&read_grey(ours), &read_grey(&theirs)) < 3.0, "{ours:?}");
            }
        }
    }
}

fn images_named_by_times_or_even_steps_are_in_order() {
    let (scratch, clip) = (Scratch::new(), Clip::wandering(5, 3));
    for (folder, stems) in [("times", "12 12.05 12.1 12.15 12.2"), ("steps", "1 6 11 16 21")] {
        for (index, stem) in stems.split(' ').enumerate() {
            scratch.write(format!("in/{folder}/{stem}.png"), clip.image(index, "png"));
        }
    }
    for name in ["left1", "left2", "right1", "right2"] {
        scratch.write(format!("in/stereo/{name}.png"), clip.image(0, "png"));
    }
    (scratch.extract("in --images -o out").counts(2, 0, 1))
        .says("several series of images, such as left1.png and right1.png");
    ["out/times", "out/steps"]
        .into_iter()
        .for_each(|folder| clip.assert_every_pair(&scratch, folder));
}

fn an_image_above_the_limit_is_refused_by_its_header() {
    let scratch = Scratch::new();
    let mut bytes = Clip::wandering(1, 0).image(0, "jpg");
    let frame = bytes.windows(2).position(|marker| marker == b"\xff\xc0").unwrap();
    bytes[frame + 5..][..4].copy_from_slice(&[16000_u16.to_be_bytes(); 2].concat());
    ["v/1.jpg", "v/2.jpg"].into_iter().for_each(|name| scratch.write(name, &bytes));
    // The image has too few blocks for that size, so decoding it would give another message.
    scratch.extract("v --images -o out").counts(0, 0, 1).says("16000x16000");
    scratch.run("pair v/1.jpg v/2.jpg -o f.flo").exits(1).says("16000x16000");
}

fn the_orientation_tag_of_a_png_is_followed() {
    use image::{ExtendedColorType, ImageEncoder, codecs::png::PngEncoder};
    const TURN_RIGHT: &[u8] = b"MM\0*\0\0\0\x08\0\x01\x01\x12\0\x03\0\0\0\x01\0\x06\0\0\0\0\0\0";
    let (scratch, clip) = panning(2);
    for index in 0..2 {
        let mut bytes = Vec::new();
        let mut encoder = PngEncoder::new(&mut bytes);
        encoder.set_exif_metadata(TURN_RIGHT.to_vec()).unwrap();
        encoder.write_image(clip.frame(index).samples(), 96, 64, ExtendedColorType::L8).unwrap();
        scratch.write(format!("v/{index}.png"), bytes);
    }
    for (input, out) in [("v --images", "folder"), ("v/%d.png", "pattern")] {
        scratch.extract(&format!("{input} -o {out}")).counts(1, 0, 0);
        let motion = crate::clips::motion(&scratch.path(out).join("v"), 1, 20.0);
        assert_eq!(motion.map(f32::round), [1.0, 2.0], "{input}");
    }
}

/// Under `--salvage`, every picture is decoded.
fn skipping_unwanted_pictures_changes_no_byte() {
    let (scratch, _) = panning(90);
    let encode = "-pix_fmt yuv420p -g 40 -c:v libx264 -x264-params b-adapt=0";
    std::fs::create_dir(scratch.path("in")).unwrap();
    scratch.ffmpeg(&format!("-i pan.y4m {encode} in/even.mp4"));
    scratch.ffmpeg(&format!("-i pan.y4m {encode}:open-gop=1:b-pyramid=0 -r 29.97 in/open.mkv"));
    scratch
        .ffmpeg(&format!(r"-i pan.y4m {encode} -vf select=mod(n\,7) -fps_mode vfr in/uneven.mp4"));
    scratch.ffmpeg("-ss 0.5 -i in/even.mp4 -c copy in/edited.mp4");
    scratch
        .ffmpeg("-i in/even.mp4 -c copy -bsf:v setts=pts=ceil(PTS/1024)*1024:dts=DTS in/ties.mp4");
    for options in [
        "--fps 2",
        "--fps 11",
        "--stride 3",
        "--stride 10 --step 2",
        "--fps 9 --stride 3 --threads 16",
    ] {
        for (out, extra) in [("skipped", ""), ("whole", "--salvage")] {
            let line = format!("in -o {out} --rgb --replace {options} {extra}");
            scratch.extract(&line).counts(5, 0, 0);
        }
        scratch.assert_same_trees("skipped", "whole");
    }
}
