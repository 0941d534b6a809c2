//! A video file: its pictures, their orientation, and whether all of it was there.

use std::ffi::{CStr, CString};
use std::fs::{self, File};
use std::os::fd::AsRawFd;
use std::os::unix::fs::{FileExt, FileTypeExt};
use std::path::Path;
use std::sync::Once;

use opencv::core::{self, LogLevel};

use super::codec::Decoder;
use super::container::{self, Contents};
use super::decoded::Decoded;
use super::frames::Source;
use super::painter::Painter;
use super::picture::{Converted, Converter};
use super::segments::{Doubt, Plan, Segments, Timed};
use super::{InputError, Wanted, asf};
use crate::flow::{Cancel, Size};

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
    codecs.split(' ').map(|codec| (codec, container::has_decoder(codec))).collect()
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
    decoder: Decoder,
    threads: usize,
    /// Of the first picture, upright. Before the start it is the header's.
    size: Size,
    /// What the file claims, or 0.
    header_frames: usize,
    /// FFmpeg gets the name of this open file's descriptor, and never the user's path, which it
    /// might take for a URL or a pattern.
    file: File,
    alias: CString,
    painter: Painter,
    /// While there are segments they give the pictures, and the decoder waits at the start.
    segments: Option<Segments>,
    /// The current picture, if it came from them.
    current: Option<Timed>,
    kept_frames: Option<Converted>,
    /// The decoder's kept picture. Only in a timed file does it move on while that is used.
    kept: Decoded,
    timed: bool,
    decoded: usize,
}

impl VideoFile {
    /// Opens a file whose codec may use `threads`. It is `timed` if its timestamps will be used.
    pub fn open(path: &Path, threads: usize, timed: bool) -> Result<Self, InputError> {
        silence();
        let file = open_regular(path)?;
        let alias = CString::new(format!("/dev/fd/{}", file.as_raw_fd())).expect("has no NUL");
        let mut start = [0; 8];
        file.read_at(&mut start, 0)?;
        let mut decoder = Decoder::open(&alias, threads).ok_or_else(|| why_no_frames(&alias))?;
        let size = decoder.stream().size().or_else(|| decoder.peek().map(Decoded::size));
        let size = size.ok_or_else(|| why_no_frames(&alias))?;
        let stream = decoder.stream();
        Ok(Self {
            threads,
            size: stream.orientation().shown_size(size),
            header_frames: match timed || is_for_streaming(&start) {
                true => stream.frames(),
                false => stream.average_frames(),
            },
            file,
            alias,
            painter: Painter::new(stream.orientation()),
            segments: None,
            current: None,
            kept_frames: None,
            kept: Decoded::default(),
            timed,
            decoded: 0,
            decoder,
        })
    }

    fn recycle(&self, frames: Option<Converted>) {
        if let (Some(segments), Some(frames)) = (&self.segments, frames) {
            segments.recycle(frames);
        }
    }

    /// Gives the segments up, and moves the decoder to the picture that they owe.
    fn catch_up(&mut self, doubt: Doubt, cancel: &Cancel) -> bool {
        self.segments = None;
        // The frames so far are those of a codec with one thread. Several patch up damage by their
        // timing, and MPEG-4's do not share all that they learn.
        let is_mpeg4 = self.decoder.codec() == b"mpeg4";
        if (doubt == Doubt::Damaged || is_mpeg4 && self.decoded > 0)
            && let Some(decoder) = Decoder::open(&self.alias, 1)
        {
            self.decoder = decoder;
        }
        (0..=self.decoded).all(|_| !cancel.is_cancelled() && self.decoder.advance())
    }
}

fn why_no_frames(alias: &CStr) -> InputError {
    Contents::read(alias).err().unwrap_or_else(|| {
        InputError::unusable("none of its frames can be decoded; it is damaged, or not a video")
    })
}

