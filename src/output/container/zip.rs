//! A zip archive without compression, after PKWARE's APPNOTE. The `zip` crate reads it. That
//! crate's writer keeps every entry's description in memory, and this one spills them to the disk.

use std::collections::HashMap;
use std::fs::File;
use std::io::{self, BufReader, BufWriter, Read, Seek, Write};
use std::path::{Path, PathBuf};

use tempfile::SpooledTempFile;

use super::{NewFile, Reader, Writer, invalid, little_endian, no_entry};
use crate::text::{bytes_of, path_of};

/// How much of the central directory is kept in memory: about 15,000 entries.
const DIRECTORY_BYTES: usize = 1 << 20;
/// The version with 64-bit fields, as written on Unix.
const ZIP64: u16 = 45;
const MADE_BY: u16 = 3 << 8 | ZIP64;
const UTF8_FLAG: u16 = 1 << 11;
/// 1 January 1980, the earliest: equal runs give equal archives.
const DATE: u16 = 1 << 5 | 1;
const FILE_MODE: u32 = 0o100_644 << 16;

pub struct ZipWriter {
    file: NewFile,
    directory: BufWriter<SpooledTempFile>,
    entries: u64,
}

impl ZipWriter {
    /// A long directory goes to a nameless file in `spill`.
    pub(super) fn new(file: NewFile, spill: &Path) -> Self {
        let directory = BufWriter::new(tempfile::spooled_tempfile_in(DIRECTORY_BYTES, spill));
        Self { file, directory, entries: 0 }
    }
}

/// A 32-bit field, in which all ones point to a 64-bit field elsewhere.
fn narrow(number: u64) -> u32 {
    number.try_into().unwrap_or(u32::MAX)
}

impl Writer for ZipWriter {
    fn add(&mut self, name: &Path, bytes: &[u8]) -> io::Result<()> {
        let flags = if name.to_str().is_some() { UTF8_FLAG } else { 0 };
        let (name, offset) = (bytes_of(name), self.file.length);
        let too_large = |_| invalid("an entry is too large for a zip archive");
        let length = u32::try_from(bytes.len()).map_err(too_large)?;
        let name_length = u16::try_from(name.len()).map_err(too_large)?;
        let (version, extra) = match narrow(offset) {
            u32::MAX => (ZIP64, little_endian![1u16, 8u16, offset]),
            _ => (20, Vec::new()),
        };
        let (stored, time, crc) = (0u16, 0u16, crc32fast::hash(bytes));
        let shared =
            little_endian![version, flags, stored, time, DATE, crc, length, length, name_length];
        self.file.write_all(&[b"PK\x03\x04", &shared[..], &[0, 0], name].concat())?;
        self.file.write_all(bytes)?;

        // The zeros are the comment's length, the disk and the internal attributes.
        let rest =
            little_endian![(extra.len() as u16), 0u16, 0u16, 0u16, FILE_MODE, narrow(offset)];
        let start = [&b"PK\x01\x02"[..], &MADE_BY.to_le_bytes()].concat();
        self.entries += 1;
        self.directory.write_all(&[&start[..], &shared, &rest, name, &extra].concat())
    }

    fn finish(self: Box<Self>) -> io::Result<()> {
        let Self { mut file, directory, entries } = *self;
        let (start, mut directory) = (file.length, directory.into_inner()?);
        directory.rewind()?;
        let length = io::copy(&mut directory, &mut file)?;
        let (end, disk) = (file.length, 0u32);
        let count = u16::try_from(entries).unwrap_or(u16::MAX);
        if count == u16::MAX || narrow(end) == u32::MAX {
            file.write_all(b"PK\x06\x06")?;
            file.write_all(&little_endian![44u64, MADE_BY, ZIP64, disk, disk])?;
            file.write_all(&little_endian![entries, entries, length, start])?;
            file.write_all(b"PK\x06\x07")?;
            file.write_all(&little_endian![disk, end, 1u32])?;
        }
        file.write_all(b"PK\x05\x06")?;
        file.write_all(&little_endian![disk, count, count, narrow(length), narrow(start), 0u16])?;
        file.finish(&[])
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

impl Reader for ZipReader {
    fn names(&mut self) -> io::Result<Vec<PathBuf>> {
        Ok(self.indices.keys().cloned().collect())
    }

    fn read(&mut self, name: &Path) -> io::Result<Vec<u8>> {
        let (index, mut bytes) = (*self.indices.get(name).ok_or_else(no_entry)?, Vec::new());
        self.archive.by_index(index)?.read_to_end(&mut bytes).map(|_| bytes)
    }
}

#[cfg(test)]
mod tests {
    use std::io::SeekFrom;

    use super::*;

    #[test]
    fn an_entry_may_lie_past_four_gibibytes() {
        let folder = tempfile::tempdir().unwrap();
        let path = folder.path().join("a.zip");
        let mut zip = ZipWriter::new(NewFile::create(&path, false).unwrap(), folder.path());
        zip.add("near".as_ref(), b"1").unwrap();
        // A hole stands in for the entries between.
        zip.file.length = zip.file.file.seek(SeekFrom::Start(5 << 30)).unwrap();
        zip.add("far".as_ref(), b"22").unwrap();
        Box::new(zip).finish().unwrap();
        let mut reader = ZipReader::open(&path).unwrap();
        assert_eq!(
            ["near", "far"].map(|name| reader.read(name.as_ref()).unwrap()),
            [&b"1"[..], b"22"]
        );
    }
}
