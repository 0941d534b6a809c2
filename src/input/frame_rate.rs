//! Drops or repeats pictures to reach the frame rate of `--fps`.

use std::ops::RangeInclusive;

use super::{Decoder, Result, Timestamp, VideoInfo};
use crate::flow::Cancel;

/// The seconds from one picture to the next that the `ffmpeg` program takes for real, in a broadcast
/// stream and in any other file. Anything else is a jump of the clock.
const BROADCAST_GAPS: RangeInclusive<f64> = -0.1..=10.0;
const OTHER_GAPS: RangeInclusive<f64> = -1.0..=30.0 * 3600.0;

/// Resamples as FFmpeg's `fps` filter does. Each picture's time is rounded to a frame number at the
/// new rate, and the picture fills the frames up to the next picture's number. So the decoder is
/// always one picture ahead of the one that it keeps.
#[derive(Default)]
pub struct RateConverter {
    fps: f64,
    has_started: bool,
    /// The picture on which the decoder stands, unless it is at the end.
    picture: Option<Timestamp>,
    /// When that picture starts, and what turns such times into times from the file's start.
    time: f64,
    offset: f64,
    /// Whether the file has no timestamps. The `ffmpeg` program then adds up whole microseconds,
    /// which decides where a picture lies halfway between two frames.
    is_untimed: bool,
    /// The number of the next frame, and the number up to which the kept picture serves.
    next: i64,
    kept_until: i64,
}

impl RateConverter {
    pub fn new(fps: f64) -> Self {
        Self { fps, ..Self::default() }
    }

    /// Makes `decoder` keep the picture of the next frame. Returns false at the end.
    pub fn advance(&mut self, decoder: &mut dyn Decoder, cancel: &Cancel) -> Result<bool> {
        let VideoInfo { frame_seconds, start_seconds, tick_seconds, may_jump, .. } = decoder.info();
        if !std::mem::replace(&mut self.has_started, true) {
            self.picture = decoder.advance(cancel)?;
            let start = self.picture.and_then(|first| first.start);
            self.is_untimed = start.is_none();
            (self.time, self.offset) = (start.unwrap_or(start_seconds), -start_seconds);
            (self.next, self.kept_until) = (self.number(), self.number());
        }
        while self.next >= self.kept_until {
            let Some(kept) = self.picture.filter(|_| !cancel.is_cancelled()) else {
                return Ok(false);
            };
            decoder.keep()?;
            self.picture = decoder.advance(cancel)?;
            let tick = if self.is_untimed { 1e-6 } else { tick_seconds };
            let duration = (kept.duration.unwrap_or(frame_seconds) / tick).round() * tick;
            let time = self.picture.and_then(|next| next.start).unwrap_or(self.time + duration);
            // The clock jumps where two recordings were joined.
            let gap = time - self.time;
            let real_gaps = if may_jump { BROADCAST_GAPS } else { OTHER_GAPS };
            if !real_gaps.contains(&gap) {
                self.offset += frame_seconds - gap;
            }
            self.time = time;
            self.kept_until = self.number();
        }
        self.next += 1;
        Ok(true)
    }

    /// The frame number of the decoder's picture. Halves round up, also when rounding errors have
    /// left the product just below one.
    fn number(&self) -> i64 {
        ((self.time + self.offset) * self.fps + 0.500_001).floor() as i64
    }
}
