//! Decodes through OpenCV's FFmpeg back end.

use std::ffi::CStr;

use opencv::core::{self, Mat, Vector};
use opencv::prelude::*;
use opencv::videoio::{self, VideoCapture};

use super::video::{Decoder, Header};
use crate::flow::Size;
use crate::text::path_of;

/// `CAP_PROP_N_THREADS`, which came with OpenCV 4.7. Older versions take a thread for each core.
const DECODER_THREADS: i32 = 70;

pub struct Capture {
    capture: VideoCapture,
    /// How many more frames the header promises.
    promised: usize,
}

impl Capture {
    /// The decoder, unless the file has no video that it knows.
    pub fn open(path: &CStr, threads: usize) -> opencv::Result<Option<(Self, Header)>> {
        let (threads, options) = match (core::get_version_major(), core::get_version_minor()) {
            (4, ..7) => (core::get_number_of_cpus()? as usize, Vector::new()),
            _ => (threads, Vector::from_slice(&[DECODER_THREADS, threads as i32])),
        };
        let name = path_of(path.to_bytes());
        let mut capture = VideoCapture::from_file_with_params(name, videoio::CAP_FFMPEG, &options)?;
        // OpenCV ignores mirroring, and 4.6 turns 90° the wrong way.
        capture.set(videoio::CAP_PROP_ORIENTATION_AUTO, 0.0)?;
        let whole = |property| capture.get(property).map(|value| value as usize);
        let width = whole(videoio::CAP_PROP_FRAME_WIDTH)?;
        let size = Size::new(width, whole(videoio::CAP_PROP_FRAME_HEIGHT)?);
        let frames = whole(videoio::CAP_PROP_FRAME_COUNT)?;
        let header = Header { size, frames, fps: capture.get(videoio::CAP_PROP_FPS)?, threads };
        let is_open = capture.is_opened()? && size.area() > 0;
        Ok(is_open.then_some((Self { capture, promised: frames }, header)))
    }
}

impl Decoder for Capture {
    fn advance(&mut self) -> opencv::Result<bool> {
        // OpenCV answers a damaged packet as it answers the end of the file, where asking again
        // costs next to nothing.
        for _ in 0..if self.promised > 2 { 2000 } else { 32 } {
            if self.capture.grab()? {
                self.promised = self.promised.saturating_sub(1);
                return Ok(true);
            }
        }
        Ok(false)
    }

    fn load(&mut self, picture: &mut Mat) -> opencv::Result<bool> {
        self.capture.retrieve(picture, 0)
    }
}
