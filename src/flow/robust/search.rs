//! Finds a match for each seed by PatchMatch (Barnes et al., 2009), from coarse to fine (Hu, Song and
//! Li, 2016). A round reads only the matches of the round before, so its seeds are independent.

use super::images::Descriptor;
use super::{Rows, contains, repeats};
use crate::flow::params::SearchLevel;
use crate::flow::{Plane, Result, RobustParams};

/// The price of each pixel by which a match differs from that of a neighbour, up to `TOLERANCE`.
const SMOOTHNESS: isize = 10;
const TOLERANCE: isize = 2;
/// The price of matching a larger or a smaller patch.
const ZOOM_PRICE: isize = 50;
/// The price of a motion (u, v) is this times √(|u| + |v|). That is too little to outweigh a clearly
/// better fit, but picks the shortest of many motions that fit equally well, as inside a plain tile.
const SPEED_PRICE: f32 = 9.0;
/// The steps to the left, to the right, up and down.
pub const SIDES: [[isize; 2]; 4] = [[-1, 0], [1, 0], [0, -1], [0, 1]];

#[derive(Clone, Copy, Default)]
pub struct Match {
    pub u: i16,
    pub v: i16,
    /// What is added to the patch's spacing in the second frame: -1, 0 or 1.
    pub zoom: i16,
    /// The [`distance`] between the two patches.
    pub cost: i16,
}

impl Match {
    #[inline(always)]
    pub fn motion(self) -> [isize; 2] {
        [self.u.into(), self.v.into()]
    }
}

/// The descriptors at 3×3 points.
pub type Patch = [Descriptor; 9];

/// The patch around a pixel of `image`, with the edges clamped.
#[inline(always)]
pub fn patch(image: &Plane<Descriptor>, [x, y]: [isize; 2], spacing: isize) -> Patch {
    let around = |centre: isize, len: usize| {
        [(centre - spacing).max(0), centre, (centre + spacing).min(len as isize - 1)]
    };
    let (size, mut patch) = (image.size(), Patch::default());
    let (columns, rows) = (around(x, size.width), around(y, size.height));
    for (i, descriptor) in patch.iter_mut().enumerate() {
        *descriptor = image[(columns[i % 3] as usize, rows[i / 3] as usize)];
    }
    patch
}

/// The sum of the absolute differences of all bytes.
#[inline(always)]
pub fn distance(a: &Patch, b: &Patch) -> isize {
    // The compiler does not find this instruction by itself, and it halves the search's time.
    #[cfg(target_arch = "x86_64")]
    // SAFETY: every x86-64 processor has SSE2, and these instructions touch no memory.
    unsafe {
        use std::arch::x86_64::*;
        let mut sum = _mm_setzero_si128();
        for i in 0..a.len() {
            let [a, b] = [_mm_cvtsi64_si128(a[i] as i64), _mm_cvtsi64_si128(b[i] as i64)];
            sum = _mm_add_epi32(sum, _mm_sad_epu8(a, b));
        }
        _mm_cvtsi128_si32(sum) as isize
    }
    #[cfg(not(target_arch = "x86_64"))]
    {
        let [a, b] = [a, b].map(|patch| bytemuck::bytes_of(patch));
        a.iter().zip(b).map(|(a, b)| u32::from(a.abs_diff(*b))).sum::<u32>() as isize
    }
}

/// How much steps of one pixel to both sides of a match add to its cost, along the horizontal, the
/// vertical and the two diagonals. `cost_at` gives the cost at an offset from the match.
#[inline(always)]
pub fn rises(cost: isize, cost_at: impl Fn(isize, isize) -> isize) -> impl Iterator<Item = isize> {
    let lines = [[1, 0], [0, 1], [1, 1], [1, -1]];
    lines.into_iter().map(move |[dx, dy]| cost_at(dx, dy) + cost_at(-dx, -dy) - 2 * cost)
}

/// The pixel of the seed in column `i` and row `j`.
#[inline(always)]
pub fn position(level: &SearchLevel, i: isize, j: isize) -> [isize; 2] {
    let stride = level.stride as isize;
    let along = |i: isize, len: usize| (i * stride + stride / 2).min(len as isize - 1);
    [along(i, level.size.width), along(j, level.size.height)]
}

/// The matches at the full size, from the first pyramid of descriptors to the second.
pub fn matches(
    rows: Rows,
    [a, b]: [&[Plane<Descriptor>]; 2],
    levels: &[SearchLevel],
) -> Result<Plane<Match>> {
    let mut coarser: Option<(Plane<Match>, isize)> = None;
    for level in levels.iter().rev() {
        let search = Search { level, a: &a[level.index], b: &b[level.index] };
        let inherited = rows.map(
            level.seeds(),
            #[inline(always)]
            |i, j| search.inherit(coarser.as_ref(), i, j),
        )?;
        let mut found = inherited.clone();
        for round in 0..level.rounds {
            found = rows.map(
                level.seeds(),
                #[inline(always)]
                |i, j| search.improve(&found, round, i, j),
            )?;
        }
        let found = repeats::prefer_slower(rows, &search, &inherited, &found)?;
        coarser = Some((found, level.stride as isize));
    }
    Ok(coarser.expect("level 0 always exists").0)
}

