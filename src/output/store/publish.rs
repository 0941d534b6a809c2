//! File operations that never leave half a file under its final name.

use std::fs::{self, File};
use std::io::{self, ErrorKind, Write};
use std::os::fd::IntoRawFd;
use std::path::Path;

use crate::error::WriteError;
use crate::files::name_hash;
use crate::output::Series;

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
    replace_with(path, |hidden| write_file(hidden, bytes, fsync))
}

fn replace_with(path: &Path, write: impl Fn(&Path) -> io::Result<()>) -> Result<(), WriteError> {
    let hash = name_hash(path);
    let hidden = path.with_file_name(format!(".denseflow-{hash:032x}"));
    let result = write(&hidden).and_then(|()| fs::rename(&hidden, path));
    if result.is_err() {
        let _ = fs::remove_file(&hidden);
    }
    result.map_err(WriteError::at(path))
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

/// Makes the contents of `staged` appear in `folder`: all at once, unless the folder holds
/// something already or lies on another file system.
pub fn move_folder(staged: &Path, folder: &Path, fsync: bool) -> Result<(), WriteError> {
    let mut result = fs::rename(staged, folder);
    if let (Err(error), Some(parent)) = (&result, folder.parent())
        && error.kind() == ErrorKind::NotFound
    {
        create_folder(parent)?;
        result = fs::rename(staged, folder);
    }
    match result.map_err(WriteError::at(folder)) {
        Err(error) if !error.is_fatal() => move_files(staged, folder, fsync),
        result => result,
    }
}

/// Moves each file of `staged` into `folder`.
pub fn move_files(staged: &Path, folder: &Path, fsync: bool) -> Result<(), WriteError> {
    create_folder(folder)?;
    let entries = fs::read_dir(staged).and_then(Iterator::collect::<io::Result<Vec<_>>>);
    for entry in entries.map_err(WriteError::at(staged))? {
        let (from, to) = (entry.path(), folder.join(entry.file_name()));
        match fs::rename(&from, &to) {
            Err(error) if error.kind() == ErrorKind::CrossesDevices => {
                replace_with(&to, |hidden| {
                    let mut copy = File::create(hidden)?;
                    io::copy(&mut File::open(&from)?, &mut copy)?;
                    close_file(copy, fsync)
                })?;
            }
            result => result.map_err(WriteError::at(&to))?,
        }
    }
    if fsync { sync_folder(folder) } else { Ok(()) }
}

/// Removes the files of the series that lie in `folder`. If there is nothing else in it, the folder
/// goes in one step, by way of `trash`.
pub fn remove_files(folder: &Path, ours: &[&Series], trash: &Path) -> io::Result<()> {
    let is_ours = |entry: fs::DirEntry| ours.iter().any(|series| series.holds(&entry.file_name()));
    let moved = fs::read_dir(folder)?.all(|entry| entry.is_ok_and(is_ours))
        && !folder.is_symlink()
        && match fs::rename(folder, trash).map_err(WriteError::at(folder)) {
            Err(error) if error.is_fatal() => return Err(error.source),
            result => result.is_ok(),
        };
    let place = if moved { trash } else { folder };
    let mut names = ours.iter().flat_map(|series| series.files());
    names.try_for_each(|name| absent_is_fine(fs::remove_file(place.join(name))))?;
    if moved && fs::remove_dir(trash).is_err() {
        // Something arrived between the listing and the move, and is not ours to delete.
        move_folder(trash, folder, false).map_err(|error| error.source)?;
    }
    Ok(())
}
