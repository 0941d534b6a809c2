//! One video as a series of samples: pairs of grey frames, colour frames, or both.

use std::collections::VecDeque;
use std::path::Path;
use std::sync::Arc;

use super::frames::{Frames, Source};
use super::images::ImageFolder;
use super::picture::{Converted, Converter, Picture};
use super::sampling::within_limits;
use super::segments::{MIN_UNDER_WAY, Plan};
use super::video::VideoFile;
use super::{InputError, InputKind, Sampling};
use crate::flow::{Cancel, Frame, Pair, Size};

/// A shorter video has too few key frames to keep several threads busy.
const MIN_FRAMES_TO_SPREAD: usize = 1000;
/// The frames that a thread can use room for: its part of the segments that are under way.
const FRAMES_PER_THREAD: usize = 400;
/// The same for their packets.
const PACKET_BYTES: usize = 16 << 20;

/// What each sample holds.
#[derive(Clone, Copy, Debug)]
pub struct Wanted {
    pub pairs: bool,
    pub colour: bool,
}

impl Wanted {
    pub const PAIRS: Self = Self { pairs: true, colour: false };

    pub(super) fn bytes_per_pixel(self) -> usize {
        usize::from(self.pairs) + 3 * usize::from(self.colour)
    }
}

/// What becomes one number in the output.
pub struct Sample {
    pub pair: Option<Pair>,
    /// The pair's later frame, or the frame itself where there are no pairs.
    pub colour: Option<Picture>,
}

pub struct Clip {
    frames: Frames,
    converter: Converter,
    sampling: Sampling,
    wanted: Wanted,
    /// The earlier frames of the pairs that are still open.
    waiting: VecDeque<Arc<Frame>>,
    passed: usize,
    warning: Option<String>,
    ended: bool,
}

fn converter_for(shown: Size, sampling: &Sampling) -> Result<Converter, InputError> {
    match sampling.resize.apply(shown) {
        size if within_limits(size) => Ok(Converter::new(size, sampling.colour_first)),
        size => Err(InputError::TooLarge(size)),
    }
}

impl Clip {
    /// Opens a video, whose decoder may use `threads`.
    pub fn open(
        path: &Path,
        kind: InputKind,
        sampling: &Sampling,
        wanted: Wanted,
        threads: usize,
    ) -> Result<Self, InputError> {
        Self::unstarted(path, kind, sampling, wanted, threads)?.start()
    }

    /// The same without decoding, so that its [`memory`](Self::memory) can be found first.
    pub fn unstarted(
        path: &Path,
        kind: InputKind,
        sampling: &Sampling,
        wanted: Wanted,
        threads: usize,
    ) -> Result<Self, InputError> {
        let source: Box<dyn Source> = match kind {
            InputKind::Images => Box::new(ImageFolder::open(path)?),
            _ => Box::new(VideoFile::open(path, threads, sampling.fps.is_some())?),
        };
        Ok(Self {
            converter: converter_for(source.size(), sampling)?,
            frames: Frames::new(source, sampling.fps),
            sampling: sampling.clone(),
            wanted,
            waiting: VecDeque::new(),
            passed: 0,
            warning: None,
            ended: false,
        })
    }

    /// Decodes the first picture, which may correct the size and the memory.
    pub fn start(mut self) -> Result<Self, InputError> {
        self.frames.source.start()?;
        self.converter = converter_for(self.frames.source.size(), &self.sampling)?;
        Ok(self)
    }

    /// The size of every frame that comes out.
    pub fn size(&self) -> Size {
        self.converter.size()
    }

    /// An estimate of the bytes that the clip holds while it is read.
    pub fn memory(&self) -> usize {
        self.frames.source.memory() + (self.span() / self.sampling.stride + 1) * self.size().area()
    }

