//! A tar archive.

use std::collections::HashMap;
use std::fs::File;
use std::io;
use std::path::{Path, PathBuf};

use super::{ContainerReader, ContainerWriter, NewFile, no_entry, read_at};

pub struct TarWriter(tar::Builder<NewFile>);

impl TarWriter {
    pub(super) fn new(file: NewFile) -> Self {
        Self(tar::Builder::new(file))
    }
}

impl ContainerWriter for TarWriter {
    fn add(&mut self, name: &Path, bytes: &[u8]) -> io::Result<()> {
        let mut header = tar::Header::new_gnu();
        header.set_entry_type(tar::EntryType::Regular);
        header.set_size(bytes.len() as u64);
        header.set_mode(0o644);
        header.set_uid(0);
        header.set_gid(0);
        self.0.append_data(&mut header, name, bytes)
    }

    fn finish(self: Box<Self>) -> io::Result<()> {
        self.0.into_inner()?.finish(&[])
    }
}

pub struct TarReader {
    file: File,
    /// Each entry's offset and length.
    places: HashMap<PathBuf, (u64, u64)>,
}

impl TarReader {
    pub fn open(path: &Path) -> io::Result<Self> {
        let (file, mut places) = (File::open(path)?, HashMap::new());
        for entry in tar::Archive::new(&file).entries_with_seek()? {
            let entry = entry?;
            places.insert(entry.path()?.into_owned(), (entry.raw_file_position(), entry.size()));
        }
        Ok(Self { file, places })
    }
}

impl ContainerReader for TarReader {
    fn names(&mut self) -> io::Result<Vec<PathBuf>> {
        Ok(self.places.keys().cloned().collect())
    }

    fn read(&mut self, name: &Path) -> io::Result<Vec<u8>> {
        let &(offset, length) = self.places.get(name).ok_or_else(no_entry)?;
        read_at(&self.file, offset, length)
    }
}
