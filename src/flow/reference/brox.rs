//! Brox, Bruhn, Papenberg and Weickert (2004), in the variant of OpenCV's CUDA module.
//!
//! Each level warps the second frame once, and solves for an increment (p, q) to its flow (u, v).
//! The errors in brightness and in the gradient are linear in that increment. A round freezes the
//! robust weights, d on a pixel's errors and k on the link between two neighbours, which leaves a
//! linear system for sweeps of successive over-relaxation.

use super::resample::bilinear;
use crate::flow::params::ResizeTaps;
use crate::flow::{BroxParams, Flow, Plane, Size};

/// Two values at each pixel, such as (u, v).
type Vectors = Plane<[f32; 2]>;

pub fn solve(a: &Plane<f32>, b: &Plane<f32>, params: &BroxParams) -> Flow {
    let mut pyramid = vec![[a, b].map(|frame| frame.map(|grey| grey * BroxParams::GREY_SCALE))];
    for &size in &params.levels(a.size())[1..] {
        let larger = pyramid[pyramid.len() - 1].each_ref();
        pyramid.push(larger.map(|image| resize(image, size, |i, len| params.shrinking(i, len))));
    }
    let mut flow = None;
    for [a, b] in pyramid.iter().rev() {
        let start =
            flow.map_or_else(|| Flow::zero(a.size()), |flow| enlarge(flow, a.size(), params));
        flow = Some(solve_level(a, b, &start, params));
    }
    flow.expect("level 0 always exists")
}

/// Resizes along x and then along y. `taps` gets the index of a new sample and the old length.
fn resize(image: &Plane<f32>, size: Size, taps: impl Fn(usize, usize) -> ResizeTaps) -> Plane<f32> {
    let from = image.size();
    let sum = |taps: ResizeTaps, sample: &dyn Fn(usize) -> f32| {
        (taps.weights.iter().zip(taps.first..))
            .fold(0.0, |sum, (weight, i)| sum + weight * sample(i))
    };
    let rows = Plane::from_fn(Size::new(size.width, from.height), |x, y| {
        sum(taps(x, from.width), &|x| image[(x, y)])
    });
    Plane::from_fn(size, |x, y| sum(taps(y, from.height), &|y| rows[(x, y)]))
}

fn enlarge(flow: Flow, size: Size, params: &BroxParams) -> Flow {
    let [u, v] = [flow.u, flow.v].map(|plane| {
        resize(&plane, size, |i, len| params.enlarging(i, len)).map(|m| m * params.level_ratio())
    });
    Flow { u, v }
}

/// The five-point derivatives along x and along y.
fn gradient(image: &Plane<f32>) -> [Plane<f32>; 2] {
    let size = image.size();
    let derivative = |i: usize, len: usize, sample: &dyn Fn(usize) -> f32| {
        let at = |offset| sample(BroxParams::derivative_index(i as isize + offset, len));
        (8.0 * (at(1) - at(-1)) - (at(2) - at(-2))) * (1.0 / 12.0)
    };
    [
        Plane::from_fn(size, |x, y| derivative(x, size.width, &|x| image[(x, y)])),
        Plane::from_fn(size, |x, y| derivative(y, size.height, &|y| image[(x, y)])),
    ]
}

/// Folds a position into a line of `len` samples that is mirrored half a pixel past each end.
/// What is left outside reads the end sample.
fn reflect(position: f32, len: usize) -> f32 {
    let period = 2.0 * len as f32;
    let turns = ((position + 0.5) / period).round();
    let near = position - turns * period;
    near.max(-1.0 - near).clamp(0.0, (len - 1) as f32)
}

/// The errors in brightness, in its slope along x and in its slope along y at one pixel. Each is
/// `[a, b, c]` for a·p + b·q + c.
type Errors = [[f32; 3]; 3];

fn linearise(a: &Plane<f32>, b: &Plane<f32>, flow: &Flow) -> Plane<Errors> {
    let ([ax, ay], [bx, by]) = (gradient(a), gradient(b));
    let ([bxx, _], [bxy, byy]) = (gradient(&bx), gradient(&by));
    let size = a.size();
    Plane::from_fn(size, |x, y| {
        let to_x = reflect(x as f32 + flow.u[(x, y)], size.width);
        let to_y = reflect(y as f32 + flow.v[(x, y)], size.height);
        let [warped, gx, gy, hxx, hxy, hyy] =
            [b, &bx, &by, &bxx, &bxy, &byy].map(|image| bilinear(image, to_x, to_y));
        [[gx, gy, warped - a[(x, y)]], [hxx, hxy, gx - ax[(x, y)]], [hxy, hyy, gy - ay[(x, y)]]]
    })
}

