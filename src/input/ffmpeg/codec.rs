//! Packets become pictures, through libavcodec.

use ffmpeg_next::codec::{Context, decoder};
use ffmpeg_next::error::EAGAIN;
use ffmpeg_next::frame::Video;
use ffmpeg_next::{Error, Packet, ffi};

use super::demuxer::Demuxer;
use super::log::{self, Severity};

/// What a codec answers when it is asked for a picture.
pub enum Received {
    Picture,
    NeedsInput,
    Failed,
    Ended,
}

pub struct Codec(decoder::Video);

impl Codec {
    /// A codec for the demuxer's stream, if this build has one.
    pub fn open(demuxer: &Demuxer, threads: usize) -> Option<Self> {
        let mut codec = Context::new_with_codec(decoder::find(demuxer.codec())?).decoder();
        codec.set_parameters(demuxer.parameters()).ok()?;
        codec.set_packet_time_base(demuxer.time_base());
        // SAFETY: the context is ours and not open yet. The bindings' setter would also restrict
        // the kinds of threading.
        unsafe { (*codec.as_mut_ptr()).thread_count = threads as i32 };
        codec.video().ok().map(Self)
    }

    fn raw(&self) -> &ffi::AVCodecContext {
        // SAFETY: the context lives until the drop. A codec's own threads work on copies of it.
        unsafe { &*self.0.as_ptr() }
    }

    /// Decodes a packet, and tells how the codec took it. `None` says that no packet follows, so
    /// that the pictures which were held back come out.
    pub fn send(&mut self, packet: Option<&Packet>) -> Severity {
        let (result, logged) = log::watch(self.raw(), || match packet {
            Some(packet) => self.0.send_packet(packet),
            None => self.0.send_eof(),
        });
        if result.is_ok() { logged } else { Severity::Error }
    }

    /// Replaces `picture` with the next one, or empties it.
    pub fn receive(&mut self, picture: &mut Video) -> Received {
        match self.0.receive_frame(picture) {
            Ok(()) => Received::Picture,
            Err(Error::Other { errno: EAGAIN }) => Received::NeedsInput,
            Err(Error::Eof) => Received::Ended,
            Err(_) => Received::Failed,
        }
    }

    /// How many pictures are held back to be put in order. It grows with what the codec has seen.
    pub fn reorder_delay(&self) -> i32 {
        self.raw().has_b_frames
    }

    /// An estimate of what the codec's pictures take. Their number is known after the first.
    pub fn bytes(&self) -> usize {
        let ffi::AVCodecContext { pix_fmt, width, height, refs, thread_count, .. } = *self.raw();
        // SAFETY: the call takes plain numbers.
        let samples = unsafe { ffi::av_image_get_buffer_size(pix_fmt, width, height, 1) };
        let motion_vectors = width as usize * height as usize * 3 / 4;
        let pictures = (refs + self.reorder_delay() + thread_count + 1) as usize;
        usize::try_from(samples).map_or(0, |samples| pictures * (samples + motion_vectors))
    }

    /// Forgets all pictures, and keeps what the headers have said.
    pub fn flush(&mut self) {
        self.0.flush();
    }
}
