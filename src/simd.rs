//! The choice of vector instructions, made at run time.

use std::sync::LazyLock;

use fearless_simd::Level;
#[cfg(any(target_arch = "x86", target_arch = "x86_64"))]
use fearless_simd::Simd;

const VARIABLE: &str = "DENSEFLOW_SIMD";

/// A set of vector instructions that this processor has.
#[derive(Clone, Copy, Debug)]
pub struct SimdLevel {
    name: &'static str,
    level: Level,
}

impl SimdLevel {
    /// Every level that this processor has, from the lowest up.
    pub fn available() -> Vec<Self> {
        let best = Level::new();
        #[cfg(any(target_arch = "x86", target_arch = "x86_64"))]
        let levels = [
            ("sse2", best.as_sse2().map(Simd::level)),
            ("sse4.2", best.as_sse4_2().map(Simd::level)),
            ("avx2", best.as_avx2().map(Simd::level)),
            ("avx512", best.as_avx512().map(Simd::level)),
        ];
        #[cfg(not(any(target_arch = "x86", target_arch = "x86_64")))]
        let levels = [("neon", cfg!(target_arch = "aarch64").then_some(best))];
        let found: Vec<_> = (levels.into_iter())
            .filter_map(|(name, level)| Some(Self { name, level: level? }))
            .collect();
        if found.is_empty() { vec![Self { name: "portable", level: best }] } else { found }
    }

    /// The highest level, or the one that the variable `DENSEFLOW_SIMD` names. The error is a
    /// message that lists the valid names.
    pub(crate) fn selected() -> Result<Self, String> {
        Self::named(&std::env::var_os(VARIABLE).unwrap_or_default().to_string_lossy())
    }

    /// The selected level, or the highest if `DENSEFLOW_SIMD` is invalid. This is for code whose
    /// bytes are the same on every level. The variable is read only once.
    pub(crate) fn current() -> Self {
        static CURRENT: LazyLock<SimdLevel> = LazyLock::new(|| {
            SimdLevel::selected()
                .or_else(|_| SimdLevel::named(""))
                .expect("there is always a level")
        });
        *CURRENT
    }

    /// Whether this level includes AVX2, in which case the processor has those instructions.
    pub(crate) fn has_avx2(self) -> bool {
        matches!(self.name, "avx2" | "avx512")
    }

    /// A name such as `avx2`.
    pub fn name(self) -> &'static str {
        self.name
    }

    /// What `dispatch!` takes.
    pub(crate) fn level(self) -> Level {
        self.level
    }

    /// An empty name stands for the highest level.
    fn named(name: &str) -> Result<Self, String> {
        let levels = Self::available();
        let found = levels.iter().rfind(|level| name.is_empty() || level.name == name);
        found.copied().ok_or_else(|| {
            let names: Vec<_> = levels.iter().map(|level| level.name).collect();
            format!(
                "{VARIABLE} is '{name}', which is not a level of this processor. \
                 Unset it, or use one of: {}",
                names.join(", ")
            )
        })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_name_selects_its_level_and_no_name_the_highest() {
        let levels = SimdLevel::available();
        for level in &levels {
            assert_eq!(SimdLevel::named(level.name()).unwrap().name(), level.name());
        }
        assert_eq!(SimdLevel::named("").unwrap().name(), levels.last().unwrap().name());
    }

    #[test]
    fn an_unknown_name_is_refused_with_the_valid_ones() {
        let message = SimdLevel::named("mmx").unwrap_err();
        assert!(message.contains("DENSEFLOW_SIMD is 'mmx'"), "{message}");
        assert!(SimdLevel::available().iter().all(|level| message.contains(level.name())));
    }
}
