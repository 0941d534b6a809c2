//! Finds other videos' records that own the files which a video would replace.

use std::collections::HashMap;
use std::path::{Path, PathBuf};
use std::sync::OnceLock;

use super::records::{self, VideoState};
use crate::output::Series;

/// The videos of a tree by the files that they list. They are read when first asked for.
#[derive(Default)]
pub struct Owners(OnceLock<HashMap<PathBuf, Vec<PathBuf>>>);

impl Owners {
    /// The videos other than `name` that list files named like those of `series`.
    pub fn of(&self, root: &Path, name: &Path, series: &Series) -> Vec<VideoState> {
        let read = || {
            let mut owners = HashMap::<_, Vec<_>>::new();
            for record in records::readable(root) {
                for series in record.series() {
                    owners.entry(series.pattern()).or_default().push(record.name.clone());
                }
            }
            owners
        };
        let names = self.0.get_or_init(read).get(&series.pattern()).into_iter().flatten();
        let states =
            names.filter(|other| *other != name).flat_map(|other| VideoState::of(root, other));
        let still_lists = |state: &VideoState| {
            state.record.parts.iter().any(|part| part.shares_files(std::slice::from_ref(series)))
        };
        states.filter(still_lists).collect()
    }
}
