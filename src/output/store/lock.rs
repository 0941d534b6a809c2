//! Keeps two processes from writing one video. The kernel lets go of these locks when a process
//! dies, so none is ever stale.

use std::fs::{File, OpenOptions};
use std::io;
use std::os::fd::AsRawFd;
use std::path::{Path, PathBuf};
use std::time::Duration;

use crate::error::WriteError;

/// The number of bytes among which the values of one topic are spread.
const TOPIC_BYTES: i64 = 1 << 32;

/// One empty file, in which each video has a byte to lock. That costs no file for each video, and
/// works on NFS.
pub struct Locks {
    file: File,
    path: PathBuf,
    /// Why the file system cannot lock, if it cannot. Everybody then gets every lock.
    pub refusal: Option<io::Error>,
}

pub struct Lock<'a> {
    locks: &'a Locks,
    offset: i64,
}

impl Locks {
    pub fn open(path: &Path) -> Result<Self, WriteError> {
        let file =
            OpenOptions::new().read(true).write(true).create(true).truncate(false).open(path);
        let file = file.map_err(WriteError::at(path))?;
        let mut locks = Self { file, path: path.into(), refusal: None };
        locks.refusal = locks.control(libc::F_OFD_SETLK, libc::F_RDLCK, 1, 1).err();
        Ok(locks)
    }

    /// The lock for `key`, unless another holder of the file has it.
    pub fn try_lock(&self, key: u128) -> Result<Option<Lock<'_>>, WriteError> {
        let offset = (key % i64::MAX as u128) as i64;
        match self.control(libc::F_OFD_SETLK, libc::F_WRLCK, offset, 1) {
            Ok(_) => Ok(Some(Lock { locks: self, offset })),
            Err(error) if matches!(error.raw_os_error(), Some(libc::EAGAIN | libc::EACCES)) => {
                Ok(None)
            }
            Err(error) => Err(WriteError::at(&self.path)(error)),
        }
    }

    /// Waits for the lock on what concerns the whole tree. It is held only briefly.
    pub fn lock_tree(&self) -> Result<Lock<'_>, WriteError> {
        loop {
            match self.try_lock(0)? {
                Some(lock) => return Ok(lock),
                None => std::thread::sleep(Duration::from_millis(2)),
            }
        }
    }

    /// Announces, for as long as the file is open, that this process works with one `value` of a
    /// `topic`. Tells whether all other processes do too.
    pub fn share_value(&self, topic: u64, value: u64) -> Result<bool, WriteError> {
        let start = (1 + (topic >> 34) as i64) * TOPIC_BYTES;
        let own = 1 + (value % (TOPIC_BYTES as u64 - 2)) as i64;
        let is_free = |offset, length| {
            let found = self.control(libc::F_OFD_GETLK, libc::F_WRLCK, start + offset, length);
            found.map(|kind| kind == libc::F_UNLCK)
        };
        let share_value = || {
            let agrees = is_free(0, own)? && is_free(own + 1, TOPIC_BYTES - own - 1)?;
            let kind = if agrees { libc::F_RDLCK } else { libc::F_UNLCK };
            self.control(libc::F_OFD_SETLK, kind, start + own, 1).map(|_| agrees)
        };
        share_value().map_err(WriteError::at(&self.path))
    }

    /// Waits until everything that was written to the file system has reached the disk. One such call
    /// for many videos costs far less than syncing each file. It reports the write errors since the
    /// file was opened, which is why it uses this one.
    pub fn sync_disk(&self) -> Result<(), WriteError> {
        let folder = self.path.parent().unwrap_or(&self.path);
        rustix::fs::syncfs(&self.file).map_err(|error| WriteError::at(folder)(error.into()))
    }

    /// Sets or tests a lock on `length` bytes. A test returns the kind of the lock that is in the way.
    fn control(&self, command: i32, kind: i32, offset: i64, length: i64) -> io::Result<i32> {
        if self.refusal.is_some() {
            return Ok(libc::F_UNLCK);
        }
        let mut range = libc::flock {
            l_type: kind as _,
            l_whence: libc::SEEK_SET as _,
            l_start: offset,
            l_len: length,
            l_pid: 0,
        };
        // SAFETY: the descriptor is open, and these commands use one `flock` through the pointer.
        match unsafe { libc::fcntl(self.file.as_raw_fd(), command, &mut range) } {
            0 => Ok(range.l_type.into()),
            _ => Err(io::Error::last_os_error()),
        }
    }
}

impl Drop for Lock<'_> {
    fn drop(&mut self) {
        let _ = self.locks.control(libc::F_OFD_SETLK, libc::F_UNLCK, self.offset, 1);
    }
}
