//! From a codec's picture to frames.

use std::ffi::{c_int, c_void};
use std::sync::LazyLock;

use opencv::core::{CV_8UC3, Mat};

use super::Wanted;
use super::decoded::Decoded;
use super::demuxer::Handle;
use super::picture::{Converted, Converter, Orientation};
use super::vector::Grey;
use crate::flow::Size;

/// libswscale's context, with the pictures that it is for. Mirrors `struct scaler` in codec.c.
#[repr(C)]
#[derive(Default)]
struct Scaler {
    context: Option<Handle>,
    width: c_int,
    height: c_int,
    format: c_int,
}

unsafe extern "C" {
    fn sws_freeContext(context: Option<Handle>);
    fn denseflow_frame_bgr(
        frame: Handle,
        scaler: &mut Scaler,
        bgr: Handle,
        stride: &mut c_int,
    ) -> *mut c_void;
}

/// Whether [`Grey`] gives these libraries' bytes. Their rounding depends on how they were built.
static SHORTCUT_IS_EXACT: LazyLock<bool> =
    LazyLock::new(|| shortcut_is_exact(&noise(Size::new(66, 64))));

/// Hands decoded pictures to a [`Converter`], upright, in BGR or already grey.
pub struct Painter {
    orientation: Orientation,
    scaler: Scaler,
    bgr: Decoded,
    turned: [Mat; 2],
}

// SAFETY: the scaler belongs to this value alone, and FFmpeg ties none of it to a thread.
unsafe impl Send for Painter {}

impl Painter {
    pub fn new(orientation: Orientation) -> Self {
        let (scaler, bgr, turned) = Default::default();
        Self { orientation, scaler, bgr, turned }
    }

    /// Makes the `wanted` frames of a picture. Returns whether its format has a way to BGR.
    pub fn convert(
        &mut self,
        picture: &Decoded,
        converter: &mut Converter,
        wanted: Wanted,
        into: &mut Converted,
    ) -> opencv::Result<bool> {
        let size = picture.size();
        let is_plain = self.orientation == Orientation::default()
            && !wanted.colour
            && !converter.needs_colour(size);
        if is_plain
            && let Some(planes) = picture.planes()
            && let Some(grey) = Grey::new(size)
            && *SHORTCUT_IS_EXACT
        {
            let paint = |samples: &mut [u8]| {
                grey.apply(planes, samples);
                Ok(())
            };
            return converter.grey_by(size, &mut into.grey, paint).map(|()| true);
        }
        self.through_bgr(picture, converter, wanted, into)
    }

    fn through_bgr(
        &mut self,
        picture: &Decoded,
        converter: &mut Converter,
        wanted: Wanted,
        into: &mut Converted,
    ) -> opencv::Result<bool> {
        let mut stride = 0;
        // SAFETY: both frames live until their drops, and only this call changes the scaler.
        let bytes = unsafe {
            denseflow_frame_bgr(picture.handle(), &mut self.scaler, self.bgr.handle(), &mut stride)
        };
        if bytes.is_null() {
            return Ok(false);
        }
        let (width, height) = (picture.size().width as i32, picture.size().height as i32);
        // SAFETY: `bytes` holds a BGR picture of this size and stride until the next conversion,
        // and the view ends with this one.
        let bgr = unsafe {
            Mat::new_rows_cols_with_data_unsafe(height, width, CV_8UC3, bytes, stride as usize)
        }?;
        converter.convert(self.orientation.apply(&bgr, &mut self.turned)?, wanted, into)?;
        Ok(true)
    }
}

impl Drop for Painter {
    fn drop(&mut self) {
        // SAFETY: the context is none or this value's, and is not used again.
        unsafe { sws_freeContext(self.scaler.context) }
    }
}

fn noise(size: Size) -> Decoded {
    let mut bytes = vec![0; size.area() / 2 * 3];
    fastrand::Rng::with_seed(1).fill(&mut bytes);
    Decoded::from_planes(size, &bytes)
}

fn shortcut_is_exact(picture: &Decoded) -> bool {
    let size = picture.size();
    let (Some(grey), Some(planes)) = (Grey::new(size), picture.planes()) else {
        return false;
    };
    let (mut ours, mut theirs) = (vec![0; size.area()], Converted::default());
    grey.apply(planes, &mut ours);
    let (mut painter, mut converter) =
        (Painter::new(Orientation::default()), Converter::new(size, false));
    painter.through_bgr(picture, &mut converter, Wanted::PAIRS, &mut theirs).is_ok()
        && ours == theirs.grey
}

#[cfg(test)]
mod tests {
    use super::*;

    fn has_shortcut() -> bool {
        Grey::new(Size::new(64, 2)).is_some()
    }

    #[test]
    fn the_shortcut_is_exact_for_every_colour() {
        // A picture has one V, a U for each pair of rows, and every Y along each row.
        let size = Size::new(256, 512);
        let y = (0..size.area()).map(|index| index as u8);
        let mut bytes: Vec<_> =
            y.chain((0..size.area() / 4).map(|index| (index / 128) as u8)).collect();
        for v in 0..=255 {
            bytes.truncate(size.area() / 4 * 5);
            bytes.resize(size.area() / 2 * 3, v);
            assert_eq!(
                shortcut_is_exact(&Decoded::from_planes(size, &bytes)),
                has_shortcut(),
                "{v}"
            );
        }
    }

    #[test]
    fn the_shortcut_is_exact_at_every_width() {
        assert_eq!(*SHORTCUT_IS_EXACT, has_shortcut());
        for size in
            (32..200).step_by(2).flat_map(|width| [2, 6].map(|height| Size::new(width, height)))
        {
            assert_eq!(shortcut_is_exact(&noise(size)), has_shortcut(), "{size}");
        }
    }
}
