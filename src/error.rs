//! Why a whole run fails. One bad video does not fail a run: it gets a report of its own.

use crate::flow::FlowError;
use crate::flow::cuda::CudaError;
use crate::output::WriteError;
use crate::pipeline::VideoError;

/// Why a run did not start, or stopped early.
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
pub enum Error {
    /// The job cannot be done as it stands, and nothing was done.
    #[error("{0}")]
    Usage(String),
    /// The one video or image that was asked for has failed. [`run`](crate::run) never gives this.
    #[error(transparent)]
    Video(#[from] VideoError),
    /// The disk is full or broken.
    #[error(transparent)]
    Disk(#[from] WriteError),
    /// A GPU that was demanded is missing, or one was lost.
    #[error(transparent)]
    Gpu(#[from] CudaError),
    /// The job's [`Cancel`](crate::flow::Cancel) was used.
    #[error("interrupted")]
    Interrupted,
    /// The system refused a thread, or this program has a fault.
    #[error("{0}")]
    Internal(String),
}

impl Error {
    /// The error for an output that cannot be written before any work was done.
    pub(crate) fn unwritable(error: WriteError) -> Self {
        if error.is_fatal() { Self::Disk(error) } else { Self::Usage(error.to_string()) }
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
