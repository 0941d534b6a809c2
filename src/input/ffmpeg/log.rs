//! FFmpeg's log. It is kept off the terminal, since every failure gets a message of ours. But a
//! demuxer or a codec that passes over a damaged part tells only the log, so it can be watched.

use std::cell::Cell;
use std::ffi::{c_char, c_int, c_void};
use std::sync::Once;

use ffmpeg_next::ffi;

/// How serious the worst message was.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Severity {
    Quiet,
    Warning,
    Error,
}

thread_local! {
    /// The address of the context that this thread is watching, and its worst message so far.
    static WATCHED: Cell<Option<(usize, Severity)>> = const { Cell::new(None) };
}

/// Takes over FFmpeg's log for the whole process.
pub fn silence() {
    static ONCE: Once = Once::new();
    // SAFETY: the callback reads none of its pointers, and may run on any thread.
    ONCE.call_once(|| unsafe { ffi::av_log_set_callback(Some(on_message)) });
}

/// The type of the message's arguments, a `va_list`, depends on the processor.
extern "C" fn on_message<List>(context: *mut c_void, level: c_int, _: *const c_char, _: List) {
    let severity = match level {
        _ if level <= ffi::AV_LOG_ERROR => Severity::Error,
        _ if level <= ffi::AV_LOG_WARNING => Severity::Warning,
        _ => return,
    };
    if let Some((watched, worst)) = WATCHED.get().filter(|&(watched, _)| watched == context.addr())
    {
        WATCHED.set(Some((watched, worst.max(severity))));
    }
}

/// The result of `work`, and the worst that `context` has logged on this thread meanwhile.
pub fn watch<C, T>(context: *const C, work: impl FnOnce() -> T) -> (T, Severity) {
    WATCHED.set(Some((context.addr(), Severity::Quiet)));
    (work(), WATCHED.take().map_or(Severity::Quiet, |(_, worst)| worst))
}
