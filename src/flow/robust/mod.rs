//! The robust method, as the reference and the CPU engine run it. `docs/algorithms.md` explains it.
//!
//! Its steps choose between matches and between motions, so a difference in the last bit could grow
//! into one of many pixels. They therefore use only integers and correctly rounded operations, with
//! no fused multiply-adds, and `kernels/robust/` does the same operations in the same order. Only
//! the refinement by TV-L1, which each engine brings itself, rounds differently.

mod check;
mod fill;
mod images;
mod median;
mod repeats;
mod search;

use fearless_simd::{Level, dispatch};

use super::{Cancel, Plane, Result, RobustParams, Size};

/// u and v at each pixel.
pub type Vectors = Plane<[f32; 2]>;

/// Makes planes row by row, with the vector instructions of `level`, and stops when it is cancelled.
#[derive(Clone, Copy)]
pub struct Rows<'a> {
    pub level: Level,
    pub cancel: &'a Cancel,
}

impl Rows<'_> {
    /// The plane whose row y is written by `fill(y, row)`. To get the instructions of the level,
    /// `fill` and all that it calls must be `#[inline(always)]`.
    pub fn make<T: Copy + Default>(
        self,
        size: Size,
        fill: impl Fn(usize, &mut [T]),
    ) -> Result<Plane<T>> {
        let mut samples = Vec::with_capacity(size.area());
        for y in 0..size.height {
            self.cancel.check()?;
            samples.resize((y + 1) * size.width, T::default());
            let row = &mut samples[y * size.width..];
            dispatch!(self.level, _ => fill(y, row));
        }
        Ok(Plane::new(size, samples))
    }

    /// The plane whose sample at (x, y) is `sample(x, y)`.
    pub fn map<T: Copy + Default>(
        self,
        size: Size,
        sample: impl Fn(isize, isize) -> T,
    ) -> Result<Plane<T>> {
        self.make(
            size,
            #[inline(always)]
            |y, row| {
                for (x, value) in row.iter_mut().enumerate() {
                    *value = sample(x as isize, y as isize);
                }
            },
        )
    }
}

/// The flow between two frames. `refine` runs TV-L1 on two images, from the flow that it is given.
pub fn solve(
    rows: Rows,
    [a, b]: [&Plane<f32>; 2],
    params: &RobustParams,
    refine: impl FnOnce(&[Plane<f32>; 2], Vectors) -> Result<Vectors>,
) -> Result<Vectors> {
    let levels = params.levels(a.size());
    let seeds = {
        let first = images::descriptor_pyramid(rows, a, &levels)?;
        let second = images::descriptor_pyramid(rows, b, &levels)?;
        let forward = search::matches(rows, [&first, &second], &levels)?;
        let backward = search::matches(rows, [&second, &first], &levels)?;
        check::seeds(rows, &levels[0], a, [&first[0], &second[0]], [&forward, &backward])?
    };
    let mut flow = fill::flow(rows, &levels[0], &seeds)?;
    let ranks = [images::ranks(rows, a)?, images::ranks(rows, b)?];
    let [before, after] = RobustParams::MEDIAN_STEPS;
    flow = median::filter(rows, a, &ranks, flow, before)?;
    if params.warps > 0 {
        flow = refine(&ranks, flow)?;
    }
    median::filter(rows, a, &ranks, flow, after)
}

/// The most memory that [`solve`] allocates. That is in the median filter, which holds eleven floats
/// for each pixel, some of them in planes with margins, beside the seeds.
pub fn working_bytes(size: Size) -> usize {
    12 * size_of::<f32>() * median::with_margins(size, RobustParams::MEDIAN_STEPS[0]).area()
}

/// Whether `size` has a pixel (x, y).
#[inline(always)]
fn contains(size: Size, x: isize, y: isize) -> bool {
    (x as usize) < size.width && (y as usize) < size.height
}
