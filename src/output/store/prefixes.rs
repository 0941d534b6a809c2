//! One video's files under prefixes that may lie anywhere. There is no place for a record, so
//! every run writes anew, and none deletes anything.

use std::fs::{self, File, TryLockError};
use std::io::{self, ErrorKind};
use std::os::unix::fs::MetadataExt;
use std::path::{Component, Path, PathBuf};

use super::publish::{create_folder, move_files};
use super::{Claim, Destination, Finished, Record, StoreOptions, Target, strays};
use crate::error::WriteError;
use crate::files::{Identity, file_id, name_hash};
use crate::output::layout::joined;
use crate::output::{Container, Names, Series};
use crate::text::{bytes_of, path_of, shown};

/// The folder of a prefix, and what stands before the number in each file's name.
fn split(prefix: &Path) -> (PathBuf, PathBuf) {
    let start = joined(prefix, "_");
    let folder = start.parent().filter(|folder| !folder.as_os_str().is_empty());
    (folder.unwrap_or(Path::new(".")).into(), start.file_name().unwrap_or_default().into())
}

/// The last part of the prefix that gave `start`.
fn bare(start: &Path) -> &Path {
    path_of(bytes_of(start).strip_suffix(b"_").unwrap_or_default())
}

/// The indices of two prefixes that would give the same files.
pub fn clash(prefixes: [&PathBuf; 3]) -> Option<(usize, usize)> {
    let places = prefixes.map(|prefix| place(prefix));
    [(0, 1), (0, 2), (1, 2)].into_iter().find(|&(a, b)| places[a] == places[b])
}

/// The prefix as an absolute path without links, so that its spellings can be compared.
fn place(prefix: &Path) -> PathBuf {
    let (folder, start) = split(prefix);
    let mut place = PathBuf::new();
    for part in std::path::absolute(&folder).unwrap_or(folder).components() {
        if part == Component::ParentDir {
            place.pop();
        } else {
            place.push(part);
            place = place.canonicalize().unwrap_or(place);
        }
    }
    place.join(start)
}

pub struct Prefixes {
    targets: Vec<Target>,
    options: StoreOptions,
}

impl Prefixes {
    /// The prefixes are in the order of [`Product`](crate::output::Product).
    pub fn new(prefixes: [&PathBuf; 3], options: StoreOptions) -> Self {
        let targets = options.kinds.iter().map(|&kind| {
            // Flow with both axes in one file takes the first prefix.
            let index = kind.product as usize % prefixes.len();
            let (folder, start) = split(prefixes[index]);
            // The staging folder lies in the target folder, so that renaming works. Its name is
            // fixed, so the next run clears what a killed run has left.
            let staging = folder.join(format!(".denseflow-{:032x}", name_hash(&start)));
            let names = |start: &Path| Names::new(start, 5, kind.coding.extension(), 1);
            let file = || joined(&folder.join(bare(&start)), kind.container.extension());
            let series = match kind.container {
                Container::Folder => Series::empty(kind, folder.clone(), names(&start)),
                _ => Series::empty(kind, file(), names(["x_", "y_", "img_"][index].as_ref())),
            };
            Target { series, root: PathBuf::new(), staging }
        });
        Self { targets: targets.collect(), options }
    }
}

impl Destination for Prefixes {
    fn prepare(&mut self) -> Result<(), WriteError> {
        self.targets.iter().try_for_each(|target| create_folder(&target.folder()))?;
        self.claim(Path::new("")).map(drop)
    }

    fn finished(&self, _: &Path, _: &Identity) -> Result<Option<Finished>, WriteError> {
        Ok(None)
    }

    fn claim(&self, _: &Path) -> Result<Option<Box<dyn Claim + '_>>, WriteError> {
        let mut claim = PrefixClaim { prefixes: self, locks: Vec::new() };
        for target in &self.targets {
            match lock_empty(&target.staging).map_err(WriteError::at(&target.folder()))? {
                Some(lock) => claim.locks.push(lock),
                None => return Ok(None),
            }
        }
        Ok(Some(Box::new(claim)))
    }

    fn describe(&self, _: &Path) -> String {
        let patterns = self.targets.iter().map(|target| shown(target.series.pattern()));
        patterns.collect::<Vec<_>>().join(" or ")
    }
}

/// Creates or empties `folder`, and locks it where the file system can. Gives `None` while another
/// process has it. That process removes the folder when it is done, which may be at any step here.
fn lock_empty(folder: &Path) -> io::Result<Option<File>> {
    let is_blocked = || folder.symlink_metadata().is_ok_and(|entry| !entry.is_dir());
    match fs::create_dir_all(folder) {
        Err(error) if error.kind() == ErrorKind::AlreadyExists && !is_blocked() => {}
        result => result?,
    }
    let lock = match File::open(folder) {
        Err(error) if error.kind() == ErrorKind::NotFound => return Ok(None),
        result => result?,
    };
    let opened = lock.metadata().map(|folder| (folder.dev(), folder.ino()))?;
    if matches!(lock.try_lock(), Err(TryLockError::WouldBlock)) || file_id(folder) != Some(opened) {
        return Ok(None);
    }
    fs::read_dir(folder)?.try_for_each(|entry| fs::remove_file(entry?.path()))?;
    Ok(Some(lock))
}

struct PrefixClaim<'a> {
    prefixes: &'a Prefixes,
    /// The locks that have been taken so far, in the order of the targets.
    locks: Vec<File>,
}

impl Claim for PrefixClaim<'_> {
    fn targets(&self) -> &[Target] {
        &self.prefixes.targets
    }

    fn check_no_conflict(&self) -> Result<(), WriteError> {
        self.prefixes.options.spare_inputs(self.targets())
    }

    fn strays(&self, record: &Record) -> Option<String> {
        strays::warning(Path::new(""), &record.series, &[])
    }

    fn publish(&mut self, _: &mut Record) -> Result<(), WriteError> {
        for target in self.targets() {
            move_files(&target.staging, &target.folder(), self.prefixes.options.fsync)?;
        }
        Ok(())
    }
}

impl Drop for PrefixClaim<'_> {
    fn drop(&mut self) {
        for target in &self.prefixes.targets[..self.locks.len()] {
            let _ = fs::remove_dir_all(&target.staging);
        }
    }
}
