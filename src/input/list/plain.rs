//! A line of a list without a header: a path, perhaps in quotes, perhaps with a label.

use super::text::trim;
use super::{Entry, Locate};
use crate::input::names::is_video;
use crate::text::{path_of, shown};

/// More separators than a path has; it keeps a line of nothing but separators cheap.
const MAX_READINGS: usize = 64;

/// One way to split a line.
struct Reading<'a> {
    path: Vec<u8>,
    label: &'a [u8],
}

fn is_delimiter(byte: &u8) -> bool {
    b"\t,;|".contains(byte)
}

fn is_separator(byte: &u8) -> bool {
    *byte == b' ' || is_delimiter(byte)
}

/// Without the separators and quotes around it.
fn bare(text: &[u8]) -> &[u8] {
    let is_content = |byte: &u8| !is_separator(byte) && !b"\"'".contains(byte);
    let start = text.iter().position(is_content).unwrap_or(0);
    trim(&text[start..text.iter().rposition(is_content).map_or(0, |last| last + 1)])
}

/// The entry of a line, or `None` for an empty line or a comment.
pub fn entry(number: usize, raw: &[u8], locate: Locate) -> Result<Option<Entry>, String> {
    let line = trim(raw);
    if bare(line).is_empty() {
        return Ok(None);
    }
    let whole = Entry::new(number, raw, b"", locate);
    if whole.found.is_some() {
        return Ok(Some(whole));
    }
    let mut readings = readings(line);
    let names_video = |reading: &Reading| is_video(path_of(&reading.path));
    let has_video = readings.iter().any(names_video);
    readings.retain(|reading| names_video(reading) || !has_video);

    let entries = readings.iter().map(|r| Entry::new(number, &r.path, r.label, locate));
    let (mut found, missing): (Vec<_>, Vec<_>) = entries.partition(|entry| entry.found.is_some());
    found.dedup_by(|a, b| a.found == b.found);
    let ambiguous = |first: &Entry, second: String| {
        Err(format!(
            "line {number} could mean {} or {second}. Give one video a line, in double quotes",
            shown(&first.spelled)
        ))
    };
    match found.as_slice() {
        [] if line.starts_with(b"# ") || (line.starts_with(b"#") && !has_video) => Ok(None),
        [] => Ok(missing.into_iter().next()),
        [first, second, ..] => ambiguous(first, shown(&second.spelled)),
        [only] => match only.label.as_ref().filter(|label| is_video(label.as_ref())) {
            Some(label) => ambiguous(only, shown(label)),
            None => Ok(found.pop()),
        },
    }
}

/// The ways to read a line, the longest path first.
fn readings(line: &[u8]) -> Vec<Reading<'_>> {
    let ends = (1..=line.len())
        .filter(|&end| line.get(end).is_none_or(is_separator) && !is_separator(&line[end - 1]));
    let mut readings: Vec<_> = (ends.take(MAX_READINGS))
        .map(|end| Reading { path: unquote(&line[..end]), label: bare(&line[end..]) })
        .collect();
    readings.reverse();
    // A row of a table without a header may start with a number, a label or an empty cell.
    let cells: Vec<_> = line.split(is_delimiter).take(MAX_READINGS).map(trim).collect();
    for (index, cell) in cells.iter().enumerate().skip(1) {
        let label = cells.get(index + 1).map(|next| bare(next)).filter(|next| !next.is_empty());
        let path = unquote(cell);
        if is_video(path_of(&path)) {
            readings.push(Reading { path, label: label.unwrap_or(bare(cells[index - 1])) });
        }
    }
    readings.retain(|reading| !reading.path.is_empty());
    readings
}

fn unquote(text: &[u8]) -> Vec<u8> {
    match trim(text) {
        [b'"', inner @ .., b'"'] => {
            let mut after_quote = false;
            let undoubled = inner.iter().filter(|&&byte| {
                after_quote = byte == b'"' && !after_quote;
                byte != b'"' || after_quote
            });
            undoubled.copied().collect()
        }
        [b'\'', inner @ .., b'\''] | inner => inner.to_vec(),
    }
}
