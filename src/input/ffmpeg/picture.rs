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
    let is_plain =
        matches!(picture.format(), Pixel::YUV420P | Pixel::YUVJ420P) && (0..3).all(is_top_down);
    is_plain.then(|| [0, 1, 2].map(|plane| (picture.data(plane), picture.stride(plane))))
}

/// The bits of each sample, if the format is grey with more than 8.
pub fn deep_grey_bits(format: Pixel) -> Option<u32> {
    let name = format.descriptor()?.name().trim_end_matches(['l', 'b', 'e']);
    name.strip_prefix("gray")
        .or(name.strip_prefix("ya"))?
        .parse()
        .ok()
        .filter(|bits| (9..=16).contains(bits))
}

/// The samples of such a picture, row after row.
pub fn deep_grey_samples(picture: &Video) -> Vec<u16> {
    let Size { width, height } = size(picture);
    let mut samples = vec![0; width * height];
    for (y, row) in samples.chunks_exact_mut(width).enumerate() {
        // SAFETY: the picture has this row, in this format, and `row` has room for it.
        unsafe {
            let (frame, format) =
                (&*picture.as_ptr(), ffi::av_pix_fmt_desc_get(picture.format().into()));
            let (mut planes, strides) =
                (frame.data.map(<*mut u8>::cast_const), frame.linesize.as_ptr());
            ffi::av_read_image_line(
                row.as_mut_ptr(),
                planes.as_mut_ptr(),
                strides,
                format,
                0,
                y as i32,
                0,
                width as i32,
                0,
            );
        }
    }
    samples
}

/// Gives `picture` planes for this format and size, unless it has them.
pub fn allocate(picture: &mut Video, format: Pixel, wanted: Size) -> Result<()> {
    if (picture.format(), size(picture)) != (format, wanted) {
        *picture = Video::new(format, wanted.width as u32, wanted.height as u32);
    }
    // SAFETY: this only looks whether the first plane is there.
    match unsafe { picture.is_empty() } {
        true => Err(InputError::Io(std::io::ErrorKind::OutOfMemory.into())),
        false => Ok(()),
    }
}

/// Copies the samples and the colour tags. A reference instead would change which of its buffers
/// the codec takes next, and what was in that buffer shows where a picture is damaged.
pub fn copy(from: &Video, to: &mut Video) -> Result<()> {
    allocate(to, from.format(), size(from))?;
    // SAFETY: both pictures have planes of one format and size, and those of `to` are its own.
    unsafe { ffi::av_frame_copy(to.as_mut_ptr(), from.as_ptr()) };
    to.set_color_space(from.color_space());
    to.set_color_range(from.color_range());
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
