//! What the bindings lack for a picture as its codec gives it.

use ffmpeg_next::ffi;
use ffmpeg_next::format::Pixel;
use ffmpeg_next::frame::Video;
use xxhash_rust::xxh3::xxh3_64;

use crate::flow::Size;
use crate::input::avx2::Planes;
use crate::input::{InputError, Result};

pub fn size(picture: &Video) -> Size {
    Size::new(picture.width() as usize, picture.height() as usize)
}

pub fn is_damaged(picture: &Video) -> bool {
    picture.is_corrupt() || picture.has_decode_errors()
}

/// The planes of a picture in yuv420p. The rows of a raw picture may be stored from the bottom up,
/// and such a picture is left to libswscale.
pub fn yuv420_planes(picture: &Video) -> Option<Planes<'_>> {
    let is_top_down = |plane| picture.stride(plane) as isize > 0;
    let is_plain = picture.format() == Pixel::YUV420P && (0..3).all(is_top_down);
    is_plain.then(|| [0, 1, 2].map(|plane| (picture.data(plane), picture.stride(plane))))
}

/// Gives `picture` planes for this format and size, unless it has them.
pub fn allocate(picture: &mut Video, format: Pixel, wanted: Size) -> Result<()> {
    if (picture.format(), size(picture)) != (format, wanted) {
        *picture = Video::new(format, wanted.width as u32, wanted.height as u32);
    }
    // SAFETY: this only looks whether the first plane is there.
    match unsafe { picture.is_empty() } {
        true => Err(InputError::Unusable(format!("there is no memory for a frame of {wanted}"))),
        false => Ok(()),
    }
}

/// Copies the samples. Taking a reference instead would change which of its buffers the codec takes
/// next, and what was in that buffer shows where a picture is damaged.
pub fn copy(from: &Video, to: &mut Video) -> Result<()> {
    allocate(to, from.format(), size(from))?;
    // SAFETY: both pictures have planes of one format and size, and those of `to` are its own.
    unsafe { ffi::av_frame_copy(to.as_mut_ptr(), from.as_ptr()) };
    Ok(())
}

/// A hash of all samples, without the padding of the rows. `packed` is working space.
pub fn hash(picture: &Video, packed: &mut Vec<u8>) -> Option<u64> {
    let (format, width, height) =
        (picture.format().into(), picture.width() as i32, picture.height() as i32);
    // SAFETY: the picture has planes of this format and size, and `packed` has room for `length`.
    let written = unsafe {
        let (frame, length) =
            (&*picture.as_ptr(), ffi::av_image_get_buffer_size(format, width, height, 1));
        packed.resize(length.try_into().ok()?, 0);
        let (to, planes, strides) =
            (packed.as_mut_ptr(), frame.data.as_ptr().cast(), frame.linesize.as_ptr());
        ffi::av_image_copy_to_buffer(to, length, planes, strides, format, width, height, 1)
    };
    (written >= 0).then(|| xxh3_64(packed))
}
