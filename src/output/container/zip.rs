//! A zip archive without compression.

use std::collections::HashMap;
use std::fs::File;
use std::io::{self, BufReader, Read, Seek, SeekFrom, Write};
use std::path::{Path, PathBuf};

use zip::result::ZipError;
use zip::write::{PreparedZipFile, SimpleFileOptions};

use super::{ContainerReader, ContainerWriter, NewFile, no_entry};
use crate::text::{bytes_of, path_of};

pub struct ZipWriter(zip::ZipWriter<ArchiveFile>);

impl ZipWriter {
    pub(super) fn new(file: NewFile) -> Self {
        Self(zip::ZipWriter::new(ArchiveFile { file: Some(file), position: 0 }))
    }
}

impl ContainerWriter for ZipWriter {
    fn add(&mut self, name: &Path, bytes: &[u8]) -> io::Result<()> {
        // The default date is 1 January 1980, so equal runs give equal archives.
        let options = SimpleFileOptions::DEFAULT;
        // A prepared entry is written without seeking back, but its name must be UTF-8.
        let Some(name) = name.to_str() else {
            self.0.start_file_with_options(options.name(bytes_of(name))).map_err(cause)?;
            return self.0.write_all(bytes);
        };
        self.0.add_prepared_file(PreparedZipFile::from_data(name, options, bytes)?).map_err(cause)
    }

    fn finish(self: Box<Self>) -> io::Result<()> {
        self.0.finish().map_err(cause)?.file.ok_or(io::ErrorKind::WriteZero)?.finish(&[])
    }
}

/// Keeps the system's error code, which tells a full disk from one video's failure.
fn cause(error: ZipError) -> io::Error {
    if let ZipError::Io(error) = error { error } else { error.into() }
}

/// The file under the crate's writer. When that writer is dropped after an error, it writes again
/// and prints the next error, so this reports its first error and then discards everything.
struct ArchiveFile {
    file: Option<NewFile>,
    position: u64,
}

impl ArchiveFile {
    fn with_file(&mut self, work: impl FnOnce(&mut NewFile) -> io::Result<()>) -> io::Result<()> {
        self.file.as_mut().map_or(Ok(()), work).inspect_err(|_| self.file = None)
    }
}

impl Write for ArchiveFile {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        self.position += bytes.len() as u64;
        self.with_file(|file| file.write_all(bytes)).map(|()| bytes.len())
    }

    fn flush(&mut self) -> io::Result<()> {
        self.with_file(NewFile::flush)
    }
}

impl Seek for ArchiveFile {
    fn seek(&mut self, to: SeekFrom) -> io::Result<u64> {
        let mut position = if let SeekFrom::Start(start) = to { start } else { self.position };
        if to != SeekFrom::Current(0) {
            self.with_file(|new| new.file.seek(to).map(|reached| position = reached))?;
        }
        self.position = position;
        Ok(position)
    }
}

pub struct ZipReader {
    archive: zip::ZipArchive<BufReader<File>>,
    indices: HashMap<PathBuf, usize>,
}

impl ZipReader {
    pub fn open(path: &Path) -> io::Result<Self> {
        let mut archive = zip::ZipArchive::new(BufReader::new(File::open(path)?))?;
        let mut indices = HashMap::new();
        for index in 0..archive.len() {
            indices.insert(path_of(archive.by_index_raw(index)?.name_raw()).into(), index);
        }
        Ok(Self { archive, indices })
    }
}

impl ContainerReader for ZipReader {
    fn names(&mut self) -> io::Result<Vec<PathBuf>> {
        Ok(self.indices.keys().cloned().collect())
    }

    fn read(&mut self, name: &Path) -> io::Result<Vec<u8>> {
        let (index, mut bytes) = (*self.indices.get(name).ok_or_else(no_entry)?, Vec::new());
        self.archive.by_index(index)?.read_to_end(&mut bytes).map(|_| bytes)
    }
}
