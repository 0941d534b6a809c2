//! Decodes with libavcodec directly, for the files that OpenCV gets wrong: it converts every
//! picture at the header's size, and version 4.6 loses the last timestamps and stops at the
//! header's frame count.

use std::ffi::{CStr, c_char, c_int, c_void};
use std::ptr::NonNull;

use opencv::core::{CV_8UC3, Mat};
use opencv::prelude::*;

use super::video::{Decoder, Header};
use crate::flow::Size;

/// Mirrors `struct facts` in codec.c.
#[repr(C)]
#[derive(Default)]
struct Facts {
    /// Of the current picture.
    width: c_int,
    height: c_int,
    /// From the header.
    frames: f64,
    fps: f64,
    /// The current picture's time, or NaN.
    seconds: f64,
}

type Handle = NonNull<c_void>;

unsafe extern "C" {
    fn denseflow_decoder_open(
        path: *const c_char,
        threads: c_int,
        facts: &mut Facts,
    ) -> Option<Handle>;
    fn denseflow_decoder_next(decoder: Handle, facts: &mut Facts) -> bool;
    fn denseflow_decoder_picture(decoder: Handle, stride: &mut c_int) -> *mut c_void;
    fn denseflow_decoder_close(decoder: Handle);
}

pub struct Codec {
    handle: Handle,
    facts: Facts,
    /// Whether the first picture, which was decoded to learn the size, is still to be given.
    is_ahead: bool,
}

// SAFETY: the C structure belongs to this value alone, and FFmpeg ties none of it to a thread.
unsafe impl Send for Codec {}

impl Codec {
    /// The decoder, unless the file gives no picture.
    pub fn open(path: &CStr, threads: usize) -> Option<(Self, Header)> {
        let mut facts = Facts::default();
        // SAFETY: the path is a C string, and `Facts` has the layout of the C structure.
        let handle =
            unsafe { denseflow_decoder_open(path.as_ptr(), threads as c_int, &mut facts) }?;
        let mut codec = Self { handle, facts, is_ahead: false };
        codec.is_ahead = codec.next();
        let Facts { width, height, frames, fps, .. } = codec.facts;
        let size = Size::new(width as usize, height as usize);
        codec.is_ahead.then_some((codec, Header { size, frames: frames as usize, fps, threads }))
    }

    fn next(&mut self) -> bool {
        // SAFETY: the handle is open until the drop.
        unsafe { denseflow_decoder_next(self.handle, &mut self.facts) }
    }
}

impl Decoder for Codec {
    fn advance(&mut self) -> opencv::Result<bool> {
        Ok(std::mem::take(&mut self.is_ahead) || self.next())
    }

    fn timestamp(&self) -> Option<f64> {
        Some(self.facts.seconds).filter(|seconds| seconds.is_finite())
    }

    fn load(&mut self, picture: &mut Mat) -> opencv::Result<bool> {
        let mut stride = 0;
        // SAFETY: the handle is open until the drop.
        let bytes = unsafe { denseflow_decoder_picture(self.handle, &mut stride) };
        if bytes.is_null() {
            return Ok(false);
        }
        let Facts { width, height, .. } = self.facts;
        // SAFETY: `bytes` holds a BGR picture of the current size with this stride, until the next
        // call with the handle, and the view ends before that.
        let view = unsafe {
            Mat::new_rows_cols_with_data_unsafe(height, width, CV_8UC3, bytes, stride as usize)
        };
        view?.copy_to(picture).map(|()| true)
    }
}

impl Drop for Codec {
    fn drop(&mut self) {
        // SAFETY: the handle is open, and is not used again.
        unsafe { denseflow_decoder_close(self.handle) }
    }
}
