//! Tells whether an input has changed, without reading it.

use std::fs;
use std::os::unix::fs::MetadataExt;
use std::path::Path;

use serde::{Deserialize, Serialize};
use xxhash_rust::xxh3::Xxh3;

use super::{InputError, InputKind, images};
use crate::text::bytes_of;

/// An input's size and age. Its path is left out, so a data set can be moved or mounted elsewhere.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Identity {
    File {
        bytes: u64,
        modified: (i64, i64),
    },
    /// The digest covers each image's name, size and age.
    Images {
        count: usize,
        digest: u64,
    },
}

impl Identity {
    pub fn of(path: &Path, kind: InputKind) -> Result<Self, InputError> {
        if kind != InputKind::Images {
            let file = fs::metadata(path)?;
            return Ok(Self::File {
                bytes: file.len(),
                modified: (file.mtime(), file.mtime_nsec()),
            });
        }
        let frames = images::frames_in(path)?;
        let mut digest = Xxh3::new();
        for frame in &frames {
            let file = fs::metadata(frame)
                .map_err(|error| images::about(frame, InputError::from(error)))?;
            digest.update(bytes_of(frame.strip_prefix(path).unwrap_or(frame)));
            for number in [file.len() as i64, file.mtime(), file.mtime_nsec()] {
                digest.update(&number.to_le_bytes());
            }
        }
        Ok(Self::Images { count: frames.len(), digest: digest.digest() })
    }
}
