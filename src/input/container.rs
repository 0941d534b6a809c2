//! What reading a whole file tells: why it gives no frames, and whether it was cut short.

use std::ffi::{CStr, CString, c_char};

use super::InputError;

/// A file with no other sign of damage gets a warning when less than this share of it is there.
pub const ENOUGH: f64 = 0.9;

/// Mirrors `struct contents` in container.c.
#[repr(C)]
#[derive(Default)]
pub struct Contents {
    video: bool,
    cover: bool,
    audio: bool,
    decodable: bool,
    /// Whether the demuxer met something that it could not read.
    damaged: bool,
    codec: *const c_char,
    packets: i64,
    promised_seconds: f64,
    stored_seconds: f64,
}

unsafe extern "C" {
    safe fn av_version_info() -> *const c_char;
    safe fn denseflow_silence_ffmpeg();
    fn denseflow_has_decoder(codec: *const c_char) -> bool;
    fn denseflow_contents(path: *const c_char, found: &mut Contents) -> bool;
}

/// Drops FFmpeg's log.
pub fn silence() {
    denseflow_silence_ffmpeg();
}

pub fn ffmpeg_version() -> String {
    // SAFETY: the library returns a static C string.
    unsafe { CStr::from_ptr(av_version_info()) }.to_string_lossy().into()
}

pub fn has_decoder(codec: &str) -> bool {
    // SAFETY: the name is a C string that outlives the call.
    CString::new(codec).is_ok_and(|name| unsafe { denseflow_has_decoder(name.as_ptr()) })
}

/// Whether `decoded` frames are so few that the file deserves a look at its [`Contents`].
pub fn fewer(decoded: usize, expected: usize) -> bool {
    decoded + 2 < expected
}

fn far_fewer(decoded: usize, expected: usize) -> bool {
    fewer(decoded, expected) && (decoded as f64) < ENOUGH * expected as f64
}

impl Contents {
    /// Reads the whole file, without decoding. Fails unless it holds a video that can be decoded.
    pub fn read(path: &CStr) -> Result<Self, InputError> {
        let mut found = Self::default();
        // SAFETY: the path is a C string, and `Contents` has the layout of the C structure.
        let known = unsafe { denseflow_contents(path.as_ptr(), &mut found) };
        Err(InputError::unusable(match found {
            _ if !known => "it is not a video, or its header is damaged or missing".into(),
            Self { video: true, decodable: true, .. } => return Ok(found),
            Self { video: true, codec, .. } => {
                // SAFETY: with a video stream, `codec` is one of libavcodec's static names.
                let codec = unsafe { CStr::from_ptr(codec) }.to_string_lossy();
                format!("this build has no decoder for its codec ({codec}). Convert it with ffmpeg")
            }
            Self { audio: true, cover: true, .. } => {
                "it has no video stream (audio only, with cover art)".into()
            }
            Self { audio: true, .. } => "it has no video stream (audio only)".into(),
            _ => "it has no video stream".into(),
        }))
    }

    /// Whether frames are missing, rather than the header's count being a poor guess.
    pub fn lacks_frames(&self, decoded: usize, expected: usize) -> bool {
        let packets = self.packets as usize;
        let one_packet_a_field = packets.abs_diff(2 * decoded) <= 2;
        let is_short = self.stored_seconds < ENOUGH * self.promised_seconds
            || (far_fewer(decoded, packets) && !one_packet_a_field);
        (self.damaged && fewer(decoded, expected)) || (is_short && far_fewer(decoded, expected))
    }
}
