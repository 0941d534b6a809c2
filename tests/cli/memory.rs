//! The most that the process holds, with videos that are costly to decode.

use std::time::Duration;
use std::{fs, thread};

use crate::scratch::{Outcome, Scratch};

crate::trials![
    workers_with_many_reference_pictures_stay_within_the_limit: Ffmpeg,
    large_videos_wait_for_their_memory_before_they_are_decoded: Ffmpeg,
    frames_above_the_limit_are_refused_before_they_are_decoded: Ffmpeg,
];

/// What `extract` says, and its peak in MiB. The kernel's account of a child that has ended would
/// include this process's memory, so the child is watched instead.
fn watched(scratch: &Scratch, line: &str) -> (Outcome, usize) {
    let mut child = scratch.extract_command(line).spawn().unwrap();
    let mut peak = None;
    while child.try_wait().unwrap().is_none() {
        let status = fs::read_to_string(format!("/proc/{}/status", child.id())).unwrap();
        let kib = status.lines().find_map(|line| line.strip_prefix("VmHWM:")?.strip_suffix("kB"));
        peak = kib.map(|kib| kib.trim().parse::<usize>().unwrap() >> 10).or(peak);
        thread::sleep(Duration::from_millis(2));
    }
    (Outcome::wait(child), peak.expect("the peak was read at least once"))
}

/// The program's own MiB, which depend on the libraries that it loads.
fn at_rest(scratch: &Scratch) -> usize {
    scratch.ffmpeg("-f lavfi -i color=s=64x48:d=4 small.mp4");
    let (outcome, peak) = watched(scratch, "small.mp4 -o rest --threads 1");
    outcome.succeeds();
    peak
}

fn workers_with_many_reference_pictures_stay_within_the_limit() {
    let scratch = Scratch::new();
    let coding = "-pix_fmt yuv444p10le -preset ultrafast -refs 16";
    scratch.ffmpeg(&format!("-f lavfi -i color=s=640x480:d=1.6 {coding} part.mp4"));
    scratch.ffmpeg("-stream_loop 25 -i part.mp4 -c copy long.mp4");
    let limit = at_rest(&scratch) + 200;
    let options = format!("--no-flow --size 16x16 --archive tar --threads 16 --memory {limit}M");
    let (outcome, peak) = watched(&scratch, &format!("long.mp4 -o out {options}"));
    outcome.counts(1, 0, 0).says("1,040 frames");
    assert!(peak <= limit, "{peak} of {limit} MiB");
}

fn large_videos_wait_for_their_memory_before_they_are_decoded() {
    let scratch = Scratch::new();
    scratch.ffmpeg("-f lavfi -i color=s=7680x4320:d=0.2 -preset ultrafast -bf 2 part.mp4");
    (0..4).for_each(|number| scratch.write(format!("in/{number}.mp4"), scratch.read("part.mp4")));
    let limit = at_rest(&scratch) + 650;
    let options = format!("--no-flow --size 16x16 --threads 4 --memory {limit}M");
    let (outcome, peak) = watched(&scratch, &format!("in -o out {options}"));
    outcome.counts(4, 0, 0);
    assert!(peak <= limit, "{peak} of {limit} MiB");
}

fn frames_above_the_limit_are_refused_before_they_are_decoded() {
    let scratch = Scratch::new();
    scratch.ffmpeg("-f lavfi -i color=s=8400x8000:d=0.16 -preset ultrafast -threads 1 huge.mp4");
    let (outcome, peak) = watched(&scratch, "huge.mp4 -o out --threads 4");
    outcome.counts(0, 0, 1).says("frames of 8400x8000 are above the limit");
    // FFmpeg decodes one picture to read the header. Four threads would hold four.
    assert!(peak <= at_rest(&scratch) + 250, "{peak} MiB");
}
