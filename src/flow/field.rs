//! What an engine returns: flow in pixels, or flow quantised to bytes.

use super::{Plane, Size};

/// The motion that carries pixel (x, y) of the first frame to (x + u, y + v) in the second.
#[derive(Clone, Debug, PartialEq)]
pub struct Flow {
    /// Motion to the right, in pixels.
    pub u: Plane<f32>,
    /// Motion downward, in pixels.
    pub v: Plane<f32>,
}

impl Flow {
    /// No motion anywhere.
    pub fn zero(size: Size) -> Self {
        let plane = Plane::new(size, vec![0.0; size.area()]);
        Self { u: plane.clone(), v: plane }
    }

    /// The width and height.
    pub fn size(&self) -> Size {
        self.u.size()
    }

    /// Maps -`bound`..`bound` pixels onto 0..255.
    pub fn quantise(&self, bound: f32) -> QuantisedFlow {
        let bytes = |plane: &Plane<f32>| plane.map(|&motion| quantise(motion, bound));
        QuantisedFlow { x: bytes(&self.u), y: bytes(&self.v) }
    }

    /// The mean end-point distance from `other`, in pixels. It is infinite if the sizes differ or
    /// a value is not finite, so that no comparison with a limit can pass by accident.
    pub fn mean_distance(&self, other: &Self) -> f64 {
        let sum: f64 = self.vectors().zip(other.vectors()).map(distance).sum();
        if self.size() == other.size() && sum.is_finite() {
            sum / self.size().area() as f64
        } else {
            f64::INFINITY
        }
    }

    /// The mean end-point error, in pixels, where `truth` [is known](Self::is_known). It is
    /// infinite if the sizes differ, nothing is known, or this flow is not finite there.
    pub fn end_point_error(&self, truth: &Self) -> f64 {
        let known = self.vectors().zip(truth.vectors()).filter(|&(_, truth)| Self::is_known(truth));
        let (sum, count) = known.fold((0.0, 0.0), |(sum, n), two| (sum + distance(two), n + 1.0));
        let mean = sum / count;
        if self.size() == truth.size() && mean.is_finite() { mean } else { f64::INFINITY }
    }

    /// Whether a vector of ground truth is known. Middlebury marks others with values above 10⁹.
    pub fn is_known(vector: [f32; 2]) -> bool {
        vector.iter().all(|motion| motion.abs() <= 1e9)
    }

    /// Each pixel's `[u, v]`, row after row.
    pub fn vectors(&self) -> impl Iterator<Item = [f32; 2]> {
        (self.u.samples().iter().zip(self.v.samples())).map(|(&u, &v)| [u, v])
    }
}

fn distance((a, b): ([f32; 2], [f32; 2])) -> f64 {
    f64::from(a[0] - b[0]).hypot(f64::from(a[1] - b[1]))
}

/// One byte of [`Flow::quantise`]. Every engine does exactly these f32 operations.
#[inline(always)]
pub(crate) fn quantise(motion: f32, bound: f32) -> u8 {
    (255.0 * (motion + bound) / (2.0 * bound)).round_ties_even() as u8
}

/// Flow as the two grey images that training code reads; 128 is no motion.
#[derive(Clone, Debug, PartialEq)]
pub struct QuantisedFlow {
    /// Motion to the right.
    pub x: Plane<u8>,
    /// Motion downward.
    pub y: Plane<u8>,
}

/// The form in which an engine returns flow.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum FieldKind {
    /// [`Field::Float`].
    Float,
    /// [`Field::Bytes`], which a GPU returns four times as fast.
    Bytes {
        /// Flow from -`bound` to +`bound` pixels is stored as 0 to 255. Faster motion is clipped.
        bound: f32,
    },
}

impl FieldKind {
    /// The size of one pixel's flow in memory.
    pub fn bytes_per_pixel(self) -> usize {
        match self {
            Self::Float => 2 * size_of::<f32>(),
            Self::Bytes { .. } => 2,
        }
    }

    /// Puts `flow` into this form.
    pub(crate) fn convert(self, flow: Flow) -> Field {
        match self {
            Self::Float => Field::Float(flow),
            Self::Bytes { bound } => Field::Bytes(flow.quantise(bound)),
        }
    }
}

/// One pair's flow, in the form that was asked for.
#[derive(Clone, Debug, PartialEq)]
pub enum Field {
    /// Flow in pixels.
    Float(Flow),
    /// Flow quantised to bytes.
    Bytes(QuantisedFlow),
}

impl Field {
    /// The flow, for a caller that has asked for [`FieldKind::Float`].
    pub(crate) fn into_float(self) -> Flow {
        let Self::Float(flow) = self else { unreachable!("floats were asked for") };
        flow
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn quantising_rounds_half_to_even_and_saturates() {
        let bytes = [0.0, 2.0, -1.0, 20.0, -20.0, 1e9, -1e9].map(|motion| quantise(motion, 20.0));
        assert_eq!(bytes, [128, 140, 121, 255, 0, 255, 0]);
        assert_eq!(quantise(-1.0, 127.5), 126);
    }

    #[test]
    fn distance_is_infinite_for_nan_or_another_size() {
        let size = Size::new(2, 1);
        let flow =
            |u| Flow { u: Plane::new(size, vec![u, 0.0]), v: Plane::new(size, vec![4.0, 0.0]) };
        assert_eq!(flow(3.0).mean_distance(&Flow::zero(size)), 2.5);
        assert_eq!(flow(f32::NAN).mean_distance(&Flow::zero(size)), f64::INFINITY);
        assert_eq!(flow(3.0).mean_distance(&Flow::zero(Size::new(1, 2))), f64::INFINITY);
    }
}
