//! A run of numbered files, described exactly enough to check it and to remove nothing else.

use std::ffi::OsStr;
use std::path::{Component, Path, PathBuf};
use std::{fs, io};

use serde::{Deserialize, Serialize};
use xxhash_rust::xxh3::xxh3_64_with_seed;

use crate::text::{bytes_of, exact_path};

/// The files `<folder>/<prefix><number><suffix>`, for `count` numbers from `first` on.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct FileSet {
    #[serde(with = "exact_path")]
    pub folder: PathBuf,
    #[serde(with = "exact_path")]
    pub prefix: PathBuf,
    /// Shorter numbers get zeros in front.
    pub digits: usize,
    pub suffix: String,
    pub first: usize,
    pub count: usize,
    /// Each file's XXH3, seeded with that of the file before.
    pub checksum: u64,
}

impl FileSet {
    /// A set that is still empty.
    pub fn jpegs(folder: PathBuf, prefix: PathBuf, digits: usize, first: usize) -> Self {
        Self { folder, prefix, digits, suffix: ".jpg".into(), first, count: 0, checksum: 0 }
    }

    /// The name of file `index`, counting from 0.
    pub fn name(&self, index: usize) -> PathBuf {
        let mut name = self.prefix.as_os_str().to_owned();
        name.push(format!("{:01$}{2}", self.first + index, self.digits, self.suffix));
        name.into()
    }

    /// Adds the next file.
    pub fn push(&mut self, contents: &[u8]) {
        self.count += 1;
        self.checksum = xxh3_64_with_seed(contents, self.checksum);
    }

    /// Whether a file of this name belongs to the set.
    pub fn holds(&self, name: &OsStr) -> bool {
        let index = || {
            let rest = bytes_of(name.as_ref()).strip_prefix(bytes_of(&self.prefix))?;
            let digits = str::from_utf8(rest.strip_suffix(self.suffix.as_bytes())?).ok()?;
            digits.parse::<usize>().ok()?.checked_sub(self.first)
        };
        index().is_some_and(|index| index < self.count && self.name(index).as_os_str() == name)
    }

    /// Whether every file is there, under `root`.
    pub fn is_present(&self, root: &Path) -> io::Result<bool> {
        let mut present = 0;
        for entry in fs::read_dir(root.join(&self.folder))? {
            present += usize::from(self.holds(&entry?.file_name()));
        }
        Ok(present == self.count)
    }

    /// Whether the set stays inside its root and its numbers can be written. A record comes from
    /// a file that anybody may have changed.
    pub fn is_sound(&self) -> bool {
        let plain = |text: &[u8]| !text.contains(&b'/') && !text.contains(&0);
        self.folder.components().all(|part| matches!(part, Component::Normal(_)))
            && plain(bytes_of(&self.prefix))
            && plain(self.suffix.as_bytes())
            && self.digits <= 20
            && self.first.checked_add(self.count).is_some()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_set_holds_exactly_the_names_that_it_gives() {
        let set = FileSet { count: 120, ..FileSet::jpegs("a".into(), "x_".into(), 2, 1) };
        for name in ["x_01.jpg", "x_99.jpg", "x_120.jpg"] {
            assert!(set.holds(name.as_ref()), "{name}");
        }
        for name in ["x_00.jpg", "x_1.jpg", "x_+1.jpg", "x_001.jpg", "x_121.jpg", "x_01.png", "x_"]
        {
            assert!(!set.holds(name.as_ref()), "{name}");
        }
    }
}
