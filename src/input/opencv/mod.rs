//! The decoders that read through OpenCV's `VideoCapture`, as the older tools do.
//!
//! `VideoCapture` reports every failure as the end of the video, so both decoders learn by other
//! means how many frames to expect, and fail if one of them does not come.

mod file;
mod pattern;

use opencv::prelude::*;
use opencv::videoio::VideoCapture;

pub use self::file::FileCapture;
pub use self::pattern::open as open_pattern;
use crate::input::{InputError, Result};
use crate::picture::silence_opencv;

const NAME: &str = "opencv";

/// Opens `name` with one back end only, so that it is never taken for a camera or a URL.
fn open(name: &str, back_end: i32, options: &[i32]) -> Result<VideoCapture> {
    silence_opencv();
    let capture = VideoCapture::from_file_with_params(name, back_end, &options.to_vec().into())?;
    let refusal = || InputError::unusable("OpenCV's VideoCapture cannot open it");
    capture.is_opened()?.then_some(capture).ok_or_else(refusal)
}
