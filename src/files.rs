//! What both the input and the output need to know about files and their names.

use std::fs;
use std::os::unix::fs::MetadataExt;
use std::path::Path;

use serde::{Deserialize, Serialize};

use crate::text::bytes_of;

/// A file's device and inode, which all of its paths share.
pub type FileId = (u64, u64);

pub fn file_id(path: &Path) -> Option<FileId> {
    fs::metadata(path).ok().map(|file| (file.dev(), file.ino()))
}

/// The hash that assigns a video's name to its shard and its record. It must never change.
pub fn name_hash(name: &Path) -> u128 {
    xxhash_rust::xxh3::xxh3_128(bytes_of(name))
}

/// An input's length and modification time, by which a later run sees that it has changed. The path
/// is left out, so a data set can be moved or mounted elsewhere.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Identity {
    File {
        bytes: u64,
        modified: (i64, i64),
    },
    /// The digest covers each image's name, length and modification time.
    Images {
        count: usize,
        digest: u64,
    },
}
