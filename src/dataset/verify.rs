//! Checks every file of an output folder against its record.

use std::path::Path;

use super::inventory::Inventory;
use crate::error::Result;
use crate::output::store::survey::{Survey, check_contents};
use crate::output::store::{Part, Record};
use crate::text::shown;

pub struct Verdict {
    /// The videos that are complete and unchanged, and their files.
    pub videos: usize,
    pub files: usize,
    /// One line for each problem, with its remedy.
    pub problems: Vec<String>,
}

/// Reads all files under `out` that have a record, on `threads` threads.
pub fn verify(out: &Path, threads: usize) -> Result<Verdict> {
    let inventory = Inventory::take(out, threads, &check_part)?;
    let videos = || inventory.videos.values();
    let complete = || videos().filter(|video| video.problems.is_empty());
    let mut problems: Vec<_> = videos().flat_map(|video| video.problems.clone()).collect();
    problems.extend(inventory.mixed_settings().into_iter().chain(inventory.problems.clone()));
    if problems.is_empty() && inventory.videos.is_empty() {
        problems.push(format!("{} has no finished video. Run extract", shown(out)));
    }
    let files = complete().map(|video| video.files).sum();
    Ok(Verdict { videos: complete().count(), files, problems })
}

fn check_part(root: &Path, record: &Record, part: &Part, survey: &Survey) -> Result<(), String> {
    for series in &part.series {
        let advice =
            || format!("Remove {}, and run extract again", shown(root.join(series.pattern())));
        check_contents(root, series).map_err(|problem| format!("{problem}. {}", advice()))?;
        // Loaders count the files, so one too many does harm too.
        let strays = survey.strays(series, record.series()).map_err(|error| error.to_string())?;
        if let Some(stray) = strays.first() {
            return Err(format!(
                "{} is not part of this video. Remove it",
                shown(root.join(stray))
            ));
        }
    }
    Ok(())
}
