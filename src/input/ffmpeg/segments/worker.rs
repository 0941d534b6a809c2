//! Decodes and converts one segment after another, and refuses any that shows something irregular.

use std::sync::Arc;

use crossbeam_channel::Receiver;
use ffmpeg_next::codec::Id;
use ffmpeg_next::frame::Video;
use ffmpeg_next::{Packet, Rational, ffi};

use super::FallbackReason::{self, Damaged, Irregular};
use super::Result;
use super::cutter::{Cutter, Segment};
use crate::flow::Cancel;
use crate::input::ffmpeg::codec::{Codec, Received};
use crate::input::ffmpeg::convert::PictureConverter;
use crate::input::ffmpeg::log::LogKinds;
use crate::input::ffmpeg::{demuxer, picture};
use crate::input::{Frames, Timestamp, Wanted};

/// The number of pictures that the workers of two neighbouring segments must both decode.
const COMPARED: usize = 4;

/// What tells one picture from any other.
#[derive(PartialEq)]
pub struct FrameHash {
    packet: usize,
    dts: Option<i64>,
    samples: u64,
}

#[derive(Default)]
pub struct DecodedSegment {
    pub frames: Vec<(Frames, Timestamp)>,
    /// The segment's first pictures, unless it is the file's first segment.
    pub own_start: Vec<FrameHash>,
    /// The first pictures of the next segment, if there is one.
    pub next_start: Vec<FrameHash>,
}

pub struct SegmentWorker {
    codec: Codec,
    first: Arc<Packet>,
    time_base: Rational,
    is_mpeg4: bool,
    /// The codec's delay after the file's first packet, once it has seen that.
    delay: Option<i32>,
    picture: Video,
    converter: PictureConverter,
    wanted: Wanted,
    recycled: Receiver<Frames>,
    packed: Vec<u8>,
}

impl SegmentWorker {
    pub fn new(
        cutter: &Cutter,
        converter: PictureConverter,
        wanted: Wanted,
        recycled: Receiver<Frames>,
    ) -> Option<Self> {
        Some(Self {
            codec: Codec::open(&cutter.demuxer, 1).ok()?,
            first: Arc::clone(&cutter.first),
            time_base: cutter.demuxer.time_base(),
            is_mpeg4: cutter.demuxer.codec() == Id::MPEG4,
            delay: None,
            picture: Video::empty(),
            converter,
            wanted,
            recycled,
            packed: Vec::new(),
        })
    }

    pub fn decode(&mut self, segment: &Segment, stop: &Cancel) -> Result<DecodedSegment> {
        if segment.start > 0 {
            // The first packet has the headers, and names the encoder whose quirks to expect.
            if self.delay.is_none() {
                self.send(&Arc::clone(&self.first), 0)?;
            }
            self.codec.flush();
        }
        let mut result = DecodedSegment::default();
        for (number, packet) in (segment.start..).zip(&segment.packets) {
            FallbackReason::unless(!stop.is_cancelled())?;
            self.send(packet, number)?;
            self.collect(segment, &mut result)?;
            if result.next_start.len() == COMPARED {
                return Ok(result);
            }
        }
        FallbackReason::unless(segment.end.is_none())?;
        self.send_quietly(None)?;
        self.collect(segment, &mut result)?;
        Ok(result)
    }

    /// The packet's `number` replaces its timestamp, so that its picture can be recognised.
    fn send(&mut self, packet: &Packet, number: usize) -> Result<()> {
        let mut numbered = packet.clone();
        numbered.set_pts(Some(number as i64));
        self.send_quietly(Some(&numbered))?;
        // When its delay grows, a codec may lose a picture, but only the first time in a file.
        let delay = self.codec.reorder_delay();
        FallbackReason::unless(*self.delay.get_or_insert(delay) == delay)
    }

    fn send_quietly(&mut self, packet: Option<&Packet>) -> Result<()> {
        match (self.codec.send(packet), self.codec.listener.take()) {
            (is_taken, heard) if !is_taken || heard.has(LogKinds::DAMAGE) => Err(Damaged),
            (_, heard) => FallbackReason::unless(heard == LogKinds::default()),
        }
    }

    /// Takes the pictures that are ready.
    fn collect(&mut self, segment: &Segment, result: &mut DecodedSegment) -> Result<()> {
        while result.next_start.len() < COMPARED {
            match self.codec.receive(&mut self.picture) {
                Received::Picture if !picture::is_damaged(&self.picture) => {
                    self.take(segment, result)?
                }
                Received::Picture | Received::Failed => return Err(Damaged),
                Received::NeedsInput | Received::Ended => break,
            }
        }
        Ok(())
    }

    fn take(&mut self, segment: &Segment, result: &mut DecodedSegment) -> Result<()> {
        // MPEG-4's fields are predicted by a spacing that the codec learns along the way.
        FallbackReason::unless(!(self.is_mpeg4 && self.picture.is_interlaced()))?;
        let number = self.picture.pts().ok_or(Irregular)? as usize;
        let packet = segment.packets.get(number.wrapping_sub(segment.start)).ok_or(Irregular)?;
        let dts = Some(self.picture.packet().dts).filter(|&dts| dts != ffi::AV_NOPTS_VALUE);
        let mut hash = || {
            let samples = picture::hash(&self.picture, &mut self.packed).ok_or(Irregular)?;
            Ok(FrameHash { packet: number, dts, samples })
        };
        if segment.start > 0 && result.own_start.len() < COMPARED {
            result.own_start.push(hash()?);
        }
        if segment.end == Some(number) || !result.next_start.is_empty() {
            result.next_start.push(hash()?);
            return Ok(());
        }
        let mut frames = self.recycled.try_recv().unwrap_or_default();
        self.converter.convert(&self.picture, self.wanted, &mut frames).map_err(|_| Irregular)?;
        let timestamp = demuxer::timestamp(packet.pts().or(dts), packet.duration(), self.time_base);
        result.frames.push((frames, timestamp));
        Ok(())
    }
}
