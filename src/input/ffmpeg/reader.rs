//! Reads a file's pictures from its start, and tells damage from the oddities of healthy files.

use std::collections::VecDeque;
use std::fs::File;
use std::io;

use ffmpeg_next::Packet;
use ffmpeg_next::codec::Id;
use ffmpeg_next::frame::Video;
use ffmpeg_next::picture::Type;

use super::codec::{Codec, Received};
use super::demuxer::{self, Demuxer, LOOKAHEAD};
use super::log::Complaints;
use super::picture;
use crate::input::{Result, Timestamp};

/// Once the file has ended, a codec may answer with so many errors instead of its own end.
const MAX_ERRORS_AT_END: usize = 64;
/// A stream that ends within a frame shows damage in one of so many last packets.
const LAST_PACKETS: usize = 2;
/// Those packets get timestamps from here on if they have none, so that their pictures are known.
const MADE_UP_TIME: i64 = i64::MAX / 2;

/// What [`PictureReader::advance`] has come to.
#[derive(PartialEq)]
pub enum Step {
    Picture,
    /// The cause in words. Reading can go on behind it.
    Damage(&'static str),
    End,
}

/// A demuxer, its codec, and the picture that was decoded last.
pub struct PictureReader {
    pub demuxer: Demuxer,
    pub codec: Codec,
    pub picture: Video,
    /// The number of made-up pictures that were dropped at the start.
    pub dropped: usize,
    /// The packets that were read and not sent yet.
    ahead: VecDeque<Packet>,
    sent: usize,
    /// The timestamp of the packet that was sent last, and of the first key frame's.
    latest_time: Option<i64>,
    key_time: Option<Option<i64>>,
    /// Whether the latest packet needs pictures from before the file's start.
    is_lead_in: bool,
    starts_with_key: bool,
    has_started: bool,
    /// In a stream that ends within a frame: the timestamp from which on pictures are not real, and
    /// whether the codec will give the incomplete picture, so that all before it are real.
    ragged_end: Option<(i64, bool)>,
    /// Whether the picture is damaged, was reported so, and is still to be given.
    is_pending: bool,
    errors_at_end: usize,
    /// The latest picture's timestamp, and the most seconds from one picture to the next so far.
    shown_last: Option<i64>,
    longest_step: Option<f64>,
}

impl PictureReader {
    pub fn open(file: &File, threads: usize) -> Result<Self> {
        let demuxer = Demuxer::open(file)?;
        Ok(Self {
            codec: Codec::open(&demuxer, threads)?,
            demuxer,
            picture: Video::empty(),
            dropped: 0,
            ahead: VecDeque::new(),
            sent: 0,
            latest_time: None,
            key_time: None,
            is_lead_in: true,
            starts_with_key: false,
            has_started: false,
            ragged_end: None,
            is_pending: false,
            errors_at_end: 0,
            shown_last: None,
            longest_step: None,
        })
    }

    /// When the current picture is shown.
    pub fn timestamp(&self) -> Timestamp {
        let start = self.picture.timestamp().filter(|&time| time < MADE_UP_TIME);
        demuxer::timestamp(start, self.picture.packet().duration, self.demuxer.time_base())
    }

    /// Moves to the next picture, or to the damage before it. The only errors are the system's.
    pub fn advance(&mut self) -> Result<Step> {
        const BAD_PICTURE: &str = "the decoder reports a damaged picture";
        while !std::mem::take(&mut self.is_pending) {
            let is_refused = match self.codec.receive(&mut self.picture) {
                Received::Picture if self.is_past_the_end() || self.follows_unrecorded() => {
                    return Ok(Step::End);
                }
                Received::Picture if self.is_made_up() => {
                    self.dropped += 1;
                    false
                }
                Received::Picture => {
                    let is_bad = self.hears_damage(picture::is_damaged(&self.picture));
                    self.is_pending = true;
                    match is_bad && !self.is_lead_in {
                        true if self.is_in_last_packets() => return Ok(Step::End),
                        true => return Ok(Step::Damage(BAD_PICTURE)),
                        false => continue,
                    }
                }
                Received::NeedsInput | Received::Failed
                    if self.errors_at_end > MAX_ERRORS_AT_END =>
                {
                    return Ok(Step::End);
                }
                Received::Ended if self.hears_damage(false) && !self.is_in_last_packets() => {
                    return Ok(Step::Damage(BAD_PICTURE));
                }
                Received::Ended => return Ok(self.end()),
                Received::Failed if self.ahead.is_empty() => {
                    self.errors_at_end += 1;
                    true
                }
                Received::Failed | Received::NeedsInput if self.take_lost_packets()? => {
                    return Ok(Step::Damage("a part of the container cannot be read"));
                }
                Received::Failed => self.send() | true,
                Received::NeedsInput => self.send(),
            };
            if self.codec.lacks_memory {
                return Err(io::Error::from(io::ErrorKind::OutOfMemory).into());
            }
            if self.hears_damage(is_refused) && !self.is_lead_in && self.ragged_end.is_none() {
                return Ok(Step::Damage(BAD_PICTURE));
            }
        }
        (self.has_started, self.is_lead_in) = (true, false);
        Ok(Step::Picture)
    }

