//! Finds files that are named like a video's and are not its own. Loaders count them with the rest.

use std::fs;
use std::path::{Path, PathBuf};

use crate::output::{Names, Series};
use crate::text::shown;

/// A folder may hold the files of all videos, and listing it for each would take quadratic time.
const MAX_LISTED: usize = 4096;

/// The first stray beside `series`. Files of `leaving` are about to be removed, and do not count.
pub fn find(root: &Path, series: &Series, leaving: &[Series]) -> Option<PathBuf> {
    let folder = series.is_loose().then(|| root.join(&series.path))?;
    let listed = fs::read_dir(&folder).ok()?.take(MAX_LISTED).flatten();
    let listed = listed.map(|entry| PathBuf::from(entry.file_name()));
    // In case the listing was cut off, also try the numbers just before and after the series.
    let (first, from_zero) = (series.names.first, Names { first: 0, ..series.names.clone() });
    let likely = [0, 1, first.saturating_sub(1), first + series.count].map(|n| from_zero.get(n));
    let owners = || leaving.iter().filter(|old| old.path == series.path).chain([series]);
    let is_stray = |name: &PathBuf| {
        series.names.fit(name.as_os_str())
            && !owners().any(|owner| owner.holds(name.as_os_str()))
            && folder.join(name).exists()
    };
    listed.chain(likely).filter(is_stray).min().map(|name| folder.join(name))
}

/// What the user is told of strays beside any of `series`.
pub fn warning(root: &Path, series: &[Series], leaving: &[Series]) -> Option<String> {
    let stray = shown(series.iter().find_map(|series| find(root, series, leaving))?);
    Some(format!(
        "{stray} is left from an earlier run, and this run does not replace it. Loaders may count \
         it, so remove it and any others like it"
    ))
}
