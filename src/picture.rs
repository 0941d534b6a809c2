//! Colour pictures, and image files as pictures.

use std::sync::Once;

use opencv::boxed_ref::BoxedRef;
use opencv::core::{self, LogLevel, Mat, Vec3b};
use opencv::prelude::*;
use opencv::{imgcodecs, imgproc};

use crate::error::InputError;
use crate::flow::{Plane, Size};

const JPEG_START: &[u8] = b"\xff\xd8";

/// Keeps OpenCV's log off the terminal, since every failure gets a message of ours.
pub fn silence_opencv() {
    static ONCE: Once = Once::new();
    ONCE.call_once(|| drop(core::set_log_level(LogLevel::LOG_LEVEL_SILENT)));
}

/// A colour frame, with blue, green and red in each pixel.
#[derive(Default)]
pub struct Picture(pub Mat);

impl Picture {
    /// The picture in the bytes of a JPEG, PNG or BMP file.
    pub fn decode(bytes: &[u8]) -> Result<Self, InputError> {
        silence_opencv();
        refuse_cut_jpeg(bytes)?;
        if bytes.starts_with(JPEG_START) {
            let bgr = imgcodecs::imdecode(&Mat::from_slice(bytes)?, imgcodecs::IMREAD_COLOR)?;
            let bgr = (!bgr.empty()).then_some(bgr);
            return bgr.map(Self).ok_or_else(|| InputError::unusable("it is a damaged JPEG"));
        }
        // Unlike libpng, this decoder returns its errors instead of printing them.
        let image = image::load_from_memory(bytes).map_err(|error| match error {
            image::ImageError::Unsupported(_) => "it is not a JPEG, PNG or BMP image".into(),
            other => format!("it is damaged or too large ({other})"),
        });
        let rgb = image.map_err(InputError::Unusable)?.into_rgb8();
        let (rows, columns) = (rgb.height() as i32, rgb.width() as i32);
        let (rgb, mut bgr) =
            (Mat::new_rows_cols_with_bytes::<Vec3b>(rows, columns, &rgb)?, Mat::default());
        imgproc::cvt_color_def(&rgb, &mut bgr, imgproc::COLOR_RGB2BGR)?;
        Ok(Self(bgr))
    }

    pub fn size(&self) -> Size {
        size_of_mat(&self.0)
    }

    /// Each pixel's red, green and blue bytes.
    pub fn to_rgb(&self) -> opencv::Result<Vec<u8>> {
        let mut rgb = Mat::default();
        imgproc::cvt_color_def(&self.0, &mut rgb, imgproc::COLOR_BGR2RGB)?;
        Ok(rgb.data_bytes()?.to_vec())
    }
}

/// libjpeg fills in what is missing, so this looks for the end marker behind the last scan's start.
pub fn refuse_cut_jpeg(bytes: &[u8]) -> Result<(), InputError> {
    let last = |marker: &[u8]| bytes.windows(2).rposition(|pair| pair == marker);
    match !bytes.starts_with(JPEG_START) || last(b"\xff\xd9") > last(b"\xff\xda") {
        true => Ok(()),
        false => Err(InputError::unusable("it is a JPEG that was cut short")),
    }
}

/// OpenCV's view of a grey plane, without a copy.
pub fn mat_of(plane: &Plane<u8>) -> opencv::Result<BoxedRef<'_, Mat>> {
    let Size { width, height } = plane.size();
    Mat::new_rows_cols_with_data(height as i32, width as i32, plane.samples())
}

pub fn size_of_mat(mat: &Mat) -> Size {
    Size::new(mat.cols() as usize, mat.rows() as usize)
}
