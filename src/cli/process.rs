//! What belongs to the whole process: signals, the allocator and limits.

use std::alloc::{GlobalAlloc, Layout};
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::Duration;

use rustix::process::{Resource, Rlimit, getrlimit, setrlimit};
use signal_hook::consts::{SIGINT, SIGTERM};
use signal_hook::iterator::Signals;

use super::{Exit, console};
use crate::flow::Cancel;

/// How long a run has to clear up after a signal. What it leaves, the next run clears.
const GRACE: Duration = Duration::from_millis(1500);

/// Whether this process is the command, and not a program that uses the library.
static IS_COMMAND: AtomicBool = AtomicBool::new(false);

/// An allocator with which the command ends with a message and its status when there is no memory,
/// where Rust would abort. What the run leaves, the next one clears.
#[doc(hidden)]
pub struct ExitWithoutMemory<A>(pub A);

fn or_exit(block: *mut u8) -> *mut u8 {
    const TEXT: &[u8] =
        b"error: out of memory. Lower --memory or --threads, or resize the frames\n";
    if block.is_null() && IS_COMMAND.load(Ordering::Relaxed) {
        // SAFETY: the text has this length. Unlike printing, this call allocates nothing.
        unsafe { libc::write(libc::STDERR_FILENO, TEXT.as_ptr().cast(), TEXT.len()) };
        signal_hook::low_level::exit(Exit::Machine as i32);
    }
    block
}

// SAFETY: every call goes to the inner allocator as it is, and its result comes back as it is.
unsafe impl<A: GlobalAlloc> GlobalAlloc for ExitWithoutMemory<A> {
    unsafe fn alloc(&self, layout: Layout) -> *mut u8 {
        // SAFETY: the caller keeps the trait's contract.
        or_exit(unsafe { self.0.alloc(layout) })
    }

    unsafe fn alloc_zeroed(&self, layout: Layout) -> *mut u8 {
        // SAFETY: the caller keeps the trait's contract.
        or_exit(unsafe { self.0.alloc_zeroed(layout) })
    }

    unsafe fn realloc(&self, block: *mut u8, layout: Layout, bytes: usize) -> *mut u8 {
        // SAFETY: the caller keeps the trait's contract.
        or_exit(unsafe { self.0.realloc(block, layout, bytes) })
    }

    unsafe fn dealloc(&self, block: *mut u8, layout: Layout) {
        // SAFETY: the caller keeps the trait's contract.
        unsafe { self.0.dealloc(block, layout) }
    }
}

/// Sets up the allocator and the limits for a process that does nothing but extraction.
///
/// # Safety
/// No other thread may exist yet.
pub unsafe fn tune_process() {
    // SAFETY: no other thread is allocating, and these calls take plain numbers.
    #[cfg(target_env = "gnu")]
    unsafe {
        // Small frames are reused from the heap, since fresh pages for each would cost more than
        // decoding it. Large ones go back to the system, or each thread's heap would keep its peak.
        libc::mallopt(libc::M_MMAP_THRESHOLD, 1 << 20);
        libc::mallopt(libc::M_TRIM_THRESHOLD, 16 << 20);
        libc::mallopt(libc::M_TOP_PAD, 2 << 20);
    }
    // A limit on the size of files is then reported like a full disk.
    // SAFETY: ignoring a signal runs no code.
    unsafe { libc::signal(libc::SIGXFSZ, libc::SIG_IGN) };
    let maximum = getrlimit(Resource::Nofile).maximum;
    let _ = setrlimit(Resource::Nofile, Rlimit { current: maximum, maximum });
}

/// Makes [`ExitWithoutMemory`] act from now on.
pub fn exit_without_memory() {
    IS_COMMAND.store(true, Ordering::Relaxed);
}

/// Uses `cancel` at SIGINT or SIGTERM, and ends the process if it is still there after [`GRACE`].
pub fn cancel_on_signal(cancel: &Cancel) {
    let cancel = cancel.clone();
    let Ok(mut signals) = Signals::new([SIGINT, SIGTERM]) else {
        return;
    };
    let _ = std::thread::Builder::new().name("signals".into()).spawn(move || {
        if signals.forever().next().is_some() {
            cancel.cancel();
            std::thread::sleep(GRACE);
            console::say(crate::Error::Interrupted);
            signal_hook::low_level::exit(Exit::Interrupted as i32);
        }
    });
}
