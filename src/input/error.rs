//! Why a video cannot be read.

use std::io;

use super::sampling::{MAX_PIXELS, MAX_SIDE};
use crate::flow::Size;
use crate::text::{cause, counted};

/// Why a video cannot be read. The text follows "cannot read PATH: ".
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
pub enum InputError {
    /// The system refused.
    #[error("{}", cause(.0))]
    Io(#[from] io::Error),
    /// The file is not what it should be; the text says what it is.
    #[error("{0}")]
    Unusable(String),
    /// The video ends before its first pair.
    #[error("it has {}, and a pair needs {needed}", counted(*frames, "frame"))]
    TooShort {
        /// The frames that it has.
        frames: usize,
        /// The frames that one pair spans.
        needed: usize,
    },
    /// The frames, after any resizing, are above the limit.
    #[error(
        "frames of {0} are above the limit of {MAX_PIXELS} pixels (8192x8192) and {MAX_SIDE} a \
         side. Resize them, for example with --short-side 1080"
    )]
    TooLarge(Size),
}

impl InputError {
    pub(super) fn unusable(text: impl Into<String>) -> Self {
        Self::Unusable(text.into())
    }
}

#[doc(hidden)]
impl From<opencv::Error> for InputError {
    fn from(error: opencv::Error) -> Self {
        Self::Unusable(format!("OpenCV failed: {}", error.message.trim().replace('\n', " ")))
    }
}