    /// Before the first sample: spreads a long video over up to `threads`, within `bytes` more
    /// memory, where that gains something. Returns the bytes that this takes.
    pub fn spread(&mut self, threads: usize, bytes: usize) -> usize {
        let source = &mut self.frames.source;
        let frames = source.expected_frames().min(self.sampling.frames.unwrap_or(usize::MAX));
        let codec_bytes = source.memory();
        let frame_bytes = self.converter.size().area() * self.wanted.bytes_per_pixel();
        let each = codec_bytes + FRAMES_PER_THREAD * frame_bytes;
        let workers = threads.min(bytes / (codec_bytes + FRAMES_PER_THREAD / 4 * frame_bytes));
        if frames < MIN_FRAMES_TO_SPREAD || workers < MIN_UNDER_WAY.min(threads).max(2) {
            return 0;
        }
        let bytes = bytes.min(workers * (each + PACKET_BYTES));
        let plan = Plan {
            converter: &self.converter,
            wanted: self.wanted,
            timed: self.sampling.fps.is_some(),
            workers,
            bytes: bytes - workers * codec_bytes,
        };
        if source.spread(plan) { bytes } else { 0 }
    }

    /// The number of samples that the header suggests, for showing progress.
    pub fn expected_samples(&self) -> usize {
        self.frames.expected().saturating_sub(self.span()).div_ceil(self.sampling.stride)
    }

    /// The frames so far, used or not.
    pub fn frames(&self) -> usize {
        self.passed
    }

    /// What is doubtful about the video. It is known after the last sample.
    pub fn warning(&self) -> Option<&str> {
        self.warning.as_deref()
    }

    fn span(&self) -> usize {
        if self.wanted.pairs { self.sampling.span() } else { 0 }
    }

    /// The next sample. There is none at the end, or once `cancel` was used. A video without a
    /// single sample is an error.
    pub fn next(&mut self, cancel: &Cancel) -> Result<Option<Sample>, InputError> {
        let (span, stride) = (self.span(), self.sampling.stride);
        while !self.ended && !cancel.is_cancelled() {
            let opens = self.passed.is_multiple_of(stride);
            let closes = self.passed.checked_sub(span).is_some_and(|i| i.is_multiple_of(stride));
            if self.sampling.frames == Some(self.passed) {
                self.end()?;
            } else if !self.frames.next(opens || closes, cancel)? {
                if cancel.is_cancelled() {
                    break;
                }
                self.warning = self.frames.source.finish()?;
                self.end()?;
            } else {
                self.passed += 1;
                if !opens && !closes {
                    continue;
                }
                let wanted = Wanted { colour: self.wanted.colour && closes, ..self.wanted };
                let Converted { grey, colour } =
                    self.frames.source.convert(&mut self.converter, wanted)?;
                let pair = wanted.pairs.then(|| self.pair(grey, opens, closes)).flatten();
                if closes {
                    return Ok(Some(Sample { pair, colour }));
                }
            }
        }
        Ok(None)
    }

    /// The pairs of the remaining samples.
    pub fn pairs(&mut self, cancel: &Cancel) -> impl Iterator<Item = Result<Pair, InputError>> {
        std::iter::from_fn(|| self.next(cancel).map(|sample| sample?.pair).transpose())
    }

    /// Keeps the frame if it `opens` a pair, and returns the pair that it `closes`.
    fn pair(&mut self, grey: Vec<u8>, opens: bool, closes: bool) -> Option<Pair> {
        let frame = Arc::new(Frame::new(self.size(), grey));
        let earlier = if closes { self.waiting.pop_front() } else { None };
        if opens {
            self.waiting.push_back(Arc::clone(&frame));
        }
        earlier.map(|earlier| match self.sampling.step > 0 {
            true => Pair { a: earlier, b: frame },
            false => Pair { a: frame, b: earlier },
        })
    }

    fn end(&mut self) -> Result<(), InputError> {
        self.ended = true;
        match self.passed {
            0 => Err(InputError::unusable("it is shorter than one frame at this frame rate")),
            frames if frames <= self.span() => {
                Err(InputError::TooShort { frames, needed: self.span() + 1 })
            }
            _ => Ok(()),
        }
    }
}
