//! The interface of a decoder, and the choice among the decoders.

use std::path::Path;

use super::convert::{FrameConverter, Frames, Wanted};
use super::find::{InputKind, Pattern, frames_in};
use super::{ClipOptions, ffmpeg, images, opencv};
use crate::error::InputError;
use crate::flow::{Cancel, Size};
use crate::limits::within_limits;

/// Gives one video's pictures in order, as upright frames of the wanted size.
///
/// Moving past a picture costs less than converting it, so those are separate steps. Keeping it is
/// a third, because `--fps` must see the next picture's time before it knows whether it needs one.
pub trait Decoder: Send {
    fn info(&self) -> VideoInfo;

    /// Moves to the next picture. There is none at the end, and may be none after `cancel`.
    fn advance(&mut self, cancel: &Cancel) -> Result<Option<Timestamp>, InputError>;

    /// Keeps the current picture for [`convert`](Self::convert). Under `--fps` it stays until the
    /// next one is kept, and otherwise only until the next [`advance`](Self::advance).
    fn keep(&mut self) -> Result<(), InputError>;

    /// The `wanted` frames of the kept picture.
    fn convert(&mut self, wanted: Wanted) -> Result<Frames, InputError>;

    /// Judges the whole video after its last picture, and returns a warning if some is missing.
    fn finish(&mut self) -> Result<Option<String>, InputError> {
        Ok(None)
    }
}

/// When a picture is shown, in seconds, if the file says so.
pub type Timestamp = Option<f64>;

/// What is known of a video once it is open.
#[derive(Clone, Copy)]
pub struct VideoInfo {
    /// The decoder's name in reports.
    pub decoder: &'static str,
    /// The size of the frames that come out.
    pub size: Size,
    /// The number of frames that the header claims, or 0. Never allocate or loop by it.
    pub expected_frames: usize,
    /// The usual time from one picture to the next.
    pub frame_seconds: f64,
}

/// The frame rate of a video that states none, as in FFmpeg.
pub const DEFAULT_FPS: f64 = 25.0;

/// Which library reads the videos. The choice does not change the output.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, clap::ValueEnum)]
#[non_exhaustive]
pub enum DecoderChoice {
    /// FFmpeg for a video file, and OpenCV for a numbered pattern such as frames/%05d.jpg
    #[default]
    Auto,
    /// FFmpeg's libraries
    Ffmpeg,
    /// OpenCV's VideoCapture, as in the older tools
    Opencv,
}

/// Opens the video at `path` with the decoder that suits it and the user's choice.
pub fn open(path: &Path, request: &mut Request) -> Result<Box<dyn Decoder>, OpenError> {
    if request.options.kind == InputKind::Images {
        return Ok(Box::new(images::FolderDecoder::open(frames_in(path)?, request)?));
    }
    match (request.options.decoder, Pattern::of(path)) {
        (DecoderChoice::Auto | DecoderChoice::Ffmpeg, None) => ffmpeg::open(path, request),
        (DecoderChoice::Opencv, None) => Ok(Box::new(opencv::FileCapture::open(path, request)?)),
        (DecoderChoice::Auto | DecoderChoice::Opencv, Some(pattern)) => {
            opencv::PatternCapture::open(&pattern, request)
        }
        (DecoderChoice::Ffmpeg, Some(_)) => {
            Err(InputError::unusable("a numbered pattern needs --decoder auto or opencv").into())
        }
    }
}

/// The threads and the memory that a decoder may use.
pub struct Allowance<'a> {
    /// The threads within one codec.
    pub codec_threads: usize,
    /// The threads, and the bytes in all, for decoding parts of the video in parallel.
    pub parallel: (usize, usize),
    /// Asks for so many bytes in all, and tells whether they are free now.
    pub reserve: &'a mut dyn FnMut(usize) -> bool,
}

/// What a decoder is opened with.
pub struct Request<'a> {
    pub options: &'a ClipOptions,
    pub allowance: Allowance<'a>,
    /// The bytes that the decoder has asked for so far.
    pub reserved: usize,
}

impl Request<'_> {
    /// Checks the size of the frames, reserves the memory, and returns the converter for upright
    /// pictures of size `shown`. A decoder calls this before it takes its `decoder_bytes`, and
    /// again if it learns better figures.
    pub fn prepare(
        &mut self,
        shown: Size,
        decoder_bytes: usize,
    ) -> Result<FrameConverter, OpenError> {
        let sampling = &self.options.sampling;
        let size = sampling.resize.apply(shown);
        if !within_limits(size) {
            return Err(InputError::TooLarge(size).into());
        }
        // The clip holds the first frame of each pair until the second one comes.
        self.reserved = (self.options.span() / sampling.stride + 1) * size.area();
        self.reserve_more(decoder_bytes)?;
        Ok(FrameConverter::new(size, sampling.colour_first))
    }

    /// Adds `bytes` to what is reserved.
    pub fn reserve_more(&mut self, bytes: usize) -> Result<(), OpenError> {
        self.reserved += bytes;
        let is_free = (self.allowance.reserve)(self.reserved);
        if is_free { Ok(()) } else { Err(OpenError::NeedsMemory(self.reserved)) }
    }
}

/// Why a video was not opened.
#[derive(Debug, thiserror::Error)]
pub enum OpenError {
    /// The caller should wait until so many bytes are free, and then open the video again.
    #[error("it needs {0} bytes of memory")]
    NeedsMemory(usize),
    #[error(transparent)]
    Input(#[from] InputError),
}
