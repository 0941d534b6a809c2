//! The errors of the whole crate: why a run, one video, or one file has failed.

use std::io;
use std::path::{Path, PathBuf};

use crate::flow::{CudaError, FlowError};
use crate::text::{cause, shown};

pub type Result<T, E = Error> = std::result::Result<T, E>;

/// Why a run did not start, or stopped early. One bad video among many does not fail a run.
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
pub enum Error {
    /// The job cannot be done as it stands, and nothing was done.
    #[error("{0}")]
    Usage(String),
    /// The one video or image that was asked for has failed. [`run`](crate::run) never gives this.
    #[error(transparent)]
    Video(VideoError),
    /// The disk is full or broken.
    #[error(transparent)]
    Disk(#[from] WriteError),
    /// A GPU that was demanded is missing, or one was lost.
    #[error(transparent)]
    Gpu(#[from] CudaError),
    /// The job's [`Cancel`](crate::flow::Cancel) was used.
    #[error("interrupted")]
    Interrupted,
    /// The system refused a thread, memory or a lock, or this program has a fault.
    #[error("{0}")]
    Internal(String),
}

impl Error {
    /// The error for an output that cannot be written before any work was done.
    pub(crate) fn unwritable(error: WriteError) -> Self {
        if error.is_fatal() { Self::Disk(error) } else { Self::Usage(error.to_string()) }
    }

    pub(crate) fn no_thread(error: io::Error) -> Self {
        Self::Internal(format!("cannot start a thread: {}. Lower --threads", cause(&error)))
    }
}

impl From<FlowError> for Error {
    fn from(error: FlowError) -> Self {
        match error {
            FlowError::Cuda(error) => Self::Gpu(error),
            FlowError::Cancelled => Self::Interrupted,
            other => Self::Usage(other.to_string()),
        }
    }
}

impl From<VideoError> for Error {
    fn from(error: VideoError) -> Self {
        match error {
            VideoError::Write(error) => Self::Disk(error),
            VideoError::Gpu { source, .. } => Self::Gpu(source),
            other => Self::Video(other),
        }
    }
}

/// Why one video has failed.
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
pub enum VideoError {
    /// The video cannot be read.
    #[error("cannot read {}: {source}", shown(path))]
    Read {
        /// The video.
        path: PathBuf,
        /// The cause.
        source: InputError,
    },
    /// One pair of the video's frames does not fit in the GPU's memory.
    #[error("cannot compute the flow of {}: {source}", shown(path))]
    Gpu {
        /// The video.
        path: PathBuf,
        /// The cause.
        source: CudaError,
    },
    /// The video's files cannot be written, though those of other videos may.
    #[error(transparent)]
    Write(#[from] WriteError),
    /// The text names the video and the cause.
    #[error("{0}")]
    Other(String),
}

impl VideoError {
    /// For `map_err`: says that the error came from reading `path`.
    pub(crate) fn reading(path: &Path) -> impl FnOnce(InputError) -> Self {
        |source| Self::Read { path: path.into(), source }
    }
}

/// Why a video, an image or stored flow cannot be read. The text follows "cannot read PATH: ".
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
pub enum InputError {
    /// The operating system has refused to read the file.
    #[error("{}", cause(.0))]
    Io(#[from] io::Error),
    /// The file is not what it should be; the text says what it is.
    #[error("{0}")]
    Unusable(String),
}

impl InputError {
    pub(crate) fn unusable(text: impl Into<String>) -> Self {
        Self::Unusable(text.into())
    }
}

#[doc(hidden)]
impl From<opencv::Error> for InputError {
    fn from(error: opencv::Error) -> Self {
        if error.code == opencv::core::StsNoMem {
            return Self::Io(io::ErrorKind::OutOfMemory.into());
        }
        Self::Unusable(format!("OpenCV failed: {}", error.message.trim().replace('\n', " ")))
    }
}

/// A file or folder that cannot be written.
#[derive(Debug, thiserror::Error)]
#[error("cannot write {}: {}", shown(path), cause(source))]
pub struct WriteError {
    /// The file or folder.
    pub path: PathBuf,
    /// The system's reason.
    pub source: io::Error,
}

impl WriteError {
    /// Whether the fault is the disk's or the system's, so that the next video would fail too.
    pub fn is_fatal(&self) -> bool {
        use libc::*;
        let fatal =
            [ENOSPC, EDQUOT, EFBIG, EIO, EROFS, ESTALE, ENOTCONN, EMFILE, ENFILE, ENOLCK, ENOMEM];
        self.source.raw_os_error().is_some_and(|code| fatal.contains(&code))
    }

    /// For `map_err`: says that the error came from writing `path`.
    pub(crate) fn at(path: &Path) -> impl FnOnce(io::Error) -> Self {
        move |source| Self { path: path.into(), source }
    }
}
