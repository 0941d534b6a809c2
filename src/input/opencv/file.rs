//! A video file through `VideoCapture`.

use std::path::Path;

use ffmpeg_next::format::Pixel;
use opencv::core::{self, Mat};
use opencv::prelude::*;
use opencv::videoio::{self, VideoCapture};

use crate::flow::{Cancel, Size};
use crate::input::convert::{Frames, Wanted};
use crate::input::decoder::{Decoder, OpenError, Request, Timestamp, VideoInfo};
use crate::input::ffmpeg::SequentialDecoder;
use crate::input::{InputError, Result};

/// `CAP_PROP_N_THREADS`, which OpenCV has since 4.7. Before that, it takes a thread for each core.
const THREADS_PROPERTY: i32 = 70;

/// Takes the pixels from `VideoCapture`, and checks them against FFmpeg's decoder, which runs
/// alongside and converts nothing.
///
/// Left to itself, `VideoCapture` stops at a bad packet or at a header's count that is too low,
/// ignores mirroring, and reads outside a picture whose size has changed. None of that shows in
/// what it returns.
pub struct FileCapture {
    capture: VideoCapture,
    checker: SequentialDecoder,
    /// The pixel format and the size of the first picture.
    layout: (Pixel, Size),
    passed: usize,
    kept: Mat,
    /// Whether the kept picture is that one, and not the checker's.
    is_captured: bool,
}

impl FileCapture {
    pub fn open(path: &Path, request: &mut Request) -> Result<Self, OpenError> {
        let checker = SequentialDecoder::open(path, request)?;
        let layout = checker.layout();
        // A slow disk is no reason to give up, so the time limits are as long as they can be.
        let limits = [videoio::CAP_PROP_OPEN_TIMEOUT_MSEC, videoio::CAP_PROP_READ_TIMEOUT_MSEC];
        let mut options = limits.map(|limit| [limit, i32::MAX]).concat();
        let mut threads = core::get_number_of_cpus().map_err(InputError::from)? as usize;
        if (core::CV_VERSION_MAJOR, core::CV_VERSION_MINOR) >= (4, 7) {
            threads = 1;
            options.extend([THREADS_PROPERTY, 1]);
        }
        request.reserve_more(checker.bytes + 4 * threads * layout.1.area())?;
        let mut capture = super::open(&checker.alias(), videoio::CAP_FFMPEG, &options)?;
        capture.set(videoio::CAP_PROP_ORIENTATION_AUTO, 0.0).map_err(InputError::from)?;
        Ok(Self { capture, checker, layout, passed: 0, kept: Mat::default(), is_captured: false })
    }

    fn failure(&self, problem: &str) -> InputError {
        let frame = self.passed;
        InputError::Unusable(format!("OpenCV {problem} at frame {frame}. Use --decoder auto"))
    }
}

impl Decoder for FileCapture {
    fn info(&self) -> VideoInfo {
        VideoInfo { decoder: super::NAME, ..self.checker.info() }
    }

    fn advance(&mut self, cancel: &Cancel) -> Result<Option<Timestamp>> {
        let Some(timestamp) = self.checker.advance(cancel)? else {
            return Ok(None);
        };
        self.passed += 1;
        if self.checker.layout() != self.layout {
            return Err(self.failure("cannot follow the change of size or pixel format"));
        }
        if !self.checker.is_plain_sequence() {
            return Err(
                self.failure("cannot follow the choice of stream, or of the real pictures,")
            );
        }
        if self.capture.grab()? { Ok(Some(timestamp)) } else { Err(self.failure("stops early")) }
    }

    fn keep(&mut self) -> Result<()> {
        // `VideoCapture` ignores the tags for colour and the levels, so FFmpeg converts those.
        self.is_captured = self.checker.has_plain_colours();
        if !self.is_captured {
            return self.checker.keep();
        }
        let is_there = self.capture.retrieve_def(&mut self.kept)?;
        if is_there { Ok(()) } else { Err(self.failure("gives no picture")) }
    }

    fn convert(&mut self, wanted: Wanted) -> Result<Frames> {
        if self.is_captured {
            self.checker.convert_bgr(&self.kept, wanted)
        } else {
            self.checker.convert(wanted)
        }
    }

    fn damage(&self) -> Option<&str> {
        self.checker.damage()
    }
}
