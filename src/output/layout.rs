//! The names of a video's files within an output tree.

use std::path::{Path, PathBuf};

use serde::Serialize;

use super::files::FileSet;

/// A kind of picture, of which each sample has one.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Stream {
    X,
    Y,
    Image,
}

/// The names of a video's files within an output tree.
#[derive(Clone, Debug, PartialEq, Eq, Serialize)]
pub struct Layout {
    /// One for each [`Stream`].
    patterns: [Pattern; 3],
    digits: usize,
    first: usize,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize)]
struct Pattern {
    /// A relative path, in which the part `{name}` stands for the video's name.
    folder: String,
    /// What stands before the number.
    prefix: String,
}

impl Layout {
    /// `<name>/flow_x_00001.jpg`, `flow_y_…` and `img_…`, as TSN, TSM and mmaction read them.
    pub fn tsn() -> Self {
        let pattern = |prefix: &str| Pattern { folder: "{name}".into(), prefix: prefix.into() };
        Self { patterns: ["flow_x_", "flow_y_", "img_"].map(pattern), digits: 5, first: 1 }
    }

    /// The names of one stream of the video called `name`.
    pub(crate) fn files(&self, name: &Path, stream: Stream) -> FileSet {
        let Pattern { folder, prefix } = &self.patterns[stream as usize];
        let parts =
            folder.split('/').map(|part| if part == "{name}" { name } else { part.as_ref() });
        FileSet::jpegs(parts.collect::<PathBuf>(), prefix.into(), self.digits, self.first)
    }
}
