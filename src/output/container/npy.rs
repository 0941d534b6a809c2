//! A NumPy array, in version 1.0 of its format, with one entry in each row.

use std::fs::File;
use std::io::{self, Write};
use std::path::{Path, PathBuf};

use super::{NewFile, Reader, Writer, invalid, no_entry, read_at};
use crate::flow::Size;
use crate::output::format::I3D_CROP;
use crate::output::{Coding, Dtype, Kind, Stream};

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
struct Shape {
    coding: Coding,
    rows: usize,
    size: Size,
    channels: usize,
}

impl Shape {
    fn header(&self) -> Vec<u8> {
        let Self { coding, rows, size: Size { width, height }, channels } = *self;
        let (name, batch) = (element(coding).0, if coding == Coding::I3d { "1, " } else { "" });
        let shape = format!("({batch}{rows}, {height}, {width}, {channels})");
        let text = format!("{{'descr': '{name}', 'fortran_order': False, 'shape': {shape}, }}");
        let length = HEADER_BYTES - MARK.len() - 2;
        let text = format!("{text:<0$}\n", length - 1);
        [MARK, &(length as u16).to_le_bytes(), text.as_bytes()].concat()
    }

    /// The shape whose header is exactly `header`. NumPy itself writes such headers too.
    fn parse(header: &[u8]) -> Option<Self> {
        let text = str::from_utf8(header.get(MARK.len() + 2..)?).ok()?;
        let sides = text.split_once('(')?.1.split_once(')')?.0.split(", ");
        let sides: Vec<u32> = sides.map(|side| side.parse().ok()).collect::<Option<_>>()?;
        let [rows, height, width, channels] = sides.last_chunk()?.map(|side| side as usize);
        let size = Size::new(width, height);
        let raw = [Dtype::F32, Dtype::F16, Dtype::U8].map(Coding::Raw);
        let shapes = raw.into_iter().chain([Coding::I3d]).map(|coding| Self {
            coding,
            rows,
            size,
            channels,
        });
        shapes.into_iter().find(|shape| shape.header() == header)
    }

    fn row_bytes(&self) -> u64 {
        (self.size.area() as u64).saturating_mul(self.channels as u64 * element(self.coding).1)
    }
}

pub struct NpyWriter {
    file: NewFile,
    shape: Shape,
}

impl NpyWriter {
    pub(super) fn new(mut file: NewFile, kind: Kind, size: Size) -> io::Result<Self> {
        file.write_all(&[0; HEADER_BYTES])?;
        let size = if kind.coding == Coding::I3d { I3D_CROP } else { size };
        let channels = if kind.stream == Stream::Image { 3 } else { 2 };
        Ok(Self { file, shape: Shape { coding: kind.coding, rows: 0, size, channels } })
    }
}

impl Writer for NpyWriter {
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
    shape: Shape,
}

impl NpyReader {
    pub fn open(path: &Path) -> io::Result<Self> {
        let file = File::open(path)?;
        let shape = Shape::parse(&read_at(&file, 0, HEADER_BYTES as u64)?);
        let shape = shape.filter(|shape| shape.row_bytes() > 0);
        let shape = shape.ok_or_else(|| invalid("it is not an array of the kind that we write"))?;
        let data = file.metadata()?.len() - HEADER_BYTES as u64;
        if shape.row_bytes().checked_mul(shape.rows as u64) != Some(data) {
            return Err(invalid("its length does not match its shape"));
        }
        Ok(Self { file, shape })
    }
}

impl Reader for NpyReader {
    fn names(&mut self) -> io::Result<Vec<PathBuf>> {
        Ok((0..self.shape.rows).map(|row| row.to_string().into()).collect())
    }

    fn read(&mut self, name: &Path) -> io::Result<Vec<u8>> {
        let row = name.to_str().and_then(|name| name.parse().ok());
        let row: usize = row.filter(|&row| row < self.shape.rows).ok_or_else(no_entry)?;
        let length = self.shape.row_bytes();
        read_at(&self.file, HEADER_BYTES as u64 + row as u64 * length, length)
    }

    fn form(&self) -> Option<(Coding, Size)> {
        Some((self.shape.coding, self.shape.size))
    }
}
