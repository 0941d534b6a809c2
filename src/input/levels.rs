//! The range of a video's samples that becomes black to white.
//!
//! Scientific and thermal cameras store a small part of the 16-bit range. Keeping only the top 8
//! bits would leave flat frames, in which flow finds no motion.

use crate::sampling::Levels;

/// How often each value occurs in all frames of a video.
pub struct Histogram(Vec<u64>);

impl Histogram {
    pub fn new() -> Self {
        Self(vec![0; 1 << 16])
    }

    pub fn add(&mut self, samples: &[u16]) {
        samples.iter().for_each(|&sample| self.0[usize::from(sample)] += 1);
    }

    /// The range that the samples use, if that is under half of what so many `bits` can hold.
    pub fn levels(&self, bits: u32) -> Option<Levels> {
        let all: u64 = self.0.iter().sum();
        let (whole, most) = (self.without(0)?, self.without(all / 500)?);
        let span = |levels: Levels| u32::from(levels.high.saturating_sub(levels.low));
        // A sensor's dead and hot pixels lie far from the rest, and must not set the range.
        let levels = if span(most) > 0 && span(whole) > 4 * span(most) { most } else { whole };
        (1..1 << (bits - 1)).contains(&span(levels)).then_some(levels)
    }

    /// The range without so many samples at each end.
    fn without(&self, ignored: u64) -> Option<Levels> {
        let is_past_ignored = || {
            let mut passed = 0;
            move |value: &u16| {
                passed += self.0[usize::from(*value)];
                passed > ignored
            }
        };
        let low = (0..=u16::MAX).find(is_past_ignored())?;
        Some(Levels { low, high: (0..=u16::MAX).rfind(is_past_ignored())? })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn levels(samples: impl IntoIterator<Item = u16>) -> Option<(u16, u16)> {
        let mut histogram = Histogram::new();
        histogram.add(&samples.into_iter().collect::<Vec<_>>());
        histogram.levels(16).map(|Levels { low, high }| (low, high))
    }

    #[test]
    fn only_a_small_range_is_stretched_and_stuck_pixels_do_not_count() {
        assert_eq!(levels(0..4096), Some((0, 4095)));
        assert_eq!(levels(0..40_000), None);
        assert_eq!(levels([7; 10]), None);
        assert_eq!(levels([]), None);
        assert_eq!(levels((7700..7900).cycle().take(2000).chain([0, 65535])), Some((7700, 7899)));
    }
}
