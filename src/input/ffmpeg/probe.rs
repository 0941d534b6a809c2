//! What reading a whole file without decoding it tells: why it gives no frames, and whether it was
//! cut short.

use std::fs::File;

use ffmpeg_next::codec::decoder;
use ffmpeg_next::format::context::Input;
use ffmpeg_next::format::stream::Disposition;
use ffmpeg_next::{Stream, ffi, media};

use super::asf;
use super::demuxer::{first_video, is_hidden, open_input, read_packet};
use super::log::{self, Severity};
use crate::input::{InputError, Result};

/// A file with no other sign of damage gets a warning when less than this share of it is there.
const ENOUGH: f64 = 0.9;

/// Why a file has given no picture.
pub fn why_no_frames(file: &File) -> InputError {
    Contents::read(file).err().unwrap_or_else(|| {
        InputError::unusable("none of its frames can be decoded; it is damaged, or not a video")
    })
}

/// The warning for a file that has given `decoded` frames, if a part of it is missing.
pub fn loss_warning(file: &File, decoded: usize, header_frames: usize) -> Result<Option<String>> {
    let length = file.metadata()?.len();
    if let Some(declared) = asf::declared_bytes(file)
        && (length as f64) < ENOUGH * declared as f64
    {
        return Ok(Some(format!(
            "only {length} of the {declared} bytes in its header are there; the file is cut short"
        )));
    }
    // Cover art decodes as a video of one frame.
    if decoded > 1 && !fewer(decoded, header_frames) {
        return Ok(None);
    }
    Ok(Contents::read(file)?.lacks_frames(decoded, header_frames).then(|| {
        format!(
            "only {decoded} of the {header_frames} frames in its header can be decoded; the file \
             is cut short or damaged"
        )
    }))
}

fn fewer(decoded: usize, expected: usize) -> bool {
    decoded + 2 < expected
}

fn far_fewer(decoded: usize, expected: usize) -> bool {
    fewer(decoded, expected) && (decoded as f64) < ENOUGH * expected as f64
}

#[derive(Default)]
struct Contents {
    /// Whether the demuxer met something that it could not read.
    is_damaged: bool,
    /// The number of the video's packets that are to be shown.
    packets: usize,
    /// The duration in the header, and the time up to which there are packets.
    promised_seconds: f64,
    stored_seconds: f64,
}

impl Contents {
    /// Fails unless the file holds a video that this build can decode.
    fn read(file: &File) -> Result<Self> {
        let unknown =
            || InputError::unusable("it is not a video, or its header is damaged or missing");
        let (mut input, on_opening) = open_input(file).ok_or_else(unknown)?;
        let video = decodable_video(&input).map_err(InputError::Unusable)?;
        // SAFETY: the file is open, and these fields, which the bindings leave out, are copied.
        let (context, ffi::AVFormatContext { start_time, duration_estimation_method, .. }) =
            unsafe { (input.as_ptr(), *input.as_ptr()) };
        let seconds = |time: i64| time.max(0) as f64 / f64::from(ffi::AV_TIME_BASE);
        let is_guess = duration_estimation_method
            == ffi::AVDurationEstimationMethod::AVFMT_DURATION_FROM_BITRATE;
        let promised_seconds = match input.format().name() {
            // The duration of an AVI that was cut is scaled down to match; its frame count is not.
            "avi" => video.frames() as f64 * f64::from(video.time_base()),
            _ if is_guess => 0.0,
            _ => seconds(input.duration()),
        };
        // Matroska's duration counts from 0, and the others' from the first timestamp.
        let start =
            if input.format().name().contains("matroska") { 0.0 } else { seconds(start_time) };
        let (mut found, video) = (Self { promised_seconds, ..Self::default() }, video.index());
        let ((), on_reading) =
            log::watch(context, || found.count_packets(&mut input, video, start));
        found.is_damaged |= on_opening.max(on_reading) == Severity::Error;
        Ok(found)
    }

    fn count_packets(&mut self, input: &mut Input, video: usize, start: f64) {
        while let Some(packet) = read_packet(input) {
            self.packets += usize::from(packet.stream() == video && !is_hidden(&packet));
            self.is_damaged |= packet.stream() == video && packet.is_corrupt();
            if let (Some(time), Some(stream)) =
                (packet.pts().max(packet.dts()), input.stream(packet.stream()))
            {
                let end = (time as f64 + packet.duration() as f64) * f64::from(stream.time_base());
                self.stored_seconds = self.stored_seconds.max(end - start);
            }
        }
    }

    /// Whether frames are missing, rather than the header's count being a poor guess.
    fn lacks_frames(&self, decoded: usize, expected: usize) -> bool {
        let has_a_packet_for_each_field = self.packets.abs_diff(2 * decoded) <= 2;
        let is_short = self.stored_seconds < ENOUGH * self.promised_seconds
            || (far_fewer(decoded, self.packets) && !has_a_packet_for_each_field);
        (self.is_damaged && fewer(decoded, expected)) || (is_short && far_fewer(decoded, expected))
    }
}

/// The video stream, or why there is none that can be decoded.
fn decodable_video(input: &Input) -> Result<Stream<'_>, String> {
    let is_cover = |stream: &Stream| stream.disposition().contains(Disposition::ATTACHED_PIC);
    let has = |kind| input.streams().any(|s| s.parameters().medium() == kind && !is_cover(&s));
    let Some(video) = first_video(input).filter(|_| has(media::Type::Video)) else {
        let remark = match (has(media::Type::Audio), input.streams().any(|s| is_cover(&s))) {
            (true, true) => " (audio only, with cover art)",
            (true, false) => " (audio only)",
            (false, _) => "",
        };
        return Err(format!("it has no video stream{remark}"));
    };
    let codec = video.parameters().id();
    decoder::find(codec).map(|_| video).ok_or_else(|| {
        format!(
            "this build has no decoder for its codec ({}). Convert it with ffmpeg",
            codec.name()
        )
    })
}
