//! Keeps two processes from writing one video. The kernel lets go of these locks when a process
//! dies, so none is ever stale.

use std::fs::{File, OpenOptions};
use std::io;
use std::os::fd::AsRawFd;
use std::path::Path;

/// One empty file, in which each video has a byte to lock. That costs no file for each video, and
/// works on NFS.
pub struct Locks(File);

pub struct Lock<'a> {
    locks: &'a Locks,
    offset: libc::off_t,
}

impl Locks {
    pub fn open(path: &Path) -> io::Result<Self> {
        OpenOptions::new().write(true).create(true).truncate(false).open(path).map(Self)
    }

    /// The lock for `key`, unless another holder of the file has it. On a file system without
    /// locks, everybody gets it.
    pub fn try_lock(&self, key: u128) -> Option<Lock<'_>> {
        let offset = (key % libc::off_t::MAX as u128) as libc::off_t;
        match self.set(libc::F_WRLCK, offset).map_err(|error| error.raw_os_error()) {
            Err(Some(libc::EAGAIN | libc::EACCES)) => None,
            _ => Some(Lock { locks: self, offset }),
        }
    }

    fn set(&self, kind: libc::c_int, offset: libc::off_t) -> io::Result<()> {
        let range = libc::flock {
            l_type: kind as _,
            l_whence: libc::SEEK_SET as _,
            l_start: offset,
            l_len: 1,
            l_pid: 0,
        };
        // SAFETY: the descriptor is open, and this command reads one `flock` through the pointer.
        match unsafe { libc::fcntl(self.0.as_raw_fd(), libc::F_OFD_SETLK, &range) } {
            0 => Ok(()),
            _ => Err(io::Error::last_os_error()),
        }
    }
}

impl Drop for Lock<'_> {
    fn drop(&mut self) {
        let _ = self.locks.set(libc::F_UNLCK, self.offset);
    }
}
