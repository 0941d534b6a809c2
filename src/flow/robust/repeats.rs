//! Chooses between the repeats of a pattern, such as a fence or tiles.
//!
//! Every repeat fits a patch about equally well, so the search finds the one that happens to lie
//! nearest to a whole pixel, however far away that is. The slowest motion is the likeliest, so a match
//! is replaced with a slower one that fits as well once the fraction of a pixel is allowed for.

use super::Rows;
use super::search::{Match, SIDES, Search, distance, patch, position};
use crate::flow::{Plane, Result, RobustParams};

/// Two motions that differ by at most this many pixels on each axis lead to the same repeat.
const SAME_REPEAT: isize = 2;
/// A slower match must be this sharp: on every line through it, the steps of one pixel to both sides
/// must add this many times its own cost. Otherwise it would also win on plain surfaces and along
/// edges, where the faster match is often right.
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
    for jump in RobustParams::SLOWER_JUMPS.map(|jump| jump as isize) {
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
/// as well as `best`. Otherwise it is `best`.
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
    // The cost has the shape of a V, so this is its minimum between the pixels.
    let lowest = least - ((left - right).abs() + (above - below).abs()) / 2;
    if least > left.min(right).min(above).min(below) || lowest > best.cost.into() {
        return best;
    }
    let [rising, falling] = [-1, 1].map(|down| cost(u - 1, v - down) + cost(u + 1, v + down));
    let rise = (left + right).min(above + below).min(rising).min(falling) - 2 * least;
    match LEAST_SHARPNESS * lowest <= rise {
        true => Match { u: u as i16, v: v as i16, zoom: 0, cost: least as i16 },
        false => best,
    }
}
