//! A NumPy array with one entry in each row. It is written in version 1.0 of the format.

use std::fs::File;
use std::io::{self, Seek, Write};
use std::path::{Path, PathBuf};

use super::{ContainerReader, ContainerWriter, NewFile, invalid, no_entry, read_at};
use crate::flow::Size;
use crate::output::format::I3D_CROP;
use crate::output::{Coding, Dtype, Product, SeriesKind};

const MARK: &[u8] = b"\x93NUMPY\x01\x00";
/// Room for any shape, since the number of rows is known last.
const HEADER_BYTES: usize = 128;

/// The type's name in the header, and its bytes.
fn element(coding: Coding) -> (&'static str, u64) {
    match coding {
        Coding::Raw(Dtype::U8) => ("|u1", 1),
        Coding::Raw(Dtype::F16) => ("<f2", 2),
        _ => ("<f4", 4),
    }
}

#[derive(Clone, Copy)]
struct ArrayShape {
    coding: Coding,
    rows: usize,
    size: Size,
    channels: usize,
}

impl ArrayShape {
    fn header(&self) -> Vec<u8> {
        let Self { coding, rows, size: Size { width, height }, channels } = *self;
        let (name, batch) = (element(coding).0, if coding == Coding::I3d { "1, " } else { "" });
        let shape = format!("({batch}{rows}, {height}, {width}, {channels})");
        let text = format!("{{'descr': '{name}', 'fortran_order': False, 'shape': {shape}, }}");
        let length = HEADER_BYTES - MARK.len() - 2;
        let text = format!("{text:<0$}\n", length - 1);
        [MARK, &(length as u16).to_le_bytes(), text.as_bytes()].concat()
    }

    /// The shape in a header, if it is that of an array which we could have written.
    fn of(header: &npyz::NpyHeader) -> Option<Self> {
        let (codings, [rows, height, width, channels]) = match *header.shape() {
            [1, t, h, w, c] => (vec![Coding::I3d], [t, h, w, c]),
            [t, h, w, c] => {
                ([Dtype::F32, Dtype::F16, Dtype::U8].map(Coding::Raw).into(), [t, h, w, c])
            }
            _ => return None,
        };
        let name = header.dtype().descr();
        let coding = codings.into_iter().find(|&coding| name.contains(element(coding).0))?;
        let side = |side| u32::try_from(side).ok().map(|side| side as usize);
        let (size, is_plain) = (Size::new(side(width)?, side(height)?), name.starts_with('\''));
        let shape = Self { coding, rows: side(rows)?, size, channels: side(channels)? };
        (is_plain && header.order() == npyz::Order::C && shape.row_bytes() > 0).then_some(shape)
    }

    fn row_bytes(&self) -> u64 {
        (self.size.area() as u64).saturating_mul(self.channels as u64 * element(self.coding).1)
    }
}

pub struct NpyWriter {
    file: NewFile,
    shape: ArrayShape,
}

impl NpyWriter {
    pub(super) fn new(mut file: NewFile, kind: SeriesKind, size: Size) -> io::Result<Self> {
        file.write_all(&[0; HEADER_BYTES])?;
        let size = if kind.coding == Coding::I3d { I3D_CROP } else { size };
        let channels = if kind.product == Product::Image { 3 } else { 2 };
        Ok(Self { file, shape: ArrayShape { coding: kind.coding, rows: 0, size, channels } })
    }
}

impl ContainerWriter for NpyWriter {
    fn add(&mut self, _: &Path, bytes: &[u8]) -> io::Result<()> {
        self.shape.rows += 1;
        self.file.write_all(bytes)
    }

    fn finish(self: Box<Self>) -> io::Result<()> {
        self.file.finish(&self.shape.header())
    }
}

pub struct NpyReader {
    file: File,
    shape: ArrayShape,
    /// Where the numbers start.
    start: u64,
}

impl NpyReader {
    pub fn open(path: &Path) -> io::Result<Self> {
        let mut file = File::open(path)?;
        let header = npyz::NpyHeader::from_reader(&file).ok();
        let unknown = "it is not a T×H×W×2 array of little-endian f32, f16 or u8 in C order";
        let shape = header.as_ref().and_then(ArrayShape::of).ok_or_else(|| invalid(unknown))?;
        let start = file.stream_position()?;
        let data = file.metadata()?.len() - start;
        if shape.row_bytes().checked_mul(shape.rows as u64) != Some(data) {
            return Err(invalid("its length does not match its shape"));
        }
        Ok(Self { file, shape, start })
    }
}

impl ContainerReader for NpyReader {
    fn names(&mut self) -> io::Result<Vec<PathBuf>> {
        Ok((0..self.shape.rows).map(|row| row.to_string().into()).collect())
    }

    fn read(&mut self, name: &Path) -> io::Result<Vec<u8>> {
        let row = name.to_str().and_then(|name| name.parse().ok());
        let row: usize = row.filter(|&row| row < self.shape.rows).ok_or_else(no_entry)?;
        let length = self.shape.row_bytes();
        read_at(&self.file, self.start + row as u64 * length, length)
    }

    fn form(&self) -> Option<(Coding, Size)> {
        Some((self.shape.coding, self.shape.size))
    }
}
