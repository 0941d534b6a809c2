//! A folder of images as a video, and single images.

use std::fs;
use std::io::Read;
use std::path::{Path, PathBuf};

use opencv::core::Mat;
use opencv::imgcodecs;
use opencv::prelude::*;

use super::frames::Source;
use super::names::is_frame;
use super::picture::{Converted, Converter, Picture, size_of_mat};
use super::sampling::within_limits;
use super::{InputError, Wanted, video};
use crate::flow::{Cancel, Frame, Size};
use crate::text::shown;

/// The frames in `folder`, with `2.jpg` before `10.jpg`.
pub fn frames_in(folder: &Path) -> Result<Vec<PathBuf>, InputError> {
    if !fs::metadata(folder)?.is_dir() {
        return Err(InputError::unusable("it is not a folder of images"));
    }
    let mut paths = Vec::new();
    for entry in fs::read_dir(folder)? {
        let entry = entry?;
        if is_frame(Path::new(&entry.file_name())) && !entry.file_type()?.is_dir() {
            paths.push(entry.path());
        }
    }
    if paths.is_empty() {
        return Err(InputError::unusable("it holds no JPEG, PNG or BMP images"));
    }
    paths.sort_by(|a, b| {
        alphanumeric_sort::compare_str(a.to_string_lossy(), b.to_string_lossy()).then(a.cmp(b))
    });
    Ok(paths)
}

/// An image as a grey frame.
pub fn read_grey(path: &Path) -> Result<Frame, InputError> {
    let picture = read_bgr(path)?;
    let size = size_of_mat(&picture);
    if !within_limits(size) {
        return Err(InputError::TooLarge(size));
    }
    let mut samples = Vec::new();
    Converter::new(size, false).grey(&picture, &mut samples)?;
    Ok(Frame::new(size, samples))
}

fn read_bgr(path: &Path) -> Result<Mat, InputError> {
    let mut bytes = Vec::new();
    video::open_regular(path)?.read_to_end(&mut bytes)?;
    decode_image(&bytes).map(|picture| picture.0)
}

/// The picture in the bytes of a JPEG, PNG or BMP file.
pub fn decode_image(bytes: &[u8]) -> Result<Picture, InputError> {
    video::silence();
    if bytes.starts_with(b"\xff\xd8") {
        return decode_jpeg(bytes).map(Picture);
    }
    // Unlike libpng, this decoder returns its errors instead of printing them.
    let image = image::load_from_memory(bytes).map_err(|error| match error {
        image::ImageError::Unsupported(_) => "it is not a JPEG, PNG or BMP image".into(),
        other => format!("it is damaged or too large ({other})"),
    });
    let rgb = image.map_err(InputError::Unusable)?.into_rgb8();
    let size = Size::new(rgb.width() as usize, rgb.height() as usize);
    Ok(Picture::from_rgb(size, &rgb)?)
}

fn decode_jpeg(bytes: &[u8]) -> Result<Mat, InputError> {
    // libjpeg fills in what is missing, so look for the end marker behind the last scan's start.
    let last = |marker: &[u8]| bytes.windows(2).rposition(|pair| pair == marker);
    if last(b"\xff\xd9") <= last(b"\xff\xda") {
        return Err(InputError::unusable("it is a JPEG that was cut short"));
    }
    let picture = imgcodecs::imdecode(&Mat::from_slice(bytes)?, imgcodecs::IMREAD_COLOR)?;
    if picture.empty() { Err(InputError::unusable("it is a damaged JPEG")) } else { Ok(picture) }
}

pub struct ImageFolder {
    paths: Vec<PathBuf>,
    size: Size,
    passed: usize,
    kept: Mat,
}

impl ImageFolder {
    pub fn open(folder: &Path) -> Result<Self, InputError> {
        let paths = frames_in(folder)?;
        let first = read_bgr(&paths[0]).map_err(|error| about(&paths[0], error))?;
        Ok(Self { size: size_of_mat(&first), paths, passed: 0, kept: first })
    }
}

/// Names the image that makes its folder fail.
pub fn about(image: &Path, problem: impl std::fmt::Display) -> InputError {
    InputError::Unusable(format!("{}: {problem}", shown(image.file_name().unwrap_or_default())))
}

impl Source for ImageFolder {
    fn size(&self) -> Size {
        self.size
    }

    fn expected_frames(&self) -> usize {
        self.paths.len()
    }

    fn memory(&self) -> usize {
        self.size.area() * 13
    }

    fn advance(&mut self, _cancel: &Cancel) -> bool {
        self.passed += 1;
        self.passed <= self.paths.len()
    }

    fn keep(&mut self) -> Result<(), InputError> {
        let path = &self.paths[self.passed - 1];
        self.kept = read_bgr(path).map_err(|error| about(path, error))?;
        let (size, first) = (size_of_mat(&self.kept), self.size);
        if size != first {
            return Err(about(path, format!("it measures {size}, and the first image {first}")));
        }
        Ok(())
    }

    fn convert(
        &mut self,
        converter: &mut Converter,
        wanted: Wanted,
    ) -> Result<Converted, InputError> {
        let mut frames = Converted::default();
        converter.convert(&self.kept, wanted, &mut frames)?;
        Ok(frames)
    }
}
