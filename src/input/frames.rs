//! The pictures of a video file or an image folder, as stored or at another frame rate.

use super::picture::{Converted, Converter};
use super::segments::Plan;
use super::{InputError, Wanted};
use crate::flow::{Cancel, Size};

/// Pictures in order. Passing over one costs less than converting it.
pub trait Source: Send {
    /// Decodes the first picture if that settles the size and the memory, which are guessed so far.
    fn start(&mut self) -> Result<(), InputError> {
        Ok(())
    }

    /// The upright size of the first picture.
    fn size(&self) -> Size;

    /// What the header claims, or 0. Never allocate or loop by it.
    fn expected_frames(&self) -> usize;

    /// The usual time between pictures.
    fn frame_seconds(&self) -> f64 {
        1.0
    }

    /// An estimate of the bytes that decoding holds.
    fn memory(&self) -> usize;

    /// Before the first picture: spreads the work over threads, if the source can.
    fn spread(&mut self, _plan: Plan) -> bool {
        false
    }

    /// Moves to the next picture, if there is one. After `cancel`, there may seem to be none.
    fn advance(&mut self, cancel: &Cancel) -> bool;

    /// The current picture's time in seconds, if it has one.
    fn timestamp(&self) -> Option<f64> {
        None
    }

    /// Keeps the current picture: until the next move, or under a [`Clock`] until the next is kept.
    fn keep(&mut self) -> Result<(), InputError>;

    /// The `wanted` frames of the kept picture, upright.
    fn convert(
        &mut self,
        converter: &mut Converter,
        wanted: Wanted,
    ) -> Result<Converted, InputError>;

    /// Judges the whole after the last picture, and returns any warning.
    fn finish(&mut self) -> Result<Option<String>, InputError> {
        Ok(None)
    }
}

pub struct Frames {
    pub source: Box<dyn Source>,
    clock: Option<Clock>,
}

impl Frames {
    pub fn new(source: Box<dyn Source>, fps: Option<f64>) -> Self {
        Self { source, clock: fps.map(|fps| Clock { fps, ..Clock::default() }) }
    }

    /// The header's count, at the wanted rate.
    pub fn expected(&self) -> usize {
        let ratio = self.clock.as_ref().map_or(1.0, |c| c.fps * self.source.frame_seconds());
        (self.source.expected_frames() as f64 * ratio) as usize
    }

    /// Moves to the next frame, if there is one. The source keeps its picture if that is `needed`.
    pub fn next(&mut self, needed: bool, cancel: &Cancel) -> Result<bool, InputError> {
        if let Some(clock) = &mut self.clock {
            return clock.next(self.source.as_mut(), cancel);
        }
        let more = self.source.advance(cancel);
        if more && needed {
            self.source.keep()?;
        }
        Ok(more)
    }
}

/// Resamples as FFmpeg's `fps` filter does: each picture's time is rounded to a tick of the new
/// rate, and the picture fills the ticks up to the next picture's. So the source is one ahead.
#[derive(Default)]
struct Clock {
    fps: f64,
    has_started: bool,
    /// Whether the source stands on a picture.
    ahead: bool,
    /// That picture's timestamp, and its distance from the first picture.
    timestamp: f64,
    elapsed: f64,
    /// The ticks given so far, and the tick at which the kept picture ends.
    given: u64,
    until: u64,
}

impl Clock {
    fn next(&mut self, source: &mut dyn Source, cancel: &Cancel) -> Result<bool, InputError> {
        if !std::mem::replace(&mut self.has_started, true) {
            self.ahead = source.advance(cancel);
            self.timestamp = source.timestamp().unwrap_or(0.0);
        }
        while self.given >= self.until {
            if !self.ahead {
                return Ok(false);
            }
            source.keep()?;
            self.ahead = source.advance(cancel);
            let usual = source.frame_seconds();
            let timestamp = source.timestamp().filter(|_| self.ahead);
            let timestamp = timestamp.unwrap_or(self.timestamp + usual);
            // Time runs backward where two recordings were joined.
            let gap = timestamp - self.timestamp;
            self.elapsed += if gap >= 0.0 { gap } else { usual };
            self.timestamp = timestamp;
            // Halves round up, also when the sum has fallen a hair short of one.
            self.until = (self.elapsed * self.fps + 0.500_001) as u64;
        }
        self.given += 1;
        Ok(true)
    }
}
