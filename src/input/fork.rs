//! Lets a process fork safely while a video is being decoded on another thread.
//!
//! FFmpeg and OpenCV have global locks. A child that is forked while another thread holds one would
//! wait for it for ever, because that thread does not exist in the child.

use std::sync::{PoisonError, RwLock, RwLockReadGuard};

/// Whoever is about to fork takes the write lock, which waits for the frames that are being decoded.
pub static DECODING: RwLock<()> = RwLock::new(());

/// Keeps forks waiting until the result is dropped. Calls must not be nested.
pub fn delay_forks() -> RwLockReadGuard<'static, ()> {
    DECODING.read().unwrap_or_else(PoisonError::into_inner)
}
