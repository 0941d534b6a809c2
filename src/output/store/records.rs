//! Where the records of an output tree lie, and how to find them.

use std::io;
use std::path::{Path, PathBuf};

use walkdir::WalkDir;

use super::Record;
use super::publish::is_absent;
use crate::error::InputError;
use crate::files::name_hash;
use crate::output::series::{STATE, Series};
use crate::text::{bytes_of, cause, path_of, shown};

pub const COMPLETE: &str = "json";
pub const PENDING: &str = "pending";

pub fn work_folder(root: &Path) -> PathBuf {
    root.join(STATE).join("work")
}

pub fn folder(root: &Path) -> PathBuf {
    root.join(STATE).join("records")
}

/// What stands for a video's name among records and unfinished work.
pub fn key(name: &Path) -> String {
    format!("{:032x}", name_hash(name))
}

/// A record's path without extension. The records of OpenMMLab's other steps (slots) lie under it.
fn base(root: &Path, name: &Path) -> PathBuf {
    let key = key(name);
    folder(root).join(&key[..2]).join(key)
}

pub fn path(root: &Path, name: &Path, slot: &str, state: &str) -> PathBuf {
    let base = base(root, name);
    if slot.is_empty() { base } else { base.join(slot) }.with_extension(state)
}

/// Whether the video has a record of any slot and state.
pub fn exist(root: &Path, name: &Path) -> bool {
    ["", COMPLETE, PENDING].iter().any(|state| base(root, name).with_extension(state).exists())
}

/// The paths that the video's records of any slot and state may have.
pub fn of_video(root: &Path, name: &Path) -> Vec<PathBuf> {
    let mut paths = paths_in(&base(root, name)).unwrap_or_default();
    paths.extend([COMPLETE, PENDING].map(|state| path(root, name, "", state)));
    paths
}

/// The slot of the record at `path`.
pub fn slot(root: &Path, name: &Path, path: &Path) -> PathBuf {
    path.strip_prefix(base(root, name)).map(|slot| slot.with_extension("")).unwrap_or_default()
}

/// What to tell the user of the record at `path`, whose files are gone.
pub fn orphaned(name: &Path, path: &Path) -> String {
    format!(
        "{}: its files are gone. Run extract again, or if the video was dropped, remove {}",
        shown(name),
        shown(path)
    )
}

pub fn is_pending(path: &Path) -> bool {
    path.extension().is_some_and(|state| state == PENDING)
}

fn paths_in(folder: &Path) -> io::Result<Vec<PathBuf>> {
    let mut paths = Vec::new();
    for entry in WalkDir::new(folder) {
        let entry =
            entry.map_err(|error| error.into_io_error().unwrap_or(io::ErrorKind::Other.into()));
        paths.push(entry?.into_path());
    }
    paths.retain(|path| path.extension().is_some_and(|end| end == COMPLETE || end == PENDING));
    paths.sort();
    Ok(paths)
}

/// The path of every record under `root`, complete or pending.
pub fn all(root: &Path) -> Result<Vec<PathBuf>, String> {
    paths_in(&folder(root)).map_err(|error| match is_absent(&error) && root.is_dir() {
        true => format!(
            "{} has no records in {STATE}: give the folder that `denseflow extract` got as -o",
            shown(root)
        ),
        false => format!("cannot read {}: {}", shown(root), cause(&error)),
    })
}

/// The tree that `path` lies in, and the record of the flow that `path` names in it.
pub fn find_for(path: &Path) -> Result<Option<(PathBuf, Record)>, InputError> {
    let path = path.canonicalize().or_else(|_| std::path::absolute(path))?;
    let Some(root) = path.ancestors().find(|root| folder(root).is_dir()) else {
        return Ok(None);
    };
    let relative = path.strip_prefix(root).expect("the root is an ancestor");
    let is_root = relative.as_os_str().is_empty();
    let matching = |paths: Vec<PathBuf>| {
        let complete = paths.into_iter().filter(|path| !is_pending(path));
        complete.filter_map(|path| Record::read(&path).ok()).filter(|record| {
            let is_there = |series: &Series| series.path == relative;
            record.pairs > 0
                && (is_root || record.name == relative || record.series.iter().any(is_there))
        })
    };
    // A file's name is the video's with an extension, and perhaps with a tag such as `_p2`.
    let bare = relative.with_extension("");
    let untagged = bytes_of(&bare).rsplitn(2, |&byte| byte == b'_').last().map(path_of);
    let names = [relative, &bare].into_iter().chain(untagged);
    let likely = names.flat_map(|name| {
        let others = paths_in(&base(root, name)).unwrap_or_default();
        [self::path(root, name, "", COMPLETE)].into_iter().chain(others)
    });
    if let Some(record) = matching(likely.collect()).next() {
        return Ok(Some((root.into(), record)));
    }
    let mut found = matching(paths_in(&folder(root))?);
    match (found.next(), found.next()) {
        (Some(first), Some(_)) => Err(InputError::Unusable(format!(
            "it holds the flow of several videos. Give one, such as {}",
            shown(root.join(first.name))
        ))),
        (only, _) => Ok(only.map(|record| (root.into(), record))),
    }
}
