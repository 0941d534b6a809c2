//! FFmpeg's log. It is kept off the terminal, since every failure gets a message of ours. But a
//! demuxer or a codec that passes over a damaged part tells only the log, so it is listened to.

use std::collections::BTreeMap;
use std::ffi::{CStr, c_char, c_int, c_void};
use std::ptr;
use std::sync::atomic::{AtomicU8, Ordering};
use std::sync::{Arc, Mutex, Once};

use ffmpeg_next::ffi;

use crate::sync::lock;

/// The kinds of message that were logged, as a set of bits.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct LogKinds(u8);

impl LogKinds {
    /// Something unusual that leaves the pictures whole.
    pub const REMARK: Self = Self(1);
    pub const DAMAGE: Self = Self(2);
    /// The codec has patched a picture up, and will give it.
    pub const CONCEALED: Self = Self(4);
    /// An H.264 packet held no picture. The codec refuses it, which alone does no harm.
    pub const NO_PICTURE: Self = Self(8);
    /// H.264 has skipped frame numbers, which is normal only where decoding starts.
    pub const GAP: Self = Self(16);
    /// The file ends within a packet. The length that it declares tells whether that is damage.
    pub const CUT: Self = Self(32);

    pub fn has(self, kind: Self) -> bool {
        self.0 & kind.0 != 0
    }

    /// The kind of a message, by its level and by the text before the values are filled in.
    fn of(level: c_int, text: &str) -> Self {
        // Healthy files from real cameras and editors cause these errors, all about metadata.
        const HARMLESS: &str = "SEI|VUI|APP fields|mmco|co located|number of reference frames|\
            low_delay|packed B|time_increment_bits";
        match text {
            _ if text.starts_with("concealing") => Self(Self::DAMAGE.0 | Self::CONCEALED.0),
            _ if text.starts_with("Frame num gap") => Self::GAP,
            _ if level > ffi::AV_LOG_WARNING => Self::default(),
            _ if text.contains("ended prematurely") || text.contains("Truncating packet") => {
                Self::CUT
            }
            _ if text.starts_with("no frame!") => Self::NO_PICTURE,
            _ if text.starts_with("Error parsing NAL unit") => Self::DAMAGE,
            _ if HARMLESS.split('|').any(|part| text.contains(part)) => Self::REMARK,
            _ if level <= ffi::AV_LOG_ERROR => Self::DAMAGE,
            _ => Self::REMARK,
        }
    }
}

/// Each listener's complaints, by its tag.
static LISTENERS: Mutex<BTreeMap<usize, Arc<AtomicU8>>> = Mutex::new(BTreeMap::new());

/// Hears what one demuxer or codec logs, on any of its threads.
pub struct Listener(Arc<AtomicU8>);

impl Listener {
    /// The first listener takes over FFmpeg's log for the whole process.
    pub fn new() -> Self {
        static ONCE: Once = Once::new();
        // SAFETY: the callback may run on any thread.
        ONCE.call_once(|| unsafe { ffi::av_log_set_callback(Some(on_message)) });
        let listener = Self(Arc::default());
        lock(&LISTENERS).insert(listener.tag().addr(), Arc::clone(&listener.0));
        listener
    }

    /// The value for the field `opaque` of the context to listen to. It is never dereferenced.
    pub fn tag(&self) -> *mut c_void {
        ptr::without_provenance_mut(Arc::as_ptr(&self.0).addr())
    }

    /// What was logged since the last call.
    pub fn take(&self) -> LogKinds {
        LogKinds(self.0.swap(0, Ordering::AcqRel))
    }
}

impl Drop for Listener {
    fn drop(&mut self) {
        lock(&LISTENERS).remove(&self.tag().addr());
    }
}

/// The type of the message's arguments, a `va_list`, depends on the processor.
extern "C" fn on_message<List>(context: *mut c_void, level: c_int, text: *const c_char, _: List) {
    if context.is_null() || text.is_null() || level > ffi::AV_LOG_DEBUG {
        return;
    }
    // SAFETY: FFmpeg gives a C string.
    let kind = LogKinds::of(level, unsafe { CStr::from_ptr(text) }.to_str().unwrap_or_default());
    if kind == LogKinds::default() {
        return;
    }
    // SAFETY: whatever logs starts with a pointer to its class, and the class tells its type.
    let tag = unsafe {
        match *context.cast::<*const ffi::AVClass>() {
            class if class == ffi::avcodec_get_class() => {
                (*context.cast::<ffi::AVCodecContext>()).opaque
            }
            class if class == ffi::avformat_get_class() => {
                (*context.cast::<ffi::AVFormatContext>()).opaque
            }
            _ => return,
        }
    };
    if let Some(heard) = lock(&LISTENERS).get(&tag.addr()) {
        heard.fetch_or(kind.0, Ordering::AcqRel);
    }
}
