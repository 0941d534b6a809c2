//! A picture as its codec gives it.

use std::ffi::c_int;

use xxhash_rust::xxh3::xxh3_64;

use super::demuxer::Handle;
use super::vector::Planes;
use crate::flow::Size;

/// Mirrors `struct facts` in codec.c.
#[repr(C)]
#[derive(Default)]
pub struct Facts {
    width: c_int,
    height: c_int,
    /// FFmpeg's choice between the next two.
    pub timestamp: i64,
    /// Of the packet that held the picture.
    pub pts: i64,
    /// Of the packet that made it come out.
    pub dts: i64,
    pub is_damaged: bool,
    pub is_interlaced: bool,
    /// Only of a picture in yuv420p.
    planes: [*const u8; 3],
    strides: [c_int; 3],
}

unsafe extern "C" {
    safe fn av_frame_alloc() -> Option<Handle>;
    fn denseflow_frame_free(frame: Handle);
    fn denseflow_frame_copy(to: Handle, from: Handle, facts: &mut Facts);
    fn denseflow_frame_unpack(
        to: Handle,
        bytes: *const u8,
        width: c_int,
        height: c_int,
        facts: &mut Facts,
    );
    fn denseflow_frame_pack(frame: Handle, bytes: *mut u8, room: c_int) -> c_int;
}

/// An `AVFrame`, which may be empty.
pub struct Decoded {
    frame: Handle,
    facts: Facts,
}

// SAFETY: the frame belongs to this value alone, and FFmpeg counts references to its planes
// atomically.
unsafe impl Send for Decoded {}

impl Default for Decoded {
    fn default() -> Self {
        Self { frame: av_frame_alloc().expect("memory for a frame"), facts: Facts::default() }
    }
}

impl Decoded {
    /// The picture of an even `size` with these Y, U and V planes.
    pub fn from_planes(size: Size, bytes: &[u8]) -> Self {
        assert!((size.width | size.height).is_multiple_of(2) && bytes.len() == size.area() / 2 * 3);
        let (mut picture, width, height) =
            (Self::default(), size.width as c_int, size.height as c_int);
        // SAFETY: the frame lives until the drop, and `bytes` holds all three planes.
        unsafe {
            denseflow_frame_unpack(picture.frame, bytes.as_ptr(), width, height, &mut picture.facts)
        };
        picture
    }

    pub fn handle(&self) -> Handle {
        self.frame
    }

    /// The planes, if the picture is in yuv420p.
    pub fn planes(&self) -> Option<Planes<'_>> {
        let plane = |index: usize| {
            let (start, Size { width, height }) = (self.facts.planes[index], self.size());
            let [width, height] = [width, height].map(|side| side.div_ceil(1 + index.min(1)));
            let stride =
                usize::try_from(self.facts.strides[index]).ok().filter(|_| !start.is_null())?;
            let length = height.checked_sub(1)? * stride + width;
            // SAFETY: the frame holds these rows, and nothing writes to them while it is borrowed.
            Some((unsafe { std::slice::from_raw_parts(start, length) }, stride))
        };
        Some([plane(0)?, plane(1)?, plane(2)?])
    }

    pub fn facts(&self) -> &Facts {
        &self.facts
    }

    /// # Safety
    /// The caller must leave the facts true of the frame.
    pub unsafe fn parts_mut(&mut self) -> (Handle, &mut Facts) {
        (self.frame, &mut self.facts)
    }

    pub fn size(&self) -> Size {
        Size::new(self.facts.width as usize, self.facts.height as usize)
    }

    /// Copies the samples, without the times. A reference would change which of its buffers the
    /// codec takes next, and what was in that buffer shows where a picture is damaged.
    pub fn copy_from(&mut self, other: &Self) {
        // SAFETY: both frames live until their drops, and this one's planes are its own.
        unsafe { denseflow_frame_copy(self.frame, other.frame, &mut self.facts) };
    }

    /// A hash of all samples, with `spare` as working space.
    pub fn digest(&self, spare: &mut Vec<u8>) -> Option<u64> {
        loop {
            let room = spare.len() as c_int;
            // SAFETY: the frame lives until the drop, and at most `room` bytes are written.
            let length = unsafe { denseflow_frame_pack(self.frame, spare.as_mut_ptr(), room) };
            let length = usize::try_from(length).ok()?;
            match spare.get(..length) {
                Some(samples) => return Some(xxh3_64(samples)),
                None => spare.resize(length, 0),
            }
        }
    }
}

impl Drop for Decoded {
    fn drop(&mut self) {
        // SAFETY: the frame is this value's, and is not used again.
        unsafe { denseflow_frame_free(self.frame) }
    }
}
