//! One field of flow as one file.

use std::io;
use std::path::Path;

use image::ImageEncoder;
use image::codecs::png::PngEncoder;

use super::publish::{create_folder, replace_file};
use super::{WriteError, colour};
use crate::flow::Flow;

#[derive(Clone, Copy, Debug)]
pub enum FlowFile {
    /// Middlebury's format: the flow itself.
    Flo,
    /// A picture of it.
    Png,
}

impl FlowFile {
    pub fn of(path: &Path) -> Option<Self> {
        match path.extension()?.to_ascii_lowercase().to_str()? {
            "flo" => Some(Self::Flo),
            "png" => Some(Self::Png),
            _ => None,
        }
    }
}

pub fn write_flow(path: &Path, kind: FlowFile, flow: &Flow) -> Result<(), WriteError> {
    let (width, height) = (flow.size().width as u32, flow.size().height as u32);
    let mut bytes = Vec::new();
    match kind {
        FlowFile::Flo => {
            bytes.extend([*b"PIEH", width.to_le_bytes(), height.to_le_bytes()].as_flattened());
            bytes.extend(flow.vectors().flatten().flat_map(f32::to_le_bytes));
        }
        FlowFile::Png => PngEncoder::new(&mut bytes)
            .write_image(&colour::draw(flow), width, height, image::ExtendedColorType::Rgb8)
            .map_err(|error| WriteError::at(path)(io::Error::other(error)))?,
    }
    path.parent().map_or(Ok(()), create_folder)?;
    replace_file(path, &bytes, false)
}
