//! File operations that never leave half a file under its final name.

use std::fs::{self, File};
use std::hash::{BuildHasher, RandomState};
use std::io::{self, ErrorKind, Write};
use std::os::fd::IntoRawFd;
use std::path::Path;

use crate::error::WriteError;
use crate::files::name_hash;

/// Writes a file that nobody reads yet.
pub fn write_file(path: &Path, bytes: &[u8], fsync: bool) -> io::Result<()> {
    let mut file = File::create(path)?;
    file.write_all(bytes)?;
    close_file(file, fsync)
}

pub fn close_file(file: File, fsync: bool) -> io::Result<()> {
    if fsync {
        file.sync_all()?;
    }
    // NFS reports a full disk or quota on closing, which dropping the file would ignore.
    // SAFETY: the descriptor is open, and `into_raw_fd` has given up its ownership.
    if unsafe { libc::close(file.into_raw_fd()) } == 0 {
        Ok(())
    } else {
        Err(io::Error::last_os_error())
    }
}

/// Writes a file under a hidden name beside `path`, and then renames it.
pub fn replace_file(path: &Path, bytes: &[u8], fsync: bool) -> Result<(), WriteError> {
    replace_with(path, |hidden| write_file(hidden, bytes, fsync)).map_err(WriteError::at(path))
}

/// Copies a file to another file system, which syncing the output's own does not cover.
pub fn copy_file(from: &Path, to: &Path) -> io::Result<()> {
    replace_with(to, |hidden| {
        let mut copy = File::create(hidden)?;
        io::copy(&mut File::open(from)?, &mut copy)?;
        close_file(copy, true)
    })
}

fn replace_with(path: &Path, write: impl Fn(&Path) -> io::Result<()>) -> io::Result<()> {
    let hidden = path.with_file_name(format!(".denseflow-{:032x}", name_hash(path)));
    let result = write(&hidden).and_then(|()| fs::rename(&hidden, path));
    result.inspect_err(|_| drop(fs::remove_file(&hidden)))
}

/// A name for a folder that no other process uses, even where locks do not work.
pub fn private_name() -> String {
    format!("{:016x}", RandomState::new().hash_one(std::process::id()))
}

pub fn sync_folder(folder: &Path) -> Result<(), WriteError> {
    File::open(folder).and_then(|folder| folder.sync_all()).map_err(WriteError::at(folder))
}

/// Creates a folder and its parents.
pub fn create_folder(folder: &Path) -> Result<(), WriteError> {
    fs::create_dir_all(folder).map_err(|error| WriteError {
        path: folder.into(),
        source: match error.kind() {
            ErrorKind::AlreadyExists => io::Error::other("it is a file, not a folder"),
            _ => error,
        },
    })
}

/// Counts it as success that what should go is not there.
pub fn absent_is_fine(result: io::Result<()>) -> io::Result<()> {
    match result {
        Err(error) if is_absent(&error) => Ok(()),
        other => other,
    }
}

pub fn is_absent(error: &io::Error) -> bool {
    matches!(error.kind(), ErrorKind::NotFound | ErrorKind::NotADirectory)
}
