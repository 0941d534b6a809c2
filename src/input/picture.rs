//! From a decoded picture to an upright grey or colour frame of the wanted size.

use opencv::boxed_ref::{BoxedRef, BoxedRefMut};
use opencv::core::{self, Mat, ToInputArray, ToOutputArray, Vec3b};
use opencv::imgproc;
use opencv::prelude::*;

use super::Wanted;
use super::vector::Resizer;
use crate::flow::{Plane, Size};

/// A colour frame, with blue, green and red in each pixel.
pub struct Picture(pub(super) Mat);

impl Picture {
    /// The picture of `size` with these red, green and blue bytes.
    pub fn from_rgb(size: Size, rgb: &[u8]) -> opencv::Result<Self> {
        let rgb = Mat::new_rows_cols_with_bytes::<Vec3b>(rows(size), columns(size), rgb)?;
        let mut bgr = Mat::default();
        imgproc::cvt_color_def(&rgb, &mut bgr, imgproc::COLOR_RGB2BGR)?;
        Ok(Self(bgr))
    }

    pub fn mat(&self) -> &Mat {
        &self.0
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

/// OpenCV's view of a grey plane, without a copy.
pub fn mat_of(plane: &Plane<u8>) -> opencv::Result<BoxedRef<'_, Mat>> {
    Mat::new_rows_cols_with_data(rows(plane.size()), columns(plane.size()), plane.samples())
}

pub fn size_of_mat(mat: &Mat) -> Size {
    Size::new(mat.cols() as usize, mat.rows() as usize)
}

fn rows(size: Size) -> i32 {
    size.height as i32
}

fn columns(size: Size) -> i32 {
    size.width as i32
}

/// How a stored picture is turned and mirrored to be shown: transposed first, then flipped.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Orientation {
    pub transpose: bool,
    pub flip_x: bool,
    pub flip_y: bool,
}

impl Orientation {
    /// The nearest orientation to a display matrix, which shows (x, y) at (a·x + c·y, b·x + d·y).
    pub fn of_matrix([a, b, c, d]: [i32; 4]) -> Self {
        let transpose = b.unsigned_abs() > a.unsigned_abs();
        let (x, y) = if transpose { (c, b) } else { (a, d) };
        Self { transpose, flip_x: x < 0, flip_y: y < 0 }
    }

    pub fn shown_size(self, stored: Size) -> Size {
        if self.transpose { Size::new(stored.height, stored.width) } else { stored }
    }

    /// The upright `picture`, with `spare` as working space.
    pub fn apply<'a>(self, picture: &'a Mat, spare: &'a mut [Mat; 2]) -> opencv::Result<&'a Mat> {
        let [transposed, flipped] = spare;
        let picture = match self.transpose {
            true => core::transpose(picture, transposed).map(|()| &*transposed)?,
            false => picture,
        };
        let code = match (self.flip_x, self.flip_y) {
            (false, false) => return Ok(picture),
            (false, true) => 0,
            (true, false) => 1,
            (true, true) => -1,
        };
        core::flip(picture, flipped, code).map(|()| &*flipped)
    }
}

/// The frames that were wanted of one picture. Converting into it again reuses their memory.
#[derive(Default)]
pub struct Converted {
    pub grey: Vec<u8>,
    pub colour: Option<Picture>,
}

impl Converted {
    /// A copy of the `wanted` frames.
    pub fn copy(&self, wanted: Wanted) -> opencv::Result<Self> {
        let colour = self.colour.as_ref().filter(|_| wanted.colour);
        Ok(Self {
            grey: if wanted.pairs { self.grey.clone() } else { Vec::new() },
            colour: colour.map(|picture| picture.0.try_clone().map(Picture)).transpose()?,
        })
    }
}

/// Makes frames of one size from upright BGR pictures.
pub struct Converter {
    size: Size,
    colour_first: bool,
    between: Mat,
    /// The grey picture before it is resized.
    unsized_grey: Vec<u8>,
    /// For the latest picture's size.
    resizer: Option<(Size, Option<Resizer>)>,
}

impl Converter {
    pub fn new(size: Size, colour_first: bool) -> Self {
        Self {
            size,
            colour_first,
            between: Mat::default(),
            unsized_grey: Vec::new(),
            resizer: None,
        }
    }

    /// Another that makes the same frames.
    pub fn twin(&self) -> Self {
        Self::new(self.size, self.colour_first)
    }

    pub fn size(&self) -> Size {
        self.size
    }

    pub fn convert(
        &mut self,
        picture: &Mat,
        wanted: Wanted,
        into: &mut Converted,
    ) -> opencv::Result<()> {
        if wanted.pairs {
            self.grey(picture, &mut into.grey)?;
        }
        if wanted.colour {
            let colour = into.colour.get_or_insert_with(|| Picture(Mat::default()));
            resize(picture, &mut colour.0, self.size)?;
        }
        Ok(())
    }

    pub fn grey(&mut self, picture: &Mat, samples: &mut Vec<u8>) -> opencv::Result<()> {
        let from = size_of_mat(picture);
        if !self.needs_colour(from) {
            return self.grey_by(from, samples, |grey| to_grey(picture, &mut view(from, grey)?));
        }
        resize(picture, &mut self.between, self.size)?;
        samples.resize(self.size.area(), 0);
        to_grey(&self.between, &mut view(self.size, samples)?)
    }

    /// Whether a picture of this size is resized before it turns grey.
    pub fn needs_colour(&self, from: Size) -> bool {
        self.colour_first && from != self.size
    }

    /// The grey frame of the picture of size `from` that `paint` writes.
    pub fn grey_by(
        &mut self,
        from: Size,
        samples: &mut Vec<u8>,
        paint: impl FnOnce(&mut [u8]) -> opencv::Result<()>,
    ) -> opencv::Result<()> {
        let (to, grey) = (self.size, &mut self.unsized_grey);
        samples.resize(to.area(), 0);
        if from == to {
            return paint(samples);
        }
        grey.resize(from.area(), 0);
        paint(grey)?;
        self.resizer.take_if(|(size, _)| *size != from);
        match &mut self.resizer.get_or_insert_with(|| (from, Resizer::new(from, to))).1 {
            Some(resizer) => resizer.apply(grey, samples),
            None => resize(&view(from, grey)?, &mut view(to, samples)?, to)?,
        }
        Ok(())
    }
}

/// OpenCV writes into a matrix that has the right shape instead of replacing it.
fn view(size: Size, samples: &mut [u8]) -> opencv::Result<BoxedRefMut<'_, Mat>> {
    Mat::new_rows_cols_with_data_mut(rows(size), columns(size), samples)
}

fn to_grey(from: &impl ToInputArray, to: &mut impl ToOutputArray) -> opencv::Result<()> {
    imgproc::cvt_color_def(from, to, imgproc::COLOR_BGR2GRAY)
}

pub fn resize(
    from: &impl ToInputArray,
    to: &mut impl ToOutputArray,
    size: Size,
) -> opencv::Result<()> {
    let size = core::Size::new(columns(size), rows(size));
    imgproc::resize(from, to, size, 0.0, 0.0, imgproc::INTER_LINEAR)
}
