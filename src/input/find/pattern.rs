//! A numbered pattern such as `frames/%05d.jpg`, which stands for a series of images.

use std::fs;
use std::path::{Path, PathBuf};

use super::names::{IMAGE_EXTENSIONS, has_extension};
use crate::input::{InputError, Result};

#[derive(Clone)]
pub struct Pattern {
    pub folder: PathBuf,
    /// What stands before and after the number, and the least number of digits.
    pub prefix: String,
    pub suffix: String,
    pub digits: usize,
}

impl Pattern {
    /// The pattern, if the path ends in an image's name with one `%d` or `%0Nd`, and no file has
    /// that very name.
    pub fn of(path: &Path) -> Option<Self> {
        let (prefix, rest) = path.file_name()?.to_str()?.split_once('%')?;
        let (width, suffix) = rest.split_once('d')?;
        let width = if width.is_empty() { "1" } else { width.strip_prefix('0')? };
        let digits = width.parse().ok().filter(|digits| (1..=20).contains(digits))?;
        let is_image = !suffix.contains('%') && has_extension(path, IMAGE_EXTENSIONS);
        let folder = Path::new(".").join(path.parent()?);
        let pattern = Self { folder, prefix: prefix.into(), suffix: suffix.into(), digits };
        (is_image && path.symlink_metadata().is_err()).then_some(pattern)
    }

    pub fn name_of(&self, number: usize) -> String {
        format!("{}{number:02$}{}", self.prefix, self.suffix, self.digits)
    }

    /// The number of the image with this file name, if the name is one of the pattern's.
    pub fn number(&self, name: &Path) -> Option<usize> {
        let digits = name.to_str()?.strip_prefix(&self.prefix)?.strip_suffix(&self.suffix)?;
        digits.parse().ok().filter(|&number| name == Path::new(&self.name_of(number)))
    }

    pub fn has_images(&self) -> bool {
        let mut entries = fs::read_dir(&self.folder).into_iter().flatten().flatten();
        entries.any(|entry| self.number(entry.file_name().as_ref()).is_some())
    }

    /// The first image's number, and the paths of all images in order.
    pub fn files(&self) -> Result<(usize, Vec<PathBuf>)> {
        let mut numbers = Vec::new();
        for entry in fs::read_dir(&self.folder)? {
            numbers.extend(self.number(entry?.file_name().as_ref()));
        }
        numbers.sort_unstable();
        let first =
            numbers.first().ok_or_else(|| InputError::unusable("no image fits this pattern"));
        let paths = numbers.iter().map(|&number| self.folder.join(self.name_of(number)));
        Ok((*first?, paths.collect()))
    }
}
