//! JPEGs with the very bytes of OpenCV's encoder, which the tools that we replace use.
//!
//! Colour goes to OpenCV. Grey images, two for each pair, are worth a faster way. libjpeg takes one
//! block at a time, while here a vector holds the same sample of many blocks, so nothing is
//! transposed or shuffled. The header and the tables are read from a JPEG that OpenCV writes.

mod huffman;
mod tables;
#[cfg(test)]
mod tests;
mod transform;

use std::sync::OnceLock;

use fearless_simd::prelude::*;
use fearless_simd::{Level, dispatch};
use opencv::core::{ToInputArray, Vector};
use opencv::imgcodecs;

use self::huffman::Scan;
use self::tables::Tables;
use self::transform::{Blocks, MAX_BLOCKS};
use crate::flow::{Plane, Size};
use crate::picture::mat_of;

/// The side of a block.
const SIDE: usize = 8;
/// The longest side that libjpeg accepts.
const MAX_SIDE: usize = 65_500;
const END_OF_IMAGE: [u8; 2] = [0xFF, 0xD9];

/// One thread's encoder, for one quality.
pub struct JpegEncoder {
    quality: u8,
    level: Level,
    /// OpenCV's output.
    buffer: Vector<u8>,
    /// Blocks that wait for their turn, side by side.
    lines: [Vec<u8>; SIDE],
    blocks: Box<Blocks>,
    scan: Scan,
}

impl JpegEncoder {
    /// The `quality` is at most 100.
    pub fn new(quality: u8, level: Level) -> Self {
        let (buffer, lines, blocks) = (Vector::new(), Default::default(), Box::new(Blocks::EMPTY));
        Self { quality, level, buffer, lines, blocks, scan: Scan::new() }
    }

    /// Any image, by OpenCV.
    pub fn picture(&mut self, image: &impl ToInputArray) -> opencv::Result<Vec<u8>> {
        let options = Vector::from_slice(&[imgcodecs::IMWRITE_JPEG_QUALITY, self.quality.into()]);
        if !imgcodecs::imencode(".jpg", image, &mut self.buffer, &options)? {
            return Err(opencv::Error::new(opencv::core::StsError, "the encoder failed"));
        }
        Ok(self.buffer.as_slice().to_vec())
    }

    /// What [`picture`](Self::picture) gives for a grey image.
    pub fn grey(&mut self, image: &Plane<u8>) -> opencv::Result<Vec<u8>> {
        let Size { width, height } = image.size();
        match self.tables().filter(|_| width.max(height) <= MAX_SIDE) {
            Some(tables) => Ok(self.encode(tables, image)),
            None => self.picture(&mat_of(image)?),
        }
    }

    /// None if OpenCV was built with a JPEG library that encodes in another way.
    fn tables(&mut self) -> Option<&'static Tables> {
        static BY_QUALITY: [OnceLock<Option<Box<Tables>>>; 101] = [const { OnceLock::new() }; 101];
        let tables = &BY_QUALITY[usize::from(self.quality)];
        let learn = || {
            let mut rng = fastrand::Rng::with_seed(1);
            let noise = Plane::from_fn(Size::new(43, 29), |x, _| rng.u8(..) >> (x / SIDE));
            let model = self.picture(&mat_of(&noise).ok()?).ok()?;
            Tables::of(&model).map(Box::new).filter(|tables| self.encode(tables, &noise) == model)
        };
        tables.get_or_init(learn).as_deref()
    }

    fn encode(&mut self, tables: &Tables, image: &Plane<u8>) -> Vec<u8> {
        let Size { width, height } = image.size();
        self.scan.start(tables.header(image.size()));
        for top in (0..height).step_by(SIDE) {
            // Blocks that reach past an edge repeat the last column and the last row.
            for (line, y) in self.lines.iter_mut().zip(top..) {
                let row = &image.samples()[y.min(height - 1) * width..][..width];
                line.extend_from_slice(row);
                line.resize(line.len().next_multiple_of(SIDE), row[width - 1]);
            }
            // Blocks that do not fill the widest vector wait for those of the next rows.
            let (waiting, group) = (self.lines[0].len(), MAX_BLOCKS * SIDE);
            let is_last = top + SIDE >= height;
            let due = if is_last { waiting } else { waiting / group * group };
            if is_last {
                self.lines.iter_mut().for_each(|line| line.resize(due.next_multiple_of(group), 0));
            }
            dispatch!(self.level, simd => self.encode_blocks(simd, tables, due / SIDE));
            for line in &mut self.lines {
                line.drain(..due.next_multiple_of(group));
            }
        }
        [self.scan.finish(), &END_OF_IMAGE].concat()
    }

    /// Encodes the first `count` of the blocks that wait.
    #[inline(always)]
    fn encode_blocks<S: Simd>(&mut self, simd: S, tables: &Tables, count: usize) {
        for first in (0..count).step_by(S::i32s::LEN) {
            self.blocks.transform(simd, &self.lines, first * SIDE, &tables.scales);
            self.scan.put_blocks(&tables.codes, &self.blocks, S::i32s::LEN.min(count - first));
        }
    }
}
