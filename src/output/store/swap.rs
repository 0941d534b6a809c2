//! Moves old files out and staged files in, in steps that can be taken back.

use std::collections::{BTreeMap, BTreeSet};
use std::ffi::OsString;
use std::fs;
use std::io::{self, ErrorKind};
use std::path::{Path, PathBuf};

use super::publish::{copy_file, create_folder, is_absent};
use crate::error::WriteError;

pub struct Swap {
    /// The folder for what is moved out. Its owner removes it.
    trash: PathBuf,
    /// Each move so far, from where to where.
    moves: Vec<(PathBuf, PathBuf)>,
}

impl Swap {
    pub fn new(trash: PathBuf) -> Self {
        Self { trash, moves: Vec::new() }
    }

    /// Moves these files out. A folder that holds nothing else goes in one step if `whole` allows it.
    pub fn remove(
        &mut self,
        files: impl IntoIterator<Item = PathBuf>,
        whole: bool,
    ) -> Result<(), WriteError> {
        let mut by_folder = BTreeMap::<PathBuf, BTreeSet<OsString>>::new();
        for file in files {
            if file.symlink_metadata().is_ok_and(|entry| entry.is_dir()) {
                return Err(WriteError::at(&file)(io::Error::other("it is a folder, not a file")));
            }
            let names = by_folder.entry(file.parent().unwrap_or(&file).into()).or_default();
            names.extend(file.file_name().map(Into::into));
        }
        for (folder, names) in by_folder {
            create_folder(&self.trash)?;
            if whole && self.remove_folder(&folder, &names)? {
                continue;
            }
            for file in names.iter().map(|name| folder.join(name)) {
                match self.step(&file, &self.trash.join(self.moves.len().to_string())) {
                    Err(error) if is_absent(&error) => {}
                    result => result.map_err(WriteError::at(&file))?,
                }
            }
        }
        Ok(())
    }

    fn remove_folder(
        &mut self,
        folder: &Path,
        names: &BTreeSet<OsString>,
    ) -> Result<bool, WriteError> {
        let holds_only_those = |folder: &Path| {
            let is_named = |entry: fs::DirEntry| names.contains(&entry.file_name());
            fs::read_dir(folder).is_ok_and(|mut all| all.all(|entry| entry.is_ok_and(is_named)))
        };
        let place = self.trash.join(self.moves.len().to_string());
        if folder.is_symlink()
            || !holds_only_those(folder)
            || !self.rename_folder(folder, &place)?
        {
            return Ok(false);
        }
        if holds_only_those(&place) {
            return Ok(true);
        }
        // Something has arrived between the listing and the move, and is not ours to delete.
        self.moves.pop();
        self.add(&place, folder).map(|()| false)
    }

    /// Makes the contents of `staged` appear in `folder`: all at once, unless the folder holds
    /// something already or lies on another file system.
    pub fn add(&mut self, staged: &Path, folder: &Path) -> Result<(), WriteError> {
        folder.parent().map_or(Ok(()), create_folder)?;
        if self.rename_folder(staged, folder)? { Ok(()) } else { self.add_files(staged, folder) }
    }

    /// Moves each file of `staged` into `folder`.
    pub fn add_files(&mut self, staged: &Path, folder: &Path) -> Result<(), WriteError> {
        create_folder(folder)?;
        let entries = fs::read_dir(staged).and_then(Iterator::collect::<io::Result<Vec<_>>>);
        for entry in entries.map_err(WriteError::at(staged))? {
            let to = folder.join(entry.file_name());
            self.step(&entry.path(), &to).map_err(WriteError::at(&to))?;
        }
        Ok(())
    }

    /// Takes every step back, and tells whether that has worked.
    pub fn undo(self) -> bool {
        self.moves.iter().rev().all(|(from, to)| move_file(to, from).is_ok())
    }

    /// Tells whether the folder could be moved. Only a fault of the disk is an error.
    fn rename_folder(&mut self, from: &Path, to: &Path) -> Result<bool, WriteError> {
        match fs::rename(from, to).map_err(WriteError::at(to)) {
            Ok(()) => self.moves.push((from.into(), to.into())),
            Err(error) => return if error.is_fatal() { Err(error) } else { Ok(false) },
        }
        Ok(true)
    }

    fn step(&mut self, from: &Path, to: &Path) -> io::Result<()> {
        move_file(from, to).map(|()| self.moves.push((from.into(), to.into())))
    }
}

pub fn move_file(from: &Path, to: &Path) -> io::Result<()> {
    match fs::rename(from, to) {
        Err(error) if error.kind() == ErrorKind::CrossesDevices => {
            copy_file(from, to).and_then(|()| fs::remove_file(from))
        }
        result => result,
    }
}