/// Whether a file that begins with `start` is of a format for streams, whose average rate is a
/// poor guide to its number of frames.
fn is_for_streaming(start: &[u8; 8]) -> bool {
    match start.split_at(4) {
        (_, b"ftyp" | b"moov" | b"mdat" | b"wide" | b"free" | b"skip" | b"pnot")
        | (b"RIFF" | b"GIF8", _) => false,
        (b"\x1a\x45\xdf\xa3" | b"DKIF" | b"FLV\x01" | b"OggS", _) => true,
        // MPEG's program and transport streams, and a codec's bare stream.
        ([0, 0, 1, _] | [0, 0, 0, 1] | [0x47, ..], _) | (_, [0x47, ..]) => true,
        _ => false,
    }
}

impl Source for VideoFile {
    fn start(&mut self) -> Result<(), InputError> {
        let size = self.decoder.peek().ok_or_else(|| why_no_frames(&self.alias))?.size();
        self.size = self.decoder.stream().orientation().shown_size(size);
        Ok(())
    }

    fn size(&self) -> Size {
        self.size
    }

    fn expected_frames(&self) -> usize {
        self.header_frames
    }

    fn frame_seconds(&self) -> f64 {
        let fps = self.decoder.stream().fps;
        1.0 / if fps.is_normal() && fps > 0.0 { fps } else { 25.0 }
    }

    fn memory(&self) -> usize {
        // Few codecs tell how many pictures they refer to, so the usual is the least.
        let usual = self.size.area() * (15 + 4 * self.threads);
        // There are also two BGR copies and a grey one.
        (1 << 20) + self.decoder.bytes().max(usual) + self.size.area() * 7
    }

    fn spread(&mut self, plan: Plan) -> bool {
        self.segments = Segments::start(&self.alias, plan);
        self.segments.is_some()
    }

    fn advance(&mut self, cancel: &Cancel) -> bool {
        let passed = self.current.take();
        self.recycle(passed.map(|(frames, _)| frames));
        let more = match self.segments.as_mut().map(|segments| segments.next(cancel)) {
            None => self.decoder.advance(),
            Some(Ok(next)) => {
                self.current = next;
                self.current.is_some()
            }
            Some(Err(doubt)) => self.catch_up(doubt, cancel),
        };
        self.decoded += usize::from(more);
        more
    }

    fn timestamp(&self) -> Option<f64> {
        match self.current {
            Some((_, seconds)) => seconds,
            None => self.decoder.stream().tick.seconds(self.decoder.picture.facts().timestamp),
        }
    }

    fn keep(&mut self) -> Result<(), InputError> {
        let current = self.current.take().map(|(frames, _)| frames);
        let earlier = std::mem::replace(&mut self.kept_frames, current);
        self.recycle(earlier);
        if self.kept_frames.is_none() && self.timed {
            self.kept.copy_from(&self.decoder.picture);
        }
        Ok(())
    }

    fn convert(
        &mut self,
        converter: &mut Converter,
        wanted: Wanted,
    ) -> Result<Converted, InputError> {
        if let Some(frames) = &self.kept_frames {
            return Ok(frames.copy(wanted)?);
        }
        let picture = if self.timed { &self.kept } else { &self.decoder.picture };
        let mut frames = Converted::default();
        if !self.painter.convert(picture, converter, wanted, &mut frames)? {
            let number = self.decoded;
            return Err(InputError::Unusable(format!("frame {number} cannot be converted to BGR")));
        }
        Ok(frames)
    }

    fn finish(&mut self) -> Result<Option<String>, InputError> {
        let (decoded, header_frames) = (self.decoded, self.header_frames);
        let length = self.file.metadata()?.len();
        if let Some(declared) = asf::declared_bytes(&self.file)
            && (length as f64) < container::ENOUGH * declared as f64
        {
            return Ok(Some(format!(
                "only {length} of the {declared} bytes in its header are there; the file is cut short"
            )));
        }
        // Cover art decodes as a video of one frame.
        if decoded > 1 && !container::fewer(decoded, header_frames) {
            return Ok(None);
        }
        let contents = Contents::read(&self.alias)?;
        Ok(contents.lacks_frames(decoded, header_frames).then(|| {
            format!(
                "only {decoded} of the {header_frames} frames in its header can be decoded; the \
                 file is cut short or damaged"
            )
        }))
    }
}
