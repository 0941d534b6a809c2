//! Colour pictures, and image files as pictures.

mod jpeg;

use std::io::Cursor;
use std::sync::Once;

use image::{ColorType, DynamicImage, ImageDecoder, ImageError, ImageReader};
use opencv::boxed_ref::BoxedRef;
use opencv::core::{self, LogLevel, Mat, Vec3b};
use opencv::prelude::*;
use opencv::{imgcodecs, imgproc};

use self::jpeg::JpegFault;
use crate::error::InputError;
use crate::flow::{Plane, Size};

const JPEG_START: &[u8] = b"\xff\xd8";

/// Keeps OpenCV's log off the terminal, since every failure gets a message of ours.
pub fn silence_opencv() {
    static ONCE: Once = Once::new();
    ONCE.call_once(|| drop(core::set_log_level(LogLevel::LOG_LEVEL_SILENT)));
}

/// An image with blue, green and red in each pixel, or where that is asked for, 16-bit grey.
#[derive(Default)]
pub struct Picture(pub Mat);

impl Picture {
    /// The upright picture in the bytes of a sound JPEG, PNG or BMP file, in BGR.
    pub fn decode(bytes: &[u8]) -> Result<Self, InputError> {
        crate::limits::checked(ImageHeader::of(bytes)?.size)?;
        check_image(bytes)?;
        Self::decode_unchecked(bytes, false)
    }

    /// The same with whatever a damaged JPEG gives. With `keeps_depth`, 16-bit grey stays so.
    pub fn decode_unchecked(bytes: &[u8], keeps_depth: bool) -> Result<Self, InputError> {
        silence_opencv();
        if bytes.starts_with(JPEG_START) {
            let bgr = imgcodecs::imdecode(&Mat::from_slice(bytes)?, imgcodecs::IMREAD_COLOR)?;
            return if bgr.empty() { Err(JpegFault::Damaged.into()) } else { Ok(Self(bgr)) };
        }
        // Unlike libpng, this decoder returns its errors instead of printing them.
        let mut decoder = open_image(bytes)?;
        let (orientation, is_deep) = (decoder.orientation()?, is_deep_grey(decoder.color_type()));
        let mut image = DynamicImage::from_decoder(decoder)?;
        image.apply_orientation(orientation);
        let (rows, columns) = (image.height() as i32, image.width() as i32);
        if is_deep && keeps_depth {
            return Ok(Self(
                Mat::new_rows_cols_with_data(rows, columns, &image.into_luma16())?.try_clone()?,
            ));
        }
        let (rgb, mut bgr) = (image.into_rgb8(), Mat::default());
        let rgb = Mat::new_rows_cols_with_bytes::<Vec3b>(rows, columns, &rgb)?;
        imgproc::cvt_color_def(&rgb, &mut bgr, imgproc::COLOR_RGB2BGR)?;
        Ok(Self(bgr))
    }

    /// A copy of rows without padding.
    pub fn from_bgr(Size { width, height }: Size, bytes: &[u8]) -> opencv::Result<Self> {
        let view = Mat::new_rows_cols_with_bytes::<Vec3b>(height as i32, width as i32, bytes)?;
        view.try_clone().map(Self)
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

/// What an image file says of itself before any of it is decoded.
pub struct ImageHeader {
    /// The size before the image is turned upright.
    pub size: Size,
    /// Whether it is grey with 16 bits.
    pub is_deep: bool,
}

impl ImageHeader {
    pub fn of(bytes: &[u8]) -> Result<Self, InputError> {
        if bytes.starts_with(JPEG_START) {
            return Ok(Self { size: jpeg::size(bytes)?, is_deep: false });
        }
        let decoder = open_image(bytes)?;
        let (width, height) = decoder.dimensions();
        let size = Size::new(width as usize, height as usize);
        Ok(Self { size, is_deep: is_deep_grey(decoder.color_type()) })
    }
}

/// Fails for damage that decoding would hide. Only JPEG's decoder hides any.
pub fn check_image(bytes: &[u8]) -> Result<(), InputError> {
    if bytes.starts_with(JPEG_START) { Ok(jpeg::check(bytes)?) } else { Ok(()) }
}

fn open_image(bytes: &[u8]) -> Result<impl ImageDecoder, InputError> {
    Ok(ImageReader::new(Cursor::new(bytes)).with_guessed_format()?.into_decoder()?)
}

fn is_deep_grey(colour: ColorType) -> bool {
    matches!(colour, ColorType::L16 | ColorType::La16)
}

#[doc(hidden)]
impl From<ImageError> for InputError {
    fn from(error: ImageError) -> Self {
        match error {
            ImageError::Unsupported(_) => Self::unusable("it is not a JPEG, PNG or BMP image"),
            other => Self::Unusable(format!("it is damaged or too large ({other})")),
        }
    }
}

#[doc(hidden)]
impl From<JpegFault> for InputError {
    fn from(fault: JpegFault) -> Self {
        Self::unusable(match fault {
            JpegFault::CutShort => "it is a JPEG that was cut short",
            JpegFault::Damaged => "it is a damaged JPEG",
        })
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
