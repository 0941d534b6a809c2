//! A series of image files as a video, and single images.

use std::io::Read;
use std::path::{Path, PathBuf};

use super::convert::{FrameConverter, Frames, Wanted};
use super::decoder::{DEFAULT_FPS, Decoder, OpenError, Request, Timestamp, VideoInfo};
use super::find::{about_image, open_regular};
use crate::flow::{Cancel, Frame, Size};
use crate::input::Result;
use crate::limits::checked;
use crate::picture::Picture;

/// An estimate of what decoding an image holds, for each of its pixels.
const BYTES_PER_PIXEL: usize = 13;

/// An image as a grey frame.
pub fn read_grey(path: &Path) -> Result<Frame> {
    let picture = read_picture(path)?;
    let size = checked(picture.size())?;
    Ok(Frame::new(size, FrameConverter::new(size, false).frames(&picture.0, Wanted::GREY)?.grey))
}

pub fn read_bytes(path: &Path) -> Result<Vec<u8>> {
    let mut bytes = Vec::new();
    Ok(open_regular(path)?.read_to_end(&mut bytes).map(|_| bytes)?)
}

fn read_picture(path: &Path) -> Result<Picture> {
    Picture::decode(&read_bytes(path)?)
}

/// Reads the image that has this index and this path.
type ReadImage = dyn FnMut(usize, &Path) -> Result<Picture> + Send;

pub struct ImageDecoder {
    pub name: &'static str,
    pub read: Box<ReadImage>,
    paths: Vec<PathBuf>,
    /// The size of the first image.
    size: Size,
    passed: usize,
    kept: Picture,
    converter: FrameConverter,
}

impl ImageDecoder {
    pub fn open(paths: Vec<PathBuf>, request: &mut Request) -> Result<Self, OpenError> {
        let first = read_picture(&paths[0]).map_err(|error| about_image(&paths[0], error))?;
        let size = first.size();
        let converter = request.prepare(size, size.area() * BYTES_PER_PIXEL)?;
        let read = Box::new(|_, path: &Path| read_picture(path));
        Ok(Self { name: "images", read, paths, size, passed: 0, kept: first, converter })
    }
}

impl Decoder for ImageDecoder {
    fn info(&self) -> VideoInfo {
        let (size, expected_frames) = (self.converter.size(), self.paths.len());
        VideoInfo { decoder: self.name, size, expected_frames, frame_seconds: 1.0 / DEFAULT_FPS }
    }

    fn advance(&mut self, _: &Cancel) -> Result<Option<Timestamp>> {
        self.passed += 1;
        Ok((self.passed <= self.paths.len()).then_some(None))
    }

    fn keep(&mut self) -> Result<()> {
        let (index, path) = (self.passed - 1, &self.paths[self.passed - 1]);
        self.kept = (self.read)(index, path).map_err(|error| about_image(path, error))?;
        let (size, first) = (self.kept.size(), self.size);
        let problem =
            || about_image(path, format!("it measures {size}, and the first image {first}"));
        if size == first { Ok(()) } else { Err(problem()) }
    }

    fn convert(&mut self, wanted: Wanted) -> Result<Frames> {
        Ok(self.converter.frames(&self.kept.0, wanted)?)
    }
}
