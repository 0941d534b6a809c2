//! One video's flow in memory, for callers that write no files.

use std::path::{Path, PathBuf};
use std::sync::Arc;

use super::{Engines, VideoError};
use crate::Error;
use crate::flow::{Cancel, Field, FieldKind, Size};
use crate::input::{Clip, InputError, InputKind, Sampling, Wanted};

/// The most memory for the frames and fields that are computed ahead.
const AHEAD_BYTES: usize = 256 << 20;

/// The flow of each pair of one video, in order. Memory does not grow with the video's length.
///
/// ```
/// use std::sync::Arc;
///
/// use denseflow::flow::{Cancel, FarnebackParams, Field, FieldKind, Params};
/// use denseflow::{Engines, Resources, Sampling, VideoFlow};
///
/// let params = Params::Farneback(FarnebackParams::default());
/// let engines = Arc::new(Engines::open(params, &Resources::default(), &Cancel::default())?);
/// let path = "samples/pan.avi".as_ref();
/// let mut video = VideoFlow::open(path, &Sampling::default(), FieldKind::Float, engines)?;
/// let Some(Field::Float(flow)) = video.next().transpose()? else { unreachable!() };
/// assert!((flow.u[(60, 40)] - 2.0).abs() < 0.2);
/// # Ok::<(), denseflow::Error>(())
/// ```
pub struct VideoFlow {
    path: PathBuf,
    clip: Clip,
    kind: FieldKind,
    engines: Arc<Engines>,
    ready: std::vec::IntoIter<Field>,
    has_failed: bool,
}

impl VideoFlow {
    /// Opens a video file or a folder of images.
    pub fn open(
        path: &Path,
        sampling: &Sampling,
        kind: FieldKind,
        engines: Arc<Engines>,
    ) -> Result<Self, Error> {
        let input = if path.is_dir() { InputKind::Images } else { InputKind::VideoFiles };
        sampling.validate(input).map_err(Error::Usage)?;
        let clip = Clip::open(path, input, sampling, Wanted::PAIRS, 1).map_err(unreadable(path))?;
        let ready = Vec::new().into_iter();
        Ok(Self { path: path.into(), clip, kind, engines, ready, has_failed: false })
    }

    /// The size of every field.
    pub fn size(&self) -> Size {
        self.clip.size()
    }

    /// What is doubtful about the video. It is known after the last field.
    pub fn warning(&self) -> Option<&str> {
        self.clip.warning()
    }

    fn compute_ahead(&mut self) -> Result<Vec<Field>, Error> {
        let size = self.size();
        let fitting = AHEAD_BYTES / (size.area() * (1 + self.kind.bytes_per_pixel()));
        let count = (self.engines.batch_size(size) * self.engines.count()).min(fitting).max(1);
        let never = Cancel::default();
        let pairs = self.clip.pairs(&never).take(count).collect::<Result<Vec<_>, _>>();
        Ok(self.engines.compute(&pairs.map_err(unreadable(&self.path))?, self.kind)?)
    }
}

pub(super) fn unreadable(path: &Path) -> impl FnOnce(InputError) -> Error {
    |source| Error::Video(VideoError::Read { path: path.into(), source })
}

impl Iterator for VideoFlow {
    type Item = Result<Field, Error>;

    fn next(&mut self) -> Option<Self::Item> {
        if self.ready.len() == 0 && !self.has_failed {
            match self.compute_ahead() {
                Ok(fields) => self.ready = fields.into_iter(),
                Err(error) => {
                    self.has_failed = true;
                    return Some(Err(error));
                }
            }
        }
        self.ready.next().map(Ok)
    }

    fn size_hint(&self) -> (usize, Option<usize>) {
        (self.ready.len(), None)
    }
}
