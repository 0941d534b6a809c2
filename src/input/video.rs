//! A video file: the choice of its decoder, its orientation, and whether all of it was there.

use std::ffi::CString;
use std::fs::{self, File};
use std::os::fd::AsRawFd;
use std::os::unix::fs::{FileExt, FileTypeExt};
use std::path::Path;
use std::sync::Once;

use opencv::core::{self, LogLevel, Mat};
use opencv::videoio;

use super::capture::Capture;
use super::codec::Codec;
use super::container::{self, Contents, Survey};
use super::frames::Source;
use super::picture::Orientation;
use super::{InputError, asf};
use crate::flow::Size;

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

/// Gives a file's pictures as they are stored.
pub trait Decoder: Send {
    /// Moves to the next picture, if there is one.
    fn advance(&mut self) -> opencv::Result<bool>;

    /// The current picture's time in seconds, if that is known.
    fn timestamp(&self) -> Option<f64> {
        None
    }

    /// The current picture in BGR. Returns whether it could be converted.
    fn load(&mut self, picture: &mut Mat) -> opencv::Result<bool>;
}

/// What a [`Decoder`] knows once it is open.
pub struct Header {
    pub size: Size,
    /// What the file claims, or 0.
    pub frames: usize,
    pub fps: f64,
    /// The threads that it decodes with.
    pub threads: usize,
}

pub struct VideoFile {
    decoder: Box<dyn Decoder>,
    /// Whether the decoder is OpenCV's.
    is_capture: bool,
    header: Header,
    /// FFmpeg gets the name of this open file's descriptor, and never the user's path, which it
    /// might take for a URL or a pattern.
    file: File,
    alias: CString,
    orientation: Orientation,
    spare: Mat,
    decoded: usize,
}

impl VideoFile {
    /// Pictures have timestamps only if the file is opened as `timed`.
    pub fn open(path: &Path, threads: usize, timed: bool) -> Result<Self, InputError> {
        fn boxed(
            (decoder, header): (impl Decoder + 'static, Header),
        ) -> (Box<dyn Decoder>, Header) {
            (Box::new(decoder), header)
        }
        silence();
        let file = open_regular(path)?;
        let alias = CString::new(format!("/dev/fd/{}", file.as_raw_fd())).expect("has no NUL");
        let mut start = [0; 8];
        file.read_at(&mut start, 0)?;

        let Survey { orientation, may_change_size } = Survey::of(&alias, &start);
        let is_capture = !timed && !may_change_size;
        let opened = match is_capture {
            true => Capture::open(&alias, threads)?.map(boxed),
            false => Codec::open(&alias, threads).map(boxed),
        };
        let Some((decoder, header)) = opened else {
            Contents::read(&alias)?;
            return Err(nothing_decodes());
        };
        let spare = Mat::default();
        Ok(Self { decoder, is_capture, header, file, alias, orientation, spare, decoded: 0 })
    }

    /// OpenCV 4.6 ends one frame after the header's count, which in a fragmented MP4 is that of
    /// the first fragment. Goes on from there with the other decoder, if the file has more.
    fn pass_the_header_count(&mut self) -> Result<bool, InputError> {
        let has_more = self.is_capture
            && self.decoded == self.header.frames.saturating_add(1)
            && Contents::read(&self.alias)?.packets() > self.decoded;
        let codec = has_more.then(|| Codec::open(&self.alias, self.header.threads)).flatten();
        let Some((codec, _)) = codec else {
            return Ok(false);
        };
        (self.decoder, self.is_capture) = (Box::new(codec), false);
        for _ in 0..self.decoded {
            self.decoder.advance()?;
        }
        Ok(self.decoder.advance()?)
    }
}

fn nothing_decodes() -> InputError {
    InputError::unusable("none of its frames can be decoded; it is damaged, or not a video")
}

impl Source for VideoFile {
    fn size(&self) -> Size {
        self.orientation.shown_size(self.header.size)
    }

    fn expected_frames(&self) -> usize {
        self.header.frames
    }

    fn frame_seconds(&self) -> f64 {
        let fps = self.header.fps;
        1.0 / if fps.is_normal() && fps > 0.0 { fps } else { 25.0 }
    }

    fn memory(&self) -> usize {
        // Reference pictures, two BGR copies and a grey one; and each thread's own picture.
        (1 << 20) + self.header.size.area() * (22 + 4 * self.header.threads)
    }

    fn advance(&mut self) -> Result<bool, InputError> {
        let more = self.decoder.advance()? || self.pass_the_header_count()?;
        self.decoded += usize::from(more);
        Ok(more)
    }

    fn timestamp(&self) -> Option<f64> {
        self.decoder.timestamp()
    }

    fn load(&mut self, picture: &mut Mat) -> Result<(), InputError> {
        if !self.decoder.load(picture)? {
            let number = self.decoded;
            return Err(InputError::Unusable(format!("frame {number} cannot be converted to BGR")));
        }
        Ok(self.orientation.apply(picture, &mut self.spare)?)
    }

    fn finish(&mut self) -> Result<Option<String>, InputError> {
        let (decoded, header_frames) = (self.decoded, self.header.frames);
        let length = self.file.metadata()?.len();
        if let Some(declared) = asf::declared_bytes(&self.file)
            && decoded > 0
            && (length as f64) < container::ENOUGH * declared as f64
        {
            return Ok(Some(format!(
                "only {length} of the {declared} bytes in its header are there; the file is cut short"
            )));
        }
        // To OpenCV, cover art is a video of one frame.
        if decoded > 1 && !container::fewer(decoded, header_frames) {
            return Ok(None);
        }
        let contents = Contents::read(&self.alias)?;
        if decoded == 0 {
            return Err(nothing_decodes());
        }
        Ok(contents.lacks_frames(decoded, header_frames).then(|| {
            format!(
                "only {decoded} of the {header_frames} frames in its header can be decoded; the \
                 file is cut short or damaged"
            )
        }))
    }
}
