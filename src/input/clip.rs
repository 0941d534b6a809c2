//! One video as a series of samples: pairs of grey frames, colour frames, or both.

use std::collections::VecDeque;
use std::path::Path;
use std::sync::Arc;

use super::decoder::{self, Decoder, DecoderChoice, OpenError, Request};
use super::find::InputKind;
use super::frame_rate::RateConverter;
use super::nvdec::GpuSource;
use super::{Frames, InputError, Levels, Result, Wanted};
use crate::flow::cuda::video::Refusal;
use crate::flow::{Cancel, Frame, PlacedFrame, PlacedPair, Size};
use crate::fork::delay_forks;
use crate::picture::Picture;
use crate::sampling::Sampling;
use crate::text::counted;

/// How videos are read.
#[derive(Clone)]
pub struct ClipOptions {
    pub kind: InputKind,
    pub decoder: DecoderChoice,
    pub sampling: Sampling,
    pub wanted: Wanted,
    /// Whether samples are pairs, even if only the later frame of each is wanted.
    pub has_pairs: bool,
}

impl ClipOptions {
    /// Says what is wrong with options that no video can be read with.
    pub fn validate(&self) -> Result<(), String> {
        if self.kind == InputKind::Images && self.sampling.fps.is_some() {
            return Err("images have no frame rate to resample: use --stride, not --fps".into());
        }
        if self.kind == InputKind::Images && self.decoder != DecoderChoice::Auto {
            return Err("a folder of images is not read by a decoder: leave out --decoder".into());
        }
        self.sampling.validate()
    }

    /// The distance from a sample's first frame to its last.
    pub(super) fn span(&self) -> usize {
        if self.has_pairs { self.sampling.span() } else { 0 }
    }
}

/// What becomes one number in the output.
pub struct Sample {
    pub pair: Option<PlacedPair>,
    /// The pair's later frame, or the frame itself where there are no pairs.
    pub colour: Option<Picture>,
}

/// What is known of a video after its last sample.
#[derive(Default)]
pub struct ClipSummary {
    /// The decoder's name.
    pub decoder: &'static str,
    /// The frames that were read, used or not.
    pub frames: usize,
    /// The damage that `--salvage` has passed over.
    pub warning: Option<String>,
    pub levels: Option<Levels>,
}

pub struct Clip {
    decoder: Box<dyn Decoder>,
    rate_converter: Option<RateConverter>,
    options: ClipOptions,
    /// The earlier frames of the pairs whose later frames are still to come.
    waiting: VecDeque<PlacedFrame>,
    summary: ClipSummary,
    has_ended: bool,
}

impl Clip {
    pub fn open(path: &Path, request: &mut Request) -> Result<Self, OpenError> {
        let (_forks, options) = (delay_forks(), request.options);
        let decoder = decoder::open(path, request)?;
        let info = decoder.info();
        Ok(Self {
            summary: ClipSummary {
                decoder: info.decoder,
                levels: info.levels,
                ..ClipSummary::default()
            },
            decoder,
            rate_converter: options.sampling.fps.map(RateConverter::new),
            options: options.clone(),
            waiting: VecDeque::new(),
            has_ended: false,
        })
    }

    /// Opens a video outside the pipeline: on one thread, and with no limit on its memory.
    pub fn open_alone(path: &Path, options: &ClipOptions) -> Result<Self> {
        let clip = Self::open(path, &mut Request::unlimited(options));
        clip.map_err(|error| InputError::Unusable(error.to_string()))
    }

    pub fn options(&self) -> &ClipOptions {
        &self.options
    }

    /// The number of threads on which it is decoded.
    pub fn threads(&self) -> usize {
        self.decoder.threads()
    }

    pub(super) fn gpu_source(&self) -> Result<GpuSource, Refusal> {
        let _forks = delay_forks();
        self.decoder.gpu_source(&self.options)
    }

    /// Changes the decoder for one that gives the same frames, before the first sample.
    pub(super) fn replace_decoder(&mut self, decoder: Box<dyn Decoder>) {
        self.summary.decoder = decoder.info().decoder;
        self.decoder = decoder;
    }

