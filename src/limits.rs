//! The largest frame that flow is computed on.

use crate::error::InputError;
use crate::flow::Size;

/// The most pixels in a frame, after resizing.
pub const MAX_PIXELS: usize = 8192 * 8192;
/// The longest side of a frame, after resizing.
pub const MAX_SIDE: usize = 32_767;

/// The size, unless a side is 0 or a limit is exceeded.
pub fn checked(size: Size) -> Result<Size, InputError> {
    let fits = |side| (1..=MAX_SIDE).contains(&side);
    if fits(size.width) && fits(size.height) && size.area() <= MAX_PIXELS {
        return Ok(size);
    }
    Err(InputError::Unusable(format!(
        "frames of {size} are above the limit of {MAX_PIXELS} pixels (8192x8192) and {MAX_SIDE} a \
         side. Resize them, for example with --short-side 1080"
    )))
}
