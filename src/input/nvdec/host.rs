//! Converts the GPU's pictures on the CPU. That is for those whose conversion no kernel repeats to the
//! byte: libswscale filters the colours of pictures with odd sides or with over 8 bits.

use ffmpeg_next::frame::Video;

use crate::flow::cuda::video::{Refusal, Result, Surface};
use crate::input::ffmpeg::{PictureConverter, picture};
use crate::input::{Frames, Wanted};

pub struct HostConverter {
    converter: PictureConverter,
    /// Has the format and the tags of the CPU's pictures.
    picture: Video,
    bits: u8,
    planes: [Vec<u8>; 2],
}

impl HostConverter {
    pub fn new(converter: PictureConverter, first: &Video, bits: u8) -> Self {
        Self { converter, picture: first.clone(), bits, planes: Default::default() }
    }

    pub fn convert(&mut self, surface: &mut Surface, wanted: Wanted) -> Result<Frames> {
        surface.download(&mut self.planes)?;
        let picture = &mut self.picture;
        let (format, space, range) =
            (picture.format(), picture.color_space(), picture.color_range());
        picture::allocate(picture, format, surface.size).map_err(Refusal::of)?;
        picture.set_color_space(space);
        picture.set_color_range(range);
        let sample_bytes = usize::from(self.bits.div_ceil(8));
        // Each of FFmpeg's planes, with its source, and its first sample and its step there.
        for (plane, source, first, step) in [(0, 0, 0, 1), (1, 1, 0, 2), (2, 1, 1, 2)] {
            let (stride, width) = (picture.stride(plane), picture.plane_width(plane) as usize);
            let rows = picture.data_mut(plane).chunks_mut(stride);
            for (to, from) in rows.zip(self.planes[source].chunks(surface.pitch)) {
                let samples = from.chunks_exact(sample_bytes).skip(first).step_by(step).take(width);
                for (to, from) in to.chunks_exact_mut(sample_bytes).zip(samples) {
                    match *from {
                        [low, high] => to.copy_from_slice(
                            &(u16::from_le_bytes([low, high]) >> (16 - self.bits)).to_le_bytes(),
                        ),
                        _ => to[0] = from[0],
                    }
                }
            }
        }
        let mut frames = Frames::default();
        self.converter.convert(picture, wanted, &mut frames).map_err(Refusal::of)?;
        Ok(frames)
    }
}
