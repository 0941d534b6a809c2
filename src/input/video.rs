//! Decodes a video file through OpenCV's FFmpeg back end.

use std::ffi::CString;
use std::fs::{self, File};
use std::os::fd::AsRawFd;
use std::os::unix::fs::{FileExt, FileTypeExt};
use std::path::Path;
use std::sync::Once;

use opencv::core::{self, LogLevel, Mat, Vector};
use opencv::prelude::*;
use opencv::videoio::{self, VideoCapture};

use super::InputError;
use super::container::{self, Contents};
use super::frames::Source;
use super::picture::Orientation;
use crate::flow::Size;
use crate::text::path_of;

/// `CAP_PROP_N_THREADS`, which came with OpenCV 4.7. Older versions take a thread for each core.
const DECODER_THREADS: i32 = 70;

/// Keeps OpenCV's and FFmpeg's logs off the terminal: every failure gets a message of ours.
pub fn silence() {
    static ONCE: Once = Once::new();
    ONCE.call_once(|| {
        let _ = core::set_log_level(LogLevel::LOG_LEVEL_SILENT);
        container::silence();
    });
}

/// Switches off OpenCV's own pool of threads, which would only fight the pipeline's.
pub fn use_calling_thread() {
    let _ = core::set_num_threads(0);
}

/// The common codecs, each with whether this build decodes it.
pub fn decoders() -> Vec<(&'static str, bool)> {
    let codecs =
        "h264 hevc vp8 vp9 av1 mpeg1video mpeg2video mpeg4 mjpeg ffv1 wmv2 flv1 prores gif";
    let backend = videoio::has_backend(videoio::VideoCaptureAPIs::CAP_FFMPEG).unwrap_or(false);
    codecs.split(' ').map(|codec| (codec, backend && container::has_decoder(codec))).collect()
}

/// Opens a regular file that holds something. Opening a pipe would block, so that is asked first.
pub fn open_regular(path: &Path) -> Result<File, InputError> {
    let metadata = fs::metadata(path)?;
    Err(InputError::unusable(match metadata.file_type() {
        kind if kind.is_dir() => "it is a folder, not a file",
        kind if kind.is_fifo() => "it is a pipe, not a regular file. Save it to a file first",
        kind if !kind.is_file() => "it is a device or a socket, not a regular file",
        _ if metadata.len() == 0 => "it is empty",
        _ => return Ok(File::open(path)?),
    }))
}

pub struct VideoFile {
    capture: VideoCapture,
    /// FFmpeg gets the name of this open file's descriptor, and never the user's path, which it
    /// might take for a URL or a pattern.
    _file: File,
    alias: CString,
    orientation: Orientation,
    spare: Mat,
    stored: Size,
    threads: usize,
    header_frames: usize,
    frame_seconds: f64,
    decoded: usize,
}

impl VideoFile {
    pub fn open(path: &Path, threads: usize) -> Result<Self, InputError> {
        silence();
        let file = open_regular(path)?;
        let alias = CString::new(format!("/dev/fd/{}", file.as_raw_fd())).expect("has no NUL");
        let mut start = [0; 8];
        file.read_at(&mut start, 0)?;

        let (threads, options) = if (core::get_version_major(), core::get_version_minor()) < (4, 7)
        {
            (core::get_number_of_cpus()? as usize, Vector::new())
        } else {
            (threads, Vector::from_slice(&[DECODER_THREADS, threads as i32]))
        };
        let name = path_of(alias.as_bytes());
        let mut capture = VideoCapture::from_file_with_params(name, videoio::CAP_FFMPEG, &options)?;
        // OpenCV ignores mirroring, and 4.6 turns 90° the wrong way.
        capture.set(videoio::CAP_PROP_ORIENTATION_AUTO, 0.0)?;
        let whole = |property| capture.get(property).map(|value| value as usize);
        let stored = Size::new(
            whole(videoio::CAP_PROP_FRAME_WIDTH)?,
            whole(videoio::CAP_PROP_FRAME_HEIGHT)?,
        );
        if !capture.is_opened()? || stored.area() == 0 {
            Contents::read(&alias)?;
            return Err(nothing_decodes());
        }
        let fps = capture.get(videoio::CAP_PROP_FPS)?;
        Ok(Self {
            header_frames: whole(videoio::CAP_PROP_FRAME_COUNT)?,
            frame_seconds: 1.0 / if fps.is_normal() && fps > 0.0 { fps } else { 25.0 },
            orientation: container::orientation(&alias, &start),
            spare: Mat::default(),
            decoded: 0,
            _file: file,
            capture,
            alias,
            stored,
            threads,
        })
    }
}

fn nothing_decodes() -> InputError {
    InputError::unusable("none of its frames can be decoded; it is damaged, or not a video")
}

impl Source for VideoFile {
    fn size(&self) -> Size {
        self.orientation.shown_size(self.stored)
    }

    fn expected_frames(&self) -> usize {
        self.header_frames
    }

    fn frame_seconds(&self) -> f64 {
        self.frame_seconds
    }

    fn memory(&self) -> usize {
        // Reference pictures, two BGR copies and a grey one; and each thread's own picture.
        (1 << 20) + self.stored.area() * (22 + 4 * self.threads)
    }

    fn advance(&mut self) -> Result<bool, InputError> {
        // OpenCV answers a damaged packet as it answers the end of the file, where asking again
        // costs next to nothing.
        let attempts = if self.decoded + 2 < self.header_frames { 2000 } else { 32 };
        for _ in 0..attempts {
            if self.capture.grab()? {
                self.decoded += 1;
                return Ok(true);
            }
        }
        Ok(false)
    }

    fn timestamp(&self) -> Option<f64> {
        let seconds = self.capture.get(videoio::CAP_PROP_POS_MSEC).ok()? / 1000.0;
        // OpenCV gives 0 for a frame without a timestamp.
        Some(seconds)
            .filter(|&seconds| seconds.abs() < 1e9 && (seconds != 0.0 || self.decoded == 1))
    }

    fn load(&mut self, picture: &mut Mat) -> Result<(), InputError> {
        if !self.capture.retrieve(picture, 0)? {
            let number = self.decoded;
            return Err(InputError::Unusable(format!("frame {number} cannot be converted to BGR")));
        }
        Ok(self.orientation.apply(picture, &mut self.spare)?)
    }

    fn finish(&mut self) -> Result<Option<String>, InputError> {
        let Self { decoded, header_frames, .. } = *self;
        let far_fewer = container::far_fewer(decoded, header_frames);
        // To OpenCV, cover art is a video of one frame.
        if decoded > 1 && !far_fewer {
            return Ok(None);
        }
        let contents = Contents::read(&self.alias)?;
        if decoded == 0 {
            return Err(nothing_decodes());
        }
        Ok((far_fewer && contents.lacks_frames(decoded)).then(|| {
            format!(
                "only {decoded} of the {header_frames} frames in its header can be decoded; the \
                 file is cut short or damaged"
            )
        }))
    }
}
