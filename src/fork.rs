//! Lets a process fork safely while other threads decode or encode.
//!
//! FFmpeg and OpenCV have global locks. A child that is forked while another thread holds one would
//! wait for it for ever, because that thread does not exist in the child.

use std::sync::{PoisonError, RwLock, RwLockReadGuard};

/// Whoever is about to fork takes the write lock, which waits for the frames in progress.
pub static CODING: RwLock<()> = RwLock::new(());

/// Keeps forks waiting until the result is dropped. Calls must not be nested.
pub fn delay_forks() -> RwLockReadGuard<'static, ()> {
    CODING.read().unwrap_or_else(PoisonError::into_inner)
}
