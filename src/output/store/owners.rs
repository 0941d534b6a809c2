//! Finds other records that own the files which a video would replace.

use std::collections::HashMap;
use std::path::{Path, PathBuf};
use std::sync::OnceLock;
use std::{fs, io};

use super::publish::absent_is_fine;
use super::{Record, records};
use crate::error::WriteError;
use crate::output::Series;
use crate::text::shown;

/// The records of a tree by the files that they list. They are read when first asked for.
#[derive(Default)]
pub struct Owners(OnceLock<HashMap<PathBuf, Vec<PathBuf>>>);

impl Owners {
    /// The paths of the records that had files named like those of `series`.
    pub fn of(&self, root: &Path, series: &Series) -> &[PathBuf] {
        let read = || {
            let mut owners = HashMap::<_, Vec<_>>::new();
            for path in records::all(root).unwrap_or_default() {
                for series in Record::read(&path).into_iter().flat_map(|record| record.series) {
                    owners.entry(series.pattern()).or_default().push(path.clone());
                }
            }
            owners
        };
        self.0.get_or_init(read).get(&series.pattern()).map_or(&[], Vec::as_slice)
    }
}

/// Fails if the record at `path` has files named like those of `wanted`. If those files are gone,
/// the record goes too, or it would take the new ones for its own.
pub fn displace(root: &Path, path: &Path, wanted: &[&Series]) -> Result<(), WriteError> {
    let Ok(other) = Record::read(path) else {
        return Ok(());
    };
    let is_wanted = |series: &&Series| wanted.iter().any(|new| new.pattern() == series.pattern());
    let shared: Vec<_> = other.series.iter().filter(is_wanted).collect();
    match shared.iter().find(|series| series.is_there(root)) {
        Some(series) => {
            Err(WriteError::at(&root.join(series.pattern()))(io::Error::other(format!(
                "another run has written the video {} there. Choose another output folder, or remove its files",
                shown(&other.name)
            ))))
        }
        None if shared.is_empty() => Ok(()),
        None => absent_is_fine(fs::remove_file(path)).map_err(WriteError::at(path)),
    }
}
