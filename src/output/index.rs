//! The "folder count label" list that training code reads.

use std::collections::{BTreeMap, BTreeSet, HashMap, HashSet};
use std::path::{Path, PathBuf};

use super::{Record, records};
use crate::input::{list, name_in_list};
use crate::text::shown;

pub struct Index {
    pub rows: Vec<Row>,
    /// One line for each video that is left out.
    pub problems: Vec<String>,
}

pub struct Row {
    pub name: PathBuf,
    pub count: usize,
    /// One or more numbers.
    pub label: String,
}

/// The finished videos under `root`: all of them, or those of `list` in its order.
///
/// A list's numbers are kept. Words, and class folders where there is no label, are numbered from
/// 0 in byte order.
pub fn index(root: &Path, list: Option<&Path>) -> Result<Index, String> {
    let mut problems = Vec::new();
    let mut counts = BTreeMap::new();
    for path in records::all(root)? {
        match Record::read(&path) {
            _ if records::is_pending(&path) => {}
            Ok(record) if record.series.iter().all(|series| root.join(&series.path).exists()) => {
                // Where frames and flow came from two runs, both have this many.
                let count = counts.entry(record.name).or_insert(record.samples);
                *count = record.samples.min(*count);
            }
            Ok(record) => problems.push(format!("{}: its files are gone", shown(record.name))),
            Err(error) => problems.push(format!("{}: {error}", shown(path))),
        }
    }
    let (videos, words) = match list {
        Some(list) => {
            problems.clear();
            listed(list, &counts, &mut problems)?
        }
        None => (counts.keys().map(|name| (name.clone(), None)).collect(), BTreeSet::new()),
    };
    let words = numbered(words);
    let classes = numbered(counts.keys().map(|name| class_folder(name)).collect());
    let rows = videos.into_iter().map(|(name, label)| {
        let label = match label {
            Some(label) => words.get(&label).map_or(label, usize::to_string),
            None => classes[class_folder(&name)].to_string(),
        };
        Row { count: counts[&name], name, label }
    });
    Ok(Index { rows: rows.collect(), problems })
}

fn class_folder(name: &Path) -> &std::ffi::OsStr {
    name.parent().and_then(Path::file_name).unwrap_or_default()
}

fn numbered<T: std::hash::Hash + Eq>(sorted: BTreeSet<T>) -> HashMap<T, usize> {
    sorted.into_iter().zip(0..).collect()
}

type Labelled = Vec<(PathBuf, Option<String>)>;

/// The list's finished videos with their labels, and all its labels unless they are numbers.
fn listed(
    list: &Path,
    counts: &BTreeMap<PathBuf, usize>,
    problems: &mut Vec<String>,
) -> Result<(Labelled, BTreeSet<String>), String> {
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
    let entries = list::read(list, &locate)?;
    let is_numbers = |label: &String| label.split(' ').all(|word| word.parse::<i64>().is_ok());
    let mut words: BTreeSet<_> = entries.iter().filter_map(|entry| entry.label.clone()).collect();
    if words.iter().all(is_numbers) {
        words.clear();
    }
    let (mut videos, mut seen) = (Vec::new(), HashSet::new());
    for list::Entry { line, spelled, found, label } in entries {
        match found {
            Some(name) if seen.insert(name.clone()) => videos.push((name, label)),
            Some(_) => {}
            None => problems.push(format!("{} (line {line}) was not extracted", shown(spelled))),
        }
    }
    Ok((videos, words))
}
