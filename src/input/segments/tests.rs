use std::ffi::CString;
use std::fs;
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};

use super::*;
use crate::flow::Size;
use crate::input::frames::Source;
use crate::input::video::VideoFile;

const SIZE: Size = Size::new(48, 32);
const AMPLE: usize = 64 << 20;

fn clip(name: &str) -> PathBuf {
    Path::new("tests/data/segments").join(name)
}

fn plan(converter: &Converter, bytes: usize) -> Plan<'_> {
    Plan { converter, wanted: Wanted::PAIRS, timed: true, workers: 3, bytes }
}

/// A file's grey frames and their times, through segments if these get any `bytes`.
fn frames(path: &Path, bytes: Option<usize>) -> Vec<(Vec<u8>, Option<f64>)> {
    let mut converter = Converter::new(SIZE, false);
    let mut file = VideoFile::open(path, 1, true).unwrap();
    file.start().unwrap();
    assert!(bytes.is_none_or(|bytes| file.spread(plan(&converter, bytes))));
    let mut frames = Vec::new();
    while file.advance(&Cancel::default()) {
        let seconds = file.timestamp();
        file.keep().unwrap();
        frames.push((file.convert(&mut converter, Wanted::PAIRS).unwrap().grey, seconds));
    }
    frames
}

fn start(path: &Path, bytes: usize) -> Segments {
    let path = CString::new(path.as_os_str().as_bytes()).unwrap();
    Segments::start(&path, plan(&Converter::new(SIZE, false), bytes)).unwrap()
}

/// How many frames the segments give, or the doubt that ends them.
fn count(mut segments: Segments) -> Result<usize, Doubt> {
    let next = || segments.next(&Cancel::default()).transpose();
    std::iter::from_fn(next).try_fold(0, |count, frame| frame.map(|_| count + 1))
}

/// Checks that a file gives the plain decoder's frames, however its segments end.
fn outcome(path: &Path, bytes: usize) -> Result<usize, Doubt> {
    assert!(frames(path, Some(bytes)) == frames(path, None), "{} in {bytes}", path.display());
    count(start(path, bytes))
}

#[test]
fn segments_give_every_frame_and_its_time() {
    for (name, frames) in
        [("h264.mp4", 300), ("bare.h264", 300), ("edited.mp4", 287), ("packed.avi", 298)]
    {
        for bytes in [AMPLE, 3 * 100 * SIZE.area()] {
            assert_eq!(outcome(&clip(name), bytes), Ok(frames), "{name} in {bytes}");
        }
    }
}

#[test]
fn key_frames_too_far_apart_for_the_memory_are_a_doubt() {
    assert_eq!(outcome(&clip("h264.mp4"), 3 * 40 * SIZE.area()), Err(Doubt::Irregular));
}

#[test]
fn new_headers_are_a_doubt() {
    let joined = tempfile::NamedTempFile::new().unwrap();
    let parts = ["bare.h264", "bare.h264", "bare.h264", "other.h264"];
    fs::write(&joined, parts.map(|name| fs::read(clip(name)).unwrap()).concat()).unwrap();
    assert_eq!(outcome(joined.path(), AMPLE), Err(Doubt::Irregular));
}

#[test]
fn a_seam_that_does_not_match_is_a_doubt() {
    let mut segments = start(&clip("h264.mp4"), AMPLE);
    segments.next(&Cancel::default()).unwrap();
    segments.seam.swap(0, 1);
    assert_eq!(count(segments), Err(Doubt::Irregular));
}

#[test]
fn damage_anywhere_gives_the_plain_decoders_frames() {
    let (mut random, damaged) =
        (fastrand::Rng::with_seed(1), tempfile::NamedTempFile::new().unwrap());
    for name in ["h264.mp4", "packed.avi"] {
        let mut noticed = 0;
        for _ in 0..12 {
            let mut bytes = fs::read(clip(name)).unwrap();
            let place = random.usize(bytes.len() / 2..bytes.len() - 40);
            match random.u8(..4) {
                0 => bytes.truncate(place),
                _ => random.fill(&mut bytes[place..][..40]),
            }
            fs::write(&damaged, bytes).unwrap();
            noticed += usize::from(outcome(damaged.path(), AMPLE) == Err(Doubt::Damaged));
        }
        assert!(noticed >= 3, "{name}: {noticed}");
    }
}