/// One level of the search, with the descriptors of the first and of the second frame.
pub struct Search<'a> {
    pub level: &'a SearchLevel,
    pub a: &'a Plane<Descriptor>,
    pub b: &'a Plane<Descriptor>,
}

impl Search<'_> {
    /// A seed's first match, from the matches of the `coarser` level and their stride.
    #[inline(always)]
    fn inherit(&self, coarser: Option<&(Plane<Match>, isize)>, i: isize, j: isize) -> Match {
        let ([x, y], size) = (position(self.level, i, j), self.level.size);
        let parent = coarser.map(|(found, stride)| found.clamped(x / 2 / stride, y / 2 / stride));
        let parent = parent.unwrap_or_default();
        let ([u, v], spacing) = (parent.motion(), self.level.spacing as isize);
        let to_x = (x + 2 * u).clamp(0, size.width as isize - 1);
        let to_y = (y + 2 * v).clamp(0, size.height as isize - 1);
        let target = patch(self.b, [to_x, to_y], spacing + isize::from(parent.zoom));
        let cost = distance(&patch(self.a, [x, y], spacing), &target) as i16;
        Match { u: (to_x - x) as i16, v: (to_y - y) as i16, zoom: parent.zoom, cost }
    }

    /// Tries the matches of four other seeds, random ones, steps of one pixel, and another zoom.
    #[inline(always)]
    fn improve(&self, found: &Plane<Match>, round: usize, i: isize, j: isize) -> Match {
        let (level, origin) = (self.level, position(self.level, i, j));
        let mut neighbours = SIDES;
        for side in &mut neighbours {
            *side = found.clamped(i + side[0], j + side[1]).motion();
        }
        let mut contest = Contest {
            search: self,
            origin,
            patch: patch(self.a, origin, level.spacing as isize),
            neighbours,
            best: found.clamped(i, j),
            energy: 0,
        };
        let Match { zoom, cost, .. } = contest.best;
        contest.energy = isize::from(cost) + contest.price(contest.best.motion(), zoom);

        let jump = RobustParams::jump(round, level.rounds) as isize;
        for [di, dj] in SIDES {
            let other = found.clamped(i + di * jump, j + dj * jump);
            contest.enter(other.motion(), other.zoom);
        }
        let mut random = hash(hash(level.salt(round)).wrapping_add(j as u32));
        random = hash(random.wrapping_add(i as u32));
        for guess in 0..level.guesses {
            random = hash(random.wrapping_add(1));
            let radius = (level.radius >> guess).max(1) as isize;
            let step = |bits: u32| ((bits as isize * (2 * radius + 1)) >> 16) - radius;
            let [u, v] = contest.best.motion();
            contest.enter([u + step(random & 0xffff), v + step(random >> 16)], contest.best.zoom);
        }
        for axis in SIDES.chunks(2) {
            let [u, v] = contest.best.motion();
            for [du, dv] in axis {
                contest.enter([u + du, v + dv], contest.best.zoom);
            }
        }
        let zoom = contest.best.zoom + if round % 2 == 1 { 1 } else { -1 };
        contest.enter(contest.best.motion(), zoom.clamp(-1, 1));
        contest.best
    }
}

/// The best match of one seed so far.
struct Contest<'a> {
    search: &'a Search<'a>,
    origin: [isize; 2],
    patch: Patch,
    neighbours: [[isize; 2]; 4],
    best: Match,
    /// The best match's cost plus its price.
    energy: isize,
}

impl Contest<'_> {
    #[inline(always)]
    fn price(&self, [u, v]: [isize; 2], zoom: i16) -> isize {
        let speed_price = SPEED_PRICE * ((u.abs() + v.abs()) as f32).sqrt();
        let mut price = ZOOM_PRICE * isize::from(zoom.abs()) + speed_price as isize;
        for [other_u, other_v] in self.neighbours {
            price += SMOOTHNESS * ((u - other_u).abs() + (v - other_v).abs()).min(TOLERANCE);
        }
        price
    }

    #[inline(always)]
    fn enter(&mut self, [u, v]: [isize; 2], zoom: i16) {
        let (Search { level, b, .. }, [x, y]) = (self.search, self.origin);
        let is_new = ([u, v], zoom) != (self.best.motion(), self.best.zoom);
        if !is_new || !contains(level.size, x + u, y + v) {
            return;
        }
        let spacing = level.spacing as isize + isize::from(zoom);
        let cost = distance(&self.patch, &patch(b, [x + u, y + v], spacing));
        let energy = cost + self.price([u, v], zoom);
        if energy < self.energy {
            self.energy = energy;
            self.best = Match { u: u as i16, v: v as i16, zoom, cost: cost as i16 };
        }
    }
}

/// Mixes the bits of a counter into a random number.
#[inline(always)]
fn hash(mut bits: u32) -> u32 {
    bits = (bits ^ (bits >> 16)).wrapping_mul(0x7feb_352d);
    bits = (bits ^ (bits >> 15)).wrapping_mul(0x846c_a68b);
    bits ^ (bits >> 16)
}
