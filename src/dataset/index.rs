//! The "folder count label" list that training code reads.

use std::collections::{BTreeMap, BTreeSet, HashMap, HashSet};
use std::path::{Path, PathBuf};

use super::labels::{self, Clue, Labels};
use crate::input::find::list::{self, Classes};
use crate::input::find::name_in_list;
use crate::output::store::{Record, records};
use crate::text::shown;

pub struct Index {
    pub rows: Vec<Row>,
    /// One line for each video that is left out.
    pub problems: Vec<String>,
    /// How the labels came about, unless the user has given them.
    pub note: Option<String>,
}

pub struct Row {
    pub name: PathBuf,
    pub count: usize,
    /// One or more numbers.
    pub label: String,
}

/// The finished videos under `root`: all of them, or those of `list` in its order.
pub fn index(root: &Path, list: Option<&Path>, classes: Option<&Path>) -> Result<Index, String> {
    let classes = classes.map(Classes::read).transpose()?;
    let (mut problems, mut counts, mut folders) = (Vec::new(), BTreeMap::new(), BTreeSet::new());
    for path in records::all(root)? {
        let record = Record::read(&path);
        folders.extend(record.iter().filter_map(|record| class_folder(&record.name)));
        match record {
            _ if records::is_pending(&path) => {}
            Ok(record) if record.series.iter().all(|series| series.is_there(root)) => {
                // Where frames and flow came from two runs, both have this many.
                let count = counts.entry(record.name).or_insert(record.samples);
                *count = record.samples.min(*count);
            }
            Ok(record) => problems.push(records::orphaned(&record.name, &path)),
            Err(error) => problems.push(format!("{}: {error}", shown(path))),
        }
    }
    let unlisted = |name: &PathBuf| {
        let folder = class_folder(name).unwrap_or_default();
        (Some(name.clone()), Clue { place: shown(name), label: None, folder })
    };
    let (names, clues): (Vec<_>, Vec<_>) = match list {
        Some(list) => {
            problems.clear();
            listed(list, &counts, &mut problems)?.into_iter().unzip()
        }
        None => counts.keys().map(unlisted).unzip(),
    };
    let Labels { numbers, note } = labels::assign(&clues, &folders, classes.as_ref())?;
    let rows = names
        .into_iter()
        .zip(numbers)
        .filter_map(|(name, label)| name.map(|name| Row { count: counts[&name], name, label }));
    Ok(Index { rows: rows.collect(), problems, note })
}

fn class_folder(path: &Path) -> Option<String> {
    Some(path.parent()?.file_name()?.to_string_lossy().into())
}

/// The list's rows, each with its video's name if that is finished and not a repeat. The others
/// still count for the classes, so that a broken video changes no label.
fn listed(
    list: &Path,
    counts: &BTreeMap<PathBuf, usize>,
    problems: &mut Vec<String>,
) -> Result<Vec<(Option<PathBuf>, Clue)>, String> {
    // A list may spell a path with more folders than the name has, or with none.
    let mut by_stem = HashMap::new();
    for name in counts.keys() {
        by_stem.entry(name.file_name()).and_modify(|only| *only = None).or_insert(Some(name));
    }
    let locate = |path: &Path| {
        let inside: PathBuf = path.iter().filter(|part| *part != "/" && *part != "..").collect();
        // In `a.mp4 3`, what follows the dot is more than an extension.
        let is_file = (path.extension().and_then(|extension| extension.to_str()))
            .is_some_and(|extension| extension.chars().all(|c| c.is_ascii_alphanumeric()));
        let name = name_in_list(&inside, !is_file);
        let tails = (0..name.iter().count()).map(|skipped| name.iter().skip(skipped).collect());
        let exact = tails.chain([inside]).find(|tail: &PathBuf| counts.contains_key(tail));
        exact.or_else(|| by_stem.get(&Some(name.as_os_str())).copied().flatten().cloned())
    };
    let (mut rows, mut seen) = (Vec::new(), HashSet::new());
    for list::ListEntry { line, spelled, found, label } in list::read(list, &locate)? {
        let place = format!("{} (line {line})", shown(&spelled));
        let folder = found.as_deref().and_then(class_folder).or_else(|| class_folder(&spelled));
        if found.is_none() {
            problems.push(format!("{place} was not extracted"));
            if label.is_none() && folder.is_none() {
                continue;
            }
        }
        let clue = Clue { place, label, folder: folder.unwrap_or_default() };
        rows.push((found.filter(|name| seen.insert(name.clone())), clue));
    }
    Ok(rows)
}
