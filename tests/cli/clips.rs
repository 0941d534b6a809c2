//! Clips with known motion, and the reading back of what the program wrote.

use std::path::Path;

use denseflow::flow::{Frame, Plane, Size};
use opencv::core::Mat;
use opencv::imgcodecs;
use opencv::prelude::*;

use crate::scratch::Scratch;

/// A grey texture, seen at one offset in each frame.
pub struct Clip {
    pub size: Size,
    pub offsets: Vec<[i32; 2]>,
}

impl Clip {
    /// Moves by (+2, -1) a frame.
    pub fn panning(frames: usize, size: Size) -> Self {
        Self { size, offsets: (0..frames as i32).map(|k| [2 * k, -k]).collect() }
    }

    /// Jumps about within 3 pixels, so that a pair out of place shows.
    pub fn wandering(frames: usize, seed: u64) -> Self {
        let mut random = fastrand::Rng::with_seed(seed);
        let offsets = (0..frames).map(|_| [random.i32(-1..=2), random.i32(-1..=1)]).collect();
        Self { size: Size::new(48, 40), offsets }
    }

    pub fn frame(&self, index: usize) -> Frame {
        let [dx, dy] = self.offsets[index];
        Plane::from_fn(self.size, |x, y| {
            let (x, y) = ((x as i32 - dx) as f32, (y as i32 - dy) as f32);
            let waves = (0.33 * x + 0.11 * y).sin() + (0.37 * y - 0.13 * x).sin();
            (128.0 + 40.0 * (waves + (0.19 * x + 0.23 * y).cos())) as u8
        })
    }

    pub fn y4m(&self) -> Vec<u8> {
        let Size { width, height } = self.size;
        let header = format!("YUV4MPEG2 W{width} H{height} F25:1 Ip A1:1 Cmono XCOLORRANGE=FULL\n");
        let mut bytes = header.into_bytes();
        for index in 0..self.offsets.len() {
            bytes.extend(b"FRAME\n");
            bytes.extend(self.frame(index).samples());
        }
        bytes
    }

    /// One frame as an image file of the type that `extension` names.
    pub fn image(&self, index: usize, extension: &str) -> Vec<u8> {
        let frame = self.frame(index);
        let (rows, columns) = (self.size.height as i32, self.size.width as i32);
        let mat = Mat::new_rows_cols_with_data(rows, columns, frame.samples()).unwrap();
        let mut bytes = opencv::core::Vector::new();
        assert!(imgcodecs::imencode_def(&format!(".{extension}"), &mat, &mut bytes).unwrap());
        bytes.to_vec()
    }

    /// Checks that `folder` holds the flow of exactly these pairs of frames, at bound 20.
    #[track_caller]
    pub fn assert_flow(
        &self,
        scratch: &Scratch,
        folder: &str,
        pairs: impl IntoIterator<Item = (usize, usize)>,
    ) {
        let mut count = 0;
        for (from, to) in pairs {
            count += 1;
            let expected = [0, 1].map(|axis| self.offsets[to][axis] - self.offsets[from][axis]);
            let found = motion(&scratch.path(folder), count, 20.0);
            assert_eq!(found.map(|m| m.round() as i32), expected, "pair {count} in {folder}");
        }
        let flow_files = scratch.names(folder).iter().filter(|n| n.starts_with("flow_")).count();
        assert_eq!(flow_files, 2 * count, "files in {folder}");
    }

    /// The same for every frame and the next.
    #[track_caller]
    pub fn assert_every_pair(&self, scratch: &Scratch, folder: &str) {
        self.assert_flow(scratch, folder, (1..self.offsets.len()).map(|k| (k - 1, k)));
    }
}

#[track_caller]
pub fn read_grey(path: &Path) -> Frame {
    let bytes = std::fs::read(path).unwrap_or_else(|error| panic!("{}: {error}", path.display()));
    let mat = imgcodecs::imdecode(&Mat::from_slice(&bytes).unwrap(), imgcodecs::IMREAD_GRAYSCALE);
    let mat = mat.unwrap();
    assert!(!mat.empty(), "{} is no image", path.display());
    let size = Size::new(mat.cols() as usize, mat.rows() as usize);
    Plane::new(size, mat.data_bytes().unwrap().to_vec())
}

/// The middle grey level of an image.
pub fn median(path: &Path) -> u8 {
    let mut samples = read_grey(path).samples().to_vec();
    let middle = samples.len() / 2;
    *samples.select_nth_unstable(middle).1
}

/// The median motion of pair `number` in a video's folder, in pixels.
pub fn motion(folder: &Path, number: usize, bound: f32) -> [f32; 2] {
    ["x", "y"].map(|axis| {
        let grey = median(&folder.join(format!("flow_{axis}_{number:05}.jpg")));
        (f32::from(grey) / 127.5 - 1.0) * bound
    })
}

/// The mean difference in grey levels.
#[track_caller]
pub fn difference(a: &Frame, b: &Frame) -> f64 {
    assert_eq!(a.size(), b.size());
    let differences = a.samples().iter().zip(b.samples()).map(|(a, b)| f64::from(a.abs_diff(*b)));
    differences.sum::<f64>() / a.size().area() as f64
}
