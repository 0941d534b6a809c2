//! From an array of frames to an array of flow, with each copy spread over threads.

use std::mem::MaybeUninit;
use std::sync::{Arc, Mutex};
use std::thread;

use numpy::ndarray::{ArrayD, IxDyn};
use numpy::{IntoPyArray, PyArrayDyn};
use opencv::core::{Mat, Vec3b};
use opencv::imgproc;
use pyo3::exceptions::PyMemoryError;
use pyo3::prelude::*;

use crate::flow::{Cancel, Field, FieldKind, Flow, Frame, Pair, Plane, Size};
use crate::sync::lock;
use crate::{Engines, Error};

/// One thread copies a few GB/s, and a GPU can deliver 20.
const WRITERS_PER_GPU: usize = 8;

/// Grey or RGB frames of one size, one after the other. There are at least two.
pub struct Frames<'a> {
    pub bytes: &'a [u8],
    pub count: usize,
    pub size: Size,
}

impl Frames<'_> {
    fn grey(&self, index: usize) -> Frame {
        let length = self.bytes.len() / self.count;
        let bytes = &self.bytes[index * length..][..length];
        if length == self.size.area() {
            return Plane::new(self.size, bytes.to_vec());
        }
        let (rows, columns) = (self.size.height as i32, self.size.width as i32);
        let mut grey = vec![0u8; self.size.area()];
        let mut convert = || {
            let rgb = Mat::new_rows_cols_with_bytes::<Vec3b>(rows, columns, bytes)?;
            let mut grey = Mat::new_rows_cols_with_data_mut(rows, columns, &mut grey)?;
            imgproc::cvt_color_def(&rgb, &mut grey, imgproc::COLOR_RGB2GRAY)
        };
        convert().expect("both buffers have the frame's size");
        Plane::new(self.size, grey)
    }

    fn pairs(&self, first: usize, count: usize) -> Vec<Pair> {
        let frames: Vec<_> = (first..=first + count).map(|i| Arc::new(self.grey(i))).collect();
        frames.windows(2).map(|two| Pair { a: two[0].clone(), b: two[1].clone() }).collect()
    }
}

/// Fields of one size as NumPy holds them, with `[u, v]` for each pixel.
pub struct Fields {
    vectors: Vec<[f32; 2]>,
    size: Size,
}

impl Fields {
    pub fn with_room(size: Size, pairs: usize) -> PyResult<Self> {
        let mut vectors = Vec::new();
        vectors.try_reserve_exact(size.area().saturating_mul(pairs)).map_err(|_| {
            PyMemoryError::new_err(format!("there is no memory for {pairs} fields of {size}"))
        })?;
        prefer_huge_pages(vectors.spare_capacity_mut());
        Ok(Self { vectors, size })
    }

    pub fn push(&mut self, flow: &Flow) {
        self.vectors.extend(flow.vectors());
    }

    /// The flow of each frame to the next. It ends early, with an error, when `stop` is used.
    pub fn compute(engines: &Engines, frames: &Frames<'_>, stop: &Cancel) -> PyResult<Self> {
        let (pairs, area) = (frames.count - 1, frames.size.area());
        let mut fields = Self::with_room(frames.size, pairs)?;
        let places = &mut fields.vectors.spare_capacity_mut()[..pairs * area];
        fill(places, engines, frames, stop)?;
        // SAFETY: `fill` has succeeded, so it has written all of these elements.
        unsafe { fields.vectors.set_len(pairs * area) };
        Ok(fields)
    }

    /// An array of T×H×W×2, without a copy.
    pub fn into_array(self, py: Python<'_>) -> Bound<'_, PyArrayDyn<f32>> {
        let Self { vectors, size } = self;
        let shape = IxDyn(&[vectors.len() / size.area(), size.height, size.width, 2]);
        let array = ArrayD::from_shape_vec(shape, vectors.into_flattened());
        array.expect("all fields have one size").into_pyarray(py)
    }
}

type Place = [MaybeUninit<[f32; 2]>];

/// Saves most of the page faults of a new array, as NumPy does for its own.
fn prefer_huge_pages(place: &mut Place) {
    const HUGE_PAGE: usize = 2 << 20;
    let start = place.as_mut_ptr().cast::<u8>();
    let skipped = start.align_offset(HUGE_PAGE);
    let length = size_of_val(place).saturating_sub(skipped) / HUGE_PAGE * HUGE_PAGE;
    if length > 0 {
        // SAFETY: the range lies within `place`, and this advice changes none of its contents.
        unsafe { libc::madvise(start.add(skipped).cast(), length, libc::MADV_HUGEPAGE) };
    }
}

/// Writes every element of `places`, unless it fails. The engines' threads leave that to others,
/// so that they can start on their next batch.
fn fill(
    places: &mut Place,
    engines: &Engines,
    frames: &Frames<'_>,
    stop: &Cancel,
) -> Result<(), Error> {
    let (pairs, area) = (frames.count - 1, frames.size.area());
    // Each engine gets the same number of batches, of the same length.
    let rounds = pairs.div_ceil(engines.batch_size(frames.size) * engines.count());
    let length = pairs.div_ceil(rounds * engines.count());
    let batches = Mutex::new(places.chunks_mut(length * area).enumerate());
    let (sender, computed) = crossbeam_channel::bounded::<(Field, &mut Place)>(2 * length);
    thread::scope(|scope| {
        for _ in 0..(WRITERS_PER_GPU * engines.gpus()).clamp(1, pairs) {
            let computed = computed.clone();
            scope.spawn(move || computed.iter().for_each(|(field, place)| write(field, place)));
        }
        drop(computed);
        let batches = &batches;
        Ok(engines.share(pairs.div_ceil(length), move |engine, _| {
            stop.check()?;
            let (index, places) = lock(batches).next().expect("there is a batch for each call");
            let batch = frames.pairs(index * length, places.len() / area);
            let fields = engine.compute(&batch, FieldKind::Float)?;
            assert_eq!(fields.len(), batch.len());
            for work in fields.into_iter().zip(places.chunks_mut(area)) {
                sender.send(work).expect("the writers outlive the engines' work");
            }
            Ok(())
        })?)
    })
}

fn write(field: Field, place: &mut Place) {
    let flow = float(field);
    assert_eq!(flow.size().area(), place.len());
    for ((to, &u), &v) in place.iter_mut().zip(flow.u.samples()).zip(flow.v.samples()) {
        to.write([u, v]);
    }
}

pub fn float(field: Field) -> Flow {
    match field {
        Field::Float(flow) => flow,
        Field::Bytes(_) => unreachable!("only floats are asked for"),
    }
}
