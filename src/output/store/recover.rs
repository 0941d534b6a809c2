//! Brings a video's record in line with its files, after a run was stopped while it put them in place.

use std::fs;
use std::path::Path;

use super::lock::Locks;
use super::publish::{absent_is_fine, create_folder, write_file};
use super::record::Part;
use super::records::{self, COMPLETE, VideoState};
use super::survey::check_contents;
use crate::error::WriteError;

/// Keeps each unfinished part whose files are all there with the right contents, removes the files
/// of the others, and clears the video's unfinished work. The caller must have the video's lock.
pub fn recover(root: &Path, locks: &Locks, key: &str) -> Result<(), WriteError> {
    let mut state = VideoState::read(&records::base(root, key))?;
    if state.is_pending() {
        let mut lost = Vec::new();
        for part in std::mem::take(&mut state.unfinished) {
            let is_taken = state.record.parts.iter().any(|kept| kept.competes_with(&part.series));
            let is_whole =
                |part: &Part| part.series.iter().all(|s| check_contents(root, s).is_ok());
            if !is_taken && is_whole(&part) { &mut state.record.parts } else { &mut lost }
                .push(part);
        }
        for series in lost.iter().flat_map(|part| &part.series) {
            let files = series.files().map(|name| series.folder().join(name));
            for file in files.filter(|file| !state.record.series().any(|kept| kept.lists(file))) {
                let file = root.join(file);
                absent_is_fine(fs::remove_file(&file)).map_err(WriteError::at(&file))?;
            }
        }
        rewrite(root, locks, key, &state)?;
    }
    let work = records::work_folder(root).join(key);
    absent_is_fine(fs::remove_dir_all(&work)).map_err(WriteError::at(&work))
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
