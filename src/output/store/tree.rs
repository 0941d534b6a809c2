//! An output tree, with its records and unfinished work under `.denseflow`.
//!
//! A video is published in steps that each leave a state from which the next run recovers:
//!
//! 1. Its record, if it has one, is renamed to `.pending`, and the files in that are removed.
//! 2. The new record is written as `.pending`: these files are ours, but may not all be there.
//! 3. The staged folders are renamed into place.
//! 4. The record is renamed to `.json`.

use std::collections::HashSet;
use std::ffi::OsString;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};
use std::time::{Duration, SystemTime};
use std::{fs, io};

use super::lock::{Lock, Locks};
use super::owners::{self, Owners};
use super::publish::{self, absent_is_fine, create_folder, is_absent, sync_folder};
use super::record::RecordError;
use super::records::{self, COMPLETE, PENDING, key, work_folder};
use super::{Claim, Destination, Finished, Record, StoreOptions, Target, strays};
use crate::error::WriteError;
use crate::files::{Identity, name_hash};
use crate::output::Layout;
use crate::output::series::{STATE, Series};
use crate::text::shown;

pub struct Tree {
    root: PathBuf,
    layout: Layout,
    options: StoreOptions,
    locks: Option<Locks>,
    /// What was in the work folder at the start: other processes' work, or that of killed ones.
    leftovers: HashSet<OsString>,
    owners: Owners,
}

impl Tree {
    pub fn new(root: &Path, layout: &Layout, mut options: StoreOptions) -> Self {
        options.settings["layout"] = serde_json::json!(layout);
        let (locks, leftovers, owners) = Default::default();
        Self { root: root.into(), layout: layout.clone(), options, locks, leftovers, owners }
    }

    fn record_path(&self, name: &Path, state: &str) -> PathBuf {
        records::path(&self.root, name, &self.layout.slot, state)
    }

    /// The empty file by which OpenMMLab's tool knows a finished video, if this run keeps them.
    fn marker(&self, name: &Path) -> Option<PathBuf> {
        self.layout.markers.then(|| self.root.join(".done").join(name))
    }

    /// Whether a record's files are all there. Loose ones are only looked for if their folder has
    /// changed since the record was completed, which keeps resuming fast.
    fn is_intact(&self, record: &Record, path: &Path) -> io::Result<bool> {
        let completed = fs::metadata(path).map(|file| (file.ctime(), file.ctime_nsec()))?;
        for series in &record.series {
            let path = self.root.join(&series.path);
            let container = fs::metadata(&path)?;
            let is_filled = |name| fs::metadata(path.join(name)).is_ok_and(|file| file.len() > 0);
            let is_whole = if series.is_loose() {
                (container.mtime(), container.mtime_nsec()) < completed
                    || series.files().all(is_filled)
            } else {
                series.bytes == Some(container.len())
            };
            if !is_whole {
                return Ok(false);
            }
        }
        Ok(true)
    }
}

/// Makes a folder clearly older than the record that is about to be completed. Both would often
/// fall in one tick of the file system's clock, and resuming would then look for every file.
fn backdate(folder: &Path) {
    let earlier = SystemTime::now() - Duration::from_secs(2);
    let _ = fs::File::open(folder).and_then(|folder| folder.set_modified(earlier));
}

/// A record that is missing or damaged is as good as none.
fn read_record(path: &Path) -> Result<Option<Record>, WriteError> {
    match Record::read(path) {
        Ok(record) => Ok(Some(record)),
        Err(RecordError::Damaged(_)) => Ok(None),
        Err(RecordError::Io(error)) if is_absent(&error) => Ok(None),
        Err(RecordError::Io(error)) => Err(WriteError::at(path)(error)),
        Err(newer) => Err(WriteError::at(path)(io::Error::other(newer))),
    }
}

impl Destination for Tree {
    fn prepare(&mut self) -> Result<(), WriteError> {
        let work = work_folder(&self.root);
        for folder in [&self.root, &work, &records::folder(&self.root)] {
            create_folder(folder)?;
        }
        let lock = self.root.join(STATE).join("lock");
        self.locks = Some(Locks::open(&lock).map_err(WriteError::at(&lock))?);
        let entries = fs::read_dir(&work).map_err(WriteError::at(&work))?;
        self.leftovers = entries.flatten().map(|entry| entry.file_name()).collect();
        Ok(())
    }

    fn finished(&self, name: &Path, input: &Identity) -> Result<Option<Finished>, WriteError> {
        match self.marker(name).map(|marker| marker.is_file()) {
            Some(false) => return Ok(None),
            Some(true) if !records::exist(&self.root, name) => return Ok(Some(Finished::Marked)),
            _ => {}
        }
        let path = self.record_path(name, COMPLETE);
        let record = read_record(&path)?.filter(|record| {
            record.input == *input
                && record.settings == self.options.settings
                && self.is_intact(record, &path).unwrap_or(false)
        });
        if record.is_some() && self.leftovers.contains(&OsString::from(key(name))) {
            // Claiming clears what a killed run has left.
            self.claim(name)?;
        }
        Ok(record.map(|record| Finished::Recorded(Box::new(record))))
    }

