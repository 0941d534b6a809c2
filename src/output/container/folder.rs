//! A file for each entry.

use std::path::{Path, PathBuf};
use std::{fs, io};

use super::{ContainerReader, ContainerWriter};
use crate::output::store::publish::write_file;

pub struct Folder {
    pub path: PathBuf,
    pub fsync: bool,
}

impl ContainerWriter for Folder {
    fn add(&mut self, name: &Path, bytes: &[u8]) -> io::Result<()> {
        write_file(&self.path.join(name), bytes, self.fsync)
    }

    fn finish(self: Box<Self>) -> io::Result<()> {
        Ok(())
    }
}

impl ContainerReader for Folder {
    fn names(&mut self) -> io::Result<Vec<PathBuf>> {
        fs::read_dir(&self.path)?.map(|entry| Ok(entry?.file_name().into())).collect()
    }

    fn read(&mut self, name: &Path) -> io::Result<Vec<u8>> {
        fs::read(self.path.join(name))
    }
}
