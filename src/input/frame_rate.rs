//! Drops or repeats pictures to reach the frame rate of `--fps`.

use super::{Decoder, Result};
use crate::flow::Cancel;

/// Resamples as FFmpeg's `fps` filter does. Each picture's time is rounded to a frame number at the
/// new rate, and the picture fills the frames up to the next picture's number. So the decoder is
/// always one picture ahead of the one that it keeps.
#[derive(Default)]
pub struct RateConverter {
    fps: f64,
    has_started: bool,
    /// Whether the decoder stands on a picture, and not at the end.
    has_picture: bool,
    /// That picture's timestamp, and the time from the first picture to it.
    timestamp: f64,
    elapsed: f64,
    /// The number of frames given so far, and the number up to which the kept picture serves.
    given: u64,
    kept_until: u64,
}

impl RateConverter {
    pub fn new(fps: f64) -> Self {
        Self { fps, ..Self::default() }
    }

    /// Makes `decoder` keep the picture of the next frame. Returns false at the end.
    pub fn advance(&mut self, decoder: &mut dyn Decoder, cancel: &Cancel) -> Result<bool> {
        if !std::mem::replace(&mut self.has_started, true) {
            let first = decoder.advance(cancel)?;
            (self.has_picture, self.timestamp) = (first.is_some(), first.flatten().unwrap_or(0.0));
        }
        while self.given >= self.kept_until {
            if !self.has_picture || cancel.is_cancelled() {
                return Ok(false);
            }
            decoder.keep()?;
            let (next, usual) = (decoder.advance(cancel)?, decoder.info().frame_seconds);
            let timestamp = next.flatten().unwrap_or(self.timestamp + usual);
            // Time runs backward where two recordings were joined.
            let gap = timestamp - self.timestamp;
            self.elapsed += if gap >= 0.0 { gap } else { usual };
            (self.has_picture, self.timestamp) = (next.is_some(), timestamp);
            // Halves round up, also when rounding errors have left the sum just below one.
            self.kept_until = (self.elapsed * self.fps + 0.500_001) as u64;
        }
        self.given += 1;
        Ok(true)
    }
}
