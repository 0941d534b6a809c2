//! What all grey JPEGs of one quality have in common, read from one of them.

use super::huffman::Codes;
use super::transform::{AREA, scale};
use crate::flow::Size;

// The markers of ITU-T T.81, table B.1.
const BASELINE_FRAME: u8 = 0xC0;
const HUFFMAN_TABLE: u8 = 0xC4;
const START_OF_SCAN: u8 = 0xDA;
const QUANTISATION_TABLE: u8 = 0xDB;

pub struct Tables {
    /// The header up to the image's size, and from there on.
    header: [Vec<u8>; 2],
    /// The factor that quantises each coefficient, in zigzag order.
    pub scales: [f32; AREA],
    pub codes: Codes,
}

impl Tables {
    /// None unless `model` is a baseline JPEG with one table in a segment.
    pub fn of(model: &[u8]) -> Option<Self> {
        let (mut size_at, mut steps, mut dc, mut ac) = (None, None, None, None);
        let mut at = 2;
        loop {
            let &[_, marker, high, low] = model.get(at..)?.first_chunk()?;
            let start = at + 4;
            at += 2 + usize::from(u16::from_be_bytes([high, low]));
            match (marker, model.get(start..at)?) {
                (BASELINE_FRAME, [8, _, _, _, _, ..]) => size_at = Some(start + 1),
                (QUANTISATION_TABLE, [0, table @ ..]) => steps = table.first_chunk(),
                (HUFFMAN_TABLE, [0x00, table @ ..]) => dc = Some(table),
                (HUFFMAN_TABLE, [0x10, table @ ..]) => ac = Some(table),
                (START_OF_SCAN, _) => break,
                _ => {}
            }
        }
        Some(Self {
            header: [model[..size_at?].to_vec(), model[size_at? + 4..at].to_vec()],
            scales: steps?.map(scale),
            codes: Codes::of(dc?, ac?)?,
        })
    }

    /// The bytes before the scan.
    pub fn header(&self, size: Size) -> impl Iterator<Item = u8> {
        let sides = [size.height, size.width].map(|side| (side as u16).to_be_bytes());
        let [before, after] = self.header.each_ref().map(|part| part.iter().copied());
        before.chain(sides.into_iter().flatten()).chain(after)
    }
}
