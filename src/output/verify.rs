//! Checks every file of an output tree against its record.

use std::collections::HashSet;
use std::fs;
use std::path::Path;
use std::sync::atomic::{AtomicUsize, Ordering};

use super::{Record, Series, records};
use crate::text::{cause, counted, shown};

#[derive(Default)]
pub struct Verdict {
    /// The videos that are complete and unchanged, and their files.
    pub videos: usize,
    pub files: usize,
    /// One line for each other video.
    pub problems: Vec<String>,
}

/// Reads all files under `root` that have a record, on `threads` threads.
pub fn verify(root: &Path, threads: usize) -> Result<Verdict, String> {
    let all = records::all(root)?;
    let next = AtomicUsize::new(0);
    let work = || {
        let paths = std::iter::from_fn(|| all.get(next.fetch_add(1, Ordering::Relaxed)));
        paths.map(|path| check_video(root, path)).collect::<Vec<_>>()
    };
    let mut verdict = Verdict::default();
    std::thread::scope(|scope| {
        let workers: Vec<_> = (0..threads).map(|_| scope.spawn(work)).collect();
        for result in workers.into_iter().flat_map(|worker| worker.join().expect("only reads")) {
            match result {
                Ok(files) => {
                    (verdict.videos, verdict.files) = (verdict.videos + 1, verdict.files + files)
                }
                Err(problem) => verdict.problems.push(problem),
            }
        }
    });
    verdict.problems.sort();
    let unfinished = fs::read_dir(records::work_folder(root)).map_or(0, Iterator::count);
    if unfinished > 0 {
        verdict.problems.push(format!(
            "{}: work on {} is unfinished; a run is going on, or was killed",
            shown(records::work_folder(root)),
            counted(unfinished, "video")
        ));
    }
    Ok(verdict)
}

/// The number of the video's files, or what is wrong with them.
fn check_video(root: &Path, path: &Path) -> Result<usize, String> {
    let record = Record::read(path).map_err(|error| format!("{}: {error}", shown(path)))?;
    let name = shown(&record.name);
    if records::is_pending(path) {
        return Err(format!("{name}: the run was stopped while it put the files in place"));
    }
    let checked = record.series.iter().try_for_each(|series| check_series(root, series));
    checked.map_err(|problem| format!("{name}: {problem}"))?;
    let files = record.series.iter().flat_map(|s| s.files().map(|name| s.folder().join(name)));
    Ok(files.collect::<HashSet<_>>().len())
}

/// Reads each entry through its container, as [`read_flow`](super::read_flow) does.
fn check_series(root: &Path, recorded: &Series) -> Result<(), String> {
    let container = root.join(&recorded.path);
    let path = |index| shown(container.join(recorded.names.get(index)));
    let mut reader = (recorded.kind.container.open(&container))
        .map_err(|error| format!("cannot read {}: {}", shown(&container), cause(&error)))?;
    let mut found = Series { count: 0, checksum: 0, ..recorded.clone() };
    for index in 0..recorded.count {
        match reader.read(&recorded.names.get(index)) {
            Ok(bytes) if bytes.is_empty() => return Err(format!("{} is empty", path(index))),
            Ok(bytes) => found.push(&bytes),
            Err(error) => return Err(format!("cannot read {}: {}", path(index), cause(&error))),
        }
    }
    if found != *recorded {
        return Err(format!("{} or a later one of its kind has changed", path(0)));
    }
    // Loaders count the files, so one too many does harm too.
    match reader.read(&recorded.names.get(recorded.count)) {
        Ok(_) => Err(format!("{} is not part of this video", path(recorded.count))),
        Err(_) => Ok(()),
    }
}
