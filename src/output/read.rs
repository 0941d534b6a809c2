//! Reads stored flow back, whatever its layout, format and container.

use std::fs;
use std::path::{Path, PathBuf};

use image::RgbImage;

use super::container::Reader;
use super::decode::Entry;
use super::{Coding, Series, Stream, recognise, records};
use crate::flow::Flow;
use crate::input::InputError;
use crate::text::shown;
use crate::{Error, VideoError};

/// Opens the stored flow of one video.
///
/// `path` is the video's folder or file in an output tree, or `OUT/<name>` for any layout. Its
/// record then gives the bound. Flow without a record, such as that of the classic form or of the
/// older tools, is known by its names, and needs `bound` if it is quantised.
///
/// ```no_run
/// for flow in denseflow::read_flow("flow/Biking/v_Biking_g01_c01".as_ref(), None)? {
///     println!("{} pixels to the right", flow?.u[(0, 0)]);
/// }
/// # Ok::<(), denseflow::Error>(())
/// ```
pub fn read_flow(path: &Path, bound: Option<f32>) -> Result<StoredFlow, Error> {
    let open = || {
        if path.extension().is_some_and(|end| end.eq_ignore_ascii_case("flo")) && path.is_file() {
            return Ok((Source::File(fs::read(path)?), 1.0));
        }
        let (root, series, bound) = match records::find_for(path)? {
            Some((root, record)) => {
                let bound = record.bound();
                (root, record.series, bound)
            }
            None => (PathBuf::new(), recognise::series_in(path)?, bound),
        };
        if bound.is_none() && series.iter().any(|s| s.is_flow() && s.kind.coding.is_bounded()) {
            let text = "it has no record, so the bound that it was made with must be given";
            return Err(InputError::Unusable(text.into()));
        }
        let open =
            |series: Series| Ok((series.kind.container.open(&root.join(&series.path))?, series));
        let streams = series.into_iter().map(open).collect::<Result<_, InputError>>()?;
        Ok((Source::Streams(streams), bound.unwrap_or(1.0)))
    };
    let (source, bound) = open().map_err(unreadable(path))?;
    Ok(StoredFlow { path: path.into(), source, bound, next: 0 })
}

fn unreadable(path: &Path) -> impl FnOnce(InputError) -> Error {
    |source| VideoError::Read { path: path.into(), source }.into()
}

/// The flow of each pair of one video, in pixels, read from the disk as it is asked for.
pub struct StoredFlow {
    path: PathBuf,
    source: Source,
    bound: f32,
    next: usize,
}

enum Source {
    /// The bytes of a lone `.flo`.
    File(Vec<u8>),
    Streams(Vec<(Box<dyn Reader>, Series)>),
}

impl StoredFlow {
    /// The number of pairs.
    pub fn pairs(&self) -> usize {
        match &self.source {
            Source::File(_) => 1,
            Source::Streams(streams) => {
                streams.iter().find(|(_, s)| s.is_flow()).map_or(0, |(_, series)| series.count)
            }
        }
    }

    /// The flow of pair `index`, counting from 0.
    pub fn get(&mut self, index: usize) -> Result<Flow, Error> {
        let bound = self.bound;
        let mut read = || {
            if let Some([u, v]) = self.decode(Stream::Flow, index, |entry| entry.motion(bound))? {
                return Ok(Flow { u, v });
            }
            let mut axis = |stream| self.decode(stream, index, |entry| entry.motion(bound));
            match (axis(Stream::X)?, axis(Stream::Y)?) {
                (Some([u]), Some([v])) if u.size() == v.size() => Ok(Flow { u, v }),
                (Some(_), Some(_)) => Err(InputError::Unusable("x and y differ in size".into())),
                _ => Err(InputError::Unusable(format!("it has no pair {index}"))),
            }
        };
        read().map_err(unreadable(&self.path))
    }

    /// The frame that was stored with pair `index`, if one was.
    pub(crate) fn frame(&mut self, index: usize) -> Result<Option<RgbImage>, Error> {
        self.decode(Stream::Image, index, Entry::frame).map_err(unreadable(&self.path))
    }

    fn decode<T>(
        &mut self,
        stream: Stream,
        index: usize,
        decode: impl Fn(&Entry) -> Result<T, InputError>,
    ) -> Result<Option<T>, InputError> {
        let streams = match &mut self.source {
            Source::Streams(streams) => streams,
            Source::File(bytes) => {
                let entry = || Entry { bytes: bytes.clone(), coding: Coding::Flo, size: None };
                return (stream == Stream::Flow && index == 0)
                    .then(|| decode(&entry()))
                    .transpose();
            }
        };
        let wanted = streams.iter_mut().find(|(_, s)| s.kind.stream == stream && index < s.count);
        let Some((reader, series)) = wanted else {
            return Ok(None);
        };
        let (name, size) = (series.names.get(index), reader.form().map(|(_, size)| size));
        let entry =
            reader.read(&name).map(|bytes| Entry { bytes, coding: series.kind.coding, size });
        let decoded = entry.map_err(InputError::from).and_then(|entry| decode(&entry));
        decoded.map(Some).map_err(|error| InputError::Unusable(format!("{}: {error}", shown(name))))
    }
}

impl Iterator for StoredFlow {
    type Item = Result<Flow, Error>;

    fn next(&mut self) -> Option<Self::Item> {
        let index = Some(self.next).filter(|&index| index < self.pairs())?;
        self.next += 1;
        Some(self.get(index))
    }
}
