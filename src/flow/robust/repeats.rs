//! Chooses between the repeats of a pattern, such as a grid or tiles.
//!
//! The search tries only motions of whole pixels. Every repeat of a pattern would fit a patch equally well,
//! so the search finds the one whose motion needs the least rounding, however long that motion is. A short
//! motion is likelier. So a match is replaced with a slower one, whose motion is shorter, if that one
//! would fit as well without the rounding.

use super::Rows;
use super::search::{Match, SIDES, Search, distance, patch, position, rises};
use crate::flow::{Plane, Result, RobustParams};

/// Two motions that differ by at most this many pixels on each axis lead to the same repeat.
const SAME_REPEAT: isize = 2;
/// A slower match is sharp if all its [`rises`] are at least this many times the cost that it would have
/// without the rounding. Without this test, a poor fit would win on faint textures and along edges.
const LEAST_SHARPNESS: isize = 8;

/// The `found` matches of one level, with slower ones where those fit as well. Each seed tries the
/// match that it `inherited` from the coarser level, then no motion, and then those of its neighbours.
pub fn prefer_slower(
    rows: Rows,
    search: &Search,
    inherited: &Plane<Match>,
    found: &Plane<Match>,
) -> Result<Plane<Match>> {
    let mut found = rows.map(
        found.size(),
        #[inline(always)]
        |i, j| {
            let best = slower(search, [i, j], found.clamped(i, j), inherited.clamped(i, j));
            slower(search, [i, j], best, Match::default())
        },
    )?;
    for jump in RobustParams::REPEAT_JUMPS.map(|jump| jump as isize) {
        found = rows.map(
            found.size(),
            #[inline(always)]
            |i, j| {
                let mut best = found.clamped(i, j);
                for [di, dj] in SIDES {
                    best =
                        slower(search, [i, j], best, found.clamped(i + di * jump, j + dj * jump));
                }
                best
            },
        )?;
    }
    Ok(found)
}

/// The best match within a pixel of `other`, if that is another, slower repeat that is sharp and fits
/// as well as `best`. Otherwise it is `best`. The slower match has no zoom.
#[inline(always)]
fn slower(search: &Search, [i, j]: [isize; 2], best: Match, other: Match) -> Match {
    let ([best_u, best_v], [other_u, other_v]) = (best.motion(), other.motion());
    let is_same = (best_u - other_u).abs().max((best_v - other_v).abs()) <= SAME_REPEAT;
    if is_same || other_u.pow(2) + other_v.pow(2) >= best_u.pow(2) + best_v.pow(2) {
        return best;
    }
    let Search { level, a, b } = search;
    let ([x, y], spacing) = (position(level, i, j), level.spacing as isize);
    let own = patch(a, [x, y], spacing);
    let cost = |u: isize, v: isize| distance(&own, &patch(b, [x + u, y + v], spacing));
    // The pixels next to a candidate must be inside the frame too.
    let around = |motion: isize, origin: isize, len: usize| {
        (motion - 1).max(1 - origin)..=(motion + 1).min(len as isize - 2 - origin)
    };
    let candidates = around(other_v, y, level.size.height)
        .flat_map(|v| around(other_u, x, level.size.width).map(move |u| (cost(u, v), v, u)));
    let Some((least, v, u)) = candidates.min() else { return best };

    let [left, right, above, below] = SIDES.map(|[du, dv]| cost(u + du, v + dv));
    // On each axis, the cost rises in a straight line to both sides of the true motion. So half the
    // difference between the two sides is what the rounding has added.
    let unrounded = least - ((left - right).abs() + (above - below).abs()) / 2;
    if least > left.min(right).min(above).min(below) || unrounded > best.cost.into() {
        return best;
    }
    let least_rise = LEAST_SHARPNESS * unrounded;
    match rises(least, |du, dv| cost(u + du, v + dv)).all(|rise| rise >= least_rise) {
        true => Match { u: u as i16, v: v as i16, zoom: 0, cost: least as i16 },
        false => best,
    }
}
