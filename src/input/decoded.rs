//! A picture as its codec gives it, and the way from there to frames.

use std::ffi::{c_int, c_void};

use opencv::core::{CV_8UC3, Mat};
use xxhash_rust::xxh3::xxh3_64;

use super::Wanted;
use super::demuxer::Handle;
use super::picture::{Converted, Converter, Orientation};
use crate::flow::Size;

/// Mirrors `struct facts` in codec.c.
#[repr(C)]
#[derive(Clone, Copy, Default)]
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
}

unsafe extern "C" {
    safe fn av_frame_alloc() -> Option<Handle>;
    fn sws_freeContext(scaler: Option<Handle>);
    fn denseflow_frame_free(frame: Handle);
    fn denseflow_frame_copy(to: Handle, from: Handle);
    fn denseflow_frame_pack(frame: Handle, bytes: *mut u8, room: c_int) -> c_int;
    fn denseflow_frame_bgr(
        frame: Handle,
        scaler: &mut Option<Handle>,
        bgr: Handle,
        stride: &mut c_int,
    ) -> *mut c_void;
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

    /// Copies the samples too. A reference would change which of its buffers the codec takes next,
    /// and what was in that buffer shows where a picture is damaged.
    pub fn copy_from(&mut self, other: &Self) {
        // SAFETY: both frames live until their drops, and this one's planes are its own.
        unsafe { denseflow_frame_copy(self.frame, other.frame) };
        self.facts = other.facts;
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

/// Turns decoded pictures into upright BGR for a [`Converter`].
pub struct Painter {
    orientation: Orientation,
    scaler: Option<Handle>,
    bgr: Decoded,
    turned: [Mat; 2],
}

// SAFETY: the scaler belongs to this value alone, and FFmpeg ties none of it to a thread.
unsafe impl Send for Painter {}

impl Painter {
    pub fn new(orientation: Orientation) -> Self {
        Self { orientation, scaler: None, bgr: Decoded::default(), turned: Default::default() }
    }

    /// Makes the `wanted` frames of a picture. Returns whether its format has a way to BGR.
    pub fn convert(
        &mut self,
        picture: &Decoded,
        converter: &mut Converter,
        wanted: Wanted,
        into: &mut Converted,
    ) -> opencv::Result<bool> {
        let mut stride = 0;
        // SAFETY: both frames live until their drops, and the scaler is none or from this call.
        let bytes = unsafe {
            denseflow_frame_bgr(picture.frame, &mut self.scaler, self.bgr.frame, &mut stride)
        };
        if bytes.is_null() {
            return Ok(false);
        }
        let Facts { width, height, .. } = picture.facts;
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
        // SAFETY: the scaler is none or this value's, and is not used again.
        unsafe { sws_freeContext(self.scaler) }
    }
}
