//! The buffers of one batch in device memory.

use std::marker::PhantomData;

use crate::flow::Size;

/// Where values of type `T` start in device memory.
#[repr(transparent)]
#[derive(Clone, Copy)]
pub struct Address<T>(pub u64, PhantomData<T>);

impl<T> Address<T> {
    pub fn at(address: u64) -> Self {
        Self(address, PhantomData)
    }

    /// The address `count` values further on.
    pub fn skip(self, count: usize) -> Self {
        Self(self.0 + (count * size_of::<T>()) as u64, PhantomData)
    }

    pub fn cast<U>(self) -> Address<U> {
        Address(self.0, PhantomData)
    }
}

/// Images of one size, one after another, laid out like `Stack` in `kernels/common.cuh`.
#[repr(C)]
#[derive(Clone, Copy)]
pub struct Stack<T> {
    pub samples: Address<T>,
    width: i32,
    height: i32,
    pitch: i32,
    stride: i32,
}

impl<T> Stack<T> {
    /// Images of `size` without padding.
    pub fn new(samples: Address<T>, size: Size) -> Self {
        Self::within(samples, size, size)
    }

    /// Images of `size`, each of which takes the memory of an image of size `padded`.
    pub fn within(samples: Address<T>, size: Size, padded: Size) -> Self {
        let [width, height, pitch, stride] = [size.width, size.height, padded.width, padded.area()]
            .map(|n| i32::try_from(n).expect("frames have fewer than 2³¹ pixels"));
        Self { samples, width, height, pitch, stride }
    }

    pub fn size(&self) -> Size {
        Size::new(self.width as usize, self.height as usize)
    }
}

/// Hands out buffers in two passes over the same requests: the first only records their lengths,
/// and the second gets the memory that was borrowed for them.
#[derive(Default)]
pub struct Arena {
    lengths: Vec<usize>,
    addresses: Vec<u64>,
}

impl Arena {
    /// The length in bytes of each buffer that `reserve` takes.
    pub fn measure<B>(reserve: impl FnOnce(&mut Self) -> B) -> Vec<usize> {
        let mut arena = Self::default();
        reserve(&mut arena);
        arena.lengths
    }

    /// The arena for the second pass, which hands out these `addresses` in order.
    pub fn new(addresses: Vec<u64>) -> Self {
        Self { lengths: Vec::new(), addresses }
    }

    /// Takes a buffer for `count` values.
    pub fn take<T>(&mut self, count: usize) -> Address<T> {
        let address = self.addresses.get(self.lengths.len()).copied().unwrap_or_default();
        self.lengths.push(count * size_of::<T>());
        Address(address, PhantomData)
    }

    /// Takes a buffer for `count` images without padding.
    pub fn stack<T>(&mut self, size: Size, count: usize) -> Stack<T> {
        Stack::new(self.take(size.area() * count), size)
    }
}
