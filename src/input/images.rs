//! A folder of images as a video, and single images.

use std::io::Read;
use std::path::{Path, PathBuf};

use super::convert::{FrameConverter, Frames, Wanted};
use super::decoder::{DEFAULT_FPS, Decoder, OpenError, Request, Timestamp, VideoInfo};
use super::find::{about_image, open_regular};
use crate::error::InputError;
use crate::flow::{Cancel, Frame, Size};
use crate::limits::within_limits;
use crate::picture::Picture;

/// An estimate of what decoding an image holds, for each of its pixels.
pub const BYTES_PER_PIXEL: usize = 13;

/// An image as a grey frame.
pub fn read_grey(path: &Path) -> Result<Frame, InputError> {
    let picture = read_picture(path)?;
    let size = picture.size();
    if !within_limits(size) {
        return Err(InputError::TooLarge(size));
    }
    Ok(Frame::new(size, FrameConverter::new(size, false).frames(&picture.0, Wanted::GREY)?.grey))
}

pub fn read_picture(path: &Path) -> Result<Picture, InputError> {
    let mut bytes = Vec::new();
    open_regular(path)?.read_to_end(&mut bytes)?;
    Picture::decode(&bytes)
}

/// Refuses an image whose size is not that of the `first` one.
pub fn check_size(picture: &Picture, first: Size) -> Result<(), InputError> {
    match picture.size() {
        size if size == first => Ok(()),
        size => {
            Err(InputError::Unusable(format!("it measures {size}, and the first image {first}")))
        }
    }
}

/// Reads the images of a folder, one after the other.
pub struct FolderDecoder {
    paths: Vec<PathBuf>,
    /// The size of the first image.
    size: Size,
    passed: usize,
    kept: Picture,
    converter: FrameConverter,
}

impl FolderDecoder {
    pub fn open(paths: Vec<PathBuf>, request: &mut Request) -> Result<Self, OpenError> {
        let first = read_picture(&paths[0]).map_err(|error| about_image(&paths[0], error))?;
        let size = first.size();
        let converter = request.prepare(size, size.area() * BYTES_PER_PIXEL)?;
        Ok(Self { paths, size, passed: 0, kept: first, converter })
    }
}

impl Decoder for FolderDecoder {
    fn info(&self) -> VideoInfo {
        let (size, expected_frames) = (self.converter.size(), self.paths.len());
        VideoInfo { decoder: "images", size, expected_frames, frame_seconds: 1.0 / DEFAULT_FPS }
    }

    fn advance(&mut self, _: &Cancel) -> Result<Option<Timestamp>, InputError> {
        self.passed += 1;
        Ok((self.passed <= self.paths.len()).then_some(None))
    }

    fn keep(&mut self) -> Result<(), InputError> {
        let path = &self.paths[self.passed - 1];
        self.kept = read_picture(path).map_err(|error| about_image(path, error))?;
        check_size(&self.kept, self.size).map_err(|error| about_image(path, error))
    }

    fn convert(&mut self, wanted: Wanted) -> Result<Frames, InputError> {
        Ok(self.converter.frames(&self.kept.0, wanted)?)
    }
}
