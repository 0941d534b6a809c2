//! Checks every file of an output tree against its record.

use std::collections::{BTreeMap, HashSet};
use std::fs;
use std::path::{Path, PathBuf};
use std::sync::atomic::{AtomicUsize, Ordering};

use xxhash_rust::xxh3::xxh3_64;

use crate::output::Series;
use crate::output::store::{Record, records, strays};
use crate::sync::on_threads;
use crate::text::{cause, counted, shown};

#[derive(Default)]
pub struct Verdict {
    /// The videos that are complete and unchanged, and their files.
    pub videos: usize,
    pub files: usize,
    /// One line for each other video, and for each set of settings that is not the usual one.
    pub problems: Vec<String>,
}

/// What has become of one record.
struct Checked<'a> {
    path: &'a Path,
    name: PathBuf,
    slot: PathBuf,
    /// The hash of its settings.
    settings: u64,
    /// The number of its files, or what is wrong with them.
    files: Result<usize, String>,
}

/// Reads all files under `root` that have a record, on `threads` threads.
pub fn verify(root: &Path, threads: usize) -> Result<Verdict, String> {
    let all = records::all(root)?;
    let next = AtomicUsize::new(0);
    let work = |_| {
        let paths = std::iter::from_fn(|| all.get(next.fetch_add(1, Ordering::Relaxed)));
        paths.map(|path| check_record(root, path)).collect::<Vec<_>>()
    };
    let (mut verdict, mut checked) = (Verdict::default(), Vec::new());
    for result in on_threads(0..threads, work).into_iter().flatten() {
        match result {
            Ok(record) => checked.push(record),
            Err(problem) => verdict.problems.push(problem),
        }
    }
    checked.sort_by(|a, b| a.name.cmp(&b.name));
    for video in checked.chunk_by(|a, b| a.name == b.name) {
        if let Ok(files) = video.iter().map(|record| record.files.clone()).sum::<Result<usize, _>>()
        {
            (verdict.videos, verdict.files) = (verdict.videos + 1, verdict.files + files);
        }
    }
    verdict.problems.extend(checked.iter().filter_map(|record| record.files.clone().err()));
    verdict.problems.sort();
    verdict.problems.extend(mixed_settings(&checked));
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

/// One line for each group of videos whose settings are not those of most others in their slot.
fn mixed_settings(checked: &[Checked]) -> Vec<String> {
    let mut slots = BTreeMap::<_, BTreeMap<_, Vec<_>>>::new();
    for record in checked.iter().filter(|record| record.files.is_ok()) {
        slots.entry(&record.slot).or_default().entry(record.settings).or_default().push(record);
    }
    let some = |group: &[&Checked]| {
        format!("{} such as {}", counted(group.len(), "video"), shown(&group[0].name))
    };
    let mut lines = Vec::new();
    for slot in slots.into_values() {
        let mut groups: Vec<_> = slot.into_values().collect();
        groups.sort_by_key(|group| (std::cmp::Reverse(group.len()), &group[0].name));
        for group in &groups[1..] {
            lines.push(format!(
                "mixed settings: {} and {} differ in {}. Run one extract over all of them",
                some(group),
                some(&groups[0]),
                differences(group[0].path, groups[0][0].path)
            ));
        }
    }
    lines
}

/// The names of the settings in which two records differ.
fn differences(a: &Path, b: &Path) -> String {
    let [a, b] = [a, b].map(|path| Record::read(path).map(|r| r.settings).unwrap_or_default());
    let keys = a.as_object().into_iter().flat_map(|settings| settings.keys());
    keys.filter(|key| a[key] != b[key]).cloned().collect::<Vec<_>>().join(", ")
}

fn check_record<'a>(root: &Path, path: &'a Path) -> Result<Checked<'a>, String> {
    let record = Record::read(path).map_err(|error| format!("{}: {error}", shown(path)))?;
    Ok(Checked {
        path,
        slot: records::slot(root, &record.name, path),
        settings: xxh3_64(record.settings.to_string().as_bytes()),
        files: check_files(root, path, &record),
        name: record.name,
    })
}

/// The number of the record's files, or what is wrong with them.
fn check_files(root: &Path, path: &Path, record: &Record) -> Result<usize, String> {
    let name = shown(&record.name);
    if !record.series.iter().any(|series| series.is_there(root)) {
        return Err(records::orphaned(&record.name, path));
    }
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
        return Err(format!("{} or a later file of the same series has changed", path(0)));
    }
    // Loaders count the files, so one too many does harm too.
    let next = recorded.names.get(recorded.count);
    let beyond = || reader.read(&next).ok().map(|_| container.join(&next));
    match strays::find(root, recorded, &[]).or_else(beyond) {
        Some(stray) => Err(format!("{} is not part of this video", shown(stray))),
        None => Ok(()),
    }
}
