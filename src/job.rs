//! What to do: every form of the command line ends in one [`Job`].

use std::num::NonZeroUsize;
use std::path::PathBuf;

use serde::Serialize;

use crate::flow::{FieldKind, Method, Params, Tvl1Params};
use crate::input::{Inputs, Resize, Sampling, Wanted};
use crate::output::{Format, I3D_CROP, Kind, Layout, Output, Storage};
use crate::pipeline::Device;

/// An extraction: which videos, what to compute, where to put it, and with what.
#[derive(Clone, Debug, PartialEq)]
#[non_exhaustive]
pub struct Job {
    /// The videos.
    pub inputs: Inputs,
    /// Where their files go.
    pub output: Output,
    /// Everything that decides the bytes of those files.
    pub settings: Settings,
    /// What the run may use. None of it changes the output of a given device.
    pub resources: Resources,
    /// Redo videos that are finished.
    pub force: bool,
    /// Fail a video that would get a warning.
    pub strict: bool,
    /// Have each video on the disk before it counts as finished.
    pub fsync: bool,
    /// Only report which videos would be done.
    pub dry_run: bool,
}

impl Job {
    /// TV-L1 with bound 20 on videos, folders of videos or lists, into the tree `out`.
    pub fn new<P: Into<PathBuf>>(
        inputs: impl IntoIterator<Item = P>,
        out: impl Into<PathBuf>,
    ) -> Self {
        Self {
            inputs: Inputs::new(inputs.into_iter().map(Into::into).collect()),
            output: Output::Tree { root: out.into(), layout: Layout::default() },
            settings: Settings::default(),
            resources: Resources::default(),
            force: false,
            strict: false,
            fsync: false,
            dry_run: false,
        }
    }

    /// Says what is wrong with a job that cannot be run, without looking at any file.
    pub(crate) fn validate(&self) -> Result<(), String> {
        let Settings { flow, bound, rgb, sampling, storage } = &self.settings;
        Settings::validate_bound(*bound)?;
        if let Some(method) = flow {
            method.params.validate().map_err(|error| error.to_string())?;
        }
        if flow.is_none() && !rgb {
            return Err("with neither flow nor frames there is nothing to write".into());
        }
        if self.resources.threads.is_some_and(|threads| threads.get() > Resources::MAX_THREADS) {
            return Err(format!("the limit is {} threads", Resources::MAX_THREADS));
        }
        if self.inputs.paths.is_empty() {
            return Err("no input was given".into());
        }
        storage.validate(flow.is_some())?;
        sampling.validate(self.inputs.kind)?;
        let is_below_crop = match sampling.resize {
            Resize::Exact(size) => size.width < I3D_CROP.width || size.height < I3D_CROP.height,
            Resize::ShortSide(side) => side < I3D_CROP.height,
            _ => false,
        };
        if storage.format == Format::I3d && is_below_crop {
            return Err(format!("i3d keeps the central {I3D_CROP}, so frames cannot be smaller"));
        }
        self.output.validate()
    }
}

/// Everything that decides the bytes of a video's files. A finished video is redone when these
/// differ from the ones in its record.
#[derive(Clone, Debug, PartialEq, Serialize)]
#[non_exhaustive]
pub struct Settings {
    /// The algorithm, or `None` to write frames alone.
    pub flow: Option<Method>,
    /// The motion, in pixels, that becomes 255.
    pub bound: f32,
    /// Write colour frames: each pair's later one, or without flow every one.
    pub rgb: bool,
    /// Which frames are used, and at what size.
    pub sampling: Sampling,
    /// The files' format.
    pub storage: Storage,
}

impl Default for Settings {
    fn default() -> Self {
        Self {
            flow: Some(Params::Tvl1(Tvl1Params::default()).into()),
            bound: 20.0,
            rgb: false,
            sampling: Sampling::default(),
            storage: Storage::default(),
        }
    }
}

impl Settings {
    const BOUNDS: std::ops::RangeInclusive<f32> = 0.001..=100_000.0;

    pub(crate) fn validate_bound(bound: f32) -> Result<(), String> {
        if Self::BOUNDS.contains(&bound) {
            return Ok(());
        }
        let (low, high) = Self::BOUNDS.into_inner();
        Err(format!("the bound must lie between {low} and {high} pixels, not {bound}"))
    }

    pub(crate) fn field_kind(&self) -> FieldKind {
        match self.storage.flow_coding().is_quantised() {
            true => FieldKind::Bytes { bound: self.bound },
            false => FieldKind::Float,
        }
    }

    pub(crate) fn wanted(&self) -> Wanted {
        Wanted { pairs: self.flow.is_some(), colour: self.rgb }
    }

    /// The streams that are written, in the order in which the encoder gives them.
    pub(crate) fn kinds(&self) -> Vec<Kind> {
        self.storage.kinds(self.flow.is_some(), self.rgb)
    }
}

/// What a run may use.
#[derive(Clone, Debug, Default, PartialEq)]
#[non_exhaustive]
pub struct Resources {
    /// Where flow is computed.
    pub device: Device,
    /// Threads for each stage. The default is the number of cores that the process may use.
    pub threads: Option<NonZeroUsize>,
    /// The process's host memory, in bytes.
    pub memory: Option<usize>,
    /// The memory on each GPU, in bytes.
    pub gpu_memory: Option<usize>,
}

impl Resources {
    const MAX_THREADS: usize = 1024;

    pub(crate) fn thread_count(&self) -> usize {
        let threads = self.threads.or_else(|| std::thread::available_parallelism().ok());
        threads.map_or(1, NonZeroUsize::get).min(Self::MAX_THREADS)
    }
}
