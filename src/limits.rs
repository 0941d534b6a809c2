//! The largest frame that flow is computed on.

use crate::flow::Size;

/// The most pixels in a frame, after resizing.
pub const MAX_PIXELS: usize = 8192 * 8192;
/// The longest side of a frame, after resizing.
pub const MAX_SIDE: usize = 32_767;

pub fn within_limits(size: Size) -> bool {
    let fits = |side| (1..=MAX_SIDE).contains(&side);
    fits(size.width) && fits(size.height) && size.area() <= MAX_PIXELS
}
