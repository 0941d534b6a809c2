//! The two costly steps from a picture to a grey frame, in AVX2, with the libraries' exact bytes.
//! Each declines what it cannot do, which is then left to the library.

#[cfg(target_arch = "x86_64")]
mod grey;
#[cfg(target_arch = "x86_64")]
mod resize;

#[cfg(not(target_arch = "x86_64"))]
pub use self::absent::{Grey, Resizer};
#[cfg(target_arch = "x86_64")]
pub use self::{grey::Grey, resize::Resizer};

/// The Y, U and V planes of an 8-bit 4:2:0 picture, each with the distance between its rows.
pub type Planes<'a> = [(&'a [u8], usize); 3];

#[cfg(not(target_arch = "x86_64"))]
mod absent {
    use super::Planes;
    use crate::flow::Size;

    pub enum Grey {}
    pub enum Resizer {}

    impl Grey {
        pub fn new(_: Size, _: [i16; 6]) -> Option<Self> {
            None
        }

        pub fn apply(&self, _: Planes, _: &mut [u8]) {}
    }

    impl Resizer {
        pub fn new(_: Size, _: Size) -> Option<Self> {
            None
        }

        pub fn apply(&mut self, _: &[u8], _: &mut [u8]) {}
    }
}

/// Where blocks of `block` start so that they cover `length`. The last may overlap its neighbour.
#[cfg(target_arch = "x86_64")]
fn block_starts(length: usize, block: usize) -> impl Iterator<Item = usize> {
    (0..length.div_ceil(block)).map(move |index| (index * block).min(length - block))
}
