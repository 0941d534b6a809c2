//! The images of a numbered pattern through `VideoCapture`.

use std::fs::{self, File};
use std::os::fd::AsRawFd;
use std::path::PathBuf;

use opencv::core::{CV_8U, CV_16U, Mat};
use opencv::imgproc;
use opencv::prelude::*;
use opencv::videoio::{self, VideoCapture};

use crate::error::InputError;
use crate::flow::{Cancel, Size};
use crate::input::convert::{FrameConverter, Frames, Wanted};
use crate::input::decoder::{DEFAULT_FPS, Decoder, OpenError, Request, Timestamp, VideoInfo};
use crate::input::find::{Pattern, about_image};
use crate::input::images::{BYTES_PER_PIXEL, FolderDecoder, check_size, read_picture};
use crate::picture::{Picture, refuse_cut_jpeg};

pub struct PatternCapture {
    capture: VideoCapture,
    /// OpenCV finds the images through this descriptor, since the folder's path may hold a `%` too.
    _folder: File,
    paths: Vec<PathBuf>,
    /// The size of the first image.
    size: Size,
    passed: usize,
    kept: Picture,
    converter: FrameConverter,
}

impl PatternCapture {
    pub fn open(pattern: &Pattern, request: &mut Request) -> Result<Box<dyn Decoder>, OpenError> {
        let (first_number, paths) = pattern.files()?;
        // OpenCV counts a pattern from 0 or 1, and otherwise from the first digits in a name. So it
        // cannot read `cam2_%d.png` from 98 on.
        if first_number > 1 && pattern.prefix.contains(|c: char| c.is_ascii_digit()) {
            return Ok(Box::new(FolderDecoder::open(paths, request)?));
        }
        let kept = read_picture(&paths[0]).map_err(|error| about_image(&paths[0], error))?;
        let size = kept.size();
        let converter = request.prepare(size, size.area() * BYTES_PER_PIXEL)?;
        let folder = File::open(&pattern.folder).map_err(InputError::from)?;
        let Pattern { prefix, digits, suffix, .. } = pattern;
        let name = match first_number {
            0 | 1 => format!("{prefix}%0{digits}d{suffix}"),
            _ => pattern.name_of(first_number),
        };
        let name = format!("/dev/fd/{}/{name}", folder.as_raw_fd());
        let capture = super::open(&name, videoio::CAP_IMAGES, &[])?;
        Ok(Box::new(Self { capture, _folder: folder, paths, size, passed: 0, kept, converter }))
    }

    /// The current image, as it would be read from a folder of images.
    fn retrieve(&mut self) -> Result<Picture, InputError> {
        let bytes = fs::read(&self.paths[self.passed - 1])?;
        refuse_cut_jpeg(&bytes)?;
        // `VideoCapture` ignores the orientation tag, which is a part of the Exif data.
        if memchr::memmem::find(&bytes, b"Exif\0\0").is_some() {
            return Picture::decode(&bytes);
        }
        let (mut stored, mut eight_bits, mut bgr) = <(Mat, Mat, Mat)>::default();
        self.capture.retrieve_def(&mut stored)?;
        let scale = if stored.depth() == CV_16U { 1.0 / 257.0 } else { 1.0 };
        stored.convert_to(&mut eight_bits, CV_8U, scale, 0.0)?;
        match stored.channels() {
            3 => bgr = eight_bits,
            4 => imgproc::cvt_color_def(&eight_bits, &mut bgr, imgproc::COLOR_BGRA2BGR)?,
            _ => imgproc::cvt_color_def(&eight_bits, &mut bgr, imgproc::COLOR_GRAY2BGR)?,
        }
        Ok(Picture(bgr))
    }
}

impl Decoder for PatternCapture {
    fn info(&self) -> VideoInfo {
        let (size, expected_frames) = (self.converter.size(), self.paths.len());
        VideoInfo { decoder: super::NAME, size, expected_frames, frame_seconds: 1.0 / DEFAULT_FPS }
    }

    fn advance(&mut self, _: &Cancel) -> Result<Option<Timestamp>, InputError> {
        let Some(path) = self.paths.get(self.passed) else {
            return Ok(None);
        };
        self.passed += 1;
        if self.capture.grab()? {
            return Ok(Some(None));
        }
        let cause = read_picture(path).err().map(|error| error.to_string());
        Err(about_image(path, cause.as_deref().unwrap_or("OpenCV cannot read it")))
    }

    fn keep(&mut self) -> Result<(), InputError> {
        let picture = self.retrieve().and_then(|kept| check_size(&kept, self.size).map(|()| kept));
        self.kept = picture.map_err(|error| about_image(&self.paths[self.passed - 1], error))?;
        Ok(())
    }

    fn convert(&mut self, wanted: Wanted) -> Result<Frames, InputError> {
        Ok(self.converter.frames(&self.kept.0, wanted)?)
    }
}
