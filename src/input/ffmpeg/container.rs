//! Opens a file with libavformat, which reads it only through us: it can open nothing else, and no
//! read error gets lost.

use std::fs::File;
use std::io::{self, Read, Seek, SeekFrom};
use std::os::fd::AsRawFd;
use std::os::unix::fs::FileExt;
use std::ptr;
use std::sync::{Arc, Mutex};

use ffmpeg_next::codec::decoder;
use ffmpeg_next::color::{Range, Space};
use ffmpeg_next::format::context::{Input, StreamIo};
use ffmpeg_next::format::stream::Disposition;
use ffmpeg_next::{Stream, ffi, media};

use super::extent::Extent;
use super::log::{Listener, LogKinds};
use crate::input::{InputError, Result};
use crate::sync::lock;

/// The name by which a file that is open already can be opened again. OpenCV gets this instead of
/// the user's path, which it might take for a URL or a pattern.
pub fn alias(file: &File) -> String {
    format!("/dev/fd/{}", file.as_raw_fd())
}

/// Keeps the first read error, which a demuxer might take for damage or for the file's end.
struct WatchedFile(File, Arc<Mutex<Option<io::Error>>>);

impl Read for WatchedFile {
    fn read(&mut self, bytes: &mut [u8]) -> io::Result<usize> {
        self.0.read(bytes).map_err(|error| {
            let kind = error.kind();
            if kind != io::ErrorKind::Interrupted {
                lock(&self.1).get_or_insert(error);
            }
            kind.into()
        })
    }
}

impl Seek for WatchedFile {
    fn seek(&mut self, to: SeekFrom) -> io::Result<u64> {
        self.0.seek(to)
    }
}

pub struct OpenContainer {
    pub input: Input,
    /// Hears the demuxer from the end of the header on.
    pub listener: Listener,
    /// Whether the demuxer has complained of the header. Mostly that concerns only metadata.
    pub has_odd_header: bool,
    /// What the header says of each stream, before a decoder has put its own defaults there.
    pub colour_tags: Vec<(Space, Range)>,
    read_error: Arc<Mutex<Option<io::Error>>>,
}

impl OpenContainer {
    /// Reads as much as it takes to describe the streams. Unlike the bindings' own function, this
    /// accepts a file in which some stream cannot be described, since that may not be the video.
    pub fn open(file: &File) -> Result<Self> {
        let (listener, read_error) = (Listener::new(), Arc::default());
        let watched = WatchedFile(File::open(alias(file))?, Arc::clone(&read_error));
        let (mut has_odd_header, mut colour_tags) = (false, Vec::new());
        let no_memory = || InputError::from(io::Error::from(io::ErrorKind::OutOfMemory));
        let mut reader = StreamIo::from_read_seek(watched).map_err(|_| no_memory())?;
        // SAFETY: the new context is ours until opening takes it. That frees it if it fails, and
        // otherwise `Input` does, before it drops the reader. FFmpeg frees the copied string.
        let input = unsafe {
            let context = ffi::avformat_alloc_context().as_mut().ok_or_else(no_memory)?;
            (context.pb, context.opaque) = (reader.as_mut_ptr(), listener.tag());
            // With no protocol allowed, a playlist cannot open a file or an address.
            context.protocol_whitelist = ffi::av_strdup(c"none".as_ptr());
            let mut context = ptr::from_mut(context);
            let result = ffi::avformat_open_input(
                &mut context,
                c"".as_ptr(),
                ptr::null_mut(),
                ptr::null_mut(),
            );
            (result >= 0).then(|| {
                has_odd_header = listener.take().has(LogKinds::DAMAGE);
                let mut input = Input::wrap_with_custom_io(context, reader);
                let headers = input.streams().map(|stream| *stream.parameters().as_ptr());
                colour_tags.extend(headers.map(|h| (h.color_space.into(), h.color_range.into())));
                ffi::avformat_find_stream_info(input.as_mut_ptr(), ptr::null_mut());
                input
            })
        };
        lock(&read_error).take().map_or(Ok(()), Err)?;
        match input.filter(|input| !is_playlist(input.format().name())) {
            Some(input) => Ok(Self { input, listener, has_odd_header, colour_tags, read_error }),
            None => Err(InputError::Unusable(why_unknown(file)?)),
        }
    }

    /// Fails if the system has refused a read since the last call.
    pub fn check_reads(&self) -> Result<()> {
        Ok(lock(&self.read_error).take().map_or(Ok(()), Err)?)
    }

    /// The stream that the `ffmpeg` program would choose: a default one, and else the largest.
    pub fn video(&self) -> Result<Stream<'_>> {
        let is_cover = |stream: &Stream| stream.disposition().contains(Disposition::ATTACHED_PIC);
        let of_kind = |kind| self.input.streams().filter(move |s| s.parameters().medium() == kind);
        let score = |stream: &Stream| {
            // SAFETY: the parameters belong to the open file.
            let ffi::AVCodecParameters { width, height, .. } =
                unsafe { *stream.parameters().as_ptr() };
            let is_default = stream.disposition().contains(Disposition::DEFAULT);
            i64::from(width) * i64::from(height) + 5_000_000 * i64::from(is_default)
        };
        let videos = of_kind(media::Type::Video).filter(|stream| !is_cover(stream));
        videos.min_by_key(|stream| -score(stream)).ok_or_else(|| {
            let has_cover = self.input.streams().any(|stream| is_cover(&stream));
            let remark = match (of_kind(media::Type::Audio).next(), has_cover) {
                (Some(_), true) => " (audio only, with cover art)",
                (Some(_), false) => " (audio only)",
                (None, _) => ", or its header is damaged",
            };
            InputError::Unusable(format!("it has no video stream{remark}"))
        })
    }
}

fn is_playlist(demuxer: &str) -> bool {
    ["concat", "dash", "hls", "imf", "sdp", "webm_dash_manifest"].contains(&demuxer)
}

/// Why FFmpeg cannot open a file.
fn why_unknown(file: &File) -> Result<String> {
    let mut start = [0; 1024];
    file.read_at(&mut start, 0)?;
    let mentions = |mark: &&str| memchr::memmem::find(&start, mark.as_bytes()).is_some();
    if ["#EXTM3U", "ffconcat", "<MPD"].iter().any(mentions) {
        return Ok("it is a playlist, not a video. Give the videos that it names".into());
    }
    Ok(match Extent::of(file, 0)?.shortfall {
        Some(shortfall) => format!("it is cut short before its index: {shortfall}"),
        None => "it is not a video, or its header is damaged or missing".into(),
    })
}

/// Whether a file is in a container of moving pictures, whatever its name. One that is cut short
/// before its index counts too, so that it fails by name.
pub fn holds_video(file: &File) -> bool {
    let Ok(container) = OpenContainer::open(file) else {
        return Extent::of(file, 0).is_ok_and(|extent| extent.shortfall.is_some());
    };
    let (name, score) = (container.input.format().name().to_owned(), container.input.probe_score());
    let is_picture = name.ends_with("_pipe") || ["bin", "ico", "tty"].contains(&&*name);
    let is_moving =
        |video: Stream| video.frames() != 1 && decoder::find(video.parameters().id()).is_some();
    !is_picture && score > ffi::AVPROBE_SCORE_MAX / 4 && container.video().is_ok_and(is_moving)
}
