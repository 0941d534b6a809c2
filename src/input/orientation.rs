//! Turns a stored picture upright.

use opencv::core::{self, Mat};

use crate::flow::Size;

/// How a stored picture is turned and mirrored to be shown: transposed first, then flipped.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Orientation {
    pub transpose: bool,
    pub flip_x: bool,
    pub flip_y: bool,
}

impl Orientation {
    /// The nearest orientation to a display matrix, which shows (x, y) at (a·x + c·y, b·x + d·y).
    pub fn of_matrix([a, b, c, d]: [i32; 4]) -> Self {
        let transpose = b.unsigned_abs() > a.unsigned_abs();
        let (x, y) = if transpose { (c, b) } else { (a, d) };
        Self { transpose, flip_x: x < 0, flip_y: y < 0 }
    }

    pub fn shown_size(self, stored: Size) -> Size {
        if self.transpose { Size::new(stored.height, stored.width) } else { stored }
    }

    /// The upright `picture`, with `spare` as working space.
    pub fn apply<'a>(self, picture: &'a Mat, spare: &'a mut [Mat; 2]) -> opencv::Result<&'a Mat> {
        let [transposed, flipped] = spare;
        let picture = match self.transpose {
            true => core::transpose(picture, transposed).map(|()| &*transposed)?,
            false => picture,
        };
        let code = match (self.flip_x, self.flip_y) {
            (false, false) => return Ok(picture),
            (false, true) => 0,
            (true, false) => 1,
            (true, true) => -1,
        };
        core::flip(picture, flipped, code).map(|()| &*flipped)
    }
}
