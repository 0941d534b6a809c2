//! The settings that determine the flow between two frames.

use std::fmt;

use serde::{Deserialize, Serialize};

use super::Params;

/// An algorithm with its parameters, and whether the camera's motion is removed.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Method {
    /// The algorithm.
    #[serde(flatten)]
    pub params: Params,
    /// Whether the camera's motion is removed.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub warp: bool,
}

impl From<Params> for Method {
    fn from(params: Params) -> Self {
        Self { params, warp: false }
    }
}

/// Its name on the command line, such as `tvl1` or `warp_tvl1`.
impl fmt::Display for Method {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}{}", if self.warp { "warp_" } else { "" }, self.params.name())
    }
}
