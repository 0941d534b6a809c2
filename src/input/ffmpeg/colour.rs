//! The matrix and the range by which a picture's YUV becomes BGR.

use ffmpeg_next::color::{Range, Space};
use ffmpeg_next::ffi;
use ffmpeg_next::format::Pixel;
use ffmpeg_next::frame::Video;
use ffmpeg_next::software::scaling::Context;

#[derive(Clone, Copy, Debug, PartialEq)]
pub struct ColourCoding {
    /// The factors from V to red, from U to blue and green, and from V to green, times 2¹⁶.
    pub matrix: [i32; 4],
    /// Whether black and white are 0 and 255, instead of 16 and 235.
    pub is_full_range: bool,
}

impl ColourCoding {
    pub fn of(picture: &Video) -> Self {
        Self::new(picture.format(), picture.color_space(), picture.color_range())
    }

    /// What OpenCV assumes, whatever the picture's tags are.
    pub fn untagged(format: Pixel) -> Self {
        Self::new(format, Space::Unspecified, Range::Unspecified)
    }

    /// Without tags it is BT.601, in the full range only for JPEG's formats and for grey.
    fn new(format: Pixel, space: Space, range: Range) -> Self {
        let name = format.descriptor().map_or("", |descriptor| descriptor.name());
        let is_usually_full = ["gray", "ya"].iter().any(|start| name.starts_with(start));
        let is_full_range = name.starts_with("yuvj")
            || range == Range::JPEG
            || (range == Range::Unspecified && is_usually_full);
        // SAFETY: for any number, the library returns a static table of four factors.
        let matrix =
            unsafe { *ffi::sws_getCoefficients(ffi::AVColorSpace::from(space) as i32).cast() };
        Self { matrix, is_full_range }
    }

    /// The Y of black, and then the factors of Y, from V to red, from U to blue, from U to green and from
    /// V to green, times 2¹³, as libswscale rounds them for pictures of 8 bits.
    pub fn factors(self) -> [i16; 6] {
        let shorten = |factor: i32| ((factor + 4) >> 3) as i16;
        let (black, y_span, chroma) =
            if self.is_full_range { (0, 255, 224) } else { (16, 219, 255) };
        let [a, b, c, d] = self.matrix;
        let [a, b, c, d] = [a, b, -c, -d].map(|factor| shorten(factor * chroma / 255));
        [black, shorten((255 << 16) / y_span), a, b, c, d]
    }

    pub fn apply(self, scaler: &mut Context) {
        const NEUTRAL: i32 = 1 << 16;
        let (matrix, range) = (self.matrix.as_ptr(), self.is_full_range.into());
        // SAFETY: the scaler is ours, and the call copies the four factors.
        unsafe {
            ffi::sws_setColorspaceDetails(
                scaler.as_mut_ptr(),
                matrix,
                range,
                matrix,
                1,
                0,
                NEUTRAL,
                NEUTRAL,
            )
        };
    }
}
