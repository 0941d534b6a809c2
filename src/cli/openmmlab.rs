//! The command line of open-mmlab/denseflow.

use std::ffi::OsString;
use std::path::PathBuf;

use clap::error::ErrorKind;
use clap::{CommandFactory, FromArgMatches, Parser, ValueEnum};

use super::algorithm::{self, Tuning};
use super::extract::Extraction;
use super::options::JobOptions;
use super::{form, spelling};
use crate::flow::{Method, Params, Size, Tvl1Params};
use crate::input::find::Naming;
use crate::text::bytes_of;
use crate::{Format, InputKind, Job, Layout, Output, Resize, Shard};

/// Write the frames or the flow of videos to <OUT>/<stem>/, numbered from 0. Options take one or
/// two dashes, and a value follows = or a space
#[derive(Debug, Parser)]
#[command(name = "denseflow", version, args_override_self = true)]
#[command(override_usage = "denseflow INPUT [-a=tvl1] [-b=32] [-s=0] [-o=.] [OPTIONS]")]
#[command(after_help = "For the subcommands, such as extract, run denseflow --help")]
pub struct OpenMmLab {
    /// A video, a .txt list, or with -if a folder of images
    #[arg(required = true, value_name = "INPUT", action = clap::ArgAction::Append)]
    input: Vec<PathBuf>,
    /// tvl1 (the default), farn, brox or warp_tvl1
    #[arg(short, long, value_name = "NAME", value_parser = algorithm)]
    algorithm: Option<Method>,
    /// Flow from -N to +N pixels is stored as grey levels 0 to 255; faster motion is clipped
    #[arg(short, long, value_name = "N", default_value_t = 32.0)]
    bound: f32,
    /// Compute the flow from frame i to frame i + N. The default, 0, writes frames and no flow
    #[arg(short, long, value_name = "N")]
    step: Option<isize>,
    /// The output folder
    #[arg(short, long = "outputDir", default_value = ".")]
    out: PathBuf,
    /// Resize to this width. With 0, it follows from the height and the aspect ratio
    #[arg(long = "newWidth", visible_alias = "nw", default_value_t = 0)]
    width: u32,
    /// Resize to this height. With 0, it follows from the width and the aspect ratio
    #[arg(long = "newHeight", visible_alias = "nh", default_value_t = 0)]
    height: u32,
    /// Shrink so that the shorter side has this length
    #[arg(long = "newShort", visible_alias = "ns", default_value_t = 0)]
    short: u32,
    /// Write each video of a list to <OUT>/<its folder's name>/<stem>/
    #[arg(long = "classFolder", visible_alias = "cf")]
    class_folder: bool,
    /// Read folders of images instead of video files
    #[arg(long = "inputFrames", visible_alias = "if")]
    images: bool,
    /// The file format of the flow
    #[arg(long = "saveType", visible_alias = "st", default_value = "jpg", value_name = "TYPE")]
    save_type: SaveType,
    /// Redo finished videos
    #[arg(short, long)]
    force: bool,
    /// Split the videos into N parts, and do only part I, counting from 0
    #[arg(long, value_name = "I/N")]
    shard: Option<Shard>,
    #[command(flatten)]
    tuning: Tuning,
    #[command(flatten)]
    common: JobOptions,
}

#[derive(Clone, Copy, Debug, ValueEnum)]
enum SaveType {
    Jpg,
    Png,
    H5,
}

fn algorithm(name: &str) -> Result<Method, String> {
    match name {
        "None" => Err("that is no algorithm. Give mmaction2's script --flow-type tvl1".into()),
        "nv" => Err("NVIDIA's hardware flow is not supported. Use tvl1, farn or brox".into()),
        _ => algorithm::named(name),
    }
}

pub fn parse(arguments: &[OsString]) -> Result<Extraction, clap::Error> {
    let mut command = OpenMmLab::command();
    let arguments = spelling::normalise(&mut command, arguments).map_err(|error| {
        let hint =
            form::late_subcommand(arguments).map(|word| form::subcommand_hint(word.as_ref()));
        hint.map_or(error, |hint| command.error(ErrorKind::InvalidSubcommand, hint))
    })?;
    let parsed = OpenMmLab::from_arg_matches(&command.try_get_matches_from_mut(&arguments)?)?;
    parsed.into_extraction().map_err(|message| command.error(ErrorKind::InvalidValue, message))
}

impl OpenMmLab {
    fn resize(&self) -> Result<Resize, String> {
        Ok(match [self.width, self.height, self.short].map(|side| side as usize) {
            [0, 0, 0] => Resize::Keep,
            [0, 0, short] => Resize::ShortSideAtMost(short),
            [width, 0, 0] => Resize::Width(width),
            [0, height, 0] => Resize::Height(height),
            [width, height, 0] => Resize::Exact(Size::new(width, height)),
            _ => return Err("-ns cannot be combined with -nw or -nh".into()),
        })
    }

    fn into_extraction(self) -> Result<Extraction, String> {
        let input = &self.input[0];
        // With a step, the caller is taken for a script, so a missing input is a failed video.
        let is_mistyped = self.step.is_none()
            && !self.images
            && bytes_of(input).iter().all(u8::is_ascii_alphabetic)
            && !input.exists();
        if self.input.len() > 1 || is_mistyped {
            return Err(form::subcommand_hint(input));
        }
        let (step, is_list) = (self.step.unwrap_or(0), form::is_list(input));
        let method = self.algorithm.unwrap_or(Params::Tvl1(Tvl1Params::default()).into());
        let method = self.tuning.apply(method, "opencv4")?;
        let format = match self.save_type {
            SaveType::Png if step != 0 => Format::PackedPng,
            SaveType::H5 if step != 0 => Format::H5,
            _ => Format::Jpg,
        };
        let mut job = Job::new([input], "");
        let layout = Layout::of_openmmlab_tool(step, is_list);
        job.output = Output::Tree { root: self.out.clone(), layout };
        job.inputs.kind = match (self.images, is_list) {
            (true, _) => InputKind::Images,
            (false, true) => InputKind::Videos,
            (false, false) => InputKind::VideoFiles,
        };
        let keeps_class = is_list && self.class_folder;
        job.inputs.naming = if keeps_class { Naming::ClassAndStem } else { Naming::Stem };
        (job.inputs.shard, job.force, job.overwrites) = (self.shard, self.force, true);
        job.settings.sampling.resize = self.resize()?;
        job.settings.storage.format = format;
        if step == 0 {
            (job.settings.flow, job.settings.rgb) = (None, true);
        } else {
            (job.settings.flow, job.settings.bound) = (Some(method), self.bound);
            job.settings.sampling.step = step;
        }
        let note = (self.algorithm.is_some() && self.step.is_none())
            .then_some("without -s, the frames are written and no flow. For flow, add -s=1");
        Ok(Extraction { note, ..self.common.apply(job, Some(0)) })
    }
}