    fn claim(&self, name: &Path) -> Result<Option<Box<dyn Claim + '_>>, WriteError> {
        let locks = self.locks.as_ref().expect("the tree was prepared");
        // Where the layout leaves out the folders, videos with other names have the same files.
        let keys = [name, self.layout.output_key(name)].map(name_hash);
        let [Some(own), Some(shared)] = keys.map(|key| locks.try_lock(key)) else {
            return Ok(None);
        };
        let work = work_folder(&self.root).join(key(name));
        absent_is_fine(fs::remove_dir_all(&work)).map_err(WriteError::at(&work))?;
        let mut targets: Vec<Target> = Vec::new();
        for &kind in &self.options.kinds {
            let series = self.layout.series(name, kind);
            let shared = targets.iter().position(|other| other.series.folder() == series.folder());
            let staging = work.join(shared.unwrap_or(targets.len()).to_string());
            targets.push(Target { series, root: self.root.clone(), staging });
        }
        let claim =
            TreeClaim { tree: self, name: name.into(), work, targets, _locks: [own, shared] };
        Ok(Some(Box::new(claim)))
    }

    fn describe(&self, name: &Path) -> String {
        shown(self.root.join(name))
    }
}

struct TreeClaim<'a> {
    tree: &'a Tree,
    name: PathBuf,
    work: PathBuf,
    targets: Vec<Target>,
    _locks: [Lock<'a>; 2],
}

impl TreeClaim<'_> {
    /// Where the record that this claim replaces may lie.
    fn record_paths(&self) -> [PathBuf; 2] {
        [PENDING, COMPLETE].map(|state| self.tree.record_path(&self.name, state))
    }

    /// The series of that record.
    fn earlier(&self) -> Vec<Series> {
        let records = self.record_paths().into_iter().filter_map(|path| Record::read(&path).ok());
        records.flat_map(|record| record.series).collect()
    }

    /// Whether a record of another name may list files like those of `series`. Finding out means
    /// reading all records, which scripts that start a process for each video cannot afford.
    fn may_be_taken(&self, series: &Series) -> bool {
        let Tree { root, layout, options, .. } = self.tree;
        let is_occupied = || {
            Series { count: 2, ..series.clone() }.is_there(root)
                && !self.earlier().iter().any(|old| old.pattern() == series.pattern())
        };
        let is_plainly_ours = options.has_one_video && series.path == self.name;
        !layout.has_whole_name() || (!is_plainly_ours && is_occupied())
    }

    /// Removes the files that the record at `pending` lists. Frames that the run reads stay, and
    /// are the user's from then on.
    fn retire(&self, pending: &Path) -> Result<(), WriteError> {
        let Some(mut old) = read_record(pending)? else {
            return Ok(());
        };
        old.series.retain(|series| !self.tree.options.reads(&self.tree.root, series));
        if self.tree.options.fsync {
            self.sync_parents(pending)?;
        }
        for relative in old.folders() {
            let ours: Vec<_> = old.series.iter().filter(|s| s.folder() == relative).collect();
            let folder = self.tree.root.join(relative);
            absent_is_fine(publish::remove_files(&folder, &ours, &self.work.join("old")))
                .map_err(WriteError::at(&folder))?;
        }
        Ok(())
    }

    /// Puts the folders between the root and `path` on the disk, as any of them may be new.
    fn sync_parents(&self, path: &Path) -> Result<(), WriteError> {
        let parents = path.ancestors().skip(1);
        parents.take_while(|parent| parent.starts_with(&self.tree.root)).try_for_each(sync_folder)
    }
}

impl Claim for TreeClaim<'_> {
    fn targets(&self) -> &[Target] {
        &self.targets
    }

    fn check_no_conflict(&self) -> Result<(), WriteError> {
        let Tree { root, options, owners, .. } = self.tree;
        let wanted: Vec<_> = self.targets.iter().map(|target| &target.series).collect();
        options.spare_inputs(&self.targets)?;
        let doubtful = wanted.iter().filter(|series| self.may_be_taken(series));
        let mut others = records::of_video(root, &self.name);
        others.extend(doubtful.flat_map(|series| owners.of(root, series)).cloned());
        let own = self.record_paths();
        others.retain(|path| !own.contains(path));
        others.iter().try_for_each(|path| owners::displace(root, path, &wanted))
    }

    fn strays(&self, record: &Record) -> Option<String> {
        strays::warning(&self.tree.root, &record.series, &self.earlier())
    }

    fn publish(&mut self, record: &mut Record) -> Result<(), WriteError> {
        let StoreOptions { settings, fsync, .. } = &self.tree.options;
        let [pending, complete] = self.record_paths();
        let sync = |path: &Path| if *fsync { self.sync_parents(path) } else { Ok(()) };

        if read_record(&complete)?.is_some() {
            fs::rename(&complete, &pending).map_err(WriteError::at(&pending))?;
        }
        self.retire(&pending)?;

        record.settings = settings.clone();
        create_folder(pending.parent().expect("a record lies in a folder"))?;
        publish::write_file(&pending, &record.to_bytes(), *fsync)
            .map_err(WriteError::at(&pending))?;
        sync(&pending)?;

        let mut staged = HashSet::new();
        for target in self.targets.iter().filter(|target| staged.insert(&target.staging)) {
            backdate(&target.staging);
            let moved = publish::move_folder(&target.staging, &target.folder(), *fsync);
            if let Err(error) = moved.and_then(|()| sync(&target.folder())) {
                // Absent is better than incomplete. If this fails too, the record stays pending.
                let _ = self.retire(&pending).map(|()| fs::remove_file(&pending));
                return Err(error);
            }
        }
        fs::rename(&pending, &complete).map_err(WriteError::at(&complete))?;
        sync(&complete)?;
        self.tree.marker(&record.name).map_or(Ok(()), |marker| {
            create_folder(marker.parent().expect("a marker lies in a folder"))?;
            publish::write_file(&marker, &[], false).map_err(WriteError::at(&marker))
        })
    }
}

impl Drop for TreeClaim<'_> {
    fn drop(&mut self) {
        let _ = fs::remove_dir_all(&self.work);
    }
}
