//! The packets of a file's first video stream, from libavformat.

use std::ffi::CString;
use std::fs::File;
use std::os::fd::AsRawFd;
use std::{ptr, slice};

use ffmpeg_next::codec::packet::{Ref, side_data};
use ffmpeg_next::codec::{Id, Parameters};
use ffmpeg_next::format::context::Input;
use ffmpeg_next::{Packet, Rational, Stream, ffi, media};

use super::log::{self, Severity};
use crate::flow::Size;
use crate::input::orientation::Orientation;

/// The name by which FFmpeg and OpenCV open a file that is open already. They never get the user's
/// path, which they might take for a URL or a pattern.
pub fn alias(file: &File) -> String {
    format!("/dev/fd/{}", file.as_raw_fd())
}

/// Opens a file of a known format, and reads as much of it as it takes to describe its streams.
/// Also tells whether the demuxer complained meanwhile. Unlike the bindings' own function, this
/// accepts a file in which some stream cannot be described, since that may not be the video.
pub fn open_input(file: &File) -> Option<(Input, Severity)> {
    log::silence();
    let (name, mut context) = (CString::new(alias(file)).ok()?, ptr::null_mut());
    // SAFETY: the name is a C string. After a successful call, `context` is an open file that
    // nothing else owns, and `Input` closes it.
    unsafe {
        if ffi::avformat_open_input(&mut context, name.as_ptr(), ptr::null(), ptr::null_mut()) < 0 {
            return None;
        }
        let describe = || ffi::avformat_find_stream_info(context, ptr::null_mut());
        Some((Input::wrap(context), log::watch(context, describe).1))
    }
}

/// The stream that is decoded.
pub fn first_video(input: &Input) -> Option<Stream<'_>> {
    input.streams().find(|stream| stream.parameters().medium() == media::Type::Video)
}

/// The next packet of any stream. The first one that cannot be read ends the file.
pub fn read_packet(input: &mut Input) -> Option<Packet> {
    let mut packet = Packet::empty();
    packet.read(input).is_ok().then_some(packet)
}

/// Whether an edit list leaves the packet's picture out.
pub fn is_hidden(packet: &Packet) -> bool {
    // SAFETY: the pointer is that of the borrowed packet. The bindings leave this flag out.
    unsafe { (*packet.as_ptr()).flags & ffi::AV_PKT_FLAG_DISCARD != 0 }
}

/// Whether the packet brings the codec new settings from the container.
pub fn has_settings(packet: &Packet) -> bool {
    use side_data::Type::{NewExtraData, ParamChange};
    packet.side_data().any(|data| matches!(data.kind(), NewExtraData | ParamChange))
}

/// A timestamp in seconds, if there is one.
pub fn seconds(timestamp: Option<i64>, time_base: Rational) -> Option<f64> {
    Some(timestamp? as f64 * f64::from(time_base)).filter(|seconds| seconds.is_finite())
}

pub struct Demuxer {
    input: Input,
    index: usize,
}

impl Demuxer {
    /// The demuxer, unless the file has no video stream.
    pub fn open(file: &File) -> Option<Self> {
        let (input, _) = open_input(file)?;
        Some(Self { index: first_video(&input)?.index(), input })
    }

    /// The next packet of the video that holds something.
    pub fn read(&mut self) -> Option<Packet> {
        let mut packets = std::iter::from_fn(|| read_packet(&mut self.input));
        packets.find(|packet| packet.stream() == self.index && packet.size() > 0)
    }

    fn stream(&self) -> Stream<'_> {
        self.input.stream(self.index).expect("a file never loses a stream")
    }

    pub fn parameters(&self) -> Parameters {
        self.stream().parameters()
    }

    fn raw_parameters(&self) -> &ffi::AVCodecParameters {
        // SAFETY: the parameters belong to the open file, and change only while it is being read.
        unsafe { &*self.parameters().as_ptr() }
    }

    pub fn codec(&self) -> Id {
        self.parameters().id()
    }

    /// The codec's headers, where the container keeps them apart from the packets.
    pub fn extradata(&self) -> &[u8] {
        match *self.raw_parameters() {
            // SAFETY: the parameters own this many bytes.
            ffi::AVCodecParameters { extradata, extradata_size: length @ 1.., .. } => unsafe {
                slice::from_raw_parts(extradata, length as usize)
            },
            _ => &[],
        }
    }

    /// The seconds for which a unit of the timestamps stands.
    pub fn time_base(&self) -> Rational {
        self.stream().time_base()
    }

    /// The size in the header, if it has one.
    pub fn size(&self) -> Option<Size> {
        let ffi::AVCodecParameters { width, height, .. } = *self.raw_parameters();
        (width > 0 && height > 0).then(|| Size::new(width as usize, height as usize))
    }

    /// What the container's display matrix says.
    pub fn orientation(&self) -> Orientation {
        let stream = self.stream();
        let data = stream.side_data().find(|data| data.kind() == side_data::Type::DisplayMatrix);
        let matrix = data.and_then(|data| bytemuck::try_pod_read_unaligned(data.data()).ok());
        matrix.map_or_else(Orientation::default, |[a, b, _, c, d, ..]: [i32; 9]| {
            Orientation::of_matrix([a, b, c, d])
        })
    }

    /// The frame rate at which FFmpeg would play the video. It may be 0 or not a number.
    pub fn fps(&self) -> f64 {
        // SAFETY: the stream belongs to the open file, and the call only reads both.
        let rate = unsafe {
            let (file, stream) =
                (self.input.as_ptr().cast_mut(), self.stream().as_ptr().cast_mut());
            ffi::av_guess_frame_rate(file, stream, ptr::null_mut())
        };
        Rational::from(rate).into()
    }

    /// The header's frame count, or else its duration times a rate, or else 0. That is the average
    /// rate, as in OpenCV, except under `--fps` and in formats for streaming, where it misleads.
    pub fn header_frames(&self, has_fps: bool) -> usize {
        let streaming = "matroska,webm ivf flv ogg mpeg mpegts mpegvideo m4v h264 hevc";
        let (stream, unit) = (self.stream(), f64::from(self.time_base()));
        let mut seconds = self.input.duration() as f64 / f64::from(ffi::AV_TIME_BASE);
        let mut fps = self.fps();
        if !has_fps && !streaming.split(' ').any(|name| name == self.input.format().name()) {
            seconds = if seconds > 0.0 { seconds } else { stream.duration() as f64 * unit };
            let rates = [stream.avg_frame_rate().into(), fps];
            fps = rates.into_iter().find(|&fps| fps > 0.0).unwrap_or(unit.recip());
        }
        if stream.frames() > 0 { stream.frames() as usize } else { (seconds * fps + 0.5) as usize }
    }
}
