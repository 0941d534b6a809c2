//! The subcommands.

use clap::{Parser, Subcommand};

use super::{Exit, bench, doctor, extract, inspect, pair};
use crate::Error;
use crate::flow::Cancel;

const EXAMPLES: &str = "\
Examples:
  denseflow extract ucf101/ -o flow/ --size 340x256
  denseflow -f video.avi -x flow_x -y flow_y -b 20 -t 1    (the classic form; see -f --help)";

/// Dense optical flow from videos, on any NVIDIA GPU or on the CPU
#[derive(Debug, Parser)]
#[command(name = "denseflow", version, args_override_self = true, after_help = EXAMPLES)]
pub struct Native {
    #[command(subcommand)]
    pub command: Command,
}

#[derive(Debug, Subcommand)]
pub enum Command {
    /// Write the flow of videos, folders of videos, or lists. Run it again to resume
    Extract(Box<extract::Arguments>),
    /// Write the flow between two images
    Pair(pair::Arguments),
    /// Check that everything in an output folder is complete and unchanged
    Verify(inspect::Verify),
    /// Print the "folder count label" list that training code reads
    Index(inspect::Index),
    /// Show the driver, the GPUs and the decoders, and test every kernel
    Doctor,
    /// Measure this machine's speed, stage by stage
    Bench(bench::Arguments),
}

impl Command {
    pub fn run(self, cancel: &Cancel) -> Result<Exit, Error> {
        match self {
            Self::Extract(arguments) => arguments.into_request()?.run(cancel),
            Self::Pair(arguments) => arguments.run(cancel),
            Self::Verify(arguments) => arguments.run(),
            Self::Index(arguments) => arguments.run(),
            Self::Doctor => doctor::run(),
            Self::Bench(arguments) => arguments.run(cancel),
        }
    }
}
