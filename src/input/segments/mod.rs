//! One long video, decoded on several threads.
//!
//! One demuxer's packets are cut where decoding can start afresh, and each worker decodes whole
//! segments with a codec of its own. A worker goes on a few pictures into the next segment, whose
//! frames are only given out if both agree on those. Anything irregular is a [`Doubt`], after which
//! the file is left to the plain [`Decoder`](super::codec::Decoder).

mod cutter;
mod syntax;
#[cfg(test)]
mod tests;
mod worker;

use std::collections::VecDeque;
use std::ffi::CStr;
use std::thread::{self, JoinHandle};
use std::time::Duration;

use crossbeam_channel::{Receiver, RecvTimeoutError, Sender};

use self::cutter::{Cutter, Segment};
pub use self::worker::Timed;
use self::worker::{Mark, Worker, Yield};
use super::Wanted;
use super::demuxer::Demuxer;
use super::picture::{Converted, Converter};
use crate::flow::Cancel;

/// With fewer segments under way than this, a codec's own threads do better.
pub const MIN_UNDER_WAY: usize = 4;
/// How long a wait goes without a look at the stop flag.
const PATIENCE: Duration = Duration::from_millis(50);

/// The segments might not give what decoding from the start gives, or they were stopped.
#[derive(Debug, PartialEq)]
pub enum Doubt {
    Damaged,
    Irregular,
}

impl Doubt {
    fn unless(is_regular: bool) -> Result<(), Self> {
        if is_regular { Ok(()) } else { Err(Self::Irregular) }
    }
}

/// What to make of a video, and with what.
#[derive(Clone, Copy)]
pub struct Plan<'a> {
    pub converter: &'a Converter,
    pub wanted: Wanted,
    /// Whether the frames' times will be used.
    pub timed: bool,
    pub workers: usize,
    /// The memory for the segments that are under way.
    pub bytes: usize,
}

type Outcome = Result<Yield, Doubt>;

pub struct Segments {
    cutter: Cutter,
    /// The next segment, while there is no room for it.
    held_back: Option<Segment>,
    /// The segments with the workers, in order, each with its bytes.
    under_way: VecDeque<(Receiver<Outcome>, usize)>,
    /// The rest of the current segment.
    frames: std::vec::IntoIter<Timed>,
    /// What the next segment must open with.
    seam: Vec<Mark>,
    /// The latest frame's time, if times are used.
    time: Option<f64>,
    bytes: usize,
    recycled: Sender<Converted>,
    /// Dropped before the crew, which then has nothing to wait for.
    jobs: Sender<(Segment, Sender<Outcome>)>,
    crew: Crew,
}

impl Segments {
    /// Starts the workers, unless the file cannot be cut.
    pub fn start(path: &CStr, plan: Plan) -> Option<Self> {
        let frame_bytes = plan.converter.size().area() * plan.wanted.bytes_per_pixel();
        let cutter = Cutter::new(Demuxer::open(path)?, frame_bytes)?;
        let mut crew = Crew::default();
        let (jobs, waiting) = crossbeam_channel::unbounded::<(Segment, Sender<Outcome>)>();
        let (recycled, spare) = crossbeam_channel::unbounded();
        for _ in 0..plan.workers {
            let mut worker =
                Worker::new(&cutter, plan.converter.twin(), plan.wanted, spare.clone())?;
            let (waiting, stop) = (waiting.clone(), crew.stop.clone());
            let work = move || {
                for (segment, reply) in waiting {
                    // Nobody listens once the video was given up.
                    let _ = reply.send(worker.decode(&segment, &stop));
                }
            };
            crew.threads.push(thread::Builder::new().name("segment".into()).spawn(work).ok()?);
        }
        Some(Self {
            cutter,
            held_back: None,
            under_way: VecDeque::new(),
            frames: Vec::new().into_iter(),
            seam: Vec::new(),
            time: plan.timed.then_some(f64::NEG_INFINITY),
            bytes: plan.bytes,
            recycled,
            jobs,
            crew,
        })
    }

    /// The next picture's frames, if there is one.
    pub fn next(&mut self, cancel: &Cancel) -> Result<Option<Timed>, Doubt> {
        loop {
            if let Some((converted, seconds)) = self.frames.next() {
                // Only while times rise does FFmpeg choose them as the workers do.
                if let (Some(time), Some(seconds)) = (&mut self.time, seconds) {
                    Doubt::unless(seconds > std::mem::replace(time, seconds))?;
                }
                return Ok(Some((converted, seconds)));
            }
            self.hand_out()?;
            let Some((reply, _)) = self.under_way.pop_front() else {
                return Ok(None);
            };
            let Yield { frames, opening, closing } = wait(&reply, cancel)?;
            Doubt::unless(opening == std::mem::replace(&mut self.seam, closing))?;
            self.frames = frames.into_iter();
        }
    }

    /// Takes frames back for the workers to overwrite. If they allocated all anew, each thread's
    /// heap would grow to a peak of its own.
    pub fn recycle(&self, frames: Converted) {
        let _ = self.recycled.send(frames);
    }

    /// Gives the workers as many segments as there is room for.
    fn hand_out(&mut self) -> Result<(), Doubt> {
        let workers = self.crew.threads.len();
        // Two are spare for those who finish early. More would cost fresh memory and gain little,
        // since the later stages need cores too.
        while self.under_way.len() < workers + 2 {
            if self.held_back.is_none() {
                self.held_back = self.cutter.next(self.bytes / MIN_UNDER_WAY.min(workers))?;
            }
            let room = self.bytes - self.under_way.iter().map(|(_, bytes)| bytes).sum::<usize>();
            let Some(segment) = self.held_back.take_if(|segment| segment.bytes <= room) else {
                break;
            };
            let (reply, outcome) = crossbeam_channel::bounded(1);
            self.under_way.push_back((outcome, segment.bytes));
            self.jobs.send((segment, reply)).map_err(|_| Doubt::Irregular)?;
        }
        Ok(())
    }
}

fn wait(reply: &Receiver<Outcome>, cancel: &Cancel) -> Outcome {
    loop {
        match reply.recv_timeout(PATIENCE) {
            Ok(outcome) => return outcome,
            Err(RecvTimeoutError::Timeout) if !cancel.is_cancelled() => {}
            Err(_) => return Err(Doubt::Irregular),
        }
    }
}

/// The workers' threads, which end with this.
#[derive(Default)]
struct Crew {
    threads: Vec<JoinHandle<()>>,
    stop: Cancel,
}

impl Drop for Crew {
    fn drop(&mut self) {
        self.stop.cancel();
        // A worker's panic has already shown as a doubt.
        self.threads.drain(..).for_each(|thread| drop(thread.join()));
    }
}
