//! Where the user wants flow to be computed.

use std::str::FromStr;

/// Where flow is computed.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub enum Device {
    /// On every GPU that works, or else on the CPU.
    #[default]
    Auto,
    /// On the GPU with this number, or else on the next one that works, or else on the CPU. A number
    /// past the last GPU wraps around.
    AutoOne(usize),
    /// The same, but never on the CPU.
    CudaOne(usize),
    /// On the CPU.
    Cpu,
    /// On the GPUs with these numbers, or on all if there are none. A number may be repeated.
    Cuda(Vec<usize>),
}

impl Device {
    /// The same choice with a single GPU, which is `ordinal` unless the choice names its own.
    pub(crate) fn narrowed(&self, ordinal: usize) -> Self {
        match self {
            Self::Auto => Self::AutoOne(ordinal),
            Self::Cuda(ordinals) if ordinals.is_empty() => Self::CudaOne(ordinal),
            other => other.clone(),
        }
    }
}

impl FromStr for Device {
    type Err = &'static str;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        let numbers = |list: &str| list.split(',').map(|n| n.trim().parse().ok()).collect();
        match text.to_ascii_lowercase().as_str() {
            "auto" => Some(Self::Auto),
            "cpu" => Some(Self::Cpu),
            "cuda" => Some(Self::Cuda(Vec::new())),
            other => other.strip_prefix("cuda:").and_then(numbers).map(Self::Cuda),
        }
        .ok_or("expected auto, cpu, cuda, or cuda: with GPU numbers, such as cuda:0,2")
    }
}
