//! The completion record: what was made from which input, and which files are ours.

use std::path::{Path, PathBuf};
use std::{fs, io};

use serde::{Deserialize, Serialize};

use crate::files::Identity;
use crate::flow::Size;
use crate::output::{Motion, Series};
use crate::text::exact_path;

/// Raise it when an older program would misread a record.
pub const VERSION: u32 = 1;

/// What is known of a finished video. It holds no time and no device, so that equal runs leave
/// equal trees.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Record {
    pub version: u32,
    #[serde(with = "exact_path")]
    pub name: PathBuf,
    pub input: Identity,
    /// Only ever compared, so a setting that this program does not know counts as a change.
    pub settings: serde_json::Value,
    pub size: Size,
    pub frames: usize,
    /// The number of samples, which is the same for each product.
    pub samples: usize,
    pub pairs: usize,
    pub warnings: Vec<String>,
    /// The stored values that became black and white, unless the whole range was used.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub levels: Option<[u16; 2]>,
    pub motion: Option<Motion>,
    pub series: Vec<Series>,
}

#[derive(Debug, thiserror::Error)]
pub enum RecordError {
    #[error("the record is damaged ({0})")]
    Damaged(String),
    #[error("the record has version {0}, and this denseflow reads version {VERSION}. Update it")]
    Newer(u32),
    #[error("{}", crate::text::cause(.0))]
    Io(#[from] io::Error),
}

impl Record {
    pub fn read(path: &Path) -> Result<Self, RecordError> {
        Self::parse(&fs::read(path)?)
    }

    pub fn parse(bytes: &[u8]) -> Result<Self, RecordError> {
        #[derive(Deserialize)]
        struct Versioned {
            version: u32,
        }
        let damaged = |error: serde_json::Error| RecordError::Damaged(error.to_string());
        let Versioned { version } = serde_json::from_slice(bytes).map_err(damaged)?;
        if version > VERSION {
            return Err(RecordError::Newer(version));
        }
        let record: Self = serde_json::from_slice(bytes).map_err(damaged)?;
        if record.series.is_empty() || !record.series.iter().all(Series::is_sound) {
            return Err(RecordError::Damaged("it names impossible files".into()));
        }
        Ok(record)
    }

    pub fn to_bytes(&self) -> Vec<u8> {
        let mut bytes = serde_json::to_vec(self).expect("every key is a string");
        bytes.push(b'\n');
        bytes
    }

    pub fn bound(&self) -> Option<f32> {
        self.settings["bound"].as_f64().map(|bound| bound as f32)
    }

    /// The folders that hold the files, each once.
    pub fn folders(&self) -> Vec<&Path> {
        let mut folders: Vec<_> = self.series.iter().map(Series::folder).collect();
        folders.sort();
        folders.dedup();
        folders
    }
}
