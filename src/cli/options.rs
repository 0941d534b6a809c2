//! The options that several commands share, and the parsers of their values.

use std::num::NonZeroUsize;
use std::path::PathBuf;

use clap::Args;

use crate::flow::Size;
use crate::{DecoderChoice, Device, Job, Resources};

#[derive(Debug, Args)]
#[command(next_help_heading = "Resources")]
pub struct ResourceOptions {
    /// auto (a GPU if one works), cpu, cuda, or cuda:0,2
    #[arg(long, default_value = "auto")]
    device: Device,
    /// Threads for each stage [default: the cores that the process may use]
    #[arg(long, value_name = "N")]
    threads: Option<NonZeroUsize>,
    /// The most host memory, such as 512M or 4G [default: about 1.3G, or a container's limit if lower]
    #[arg(long, value_name = "SIZE", value_parser = bytes)]
    memory: Option<usize>,
    /// The most memory on each GPU [default: up to 3G, or what one pair needs]
    #[arg(long, value_name = "SIZE", value_parser = bytes)]
    gpu_memory: Option<usize>,
}

impl ResourceOptions {
    pub fn on_all_gpus(&self) -> Resources {
        let Self { threads, memory, gpu_memory, .. } = *self;
        Resources { device: self.device.clone(), threads, memory, gpu_memory }
    }

    /// With the GPU `ordinal`, unless `--device` names another.
    pub fn on_one_gpu(&self, ordinal: usize) -> Resources {
        Resources { device: self.device.narrowed(ordinal), ..self.on_all_gpus() }
    }
}

#[derive(Debug, Args)]
pub struct DecoderOption {
    /// The library that reads the videos. The choice does not change the output
    #[arg(long, default_value = "auto", value_name = "NAME", help_heading = "Resources")]
    pub decoder: DecoderChoice,
}

#[derive(Debug, Args)]
#[command(next_help_heading = "Data sets")]
pub struct CareOptions {
    /// Fail a video that would get a warning
    #[arg(long)]
    strict: bool,
    /// Have each video on the disk before it counts as finished, to survive a power loss
    #[arg(long)]
    fsync: bool,
    /// Only print the videos that would be done
    #[arg(long)]
    dry_run: bool,
}

impl CareOptions {
    pub fn apply(&self, job: &mut Job) {
        (job.strict, job.fsync, job.dry_run) = (self.strict, self.fsync, self.dry_run);
    }
}

#[derive(Debug, Args)]
#[command(next_help_heading = "Reporting")]
pub struct ReportOptions {
    /// Print the summary as JSON on standard output
    #[arg(long)]
    pub json: bool,
    /// Write one line of JSON for each video
    #[arg(long, value_name = "FILE")]
    pub report: Option<PathBuf>,
    /// Name each video, and say which stage limits the run
    #[arg(short, long)]
    pub verbose: bool,
}

/// `340x256`.
pub fn size(text: &str) -> Result<Size, &'static str> {
    let side = |text: &str| text.trim().parse::<u32>().ok().filter(|&side| side > 0);
    let parse = |(width, height)| Some(Size::new(side(width)? as usize, side(height)? as usize));
    text.split_once(['x', 'X', '×']).and_then(parse).ok_or("expected WIDTHxHEIGHT, such as 340x256")
}

/// `512M`, `1.5G`, `2GiB`: powers of 1024.
pub fn bytes(text: &str) -> Result<usize, &'static str> {
    let bytes = parse_size::Config::new().with_binary().parse_size(text).ok();
    let bytes = bytes.filter(|bytes| (1 << 20..1 << 56).contains(bytes));
    bytes.map(|bytes| bytes as usize).ok_or("expected at least 1M, with a unit, such as 512M or 4G")
}

/// `25`, `29.97`, `30000/1001`.
pub fn rate(text: &str) -> Result<f64, &'static str> {
    let (frames, seconds) = text.split_once('/').unwrap_or((text, "1"));
    let parts = frames.parse::<f64>().ok().zip(seconds.parse::<f64>().ok());
    parts.map(|(frames, seconds)| frames / seconds).ok_or("expected 25, 29.97 or 30000/1001")
}
