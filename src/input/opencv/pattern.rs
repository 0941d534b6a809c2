//! The images of a numbered pattern through `VideoCapture`.

use std::fs::{self, File};
use std::os::fd::AsRawFd;
use std::path::Path;

use opencv::core::{CV_8U, CV_16U, Mat};
use opencv::imgproc;
use opencv::prelude::*;
use opencv::videoio::{self, CAP_PROP_POS_FRAMES, VideoCapture};

use crate::input::decoder::{OpenError, Request};
use crate::input::find::Pattern;
use crate::input::images::ImageDecoder;
use crate::input::{InputError, Result};
use crate::picture::{Picture, refuse_cut_jpeg};

pub fn open(pattern: &Pattern, request: &mut Request) -> Result<ImageDecoder, OpenError> {
    let ((first, paths), Pattern { folder, prefix, digits, suffix }) = (pattern.files()?, pattern);
    let mut decoder = ImageDecoder::open(paths, request)?;
    // OpenCV counts a pattern from 0 or 1, and otherwise on from the first digits in a file's name.
    // So it cannot read `cam2_%d.png` from 98 on, which is read like a folder instead.
    let name = match first {
        0 | 1 => format!("{prefix}%0{digits}d{suffix}"),
        _ if prefix.contains(|c: char| c.is_ascii_digit()) => return Ok(decoder),
        _ => pattern.name_of(first),
    };
    // OpenCV finds the folder by its descriptor, since its path may hold a `%` too.
    let folder = File::open(folder).map_err(InputError::from)?;
    let name = format!("/dev/fd/{}/{name}", folder.as_raw_fd());
    let mut open = (super::open(&name, videoio::CAP_IMAGES, &[])?, folder);
    decoder.name = super::NAME;
    decoder.read = Box::new(move |index, path| {
        let (capture, _folder) = &mut open;
        read(capture, index, path)
    });
    Ok(decoder)
}

/// Image number `index`, which lies at `path`, as it would be read from a folder of images.
fn read(capture: &mut VideoCapture, index: usize, path: &Path) -> Result<Picture> {
    let bytes = fs::read(path)?;
    refuse_cut_jpeg(&bytes)?;
    // `VideoCapture` ignores the orientation tag, which is a part of the Exif data.
    if memchr::memmem::find(&bytes, b"Exif\0\0").is_some() {
        return Picture::decode(&bytes);
    }
    let (mut stored, mut eight_bits, mut bgr) = <(Mat, Mat, Mat)>::default();
    // The position stops short of a file that is no image.
    capture.set(CAP_PROP_POS_FRAMES, index as f64)?;
    if capture.get(CAP_PROP_POS_FRAMES)? != index as f64 || !capture.read(&mut stored)? {
        Picture::decode(&bytes)?;
        return Err(InputError::unusable("OpenCV cannot read it, or an image before it"));
    }
    let scale = if stored.depth() == CV_16U { 1.0 / 257.0 } else { 1.0 };
    stored.convert_to(&mut eight_bits, CV_8U, scale, 0.0)?;
    match stored.channels() {
        3 => bgr = eight_bits,
        4 => imgproc::cvt_color_def(&eight_bits, &mut bgr, imgproc::COLOR_BGRA2BGR)?,
        _ => imgproc::cvt_color_def(&eight_bits, &mut bgr, imgproc::COLOR_GRAY2BGR)?,
    }
    Ok(Picture(bgr))
}
