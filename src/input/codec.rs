//! Packets become pictures, through libavcodec.

use std::ffi::{CStr, c_int, c_void};

use super::decoded::{Decoded, Facts};
use super::demuxer::{Demuxer, Handle, Packet, Stream, Tick};

/// What a codec says, on the calling thread, about a packet. Mirrors `enum reception` in codec.c.
#[repr(C)]
#[expect(dead_code, reason = "the C code makes these")]
pub enum Reception {
    Quiet,
    Warning,
    Error,
}

/// What a codec says when it is asked for a picture. Mirrors `enum answer` in codec.c.
#[repr(C)]
#[expect(dead_code, reason = "the C code makes these")]
pub enum Answer {
    Picture,
    Hungry,
    Failed,
    Ended,
}

unsafe extern "C" {
    fn denseflow_codec_open(
        parameters: *const c_void,
        tick: Tick,
        threads: c_int,
    ) -> Option<Handle>;
    fn denseflow_codec_send(codec: Handle, packet: Option<Handle>, pts: i64) -> Reception;
    fn denseflow_codec_receive(codec: Handle, frame: Handle, facts: &mut Facts) -> Answer;
    fn denseflow_codec_delay(codec: Handle) -> c_int;
    fn denseflow_codec_bytes(codec: Handle) -> usize;
    fn denseflow_codec_close(codec: Handle);
    fn avcodec_flush_buffers(codec: Handle);
}

pub struct Codec(Handle);

// SAFETY: the C structure belongs to this value alone, and FFmpeg ties none of it to a thread.
unsafe impl Send for Codec {}

impl Codec {
    /// A codec for the demuxer's stream, if this build has one.
    pub fn open(demuxer: &Demuxer, threads: usize) -> Option<Self> {
        let tick = demuxer.stream().tick;
        // SAFETY: the parameters live as long as the demuxer, and are copied.
        unsafe { denseflow_codec_open(demuxer.parameters(), tick, threads as c_int) }.map(Self)
    }

    /// Decodes a packet, whose picture will carry `pts`.
    pub fn send(&mut self, packet: &Packet, pts: i64) -> Reception {
        // SAFETY: both live until their drops, and the packet is only read.
        unsafe { denseflow_codec_send(self.0, Some(packet.handle()), pts) }
    }

    /// Says that no packet follows, so that the pictures held back come out.
    pub fn end(&mut self) -> Reception {
        // SAFETY: the codec is open until the drop.
        unsafe { denseflow_codec_send(self.0, None, 0) }
    }

    /// Replaces `picture` with the next one, or empties it.
    pub fn receive(&mut self, picture: &mut Decoded) -> Answer {
        // SAFETY: both live until their drops, and the facts that are written are the frame's.
        unsafe {
            let (frame, facts) = picture.parts_mut();
            denseflow_codec_receive(self.0, frame, facts)
        }
    }

    /// How many pictures are held back to be put in order. It grows with what the codec has seen.
    pub fn delay(&self) -> c_int {
        // SAFETY: the codec is open until the drop.
        unsafe { denseflow_codec_delay(self.0) }
    }

    /// An estimate of what its pictures will take. Their number is known once it has decoded one.
    fn bytes(&self) -> usize {
        // SAFETY: the codec is open until the drop.
        unsafe { denseflow_codec_bytes(self.0) }
    }

    /// Forgets all pictures, and keeps what the headers have said.
    pub fn flush(&mut self) {
        // SAFETY: the codec is open until the drop.
        unsafe { avcodec_flush_buffers(self.0) }
    }
}

impl Drop for Codec {
    fn drop(&mut self) {
        // SAFETY: the codec is open, and is not used again.
        unsafe { denseflow_codec_close(self.0) }
    }
}

/// Decodes a file from its start to its end. Its pictures define what the file holds.
pub struct Decoder {
    demuxer: Demuxer,
    codec: Codec,
    pub picture: Decoded,
    /// Whether the picture was only peeked at, and is still to be given.
    is_ahead: bool,
}

impl Decoder {
    /// The decoder, unless the file has no video stream that this build knows.
    pub fn open(path: &CStr, threads: usize) -> Option<Self> {
        let demuxer = Demuxer::open(path)?;
        let codec = Codec::open(&demuxer, threads)?;
        Some(Self { demuxer, codec, picture: Decoded::default(), is_ahead: false })
    }

    /// Decodes the picture that the next move will give, if there is one.
    pub fn peek(&mut self) -> Option<&Decoded> {
        self.is_ahead = self.advance();
        self.is_ahead.then_some(&self.picture)
    }

    /// An estimate of what the codec's pictures take.
    pub fn bytes(&self) -> usize {
        self.codec.bytes()
    }

    pub fn stream(&self) -> &Stream {
        self.demuxer.stream()
    }

    /// FFmpeg's name for the codec.
    pub fn codec(&self) -> &'static [u8] {
        self.demuxer.codec()
    }

    /// Moves to the next picture, past any damaged packets. Returns false at the end.
    pub fn advance(&mut self) -> bool {
        if std::mem::take(&mut self.is_ahead) {
            return true;
        }
        // Once the file has ended, a codec may answer with errors instead of the end.
        let mut patience = 64;
        while patience > 0 {
            match self.codec.receive(&mut self.picture) {
                Answer::Picture => return true,
                Answer::Ended => break,
                Answer::Hungry | Answer::Failed => {}
            }
            if let Some(packet) = self.demuxer.read() {
                self.codec.send(&packet, packet.pts());
            } else {
                self.codec.end();
                patience -= 1;
            }
        }
        false
    }
}
