//! Reads stored flow back, whatever its layout, format and container.

use std::path::{Path, PathBuf};

use image::RgbImage;

use super::recognise;
use crate::error::{Error, InputError, VideoError};
use crate::flow::Flow;
use crate::output::coding::{StoredEntry, flo};
use crate::output::container::ContainerReader;
use crate::output::store::records;
use crate::output::{Coding, Product, Series};
use crate::text::shown;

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
        if is_flo(path) && path.is_file() {
            return Ok((StoredFiles::File(flo::read(path)?), 1.0));
        }
        let (root, series, bound) = match records::find_for(path)? {
            Some((root, parts)) => {
                let bound = parts[0].settings.bound;
                (root, parts.into_iter().flat_map(|part| part.series).collect(), bound)
            }
            None => (PathBuf::new(), recognise::series_in(path)?, bound),
        };
        if bound.is_none() && series.iter().any(|s| s.is_flow() && s.kind.coding.is_bounded()) {
            let text = "it has no record, so the bound that it was made with must be given";
            return Err(InputError::Unusable(text.into()));
        }
        let open =
            |series: Series| Ok((series.kind.container.open(&root.join(&series.path))?, series));
        let products = series.into_iter().map(open).collect::<Result<_, InputError>>()?;
        Ok((StoredFiles::Products(products), bound.unwrap_or(1.0)))
    };
    let (source, bound) = open().map_err(VideoError::reading(path))?;
    Ok(StoredFlow { path: path.into(), source, bound, next: 0 })
}

pub fn is_flo(path: &Path) -> bool {
    path.extension().is_some_and(|end| end.eq_ignore_ascii_case("flo"))
}

/// The flow of each pair of one video, in pixels, read from the disk as it is asked for.
pub struct StoredFlow {
    path: PathBuf,
    source: StoredFiles,
    bound: f32,
    next: usize,
}

enum StoredFiles {
    /// The bytes of a lone `.flo`.
    File(Vec<u8>),
    Products(Vec<(Box<dyn ContainerReader>, Series)>),
}

impl StoredFlow {
    /// The number of pairs.
    pub fn pairs(&self) -> usize {
        match &self.source {
            StoredFiles::File(_) => 1,
            StoredFiles::Products(products) => {
                products.iter().find(|(_, s)| s.is_flow()).map_or(0, |(_, series)| series.count)
            }
        }
    }

    /// The flow of pair `index`, counting from 0.
    pub fn get(&mut self, index: usize) -> Result<Flow, Error> {
        let bound = self.bound;
        let mut read = || {
            if let Some([u, v]) = self.decode(Product::Flow, index, |entry| entry.motion(bound))? {
                return Ok(Flow { u, v });
            }
            let mut axis = |product| self.decode(product, index, |entry| entry.motion(bound));
            match (axis(Product::X)?, axis(Product::Y)?) {
                (Some([u]), Some([v])) if u.size() == v.size() => Ok(Flow { u, v }),
                (Some(_), Some(_)) => Err(InputError::Unusable("x and y differ in size".into())),
                _ => Err(InputError::Unusable(format!("it has no pair {index}"))),
            }
        };
        Ok(read().map_err(VideoError::reading(&self.path))?)
    }

    /// The frame that was stored with pair `index`, if one was.
    pub(crate) fn frame(&mut self, index: usize) -> Result<Option<RgbImage>, Error> {
        Ok(self
            .decode(Product::Image, index, StoredEntry::frame)
            .map_err(VideoError::reading(&self.path))?)
    }

    fn decode<T>(
        &mut self,
        product: Product,
        index: usize,
        decode: impl Fn(&StoredEntry) -> Result<T, InputError>,
    ) -> Result<Option<T>, InputError> {
        let products = match &mut self.source {
            StoredFiles::Products(products) => products,
            StoredFiles::File(bytes) => {
                let entry =
                    || StoredEntry { bytes: bytes.clone(), coding: Coding::Flo, size: None };
                return (product == Product::Flow && index == 0)
                    .then(|| decode(&entry()))
                    .transpose();
            }
        };
        let wanted =
            products.iter_mut().find(|(_, s)| s.kind.product == product && index < s.count);
        let Some((reader, series)) = wanted else {
            return Ok(None);
        };
        let (name, size) = (series.names.get(index), reader.form().map(|(_, size)| size));
        let entry =
            reader.read(&name).map(|bytes| StoredEntry { bytes, coding: series.kind.coding, size });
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
