//! The decoder that calls FFmpeg's libraries, with the settings that OpenCV gives them, so that the
//! frames have the bytes of the older tools. Unlike OpenCV, it follows the tags for colour.

mod codec;
mod colour;
mod container;
mod convert;
pub(super) mod demuxer;
mod extent;
mod log;
mod parallel;
pub(super) mod picture;
mod reader;
mod segments;
mod sequential;
mod skipping;
mod transport;

use std::ffi::CStr;
use std::path::Path;

use ffmpeg_next::codec::{Id, decoder};
use ffmpeg_next::ffi;

pub(super) use self::codec::{Codec, Received};
pub(super) use self::container::holds_video;
pub(super) use self::convert::PictureConverter;
pub(super) use self::log::LogKinds;
use self::parallel::ParallelDecoder;
pub(super) use self::segments::WorkerThreads;
pub(super) use self::segments::syntax::nal_units;
pub(super) use self::sequential::SequentialDecoder;
use super::decoder::{Decoder, OpenError, Request};

/// Opens a video file, on several threads if it is long and `request` allows that.
pub(super) fn open(path: &Path, request: &mut Request) -> Result<Box<dyn Decoder>, OpenError> {
    let mut sequential = SequentialDecoder::open(path, request)?;
    sequential.skip_unwanted(request.options);
    Ok(match parallel::start_segments(&sequential, request) {
        Some(segments) => Box::new(ParallelDecoder::new(sequential, segments)),
        None => Box::new(sequential),
    })
}

pub fn version() -> String {
    // SAFETY: the library returns a static C string.
    unsafe { CStr::from_ptr(ffi::av_version_info()) }.to_string_lossy().into()
}

/// The common codecs, each with whether this build decodes it.
pub fn codecs() -> [(&'static str, bool); 14] {
    use Id::*;
    [H264, HEVC, VP8, VP9, AV1, MPEG1VIDEO, MPEG2VIDEO, MPEG4, MJPEG, FFV1, WMV2, FLV1, PRORES, GIF]
        .map(|codec| (codec.name(), decoder::find(codec).is_some()))
}
