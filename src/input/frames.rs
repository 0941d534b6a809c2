//! The pictures of a video file or an image folder, as stored or at another frame rate.

use opencv::core::Mat;

use super::InputError;
use crate::flow::Size;

/// Pictures in order. Passing over one costs less than loading it.
pub trait Source: Send {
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

    /// Moves to the next picture, if there is one.
    fn advance(&mut self) -> Result<bool, InputError>;

    /// The current picture's time in seconds, if it has one.
    fn timestamp(&self) -> Option<f64> {
        None
    }

    /// The current picture, upright, in BGR.
    fn load(&mut self, picture: &mut Mat) -> Result<(), InputError>;

    /// Judges the whole after the last picture, and returns any warning.
    fn finish(&mut self) -> Result<Option<String>, InputError> {
        Ok(None)
    }
}

pub struct Frames {
    pub source: Box<dyn Source>,
    /// The picture of the latest frame that was needed.
    pub picture: Mat,
    clock: Option<Clock>,
}

impl Frames {
    pub fn new(mut source: Box<dyn Source>, fps: Option<f64>) -> Result<Self, InputError> {
        let clock = fps.map(|fps| Clock::start(source.as_mut(), fps)).transpose()?;
        Ok(Self { source, picture: Mat::default(), clock })
    }

    /// The header's count, at the wanted rate.
    pub fn expected(&self) -> usize {
        let ratio = self.clock.as_ref().map_or(1.0, |c| c.fps * self.source.frame_seconds());
        (self.source.expected_frames() as f64 * ratio) as usize
    }

    /// Moves to the next frame, if there is one, and loads its picture if that is `needed`.
    pub fn next(&mut self, needed: bool) -> Result<bool, InputError> {
        if let Some(clock) = &mut self.clock {
            return clock.next(self.source.as_mut(), &mut self.picture);
        }
        let more = self.source.advance()?;
        if more && needed {
            self.source.load(&mut self.picture)?;
        }
        Ok(more)
    }
}

/// Resamples as FFmpeg's `fps` filter does: each picture's time is rounded to a tick of the new
/// rate, and the picture fills the ticks up to the next picture's. So the source is one ahead.
struct Clock {
    fps: f64,
    /// Whether the source stands on a picture.
    ahead: bool,
    /// That picture's timestamp, and its distance from the first picture.
    timestamp: f64,
    elapsed: f64,
    /// The ticks given so far, and the tick at which the loaded picture ends.
    given: u64,
    until: u64,
}

impl Clock {
    fn start(source: &mut dyn Source, fps: f64) -> Result<Self, InputError> {
        let ahead = source.advance()?;
        let timestamp = source.timestamp().unwrap_or(0.0);
        Ok(Self { fps, ahead, timestamp, elapsed: 0.0, given: 0, until: 0 })
    }

    fn next(&mut self, source: &mut dyn Source, picture: &mut Mat) -> Result<bool, InputError> {
        while self.given >= self.until {
            if !self.ahead {
                return Ok(false);
            }
            source.load(picture)?;
            self.ahead = source.advance()?;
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
