//! Dense optical flow from videos, on any NVIDIA GPU or on the CPU.
//!
//! [`run`] does a [`Job`], as `denseflow extract` does:
//!
//! ```no_run
//! use denseflow::{Event, Job, flow::Cancel};
//!
//! let job = Job::new(["ucf101"], "flow");
//! let summary = denseflow::run(&job, &Cancel::default(), |event| {
//!     if let Event::Video(video) = event {
//!         println!("{}: {} pairs", video.name.display(), video.pairs);
//!     }
//! })?;
//! assert_eq!(summary.failed, 0);
//! # Ok::<(), denseflow::Error>(())
//! ```
//!
//! [`VideoFlow`] gives one video's flow in memory, [`read_flow`] reads stored flow back, and
//! [`flow`] works on frames alone.

pub mod cli;
mod error;
pub mod flow;
mod input;
mod job;
mod output;
#[cfg(any(test, fuzzing))]
#[doc(hidden)]
pub mod parsers;
mod pipeline;
#[cfg(feature = "python")]
mod python;
mod sync;
mod text;

pub use error::Error;
pub use input::{InputError, InputKind, Inputs, Naming, Resize, Sampling, Shard};
pub use job::{Job, Resources, Settings};
pub use output::{
    Archive, Dtype, Format, Layout, Motion, Output, Storage, StoredFlow, WriteError, read_flow,
};
pub use pipeline::{
    Device, Engines, Event, GpuUse, Progress, Stages, Status, Summary, VideoError, VideoFlow,
    VideoReport, run,
};
