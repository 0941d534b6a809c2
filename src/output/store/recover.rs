//! Brings a video's record in line with its files, after a run was stopped while it put them in place.

use std::fs;
use std::path::{Path, PathBuf};

use super::lock::Locks;
use super::publish::{absent_is_fine, create_folder, write_file};
use super::record::Part;
use super::records::{self, COMPLETE, VideoState};
use super::survey::check_contents;
use super::swap::move_file;
use crate::error::WriteError;
use crate::output::Series;

/// The folder within a process's `work` folder in which the files of `series` are staged.
pub fn staging_folder(work: &Path, series: &Series) -> PathBuf {
    work.join(records::key(series.folder()))
}

/// Keeps each unfinished part whose files are all there with the right contents. Where neither the
/// old nor the new files are whole, it moves the rest of the new ones in. It removes what is still
/// not whole, and clears the video's unfinished work. The caller must have the video's lock.
pub fn recover(root: &Path, locks: &Locks, key: &str) -> Result<(), WriteError> {
    let work = records::work_folder(root).join(key);
    let mut state = VideoState::read(&records::base(root, key))?;
    if state.is_pending() {
        let unfinished = std::mem::take(&mut state.unfinished);
        let broken = keep_whole(root, unfinished, &mut state.record.parts);
        let is_replaced =
            |part: &&Part| state.record.parts.iter().any(|kept| kept.shares_files(&part.series));
        for series in broken.iter().filter(|part| !is_replaced(part)).flat_map(|part| &part.series)
        {
            move_staged_in(root, &work, series)?;
        }
        let lost = keep_whole(root, broken, &mut state.record.parts);
        for series in lost.iter().flat_map(|part| &part.series) {
            let files = series.files().map(|name| series.folder().join(name));
            for file in files.filter(|file| !state.record.series().any(|kept| kept.lists(file))) {
                let file = root.join(file);
                absent_is_fine(fs::remove_file(&file)).map_err(WriteError::at(&file))?;
            }
        }
        rewrite(root, locks, key, &state)?;
    }
    absent_is_fine(fs::remove_dir_all(&work)).map_err(WriteError::at(&work))
}

/// Adds the `parts` whose files are whole to `kept`, and returns the others.
fn keep_whole(root: &Path, parts: Vec<Part>, kept: &mut Vec<Part>) -> Vec<Part> {
    let mut others = Vec::new();
    for part in parts {
        let is_taken = kept.iter().any(|kept| kept.competes_with(&part.series));
        let is_whole = || part.series.iter().all(|series| check_contents(root, series).is_ok());
        if !is_taken && is_whole() { &mut *kept } else { &mut others }.push(part);
    }
    others
}

fn move_staged_in(root: &Path, work: &Path, series: &Series) -> Result<(), WriteError> {
    let folder = root.join(series.folder());
    for process in records::listing(work).map_err(WriteError::at(work))? {
        let staging = staging_folder(&process, series);
        for name in series.files().filter(|name| staging.join(name).exists()) {
            let to = folder.join(&name);
            create_folder(&folder)?;
            move_file(&staging.join(name), &to).map_err(WriteError::at(&to))?;
        }
    }
    Ok(())
}

/// Replaces all record files of a video with one for the finished parts, or with none.
pub fn rewrite(
    root: &Path,
    locks: &Locks,
    key: &str,
    state: &VideoState,
) -> Result<(), WriteError> {
    let complete = records::base(root, key).with_extension(COMPLETE);
    if state.record.parts.is_empty() {
        absent_is_fine(fs::remove_file(&complete)).map_err(WriteError::at(&complete))?;
    } else {
        let work = records::work_folder(root).join(key);
        let draft = work.join("record");
        create_folder(&work)?;
        write_file(&draft, &state.record.to_bytes(), false).map_err(WriteError::at(&complete))?;
        locks.sync_disk()?;
        fs::rename(&draft, &complete).map_err(WriteError::at(&complete))?;
        let _ = fs::remove_dir(work);
    }
    remove_others(&complete, state)
}

/// Removes the record files of `state` that the one at `complete` has replaced.
pub fn remove_others(complete: &Path, state: &VideoState) -> Result<(), WriteError> {
    for path in state.files.iter().filter(|path| *path != complete) {
        absent_is_fine(fs::remove_file(path)).map_err(WriteError::at(path))?;
        let _ = fs::remove_dir(complete.with_extension(""));
    }
    Ok(())
}
