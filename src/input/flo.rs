//! Reads flow in Middlebury's `.flo` format.

use std::fs::File;
use std::io::Read;
use std::path::Path;

use super::InputError;
use crate::flow::{Flow, Plane, Size};

const HEADER_BYTES: u64 = 12;
const PIXEL_BYTES: usize = 2 * size_of::<f32>();

/// The flow in `path`, which must have the size `expected`.
pub fn read_flo(path: &Path, expected: Size) -> Result<Flow, InputError> {
    let len = PIXEL_BYTES * expected.area();
    let mut bytes = Vec::new();
    File::open(path)?.take(HEADER_BYTES + len as u64 + 1).read_to_end(&mut bytes)?;
    let ([[b'P', b'I', b'E', b'H'], width, height, values @ ..], rest) = bytes.as_chunks() else {
        return Err(InputError::unusable("it is not a .flo file"));
    };
    let [width, height] = [width, height].map(|&side| u32::from_le_bytes(side) as usize);
    let size = Size::new(width, height);
    if size != expected {
        return Err(InputError::unusable(format!("it measures {size}, and the frames {expected}")));
    }
    if size_of_val(values) + rest.len() != len {
        return Err(InputError::unusable(format!("its length is not that of {size} flow")));
    }
    let [u, v] = [0, 1].map(|axis| {
        Plane::from_fn(size, |x, y| f32::from_le_bytes(values[2 * (y * width + x) + axis]))
    });
    Ok(Flow { u, v })
}