fn solve_level(a: &Plane<f32>, b: &Plane<f32>, flow: &Flow, params: &BroxParams) -> Flow {
    let size = a.size();
    let errors = linearise(a, b, flow);
    let start = Plane::from_fn(size, |x, y| [flow.u[(x, y)], flow.v[(x, y)]]);
    let mut step = Plane::from_fn(size, |_, _| [0.0; 2]);
    let moved = |step: &Vectors| {
        let [u, v] =
            [0, 1].map(|i| Plane::from_fn(size, |x, y| start[(x, y)][i] + step[(x, y)][i]));
        Flow { u, v }
    };
    for _ in 0..params.rounds {
        let data = Plane::from_fn(size, |x, y| data_term(&errors[(x, y)], step[(x, y)], params));
        let links = link_weights(&moved(&step));
        for colour in (0..params.sweeps).flat_map(|_| [0, 1]) {
            step = Plane::from_fn(size, |x, y| {
                if (x + y) % 2 != colour {
                    return step[(x, y)];
                }
                let smoothness = SmoothnessTerm::at(x, y, &links, &start, &step);
                relax(step[(x, y)], &data[(x, y)], &smoothness, params.omega as f32)
            });
        }
    }
    moved(&step)
}

/// The sums of products J of a pixel's errors, times its weight d.
struct MotionTensor {
    j11: f32,
    j12: f32,
    j22: f32,
    j1: f32,
    j2: f32,
}

fn data_term(errors: &Errors, [p, q]: [f32; 2], params: &BroxParams) -> MotionTensor {
    let weighted = |[r0, r1, r2]: [f32; 3]| r0 + params.gamma as f32 * (r1 + r2);
    let squares = weighted(errors.map(|[a, b, c]| (c + a * p + b * q).powi(2)));
    let d = 0.5 / (squares + BroxParams::EPSILON).sqrt() / params.alpha as f32;
    let j = |m: usize, n: usize| d * weighted(errors.map(|error| error[m] * error[n]));
    MotionTensor { j11: j(0, 0), j12: j(0, 1), j22: j(1, 1), j1: j(0, 2), j2: j(1, 2) }
}

/// The weights k of each pixel's links to the left and upward. A link out of the image has 0.
fn link_weights(flow: &Flow) -> Vectors {
    Plane::from_fn(flow.size(), |x, y| {
        let (x, y) = (x as isize, y as isize);
        [(1, 0), (0, 1)].map(|(dx, dy)| {
            let [u, v] = [&flow.u, &flow.v].map(|z| {
                let along = z.clamped(x, y) - z.clamped(x - dx, y - dy);
                let across = |x, y| z.clamped(x + dy, y + dx) - z.clamped(x - dy, y - dx);
                along.powi(2) + ((across(x, y) + across(x - dx, y - dy)) / 4.0).powi(2)
            });
            if x < dx || y < dy { 0.0 } else { 0.5 / (u + v + BroxParams::EPSILON).sqrt() }
        })
    })
}

/// The terms that a pixel's four neighbours add to the equations for its increment.
struct SmoothnessTerm {
    /// T, the sum of the links' weights.
    weight: f32,
    /// The sum of k times the neighbour's newest flow less this pixel's (u, v).
    sums: [f32; 2],
}

impl SmoothnessTerm {
    fn at(x: usize, y: usize, links: &Vectors, start: &Vectors, step: &Vectors) -> Self {
        let size = links.size();
        let neighbours = [
            (x > 0).then(|| ((x - 1, y), links[(x, y)][0])),
            (y > 0).then(|| ((x, y - 1), links[(x, y)][1])),
            (x + 1 < size.width).then(|| ((x + 1, y), links[(x + 1, y)][0])),
            (y + 1 < size.height).then(|| ((x, y + 1), links[(x, y + 1)][1])),
        ];
        let mut smoothness = Self { weight: 0.0, sums: [0.0; 2] };
        for (other, k) in neighbours.into_iter().flatten() {
            smoothness.weight += k;
            for i in 0..2 {
                smoothness.sums[i] += k * (start[other][i] - start[(x, y)][i] + step[other][i]);
            }
        }
        smoothness
    }
}

fn relax(
    [p, q]: [f32; 2],
    data: &MotionTensor,
    smoothness: &SmoothnessTerm,
    omega: f32,
) -> [f32; 2] {
    // Only the pixel of a 1x1 frame has no links, and it has no gradient either.
    if smoothness.weight == 0.0 {
        return [p, q];
    }
    let MotionTensor { j11, j12, j22, j1, j2 } = *data;
    let p =
        (1.0 - omega) * p + omega * (smoothness.sums[0] - j1 - j12 * q) / (j11 + smoothness.weight);
    // With the old p here, the sweeps diverge.
    let q =
        (1.0 - omega) * q + omega * (smoothness.sums[1] - j2 - j12 * p) / (j22 + smoothness.weight);
    [p, q]
}
