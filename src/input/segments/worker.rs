//! Decodes and converts one segment after another, and refuses any that shows something irregular.

use std::sync::Arc;

use crossbeam_channel::Receiver;

use super::Doubt;
use super::cutter::{Cutter, Segment};
use crate::flow::Cancel;
use crate::input::Wanted;
use crate::input::codec::{Answer, Codec, Reception};
use crate::input::decoded::Decoded;
use crate::input::demuxer::{Packet, Tick};
use crate::input::painter::Painter;
use crate::input::picture::{Converted, Converter};

/// How many pictures two neighbours must both decode.
const SEAM: usize = 4;

/// What tells one picture from any other.
#[derive(PartialEq)]
pub struct Mark {
    packet: usize,
    dts: i64,
    digest: u64,
}

/// One picture's frames, with its time in seconds.
pub type Timed = (Converted, Option<f64>);

/// What a segment gives.
#[derive(Default)]
pub struct Yield {
    pub frames: Vec<Timed>,
    /// Its first pictures, and the first ones of the next segment. Neither exists at a file's ends.
    pub opening: Vec<Mark>,
    pub closing: Vec<Mark>,
}

pub struct Worker {
    codec: Codec,
    first: Arc<Packet>,
    tick: Tick,
    is_mpeg4: bool,
    /// The codec's delay after the file's first packet, once it has seen that.
    delay: Option<i32>,
    picture: Decoded,
    painter: Painter,
    converter: Converter,
    wanted: Wanted,
    recycled: Receiver<Converted>,
    spare: Vec<u8>,
}

impl Worker {
    pub fn new(
        cutter: &Cutter,
        converter: Converter,
        wanted: Wanted,
        recycled: Receiver<Converted>,
    ) -> Option<Self> {
        let (demuxer, stream) = (cutter.demuxer(), cutter.demuxer().stream());
        Some(Self {
            codec: Codec::open(demuxer, 1)?,
            first: Arc::clone(cutter.first()),
            tick: stream.tick,
            is_mpeg4: demuxer.codec() == b"mpeg4",
            delay: None,
            picture: Decoded::default(),
            painter: Painter::new(stream.orientation()),
            converter,
            wanted,
            recycled,
            spare: Vec::new(),
        })
    }

    pub fn decode(&mut self, segment: &Segment, stop: &Cancel) -> Result<Yield, Doubt> {
        if segment.start > 0 {
            // The first packet has the headers, and names the encoder whose habits to expect.
            if self.delay.is_none() {
                self.send(&Arc::clone(&self.first), 0)?;
            }
            self.codec.flush();
        }
        let mut result = Yield::default();
        for (number, packet) in (segment.start..).zip(&segment.packets) {
            Doubt::unless(!stop.is_cancelled())?;
            self.send(packet, number)?;
            self.collect(segment, &mut result)?;
            if result.closing.len() == SEAM {
                return Ok(result);
            }
        }
        Doubt::unless(segment.end.is_none())?;
        heed(self.codec.end())?;
        self.collect(segment, &mut result)?;
        Ok(result)
    }

    /// The packet's `number` takes the place of its time, so that its picture can be recognised.
    fn send(&mut self, packet: &Packet, number: usize) -> Result<(), Doubt> {
        heed(self.codec.send(packet, number as i64))?;
        // A delay that grows may cost a picture, but only the first time in a file.
        let delay = self.codec.delay();
        Doubt::unless(*self.delay.get_or_insert(delay) == delay)
    }

    /// Takes the pictures that are ready.
    fn collect(&mut self, segment: &Segment, result: &mut Yield) -> Result<(), Doubt> {
        while result.closing.len() < SEAM {
            match self.codec.receive(&mut self.picture) {
                Answer::Picture => self.take(segment, result)?,
                Answer::Hungry | Answer::Ended => break,
                Answer::Failed => return Err(Doubt::Damaged),
            }
        }
        Ok(())
    }

    fn take(&mut self, segment: &Segment, result: &mut Yield) -> Result<(), Doubt> {
        let facts = self.picture.facts();
        if facts.is_damaged {
            return Err(Doubt::Damaged);
        }
        // MPEG-4's fields are predicted by a spacing that the codec learns along the way.
        Doubt::unless(!(self.is_mpeg4 && facts.is_interlaced))?;
        let number = facts.pts as usize;
        let packet =
            segment.packets.get(number.wrapping_sub(segment.start)).ok_or(Doubt::Irregular)?;
        let mut mark = || {
            let digest = self.picture.digest(&mut self.spare).ok_or(Doubt::Irregular)?;
            Ok(Mark { packet: number, dts: facts.dts, digest })
        };
        if segment.start > 0 && result.opening.len() < SEAM {
            result.opening.push(mark()?);
        }
        if segment.end == Some(number) || !result.closing.is_empty() {
            result.closing.push(mark()?);
            return Ok(());
        }
        let mut frames = self.recycled.try_recv().unwrap_or_default();
        let done =
            self.painter.convert(&self.picture, &mut self.converter, self.wanted, &mut frames);
        Doubt::unless(matches!(done, Ok(true)))?;
        let seconds = self.tick.seconds(packet.pts()).or(self.tick.seconds(facts.dts));
        result.frames.push((frames, seconds));
        Ok(())
    }
}

fn heed(reception: Reception) -> Result<(), Doubt> {
    match reception {
        Reception::Quiet => Ok(()),
        Reception::Warning => Err(Doubt::Irregular),
        Reception::Error => Err(Doubt::Damaged),
    }
}
