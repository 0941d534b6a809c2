//! Optical flow between grey frames: the parameters, one [`Engine`] interface, and the three
//! engines behind it. Nothing here knows of files, videos or flags.

pub mod cpu;
pub mod cuda;
mod engine;
mod error;
mod field;
mod filters;
mod params;
mod plane;
pub mod reference;
mod warped;

pub use engine::{Cancel, Engine, LeastTime, Pair};
pub use error::FlowError;
pub use field::{Field, FieldKind, Flow, QuantisedFlow};
pub use params::{
    BroxParams, FarnebackParams, Method, ParamError, Params, Pyramid, Setting, Tvl1Params, Window,
};
pub use plane::{Frame, Plane, Size};
pub use warped::WarpedEngine;
