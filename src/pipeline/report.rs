//! What a run tells its caller.

use std::path::PathBuf;

use serde::{Serialize, Serializer};

use super::{GpuUse, Stages};
use crate::flow::Size;
use crate::input::{InputError, Video};
use crate::output::{Motion, Record, WriteError};
use crate::text::{exact_path, shown};

/// Something that has happened in a run.
#[derive(Debug)]
#[non_exhaustive]
pub enum Event<'a> {
    /// The user should know this, for example why no GPU is used.
    Notice(&'a str),
    /// Comes about 20 times a second.
    Progress(Progress),
    /// A video has ended, one way or another.
    Video(&'a VideoReport),
}

/// How far a run has come.
#[derive(Clone, Copy, Debug)]
#[non_exhaustive]
pub struct Progress {
    /// All videos of the run.
    pub videos: usize,
    /// Those that are done, skipped or failed.
    pub ended: usize,
    /// The pairs written so far, or the frames in a run without flow.
    pub samples: usize,
    /// An estimate from 0 to 1, in which skipped videos have no part.
    pub fraction: f64,
}

/// How a video has ended.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
#[serde(rename_all = "lowercase")]
#[non_exhaustive]
pub enum Status {
    /// This run has written it.
    Done,
    /// An earlier run, or another process, has.
    Skipped,
    /// Nothing was written for it.
    Failed,
    /// A dry run would have done it.
    Planned,
}

/// Why one video has failed.
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
pub enum VideoError {
    /// It cannot be read.
    #[error("cannot read {}: {source}", shown(path))]
    Read {
        /// The video.
        path: PathBuf,
        /// The cause.
        source: InputError,
    },
    /// Its files cannot be written, though those of others may.
    #[error(transparent)]
    Write(#[from] WriteError),
    /// The text names the video and the cause.
    #[error("{0}")]
    Other(String),
}

impl VideoError {
    /// For `map_err`: puts the video's path to an error.
    pub(super) fn reading(video: &Video) -> impl FnOnce(InputError) -> Self {
        |source| Self::Read { path: video.path.clone(), source }
    }
}

/// What became of one video. As JSON, it is a line of `--report`.
#[derive(Debug, Serialize)]
#[non_exhaustive]
pub struct VideoReport {
    /// The input.
    #[serde(with = "exact_path")]
    pub path: PathBuf,
    /// Its name in the output.
    #[serde(with = "exact_path")]
    pub name: PathBuf,
    /// How it has ended.
    pub status: Status,
    /// The size of its frames, after any resizing.
    pub size: Option<Size>,
    /// The frames that were read.
    pub frames: usize,
    /// The pairs whose flow is written.
    pub pairs: usize,
    /// How much that flow moves.
    pub motion: Option<Motion>,
    /// From opening it to publishing it, while other videos share the machine.
    pub seconds: f64,
    /// What is doubtful about it.
    pub warnings: Vec<String>,
    /// Why it has failed.
    #[serde(serialize_with = "as_text")]
    pub error: Option<VideoError>,
    #[serde(skip)]
    pub(super) samples: usize,
}

fn as_text<S: Serializer>(error: &Option<VideoError>, serializer: S) -> Result<S::Ok, S::Error> {
    error.as_ref().map(VideoError::to_string).serialize(serializer)
}

impl VideoReport {
    pub(super) fn new(video: &Video, status: Status) -> Self {
        Self {
            path: video.path.clone(),
            name: video.name.clone(),
            status,
            size: None,
            frames: 0,
            pairs: 0,
            motion: None,
            seconds: 0.0,
            warnings: Vec::new(),
            error: None,
            samples: 0,
        }
    }

    pub(super) fn failed(video: &Video, error: VideoError) -> Self {
        Self { error: Some(error), ..Self::new(video, Status::Failed) }
    }

    pub(super) fn of_record(video: &Video, status: Status, record: Record) -> Self {
        let Record { size, frames, pairs, motion, samples, warnings, .. } = record;
        Self {
            size: Some(size),
            frames,
            pairs,
            motion,
            samples,
            warnings,
            ..Self::new(video, status)
        }
    }
}

/// What a whole run has done. As JSON, it is the output of `--json`.
#[derive(Clone, Debug, Default, Serialize)]
#[non_exhaustive]
pub struct Summary {
    /// All videos of the run.
    pub videos: usize,
    /// Those that it has written.
    pub done: usize,
    /// Those that were finished already.
    pub skipped: usize,
    /// Those that have failed.
    pub failed: usize,
    /// Those that a dry run would have done.
    pub planned: usize,
    /// The pairs of the videos that it has written.
    pub pairs: usize,
    /// Their pairs, or their frames in a run without flow.
    pub samples: usize,
    /// The time from start to end.
    pub seconds: f64,
    /// Where flow was computed, such as `cuda:0 (NVIDIA H100)` or `cpu (16 threads, avx2)`.
    pub device: String,
    /// How busy each stage was.
    pub stages: Stages,
    /// How well the GPUs were used, if any was.
    pub gpu_use: Option<GpuUse>,
}

impl Summary {
    pub(super) fn new(videos: usize) -> Self {
        Self { videos, device: "cpu".into(), ..Self::default() }
    }

    pub(super) fn count(&mut self, report: &VideoReport) {
        match report.status {
            Status::Done => {
                self.done += 1;
                self.pairs += report.pairs;
                self.samples += report.samples;
            }
            Status::Skipped => self.skipped += 1,
            Status::Failed => self.failed += 1,
            Status::Planned => self.planned += 1,
        }
    }
}