    /// Reads ahead, and tells whether the demuxer has found damage at or before the next packet.
    fn take_lost_packets(&mut self) -> Result<bool> {
        while self.ahead.len() <= LOOKAHEAD && self.ragged_end.is_none() {
            let Some(packet) = self.demuxer.read()? else { break };
            self.ahead.push_back(packet);
        }
        let Some(next) = self.ahead.front() else { return Ok(false) };
        if self.demuxer.damaged_at.take_if(|at| *at <= self.sent).is_none() {
            return Ok(false);
        }
        if self.demuxer.may_end_raggedly() && self.ahead.len() <= LAST_PACKETS {
            self.ragged_end = Some((next.pts().unwrap_or(i64::MIN), false));
            self.ahead.clear();
            return Ok(false);
        }
        Ok(self.key_time.is_some() || next.is_key() || !self.demuxer.may_end_raggedly())
    }

    /// Sends the next packet, or the end. Returns whether the codec has refused it.
    fn send(&mut self) -> bool {
        let Some(mut packet) = self.ahead.pop_front() else {
            self.errors_at_end += 1;
            return !self.codec.send(None) && self.errors_at_end == 1;
        };
        self.starts_with_key |= self.sent == 0 && packet.is_key();
        self.sent += 1;
        // The pictures before the first key frame, in the file or on the screen, cannot be whole.
        let is_first_key = self.key_time.is_none() && packet.is_key();
        self.key_time = self.key_time.or(is_first_key.then_some(packet.pts()));
        let is_shown_later =
            packet.pts().zip(self.key_time.flatten()).is_some_and(|(own, key)| own > key);
        self.is_lead_in = !self.has_started && !is_first_key && !is_shown_later;
        if self.is_in_last_packets() && packet.pts().is_none() {
            packet.set_pts(Some(MADE_UP_TIME + self.sent as i64));
        }
        self.latest_time = packet.pts();
        let is_refused = !self.codec.send(Some(&packet));
        // Damage can hide that a packet is a key frame, and the video would then just start later.
        self.is_lead_in &= !(is_refused && self.demuxer.lists_as_first_key(&packet));
        is_refused
    }

    fn is_in_last_packets(&self) -> bool {
        self.demuxer.may_end_raggedly()
            && self.ahead.len() < LAST_PACKETS
            && self.codec.threads() == 1
    }

    /// Whether the codec has found damage since the last call. In a stream's last packets, that
    /// only shows where the recording was stopped.
    fn hears_damage(&mut self, is_refused: bool) -> bool {
        let heard = self.codec.listener.take();
        let is_bad = heard.has(Complaints::DAMAGE)
            || (is_refused && !heard.has(Complaints::NO_PICTURE))
            || (self.has_started && heard.has(Complaints::GAP));
        // With several threads, a complaint cannot be traced to its packet.
        self.is_lead_in &= !is_bad || self.codec.threads() == 1;
        if is_bad && self.is_in_last_packets() && self.ragged_end.is_none() {
            let from = self.latest_time.unwrap_or(i64::MIN);
            self.ragged_end = Some((from, heard.has(Complaints::CONCEALED)));
            self.ahead.clear();
        }
        is_bad
    }

    fn is_past_the_end(&self) -> bool {
        self.ragged_end.is_some_and(|(from, is_given)| match self.picture.pts() {
            Some(time) if from < MADE_UP_TIME || time == from => time >= from,
            _ => !is_given,
        })
    }

    /// A recording that stops among B-frames leaves a last picture that lies several frames after
    /// the one before it. This keeps track of the steps, so it must see every picture.
    fn follows_unrecorded(&mut self) -> bool {
        let times = [self.shown_last, self.picture.pts().filter(|&time| time < MADE_UP_TIME)];
        self.shown_last = times[1];
        let [Some(before), Some(now)] = times else { return false };
        let step = now.saturating_sub(before) as f64 * f64::from(self.demuxer.time_base());
        let usual = self.longest_step.unwrap_or(self.demuxer.fps().recip());
        self.longest_step = Some(step.max(usual));
        self.ahead.is_empty()
            && self.demuxer.may_end_raggedly()
            && self.codec.reorder_delay() > 0
            && step > 1.5 * usual
    }

    /// Some codecs make up the pictures before a file's first key frame, starting from grey.
    fn is_made_up(&self) -> bool {
        let is_predicted = matches!(self.picture.kind(), Type::P | Type::B | Type::S);
        // H.264's decoder drops those itself, and can recover without a key frame.
        let recovers = self.demuxer.codec() == Id::H264;
        !self.has_started && !self.starts_with_key && is_predicted && !recovers
    }

    fn end(&mut self) -> Step {
        match self.demuxer.damaged_at.take().filter(|_| !self.demuxer.may_end_raggedly()) {
            Some(_) => Step::Damage("the container has lost some frames"),
            None => Step::End,
        }
    }
}
