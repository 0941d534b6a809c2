//! A file that gives each class its number.

use std::collections::HashMap;
use std::path::Path;

use super::{lines, read_bytes, text};
use crate::text::shown;

/// UCF's `1 ApplyEyeMakeup` on every line, or one name a line, numbered from 0.
pub struct Classes(HashMap<String, i64>);

impl Classes {
    pub fn read(path: &Path) -> Result<Self, String> {
        let classes = read_bytes(path).and_then(|bytes| Self::parse(&text::normalise(&bytes)?));
        classes.map_err(|problem| format!("cannot read the classes {}: {problem}", shown(path)))
    }

    fn parse(text: &str) -> Result<Self, String> {
        let rows = lines(text).map(|(row, line)| (row.trim(), line));
        let rows: Vec<_> = rows.filter(|(row, _)| !row.is_empty()).collect();
        let is_numbered = rows.iter().all(|(row, _)| numbered(row).is_some());
        let mut numbers = HashMap::new();
        for ((row, line), place) in rows.iter().zip(0..) {
            let (number, name) = numbered(row).filter(|_| is_numbered).unwrap_or((place, row));
            if numbers.insert(key(name), number).is_some() {
                return Err(format!("line {line} repeats {name:?}"));
            }
        }
        if numbers.is_empty() { Err("it names no classes".into()) } else { Ok(Self(numbers)) }
    }

    pub fn number(&self, name: &str) -> Option<i64> {
        self.0.get(&key(name)).copied()
    }
}

fn numbered(row: &str) -> Option<(i64, &str)> {
    let (number, name) = row.split_once([' ', '\t', ',', ';'])?;
    Some((number.parse().ok()?, name))
}

/// Folders often have underscores where a class's name has spaces.
fn key(name: &str) -> String {
    name.trim().trim_matches('"').replace(' ', "_")
}
