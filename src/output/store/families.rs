//! Keeps the series of one name alike in all videos of a tree: flow with two bounds would train a
//! wrong model without any error.
//!
//! Finding out means reading all records, which a script that starts a process for each video cannot
//! afford. So a *seal* remembers the answer: a file with the settings that all of a family have.

use std::fs;
use std::path::{Path, PathBuf};

use xxhash_rust::xxh3::xxh3_64;

use super::lock::Locks;
use super::publish::{absent_is_fine, write_file};
use super::record::Part;
use super::records;
use crate::error::{Error, Result, WriteError};
use crate::output::SeriesSettings;
use crate::output::series::STATE;
use crate::text::shown;

/// One family of a run, in one tree.
pub struct Family<'a> {
    root: &'a Path,
    settings: &'a SeriesSettings,
    hash: u64,
    bytes: Vec<u8>,
}

/// What the records say of a family.
enum Members {
    /// All have the run's settings. Some may come from version 1.
    Alike { has_old: bool },
    /// This video has other settings.
    Unlike(PathBuf, Box<SeriesSettings>),
}

impl<'a> Family<'a> {
    pub fn new(root: &'a Path, settings: &'a SeriesSettings) -> Self {
        let hash = xxh3_64(format!("{} {}", settings.contents(), settings.family).as_bytes());
        let bytes = serde_json::to_vec(settings).expect("every key is a string");
        Self { root, settings, hash, bytes }
    }

    /// Fails if the tree's series have other settings, unless the run `replaces` them, or if another
    /// run is writing such series now. A dry run has no `locks`, and changes nothing.
    pub fn join(&self, locks: Option<&Locks>, replaces: bool) -> Result<()> {
        let _lock = locks.map(Locks::lock_tree).transpose()?;
        let (root, contents) = (shown(self.root), self.settings.contents());
        let members = (!self.is_sealed()).then(|| self.members());
        if let (Some(Members::Unlike(name, theirs)), false) = (&members, replaces) {
            let ([theirs, ours], name) = (theirs.differences(self.settings), shown(name));
            return Err(Error::Usage(format!(
                "{root} holds {contents} with other settings: {name} was made with {theirs}, and \
                 this run has {ours}. Give the same options, choose another output folder, or add \
                 --replace to redo the {contents} of this run's videos"
            )));
        }
        let Some(locks) = locks else { return Ok(()) };
        if !locks.share_value(self.hash, xxh3_64(&self.bytes))? {
            return Err(Error::Usage(format!(
                "another denseflow is writing {contents} with other settings into {root}. Give the \
                 same options, or choose another output folder"
            )));
        }
        let result = members.map_or(Ok(()), |members| self.update_seal(&members, false));
        result.map_err(Error::unwritable)
    }

    /// Seals the family if the run has made it alike.
    pub fn leave(&self, locks: &Locks) -> Result<(), WriteError> {
        let _lock = locks.lock_tree()?;
        if self.is_sealed() { Ok(()) } else { self.update_seal(&self.members(), true) }
    }

    fn seal(&self) -> PathBuf {
        self.root.join(STATE).join(format!("{:016x}.settings", self.hash))
    }

    fn is_sealed(&self) -> bool {
        fs::read(self.seal()).is_ok_and(|bytes| bytes == self.bytes)
    }

    /// A tree of version 1 stays as it is for as long as no run `has_written` to it.
    fn update_seal(&self, members: &Members, has_written: bool) -> Result<(), WriteError> {
        let seal = self.seal();
        let removed = absent_is_fine(fs::remove_file(&seal));
        let result = match members {
            Members::Alike { has_old } if has_written || !has_old => {
                removed.and_then(|()| write_file(&seal, &self.bytes, false))
            }
            _ => removed,
        };
        result.map_err(WriteError::at(&seal))
    }

    /// Series whose files are all gone do not count.
    fn members(&self) -> Members {
        let is_member = |part: &Part| part.settings.family_key() == self.settings.family_key();
        let mut has_old = false;
        for record in records::readable(self.root) {
            for part in record.parts.into_iter().filter(is_member) {
                has_old |= part.is_old();
                let is_there = || part.series.iter().any(|series| series.is_there(self.root));
                if part.settings != *self.settings && is_there() {
                    return Members::Unlike(record.name, part.settings.into());
                }
            }
        }
        Members::Alike { has_old }
    }
}
