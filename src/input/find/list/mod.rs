//! Lists of videos, as data sets ship them and as editors and spreadsheets save them.
//!
//! The text alone cannot tell `a b.mp4` from a path and a label, so the parser asks which reading
//! of a line names something that exists.

mod classes;
mod plain;
mod table;
mod text;

use std::fs::File;
use std::io::Read;
use std::path::{Path, PathBuf};

pub use classes::Classes;
pub use text::is_text;

use crate::text::{cause, shown};

const MAX_BYTES: u64 = 1 << 30;
const MAX_LINES: usize = 10_000_000;
const MAX_LINE_BYTES: usize = 65_536;

/// Finds the video for a path as a list spells it, if there is one.
pub type Locate<'a> = &'a dyn Fn(&Path) -> Option<PathBuf>;

/// One video of a list.
#[derive(Debug, PartialEq)]
pub struct ListEntry {
    /// Counting from 1.
    pub line: usize,
    /// The path as the list gives it, with forward slashes.
    pub spelled: PathBuf,
    /// What [`Locate`] made of it.
    pub found: Option<PathBuf>,
    pub label: Option<String>,
}

impl ListEntry {
    /// The entry for the first spelling of `path` that exists, or else for the likeliest.
    fn new(line: usize, path: &str, label: &str, locate: Locate) -> Self {
        let mut spellings = text::spellings(path).into_iter();
        let existing = spellings.find_map(|path| Some((Some(locate(path.as_ref())?), path)));
        let (found, spelled) = existing.unwrap_or_else(|| (None, path.replace('\\', "/")));
        Self {
            line,
            spelled: spelled.into(),
            found,
            label: (!label.is_empty()).then(|| label.into()),
        }
    }
}

/// The entries of the list at `path`. There is at least one.
pub fn read(path: &Path, locate: Locate) -> Result<Vec<ListEntry>, String> {
    let entries = read_bytes(path).and_then(|bytes| parse(&bytes, locate));
    entries.map_err(|problem| format!("cannot read the list {}: {problem}", shown(path)))
}

fn read_bytes(path: &Path) -> Result<Vec<u8>, String> {
    let too_large = || format!("it is above the limit of {} GiB. Split it", MAX_BYTES >> 30);
    let file = File::open(path).map_err(|error| cause(&error))?;
    if file.metadata().is_ok_and(|file| file.len() > MAX_BYTES) {
        return Err(too_large());
    }
    let mut bytes = Vec::new();
    let length = file.take(MAX_BYTES + 1).read_to_end(&mut bytes).map_err(|e| cause(&e))?;
    if length as u64 > MAX_BYTES { Err(too_large()) } else { Ok(bytes) }
}

pub fn parse(bytes: &[u8], locate: Locate) -> Result<Vec<ListEntry>, String> {
    let text = text::normalise(bytes)?;
    for (line, number) in lines(&text) {
        if number > MAX_LINES {
            return Err(format!("it is above the limit of {MAX_LINES} lines. Split it"));
        }
        if line.len() > MAX_LINE_BYTES {
            return Err(format!("line {number} is above the limit of {MAX_LINE_BYTES} bytes"));
        }
    }
    let entries = match table::TableHeader::find(&text, locate) {
        Some(header) => header.entries(&text, locate)?,
        None => lines(&text)
            .filter_map(|(line, number)| plain::entry(number, line, locate).transpose())
            .collect::<Result<_, _>>()?,
    };
    if entries.is_empty() { Err("it names no videos".into()) } else { Ok(entries) }
}

/// Each line with its number.
fn lines(text: &str) -> impl Iterator<Item = (&str, usize)> {
    text.lines().zip(1..)
}
