//! Finds which files of a series are there, and which others are named like them. Loaders count
//! those with the rest.

use std::collections::{BTreeSet, HashMap};
use std::path::{Path, PathBuf};
use std::sync::{Arc, Mutex};
use std::{fs, io};

use super::publish::is_absent;
use super::record::Part;
use crate::error::WriteError;
use crate::output::Series;
use crate::sync::lock;
use crate::text::{bytes_of, cause, path_of, shown};

/// For each text before a number, the numbers that follow it in a folder, each with a slash.
type NumberedNames = HashMap<Vec<u8>, Vec<u8>>;

/// Listings by folder and suffix. A folder may hold the files of all videos, and listing it for
/// each of them would take quadratic time.
#[derive(Default)]
pub struct Listings(Mutex<HashMap<(PathBuf, String), Arc<NumberedNames>>>);

impl Listings {
    fn get(&self, folder: &Path, suffix: &str) -> io::Result<Arc<NumberedNames>> {
        let (mut known, key) = (lock(&self.0), (folder.to_owned(), suffix.to_owned()));
        if let Some(listing) = known.get(&key) {
            return Ok(Arc::clone(listing));
        }
        let entries = match fs::read_dir(folder) {
            Err(error) if is_absent(&error) => None,
            entries => Some(entries?),
        };
        let mut listing = NumberedNames::new();
        for entry in entries.into_iter().flatten() {
            let name = entry?.file_name();
            if let Some(stem) = bytes_of(name.as_ref()).strip_suffix(suffix.as_bytes()) {
                let (text, number) = split_digits(stem);
                listing.entry(text.into()).or_default().extend(number.iter().chain(b"/"));
            }
        }
        Ok(Arc::clone(known.entry(key).or_insert(listing.into())))
    }
}

fn split_digits(stem: &[u8]) -> (&[u8], &[u8]) {
    stem.split_at(stem.iter().rposition(|byte| !byte.is_ascii_digit()).map_or(0, |at| at + 1))
}

/// One look at the files of one video.
pub struct Survey<'a> {
    root: &'a Path,
    stem: &'a [u8],
    /// For the folders that many videos share, and for this video's own.
    shared: &'a Listings,
    own: Listings,
}

impl<'a> Survey<'a> {
    pub fn new(root: &'a Path, name: &'a Path, shared: &'a Listings) -> Self {
        let stem = bytes_of(name.file_name().unwrap_or_default().as_ref());
        Self { root, stem, shared, own: Listings::default() }
    }

    /// The existing files that are named like those of `series`, as paths from the root.
    pub fn files_like(&self, series: &Series) -> Result<BTreeSet<PathBuf>, WriteError> {
        let exists = |path: &PathBuf| self.root.join(path).symlink_metadata().is_ok();
        if !series.is_loose() {
            return Ok([series.path.clone()].into_iter().filter(exists).collect());
        }
        let (names, folder) = (&series.names, Path::new(".").join(self.root).join(&series.path));
        let is_shared = !series.path.ends_with(path_of(self.stem))
            && memchr::memmem::find(bytes_of(&names.prefix), self.stem).is_some();
        let listing = if is_shared { self.shared } else { &self.own }.get(&folder, &names.suffix);
        let listing = listing.map_err(WriteError::at(&self.root.join(&series.path)))?;
        let text = split_digits(bytes_of(&names.prefix)).0;
        let numbers = listing.get(text).into_iter().flat_map(|all| all.split(|&b| b == b'/'));
        let listed = numbers.map(|number| [text, number, names.suffix.as_bytes()].concat());
        let listed = listed.filter(|name| names.fit(path_of(name).as_os_str()));
        let listed = listed.map(|name| series.path.join(path_of(&name)));
        if !is_shared {
            return Ok(listed.collect());
        }
        // Files may have come and gone since the shared listing was made.
        let expected = (0..=series.count).map(|index| series.path.join(names.get(index)));
        Ok(listed.chain(expected).collect::<BTreeSet<_>>().into_iter().filter(exists).collect())
    }

    /// The existing files that `part` lists.
    pub fn files_of(&self, part: &Part) -> Result<BTreeSet<PathBuf>, WriteError> {
        let mut files = BTreeSet::new();
        for series in &part.series {
            files.extend(self.files_like(series)?.into_iter().filter(|path| series.lists(path)));
        }
        Ok(files)
    }

    /// The first file of `part` that is missing or has the wrong length, judged without reading any.
    pub fn first_fault(&self, part: &Part) -> Result<Option<PathBuf>, WriteError> {
        for series in &part.series {
            let (found, folder) = (self.files_like(series)?, series.folder());
            let length = |path| fs::metadata(self.root.join(path)).map_or(0, |file| file.len());
            let is_faulty = |path: &PathBuf| match series.bytes {
                _ if !found.contains(path) => true,
                Some(bytes) => length(path.clone()) != bytes,
                // A power loss may have emptied files that were not synced.
                None => part.is_old() && length(path.clone()) == 0,
            };
            if let Some(path) = series.files().map(|name| folder.join(name)).find(is_faulty) {
                return Ok(Some(path));
            }
        }
        Ok(None)
    }

    /// The files that are named like those of `series`, and that none of the `owners` lists.
    pub fn strays<'s>(
        &self,
        series: &Series,
        owners: impl Iterator<Item = &'s Series> + Clone,
    ) -> Result<Vec<PathBuf>, WriteError> {
        let is_stray = |path: &PathBuf| !owners.clone().any(|owner| owner.lists(path));
        Ok(self.files_like(series)?.into_iter().filter(is_stray).collect())
    }
}

/// Reads each entry of a series through its container, and says what differs from the record.
pub fn check_contents(root: &Path, recorded: &Series) -> Result<(), String> {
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
        let files = shown(root.join(recorded.pattern()));
        return Err(format!("the contents of {files} have changed"));
    }
    let length = || fs::metadata(&container).map_or(0, |file| file.len());
    match recorded.bytes {
        Some(bytes) if bytes != length() => Err(format!("{} has changed", shown(&container))),
        _ => Ok(()),
    }
}
