//! The homography that most matches follow, by RANSAC (Fischler and Bolles, 1981).

use fastrand::Rng;

use super::homography::{Homography, Match};
use crate::flow::Size;

/// A fit needs more matches and more inliers than these two numbers, as in `extract_warp_gpu`.
const FEW_MATCHES: usize = 50;
const FEW_INLIERS: usize = 25;

/// An inlier lies within this many pixels of where the homography puts it.
const TOLERANCE: f32 = 1.0;

/// Trials end when the chance that none of them drew only inliers is this small.
const RISK: f64 = 0.005;
const TRIALS: std::ops::Range<usize> = 16..2000;

/// The tolerances for which the best trial is fitted again to its inliers. They narrow because the
/// flow around a moving object is dragged along with it, by less than a pixel further away.
const REFITS: [f32; 3] = [TOLERANCE, TOLERANCE, 0.5 * TOLERANCE];

/// Every pair starts from this seed, so its result depends on no other pair.
const SEED: u64 = 0;

pub fn fit(matches: &[Match], size: Size) -> Option<Homography> {
    if matches.len() <= FEW_MATCHES {
        return None;
    }
    let mut rng = Rng::with_seed(SEED);
    let (mut best, mut least_cost, mut count) = (None, u32::MAX, 0);
    let mut needed = TRIALS.end;
    for trial in 0..TRIALS.end {
        if trial >= needed.max(TRIALS.start) {
            break;
        }
        let sample = [(); 4].map(|()| &matches[rng.u32(..matches.len() as u32) as usize]);
        let Some(guess) = Homography::fit(sample.into_iter(), size) else { continue };
        let cost = cost(&guess, matches);
        if cost < least_cost {
            (best, least_cost) = (Some(guess), cost);
            count = inliers(&guess, matches, TOLERANCE).count();
            needed = trials_needed(count as f64 / matches.len() as f64);
        }
    }
    let refit = |guess, tolerance| {
        let close: Vec<_> = inliers(&guess, matches, tolerance).collect();
        let enough = close.len() > FEW_INLIERS;
        enough.then(|| Homography::fit(close.into_iter(), size)).flatten().unwrap_or(guess)
    };
    best.filter(|_| count > FEW_INLIERS).map(|best| REFITS.into_iter().fold(best, refit))
}

fn squared_error(guess: &Homography, point: &Match) -> f32 {
    let [x, y] = guess.apply(point.from);
    let (dx, dy) = (x - point.to[0], y - point.to[1]);
    dx * dx + dy * dy
}

fn inliers<'a>(
    guess: &Homography,
    matches: &'a [Match],
    tolerance: f32,
) -> impl Iterator<Item = &'a Match> {
    matches.iter().filter(move |point| squared_error(guess, point) <= tolerance * tolerance)
}

/// The sum of the squared errors, each limited to the tolerance (Torr and Zisserman's MSAC). A
/// count of inliers would prefer a map that bends to take in a slow object as well.
fn cost(guess: &Homography, matches: &[Match]) -> u32 {
    let share = |point| (squared_error(guess, point) / (TOLERANCE * TOLERANCE)).min(1.0);
    // From 1 to 2, a float's bits are a fixed-point number, and sums of integers can be vectorised.
    matches.iter().map(|point| ((1.0 + share(point)).to_bits() - 1f32.to_bits()) >> 8).sum()
}

/// The trials needed to reach `RISK`. It avoids logarithms, whose rounding differs among systems.
fn trials_needed(inlier_share: f64) -> usize {
    let miss = 1.0 - (inlier_share * inlier_share) * (inlier_share * inlier_share);
    let risks = std::iter::successors(Some(1.0), |risk| Some(risk * miss));
    risks.take(TRIALS.end).take_while(|&risk| risk > RISK).count()
}

#[cfg(test)]
mod tests {
    use super::*;

    const SIZE: Size = Size::new(340, 256);
    const CAMERA: Homography =
        Homography([[1.02, -0.01, 3.0], [0.015, 0.99, -2.0], [4e-5, -6e-5, 1.0]]);

    /// Matches that follow the camera but for noise, and then some that go anywhere.
    fn matches(following: usize, others: usize) -> Vec<Match> {
        let mut rng = Rng::with_seed(1);
        let one = |i| {
            let from = [340.0 * rng.f32(), 256.0 * rng.f32()];
            let spread = if i < following { 0.2 } else { 200.0 };
            Match { from, to: CAMERA.apply(from).map(|to| to + spread * (rng.f32() - 0.5)) }
        };
        (0..following + others).map(one).collect()
    }

    #[test]
    fn the_camera_is_found_among_twice_as_many_outliers() {
        let mut matches = matches(330, 670);
        matches[500].to = [f32::NAN, f32::INFINITY];
        let found = fit(&matches, SIZE).unwrap();
        for from in [[0.0, 0.0], [339.0, 0.0], [0.0, 255.0], [339.0, 255.0]] {
            let error = squared_error(&found, &Match { from, to: CAMERA.apply(from) }).sqrt();
            assert!(error < 0.05, "{error} at {from:?}");
        }
    }

    #[test]
    fn a_fit_needs_over_50_matches_and_over_25_inliers() {
        let found = |following, others| fit(&matches(following, others), SIZE).is_some();
        assert_eq!([found(50, 0), found(51, 0)], [false, true]);
        assert_eq!([found(25, 26), found(26, 25)], [false, true]);
    }

    #[test]
    fn matches_on_a_line_give_no_fit() {
        let on_line = |i| Match { from: [i as f32, 7.0], to: [i as f32 + 1.0, 8.0] };
        assert_eq!(fit(&(0..100).map(on_line).collect::<Vec<_>>(), SIZE), None);
    }
}
