//! Lists of videos, as data sets ship them and as editors and spreadsheets save them.
//!
//! The text alone cannot tell `a b.mp4` from a path and a label, so the parser asks which reading
//! of a line names something that exists.

mod classes;
mod plain;
mod table;
mod text;

use std::fs::File;
use std::io::{BufRead, BufReader};
use std::path::{Path, PathBuf};

pub use classes::Classes;
pub use plain::is_split;
pub use text::is_text;

use crate::text::{cause, shown};

const MAX_BYTES: u64 = 1 << 30;
const MAX_LINES: usize = 10_000_000;
const MAX_LINE_BYTES: usize = 65_536;

/// Finds the video for a path as a list spells it, if there is one.
pub type Locate<'a> = &'a dyn Fn(&Path) -> Option<PathBuf>;

pub struct List {
    /// There is at least one.
    pub entries: Vec<ListEntry>,
    pub labels: LabelColumn,
}

/// What a list's header says of its labels.
#[derive(PartialEq)]
pub enum LabelColumn {
    /// Whatever follows a path is taken for its label.
    Untitled,
    /// One column has them, or clearly none.
    Known,
    /// The columns with these titles may have them.
    Doubtful(String),
}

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

pub fn read(path: &Path, locate: Locate) -> Result<List, String> {
    let entries = read_bytes(path).and_then(|bytes| parse(&bytes, locate));
    entries.map_err(|problem| format!("cannot read the list {}: {problem}", shown(path)))
}

/// A file is measured before it is held, so one above a limit costs no memory.
fn read_bytes(path: &Path) -> Result<Vec<u8>, String> {
    let open = || File::open(path).map_err(|error| cause(&error));
    let length = path.metadata().ok().filter(|file| file.is_file()).map(|file| file.len());
    check_length(length.unwrap_or(0))?;
    if length.is_some() {
        read_within_limits(open()?, |_| {})?;
    }
    let mut bytes = Vec::with_capacity(length.unwrap_or(0) as usize);
    read_within_limits(open()?, |block| bytes.extend(block)).map(|()| bytes)
}

fn check_length(bytes: u64) -> Result<(), String> {
    let refusal = || format!("it is above the limit of {} GiB. Split it", MAX_BYTES >> 30);
    if bytes > MAX_BYTES { Err(refusal()) } else { Ok(()) }
}

/// Gives `take` one block after another, and stops as soon as a limit is clearly passed.
fn read_within_limits(file: File, mut take: impl FnMut(&[u8])) -> Result<(), String> {
    // Even in UTF-16, a line within the limit is shorter than this.
    let mut reader = BufReader::with_capacity(4 * MAX_LINE_BYTES, file);
    let (mut length, mut ends) = (0, [0; 2]);
    loop {
        let block = reader.fill_buf().map_err(|error| cause(&error))?;
        let found = [b'\n', b'\r'].map(|end| memchr::memchr_iter(end, block).count());
        let lines = ends[0].max(ends[1]);
        match block.len() {
            0 => return Ok(()),
            full if full == 4 * MAX_LINE_BYTES && found == [0; 2] => {
                return Err(long_line(lines + 1));
            }
            bytes => length += bytes as u64,
        }
        ends = [ends[0] + found[0], ends[1] + found[1]];
        check_length(length)?;
        if ends[0].max(ends[1]) > MAX_LINES {
            return Err(too_many_lines());
        }
        take(block);
        let used = block.len();
        reader.consume(used);
    }
}

fn too_many_lines() -> String {
    format!("it is above the limit of {MAX_LINES} lines. Split it")
}

fn long_line(number: usize) -> String {
    format!("line {number} is above the limit of {MAX_LINE_BYTES} bytes")
}

pub fn parse(bytes: &[u8], locate: Locate) -> Result<List, String> {
    let text = text::normalise(bytes)?;
    for (line, number) in lines(&text) {
        if number > MAX_LINES {
            return Err(too_many_lines());
        }
        if line.len() > MAX_LINE_BYTES {
            return Err(long_line(number));
        }
    }
    let header = table::TableHeader::find(&text, locate);
    let entries = match &header {
        Some(header) => header.entries(&text, locate)?,
        None => lines(&text)
            .filter_map(|(line, number)| plain::entry(number, line, locate).transpose())
            .collect::<Result<_, _>>()?,
    };
    let labels = header.map_or(LabelColumn::Untitled, |header| header.label_column());
    if entries.is_empty() { Err("it names no videos".into()) } else { Ok(List { entries, labels }) }
}

/// Each line with its number.
fn lines(text: &str) -> impl Iterator<Item = (&str, usize)> {
    text.lines().zip(1..)
}
