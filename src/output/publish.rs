//! File operations that never leave half a file under its final name.

use std::ffi::OsStr;
use std::fs::{self, File};
use std::io::{self, ErrorKind, Write};
use std::os::fd::IntoRawFd;
use std::path::Path;

use super::WriteError;

/// Writes a file that nobody reads yet.
pub fn write_file(path: &Path, bytes: &[u8], fsync: bool) -> io::Result<()> {
    let mut file = File::create(path)?;
    file.write_all(bytes)?;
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
    let hash = crate::input::name_hash(path);
    let hidden = path.with_file_name(format!(".denseflow-{hash:032x}"));
    let result = write_file(&hidden, bytes, fsync).and_then(|()| fs::rename(&hidden, path));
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
                replace_file(&to, &fs::read(&from).map_err(WriteError::at(&from))?, fsync)?;
            }
            result => result.map_err(WriteError::at(&to))?,
        }
    }
    if fsync { sync_folder(folder) } else { Ok(()) }
}

/// Removes the files of `folder` that are `ours`. If there is nothing else in it, the folder goes
/// in one step, by way of `trash`.
pub fn remove_files(folder: &Path, ours: impl Fn(&OsStr) -> bool, trash: &Path) -> io::Result<()> {
    let entries = fs::read_dir(folder)?.map(|entry| Ok(entry?.file_name()));
    let (ours, others): (Vec<_>, Vec<_>) =
        entries.collect::<io::Result<Vec<_>>>()?.into_iter().partition(|name| ours(name));
    let moved = others.is_empty()
        && !folder.is_symlink()
        && match fs::rename(folder, trash).map_err(WriteError::at(folder)) {
            Err(error) if error.is_fatal() => return Err(error.source),
            result => result.is_ok(),
        };
    let place = if moved { trash } else { folder };
    ours.iter().try_for_each(|name| absent_is_fine(fs::remove_file(place.join(name))))?;
    if moved && fs::remove_dir(trash).is_err() {
        // Something arrived between the listing and the move, and is not ours to delete.
        move_folder(trash, folder, false).map_err(|error| error.source)?;
    }
    Ok(())
}
