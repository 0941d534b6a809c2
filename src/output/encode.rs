//! Turns one sample into the bytes of its files. Samples are encoded in any order, on any thread.

use opencv::core::{ToInputArray, Vector};
use opencv::imgcodecs;

use crate::flow::Field;
use crate::input::{Picture, mat_of};

const JPEG_QUALITY: i32 = 95;

/// One sample's bytes for each of the job's streams, in their order.
pub type Encoded = Vec<Vec<u8>>;

/// One thread's encoder.
pub struct Encoder {
    options: Vector<i32>,
    buffer: Vector<u8>,
}

impl Encoder {
    pub fn new() -> Self {
        let options = Vector::from_slice(&[imgcodecs::IMWRITE_JPEG_QUALITY, JPEG_QUALITY]);
        Self { options, buffer: Vector::new() }
    }

    pub fn encode(
        &mut self,
        field: Option<&Field>,
        colour: Option<&Picture>,
    ) -> opencv::Result<Encoded> {
        let mut encoded = Vec::with_capacity(3);
        match field {
            Some(Field::Bytes(flow)) => {
                encoded.push(self.jpeg(&mat_of(&flow.x)?)?);
                encoded.push(self.jpeg(&mat_of(&flow.y)?)?);
            }
            Some(Field::Float(_)) => unreachable!("a job that writes JPEGs asks for bytes"),
            None => {}
        }
        if let Some(picture) = colour {
            encoded.push(self.jpeg(picture.mat())?);
        }
        Ok(encoded)
    }

    /// OpenCV's encoder, because it gives the very bytes that the tools we replace write.
    fn jpeg(&mut self, image: &impl ToInputArray) -> opencv::Result<Vec<u8>> {
        if !imgcodecs::imencode(".jpg", image, &mut self.buffer, &self.options)? {
            return Err(opencv::Error::new(opencv::core::StsError, "the JPEG encoder failed"));
        }
        Ok(self.buffer.as_slice().to_vec())
    }
}
