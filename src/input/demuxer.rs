//! The packets of a file's first video stream, from libavformat.

use std::ffi::{CStr, c_char, c_int, c_void};
use std::ptr::NonNull;

use super::picture::Orientation;
use crate::flow::Size;

/// One of FFmpeg's structures, whose fields only the C files read.
pub type Handle = NonNull<c_void>;

/// FFmpeg's `AVRational`.
#[repr(C)]
#[derive(Clone, Copy, Default)]
pub struct Tick {
    numerator: c_int,
    denominator: c_int,
}

impl Tick {
    /// A timestamp in seconds, unless it is `AV_NOPTS_VALUE`.
    pub fn seconds(self, timestamp: i64) -> Option<f64> {
        let seconds = timestamp as f64 * self.length();
        (timestamp != i64::MIN && seconds.is_finite()).then_some(seconds)
    }

    fn length(self) -> f64 {
        f64::from(self.numerator) / f64::from(self.denominator)
    }
}

/// Mirrors `struct stream` in demuxer.c.
#[repr(C)]
#[derive(Default)]
pub struct Stream {
    parameters: *const c_void,
    codec: *const c_char,
    index: c_int,
    width: c_int,
    height: c_int,
    /// The bytes of the length before each unit of H.264, or 0 where start codes part them.
    pub length_bytes: c_int,
    linear: [i32; 4],
    frames: i64,
    /// The durations of the file and of the stream.
    seconds: f64,
    own_seconds: f64,
    /// The rate that FFmpeg would play it at.
    pub fps: f64,
    average_fps: f64,
    pub tick: Tick,
}

/// Mirrors `struct packet_facts` in demuxer.c.
#[repr(C)]
#[derive(Default)]
struct PacketFacts {
    data: *const u8,
    size: c_int,
    pts: i64,
    is_hidden: bool,
    is_damaged: bool,
    has_settings: bool,
}

unsafe extern "C" {
    fn denseflow_demuxer_open(path: *const c_char, found: &mut Stream) -> Option<Handle>;
    fn denseflow_demuxer_read(
        file: Handle,
        index: c_int,
        facts: &mut PacketFacts,
    ) -> Option<Handle>;
    fn denseflow_demuxer_close(file: Handle);
    fn denseflow_packet_free(packet: Handle);
}

impl Stream {
    /// The header's size, if it has one.
    pub fn size(&self) -> Option<Size> {
        let (width, height) = (self.width, self.height);
        (width > 0 && height > 0).then(|| Size::new(width as usize, height as usize))
    }

    pub fn orientation(&self) -> Orientation {
        Orientation::of_matrix(self.linear)
    }

    /// The header's frame count, or what its duration gives at the playing rate, or 0.
    pub fn frames(&self) -> usize {
        self.frames_or(self.seconds * self.fps)
    }

    /// The same at the average rate, as OpenCV counts.
    pub fn average_frames(&self) -> usize {
        let seconds = if self.seconds > 0.0 { self.seconds } else { self.own_seconds };
        let fps = [self.average_fps, self.fps].into_iter().find(|&fps| fps > 0.0);
        self.frames_or(seconds * fps.unwrap_or(self.tick.length().recip()))
    }

    fn frames_or(&self, estimate: f64) -> usize {
        if self.frames > 0 { self.frames as usize } else { (estimate + 0.5) as usize }
    }
}

pub struct Demuxer {
    file: Handle,
    stream: Stream,
}

// SAFETY: the C structure belongs to this value alone, and FFmpeg ties none of it to a thread.
unsafe impl Send for Demuxer {}

impl Demuxer {
    /// The demuxer, unless the file has no video stream.
    pub fn open(path: &CStr) -> Option<Self> {
        let mut stream = Stream::default();
        // SAFETY: the path is a C string, and `Stream` has the layout of the C structure.
        let file = unsafe { denseflow_demuxer_open(path.as_ptr(), &mut stream) }?;
        Some(Self { file, stream })
    }

    pub fn stream(&self) -> &Stream {
        &self.stream
    }

    /// FFmpeg's name for the codec.
    pub fn codec(&self) -> &'static [u8] {
        // SAFETY: opening has set this to one of libavcodec's static names.
        unsafe { CStr::from_ptr(self.stream.codec) }.to_bytes()
    }

    /// The stream's `AVCodecParameters`, which live as long as the demuxer.
    pub fn parameters(&self) -> *const c_void {
        self.stream.parameters
    }

    /// The next packet. The first that cannot be read ends the file.
    pub fn read(&mut self) -> Option<Packet> {
        let mut facts = PacketFacts::default();
        // SAFETY: the file is open until the drop, and `facts` has the layout of the C structure.
        let handle = unsafe { denseflow_demuxer_read(self.file, self.stream.index, &mut facts) }?;
        Some(Packet { handle, facts })
    }
}

impl Drop for Demuxer {
    fn drop(&mut self) {
        // SAFETY: the file is open, and is not used again.
        unsafe { denseflow_demuxer_close(self.file) }
    }
}

/// The coded bytes of a picture, usually of one.
pub struct Packet {
    handle: Handle,
    facts: PacketFacts,
}

// SAFETY: the packet owns a counted reference to its bytes, and needs nothing of its demuxer.
unsafe impl Send for Packet {}
// SAFETY: nothing writes to a packet, and FFmpeg counts references to its bytes atomically.
unsafe impl Sync for Packet {}

impl Packet {
    pub fn handle(&self) -> Handle {
        self.handle
    }

    pub fn bytes(&self) -> &[u8] {
        // SAFETY: the packet holds this many bytes, at least one, until the drop.
        unsafe { std::slice::from_raw_parts(self.facts.data, self.facts.size as usize) }
    }

    pub fn pts(&self) -> i64 {
        self.facts.pts
    }

    /// Whether an edit list leaves its picture out.
    pub fn is_hidden(&self) -> bool {
        self.facts.is_hidden
    }

    pub fn is_damaged(&self) -> bool {
        self.facts.is_damaged
    }

    /// Whether it brings the codec new settings from the container.
    pub fn has_settings(&self) -> bool {
        self.facts.has_settings
    }
}

impl Drop for Packet {
    fn drop(&mut self) {
        // SAFETY: the packet is this value's, and is not used again.
        unsafe { denseflow_packet_free(self.handle) }
    }
}
