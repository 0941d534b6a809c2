//! Checks every file of an output tree against its record.

use std::fs;
use std::path::Path;
use std::sync::atomic::{AtomicUsize, Ordering};

use super::files::FileSet;
use super::{Record, tree};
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
    let records = tree::record_paths(root)?;
    let next = AtomicUsize::new(0);
    let work = || {
        let paths = std::iter::from_fn(|| records.get(next.fetch_add(1, Ordering::Relaxed)));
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
    let unfinished = fs::read_dir(tree::work_folder(root)).map_or(0, Iterator::count);
    if unfinished > 0 {
        verdict.problems.push(format!(
            "{}: work on {} is unfinished; a run is going on, or was killed",
            shown(tree::work_folder(root)),
            counted(unfinished, "video")
        ));
    }
    Ok(verdict)
}

/// The number of the video's files, or what is wrong with them.
fn check_video(root: &Path, path: &Path) -> Result<usize, String> {
    let record = Record::read(path).map_err(|error| format!("{}: {error}", shown(path)))?;
    let name = shown(&record.name);
    if path.extension().is_some_and(|state| state == tree::PENDING) {
        return Err(format!("{name}: the run was stopped while it put the files in place"));
    }
    let counts = record.files.iter().map(|files| check_files(root, files).map(|()| files.count));
    counts.sum::<Result<_, _>>().map_err(|problem| format!("{name}: {problem}"))
}

fn check_files(root: &Path, recorded: &FileSet) -> Result<(), String> {
    let path = |index| root.join(&recorded.folder).join(recorded.name(index));
    let mut found = FileSet { count: 0, checksum: 0, ..recorded.clone() };
    for path in (0..recorded.count).map(path) {
        match fs::read(&path) {
            Ok(bytes) if bytes.is_empty() => return Err(format!("{} is empty", shown(path))),
            Ok(bytes) => found.push(&bytes),
            Err(error) => return Err(format!("cannot read {}: {}", shown(path), cause(&error))),
        }
    }
    if found != *recorded {
        return Err(format!("{} or a later file of its kind has changed", shown(path(0))));
    }
    // Loaders count the files, so one too many does harm too.
    match path(recorded.count) {
        extra if extra.exists() => Err(format!("{} is not part of this video", shown(extra))),
        _ => Ok(()),
    }
}
