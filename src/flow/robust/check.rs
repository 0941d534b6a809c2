//! Drops the matches that cannot be trusted. Those are mostly of pixels that become hidden, that
//! leave the frame, or that have no texture.

use super::images::Descriptor;
use super::search::{Match, distance, patch, position, rises};
use super::{Rows, contains};
use crate::flow::params::SearchLevel;
use crate::flow::{Plane, Result};

/// A step of one pixel to both sides of a match must add more than this to the cost, in all.
const LEAST_RISE: isize = 30;
/// A match needs this many similar ones among the 5×5 seeds around it, itself included.
const LEAST_SUPPORT: usize = 8;

/// A seed at the full size.
#[derive(Clone, Copy, Default)]
pub struct Seed {
    /// Its match, if that passed the checks.
    pub motion: Option<[i16; 2]>,
    /// The blurred first frame at the seed.
    pub grey: f32,
}

/// The seeds of `frame`, given both frames' descriptors and the matches in both directions.
pub fn seeds(
    rows: Rows,
    level: &SearchLevel,
    frame: &Plane<f32>,
    descriptors: [&Plane<Descriptor>; 2],
    matches: [&Plane<Match>; 2],
) -> Result<Plane<Seed>> {
    let sound = rows.map(
        level.seeds(),
        #[inline(always)]
        |i, j| sound_motion(level, descriptors, matches, i, j),
    )?;
    rows.map(level.seeds(), |i, j| Seed {
        motion: sound
            .clamped(i, j)
            .filter(|&motion| support(&sound, motion, i, j) >= LEAST_SUPPORT),
        grey: blurred(frame, position(level, i, j)),
    })
}

/// A seed's motion, if the backward match returns to it and no match next to it is nearly as good.
#[inline(always)]
fn sound_motion(
    level: &SearchLevel,
    [a, b]: [&Plane<Descriptor>; 2],
    [forward, backward]: [&Plane<Match>; 2],
    i: isize,
    j: isize,
) -> Option<[i16; 2]> {
    let (found, origin) = (forward.clamped(i, j), position(level, i, j));
    let ([u, v], stride) = (found.motion(), level.stride as isize);
    let (x, y) = (origin[0] + u, origin[1] + v);
    let [back_u, back_v] = backward.clamped(x / stride, y / stride).motion();
    // A pixel that leaves the frame is often matched to the frame's edge.
    let is_inside = contains(level.size, x - 1, y - 1) && contains(level.size, x + 1, y + 1);
    if !is_inside || (u + back_u).abs() > 1 || (v + back_v).abs() > 1 {
        return None;
    }
    let own = patch(a, origin, level.spacing as isize);
    let spacing = level.spacing as isize + isize::from(found.zoom);
    let cost_at = |dx, dy| distance(&own, &patch(b, [x + dx, y + dy], spacing));
    rises(found.cost.into(), cost_at).all(|rise| rise > LEAST_RISE).then_some([found.u, found.v])
}

/// Counts the motions around a seed that differ from its own by at most 2 pixels, plus half a pixel
/// for each seed of distance.
fn support(sound: &Plane<Option<[i16; 2]>>, own: [i16; 2], i: isize, j: isize) -> usize {
    let agrees = |n: &isize| {
        let (di, dj) = (n % 5 - 2, n / 5 - 2);
        contains(sound.size(), i + di, j + dj)
            && sound.clamped(i + di, j + dj).is_some_and(|other| {
                let difference =
                    other[0].abs_diff(own[0]) as isize + other[1].abs_diff(own[1]) as isize;
                2 * difference <= 4 + di.abs() + dj.abs()
            })
    };
    (0..25).filter(agrees).count()
}

/// A tent filter over 7×7 pixels. The sum is of whole numbers, so it is exact in any order.
fn blurred(frame: &Plane<f32>, [x, y]: [isize; 2]) -> f32 {
    let tent = |offset: isize| (4 - offset.abs()) as f32;
    let row = |dy| (-3..4).map(|dx| tent(dx) * frame.clamped(x + dx, y + dy)).sum::<f32>();
    (-3..4).map(|dy| tent(dy) * row(dy)).sum::<f32>() / 256.0
}