    /// The size of every frame that comes out.
    pub fn size(&self) -> Size {
        self.decoder.info().size
    }

    /// The number of samples that the header suggests, for showing progress.
    pub fn expected_samples(&self) -> usize {
        let (info, sampling) = (self.decoder.info(), &self.options.sampling);
        let ratio = sampling.fps.map_or(1.0, |fps| fps * info.frame_seconds);
        let frames = (info.expected_frames as f64 * ratio) as usize;
        frames.saturating_sub(self.options.span()).div_ceil(sampling.stride)
    }

    /// The remaining samples. They end early, without an error, once `cancel` was used. A video
    /// without a single sample gives an error.
    pub fn samples(&mut self, cancel: &Cancel) -> impl Iterator<Item = Result<Sample>> {
        std::iter::from_fn(|| self.next(cancel).transpose())
    }

    pub fn into_summary(self) -> ClipSummary {
        let count = counted(self.summary.frames, "frame");
        let warning = self.decoder.damage().map(|damage| format!("{damage}; {count} taken"));
        ClipSummary { warning, ..self.summary }
    }

    fn next(&mut self, cancel: &Cancel) -> Result<Option<Sample>> {
        let (span, stride) = (self.options.span(), self.options.sampling.stride);
        while !self.has_ended && !cancel.is_cancelled() {
            let (_forks, index) = (delay_forks(), self.summary.frames);
            let is_first = index.is_multiple_of(stride);
            let is_last = index.checked_sub(span).is_some_and(|i| i.is_multiple_of(stride));
            let is_needed = is_last || (is_first && self.options.wanted.grey);
            if self.options.sampling.frames == Some(index) {
                self.end()?;
            } else if self.advance(is_needed, cancel)? {
                self.summary.frames += 1;
                if !is_needed {
                    continue;
                }
                let (wanted, placed) = (self.options.wanted, self.decoder.placed_grey());
                let missing = Wanted {
                    grey: wanted.grey && placed.is_none(),
                    colour: wanted.colour && is_last,
                };
                let Frames { grey, colour } = self.decoder.convert(missing)?;
                let on_host = || PlacedFrame::Host(Arc::new(Frame::new(self.size(), grey)));
                let frame = wanted.grey.then(|| placed.unwrap_or_else(on_host));
                let pair = frame.and_then(|frame| self.pair(frame, is_first, is_last));
                if is_last {
                    return Ok(Some(Sample { pair, colour }));
                }
            } else if !cancel.is_cancelled() {
                self.end()?;
            }
        }
        Ok(None)
    }

    /// Moves to the next frame, if there is one. The decoder keeps its picture if it `is_needed`.
    fn advance(&mut self, is_needed: bool, cancel: &Cancel) -> Result<bool> {
        if let Some(rate_converter) = &mut self.rate_converter {
            return rate_converter.advance(self.decoder.as_mut(), cancel);
        }
        let has_frame = self.decoder.advance(cancel)?.is_some();
        if has_frame && is_needed {
            self.decoder.keep()?;
        }
        Ok(has_frame)
    }

    /// Keeps the frame if it is the first of a pair, and returns the pair of which it is the last.
    fn pair(&mut self, frame: PlacedFrame, is_first: bool, is_last: bool) -> Option<PlacedPair> {
        let earlier = if is_last { self.waiting.pop_front() } else { None };
        if is_first {
            self.waiting.push_back(frame.clone());
        }
        earlier.map(|earlier| match self.options.sampling.step > 0 {
            true => PlacedPair([earlier, frame]),
            false => PlacedPair([frame, earlier]),
        })
    }

    fn end(&mut self) -> Result<()> {
        self.has_ended = true;
        let (frames, needed) = (self.summary.frames, self.options.span() + 1);
        Err(InputError::Unusable(match frames {
            0 => "it is shorter than one frame at this frame rate".into(),
            _ if frames < needed => {
                format!("it has {}, and a pair needs {needed}", counted(frames, "frame"))
            }
            _ => return Ok(()),
        }))
    }
}
