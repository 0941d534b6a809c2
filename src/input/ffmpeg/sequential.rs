//! Decodes a file from its start to its end. These pictures define what a file holds: every other
//! way of decoding must give the same.

use std::fs::File;
use std::path::Path;

use ffmpeg_next::codec::Id;
use ffmpeg_next::format::Pixel;
use ffmpeg_next::frame::Video;
use opencv::core::Mat;

use super::codec::{Codec, Received};
use super::convert::PictureConverter;
use super::demuxer::{self, Demuxer};
use super::{picture, probe};
use crate::flow::{Cancel, Size};
use crate::input::Result;
use crate::input::convert::{Frames, Wanted};
use crate::input::decoder::{DEFAULT_FPS, Decoder, OpenError, Request, Timestamp, VideoInfo};
use crate::input::find::open_regular;

/// Once the file has ended, a codec may answer with so many errors instead of its own end.
const MAX_ERRORS_AT_END: usize = 64;

/// A demuxer, its codec, and the picture that was decoded last.
struct PictureReader {
    demuxer: Demuxer,
    codec: Codec,
    picture: Video,
    /// Whether the picture was only peeked at, and is still to be given.
    is_ahead: bool,
}

impl PictureReader {
    fn open(file: &File, threads: usize) -> Result<Self> {
        let open = |demuxer| Some((Codec::open(&demuxer, threads)?, demuxer));
        let opened = Demuxer::open(file).and_then(open);
        let (codec, demuxer) = opened.ok_or_else(|| probe::why_no_frames(file))?;
        Ok(Self { demuxer, codec, picture: Video::empty(), is_ahead: false })
    }

    /// The size of the picture that the next [`advance`](Self::advance) will give.
    fn peek(&mut self, file: &File) -> Result<Size> {
        self.is_ahead = self.advance();
        let size = self.is_ahead.then(|| picture::size(&self.picture));
        size.ok_or_else(|| probe::why_no_frames(file))
    }

    /// Moves to the next picture, past any damaged packets. Returns false at the end.
    fn advance(&mut self) -> bool {
        let mut errors_at_end = 0;
        while !self.is_ahead && errors_at_end < MAX_ERRORS_AT_END {
            match self.codec.receive(&mut self.picture) {
                Received::Picture => return true,
                Received::Ended => break,
                Received::NeedsInput | Received::Failed => {}
            }
            let packet = self.demuxer.read();
            errors_at_end += usize::from(packet.is_none());
            self.codec.send(packet.as_ref());
        }
        std::mem::take(&mut self.is_ahead)
    }

    /// An estimate of the bytes that decoding pictures of `size` on so many `threads` holds.
    fn bytes(&self, size: Size, threads: usize) -> usize {
        // Few codecs report their reference pictures, so assume at least a typical number.
        let usual = size.area() * (15 + 4 * threads);
        // There are also two BGR copies and a grey one.
        (1 << 20) + self.codec.bytes().max(usual) + size.area() * 7
    }
}

pub struct SequentialDecoder {
    pub(super) file: File,
    reader: PictureReader,
    pub(super) converter: PictureConverter,
    info: VideoInfo,
    /// An estimate of the memory that one such decoder holds.
    pub bytes: usize,
    /// Under `--fps` the reader moves on while the kept picture is in use, so this is a copy of it.
    kept: Option<Video>,
    /// The number of pictures that the video has given so far.
    pub(super) decoded: usize,
}

impl SequentialDecoder {
    /// Memory is reserved twice: by the header's size before anything is decoded, and again once
    /// the first picture has told the true size and how many pictures the codec keeps.
    pub fn open(path: &Path, request: &mut Request) -> Result<Self, OpenError> {
        let (file, threads) = (open_regular(path)?, request.codec_threads);
        let mut reader = PictureReader::open(&file, threads)?;
        let orientation = reader.demuxer.orientation();
        let resamples = request.options.sampling.fps.is_some();
        let expected_frames = reader.demuxer.header_frames(resamples);
        if let Some(size) = reader.demuxer.size() {
            request.prepare(orientation.shown_size(size), reader.bytes(size, threads))?;
        }
        let size = reader.peek(&file)?;
        let bytes = reader.bytes(size, threads);
        let frames = request.prepare(orientation.shown_size(size), bytes)?;
        let fps = Some(reader.demuxer.fps()).filter(|fps| fps.is_normal() && *fps > 0.0);
        let frame_seconds = 1.0 / fps.unwrap_or(DEFAULT_FPS);
        let info =
            VideoInfo { decoder: "ffmpeg", size: frames.size(), expected_frames, frame_seconds };
        let (converter, kept) =
            (PictureConverter::new(orientation, frames), resamples.then(Video::empty));
        Ok(Self { file, reader, converter, info, bytes, kept, decoded: 0 })
    }

    /// The name by which another library can open the same file.
    pub fn alias(&self) -> String {
        demuxer::alias(&self.file)
    }

    /// The pixel format and the stored size of the current picture.
    pub fn layout(&self) -> (Pixel, Size) {
        (self.reader.picture.format(), picture::size(&self.reader.picture))
    }

    /// The `wanted` frames of a BGR picture that another library has decoded from this file.
    pub fn convert_bgr(&mut self, bgr: &Mat, wanted: Wanted) -> Result<Frames> {
        let mut frames = Frames::default();
        self.converter.convert_bgr(bgr, wanted, &mut frames).map(|()| frames)
    }

    /// Passes over the pictures that the segments have given, so as to go on in their place.
    pub(super) fn catch_up(&mut self, is_damaged: bool, cancel: &Cancel) -> Result<()> {
        // The frames so far are those of a codec with one thread. Several threads conceal damage
        // according to their timing, and those of MPEG-4 do not share all that they learn.
        if is_damaged || (self.reader.demuxer.codec() == Id::MPEG4 && self.decoded > 0) {
            self.reader = PictureReader::open(&self.file, 1)?;
        }
        let _ = (0..self.decoded).all(|_| !cancel.is_cancelled() && self.reader.advance());
        Ok(())
    }
}

impl Decoder for SequentialDecoder {
    fn info(&self) -> VideoInfo {
        self.info
    }

    fn advance(&mut self, _: &Cancel) -> Result<Option<Timestamp>> {
        let has_picture = self.reader.advance();
        self.decoded += usize::from(has_picture);
        let PictureReader { picture, demuxer, .. } = &self.reader;
        Ok(has_picture.then(|| demuxer::seconds(picture.timestamp(), demuxer.time_base())))
    }

    fn keep(&mut self) -> Result<()> {
        self.kept.as_mut().map_or(Ok(()), |kept| picture::copy(&self.reader.picture, kept))
    }

    fn convert(&mut self, wanted: Wanted) -> Result<Frames> {
        let (picture, mut frames) =
            (self.kept.as_ref().unwrap_or(&self.reader.picture), Frames::default());
        self.converter.convert(picture, wanted, &mut frames).map(|()| frames)
    }

    fn finish(&mut self) -> Result<Option<String>> {
        probe::loss_warning(&self.file, self.decoded, self.info.expected_frames)
    }
}
