//! A series of image files as a video, and two images as a pair.

use std::io::Read;
use std::path::{Path, PathBuf};

use opencv::prelude::*;

use super::decoder::{DEFAULT_FPS, Decoder, OpenError, Request, Timestamp, VideoInfo, salvage};
use super::find::{about_image, arrange, open_regular};
use super::levels::Histogram;
use super::{FrameConverter, Frames, InputError, Result, Wanted};
use crate::error::VideoError;
use crate::flow::{Cancel, Frame, Size};
use crate::limits::checked;
use crate::picture::{ImageHeader, Picture, check_image};

/// An estimate of what decoding an image holds, for each of its pixels.
const BYTES_PER_PIXEL: usize = 13;

/// Two images as grey frames. Images of 16-bit grey get the same levels.
pub fn read_grey_pair(paths: [&Path; 2]) -> Result<[Frame; 2], VideoError> {
    let read = |path| {
        let bytes = read_bytes(path)?;
        checked(ImageHeader::of(&bytes)?.size)?;
        check_image(&bytes)?;
        Picture::decode_unchecked(&bytes, true)
    };
    let [a, b] = paths.map(|path| read(path).map_err(VideoError::reading(path)));
    let (pictures, mut histogram) = ([a?, b?], Histogram::new());
    for picture in &pictures {
        histogram.add(picture.0.data_typed().unwrap_or_default(), picture.size().width);
    }
    let [a, b] = [0, 1].map(|index| {
        let (Picture(mat), size) = (&pictures[index], pictures[index].size());
        let mut converter = FrameConverter::new(size, false);
        converter.levels = histogram.levels(16).filter(|_| mat.channels() == 1);
        let frames = converter.frames(mat, Wanted::GREY).map_err(InputError::from);
        frames
            .map(|frames| Frame::new(size, frames.grey))
            .map_err(VideoError::reading(paths[index]))
    });
    Ok([a?, b?])
}

fn read_bytes(path: &Path) -> Result<Vec<u8>> {
    let mut bytes = Vec::new();
    Ok(open_regular(path)?.read_to_end(&mut bytes).map(|_| bytes)?)
}

/// Decodes the image that has this index and these bytes.
type DecodeImage = dyn FnMut(usize, &[u8]) -> Result<Picture> + Send;

pub struct ImageDecoder {
    pub name: &'static str,
    pub decode: Box<DecodeImage>,
    paths: Vec<PathBuf>,
    /// The upright size of the first image, and whether it is 16-bit grey.
    size: Size,
    is_deep: bool,
    passed: usize,
    kept: Picture,
    converter: FrameConverter,
    salvages: bool,
    /// The first damage that was passed over.
    damage: Option<String>,
}

impl ImageDecoder {
    pub fn open(paths: Vec<PathBuf>, request: &mut Request) -> Result<Self, OpenError> {
        let ((paths, hole), salvages) = (arrange(paths)?, request.options.sampling.salvage);
        let damage = hole.map(|hole| salvage(hole, salvages)).transpose()?;
        let about_first = |error| about_image(&paths[0], error);
        let bytes = read_bytes(&paths[0]).map_err(about_first)?;
        let ImageHeader { size, is_deep } = ImageHeader::of(&bytes).map_err(about_first)?;
        request.prepare(size, 1.0, size.area() * BYTES_PER_PIXEL)?;
        if !salvages {
            check_image(&bytes).map_err(about_first)?;
        }
        let kept = Picture::decode_unchecked(&bytes, true).map_err(about_first)?;
        let size = kept.size();
        let converter = request.prepare(size, 1.0, size.area() * BYTES_PER_PIXEL)?;
        let (name, decode) =
            ("images", Box::new(|_, bytes: &[u8]| Picture::decode_unchecked(bytes, true)));
        let mut decoder = Self {
            name,
            decode,
            paths,
            size,
            is_deep,
            passed: 0,
            kept,
            converter,
            salvages,
            damage,
        };
        decoder.converter.levels = request.levels(is_deep.then_some(16), |histogram| {
            for index in (0..decoder.paths.len()).take_while(|_| !request.cancel.is_cancelled()) {
                histogram.add(decoder.read(index)?.0.data_typed()?, size.width);
            }
            Ok(())
        })?;
        Ok(decoder)
    }

    fn read(&mut self, index: usize) -> Result<Picture> {
        let path = self.paths[index].clone();
        let about = |error| about_image(&path, error);
        let bytes = read_bytes(&path).map_err(about)?;
        let ImageHeader { size, is_deep } = ImageHeader::of(&bytes).map_err(about)?;
        let first = self.size;
        let other_size =
            |size| about_image(&path, format!("it measures {size}, and the first image {first}"));
        if size.area() != first.area() {
            return Err(other_size(size));
        }
        if is_deep != self.is_deep {
            return Err(about_image(&path, "only one of it and the first image is 16-bit grey"));
        }
        if let Err(damage) = check_image(&bytes).map_err(about) {
            self.damage.get_or_insert(salvage(damage.to_string(), self.salvages)?);
        }
        let picture = (self.decode)(index, &bytes).map_err(about)?;
        if picture.size() == first { Ok(picture) } else { Err(other_size(picture.size())) }
    }
}

impl Decoder for ImageDecoder {
    fn info(&self) -> VideoInfo {
        VideoInfo::new(self.name, &self.converter, self.paths.len(), DEFAULT_FPS)
    }

    fn advance(&mut self, _: &Cancel) -> Result<Option<Timestamp>> {
        self.passed += 1;
        Ok((self.passed <= self.paths.len()).then(Timestamp::default))
    }

    fn keep(&mut self) -> Result<()> {
        self.read(self.passed - 1).map(|picture| self.kept = picture)
    }

    fn convert(&mut self, wanted: Wanted) -> Result<Frames> {
        Ok(self.converter.frames(&self.kept.0, wanted)?)
    }

    fn damage(&self) -> Option<&str> {
        self.damage.as_deref()
    }
}
