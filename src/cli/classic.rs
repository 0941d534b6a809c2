//! The command line of wanglimin/dense_flow and yjxiong/dense_flow.

use std::ffi::{OsStr, OsString};
use std::path::{Path, PathBuf};

use clap::error::ErrorKind;
use clap::{CommandFactory, FromArgMatches, Parser, Subcommand};

use super::algorithm::{self, Tuning};
use super::extract::Request;
use super::native::Command;
use super::options::{ReportOptions, ResourceOptions};
use super::spelling;
use crate::flow::{Method, Size};
use crate::text::shown;
use crate::{InputKind, Job, Output, Resize, Sampling, Settings};

const NAMES: [&str; 2] = ["denseFlow_gpu", WARP_TOOL];
/// Under this name the flow is warped, and no frames are written.
const WARP_TOOL: &str = "extract_warp_gpu";
/// Keys that only this form has.
const OWN_KEYS: [&str; 9] =
    ["x", "y", "i", "t", "xFlowFile", "yFlowFile", "imgFile", "type", "vidFile"];
/// The algorithms, by the numbers of `-t`.
const TYPES: [&str; 3] = ["farneback", "tvl1", "brox"];

/// Write the flow of one video as <x>_00001.jpg and <y>_00001.jpg, and each pair's later frame as
/// <i>_00001.jpg. A key takes one or two dashes, and its value follows = or a space
#[derive(Debug, Parser)]
#[command(name = "denseflow", version, args_override_self = true, disable_help_flag = true)]
#[command(override_usage = "denseflow -f VIDEO -x PREFIX -y PREFIX [-i PREFIX] [OPTIONS]")]
struct Classic {
    /// The video
    #[arg(short = 'f', long = "vidFile")]
    video: PathBuf,
    /// The prefix for the motion to the right. Missing folders are created
    #[arg(short, long = "xFlowFile", default_value = "flow_x", value_name = "PREFIX")]
    x: PathBuf,
    /// The prefix for the motion downward
    #[arg(short, long = "yFlowFile", default_value = "flow_y", value_name = "PREFIX")]
    y: PathBuf,
    /// The prefix for the frames
    #[arg(short, long = "imgFile", default_value = "flow_i", value_name = "PREFIX")]
    image: PathBuf,
    /// The motion, in pixels, that becomes 255
    #[arg(short, long, default_value_t = 15.0)]
    bound: f32,
    /// The algorithm, by its name or its number: 0 is Farneback, 1 is TV-L1, 2 is Brox
    #[arg(short = 't', long = "type", default_value = "0", value_parser = algorithm)]
    algorithm: Method,
    /// The GPU's number
    #[arg(short = 'd', long = "device_id", default_value_t = 0, value_name = "N")]
    gpu: usize,
    /// Use every Nth frame
    #[arg(short, long, default_value_t = 1, value_name = "N")]
    step: u16,
    /// How the files are stored
    #[arg(short, long, default_value = "dir", value_parser = ["dir"])]
    out: String,
    /// Resize to this width, if the height is given too
    #[arg(short, long = "newWidth", default_value_t = 0)]
    width: i32,
    /// Resize to this height, if the width is given too
    #[arg(short, long = "newHeight", default_value_t = 0)]
    height: i32,
    /// Print help
    #[arg(long, action = clap::ArgAction::Help)]
    help: Option<bool>,
    #[command(flatten)]
    tuning: Tuning,
    #[command(flatten)]
    resources: ResourceOptions,
    #[command(flatten)]
    reporting: ReportOptions,
}

fn algorithm(text: &str) -> Result<Method, String> {
    let numbered = text.parse().ok().and_then(|number: usize| TYPES.get(number));
    algorithm::named(numbered.unwrap_or(&text)).map_err(|expected| {
        format!("{expected}, or a number (0 is farneback, 1 is tvl1, 2 is brox)")
    })
}

/// Whether `arguments`, of which the first is the program's name, are in this form.
pub fn is_meant(arguments: &[OsString]) -> bool {
    let Some((program, rest)) = arguments.split_first() else {
        return false;
    };
    let first = rest.first().and_then(|first| first.to_str());
    if first.is_some_and(|first| first == "help" || Command::has_subcommand(first)) {
        return false;
    }
    let name = Path::new(program).file_name().and_then(OsStr::to_str);
    let mut keys = rest.iter().filter_map(|word| spelling::split(word));
    name.is_some_and(|name| NAMES.contains(&name))
        || keys.any(|(key, _)| key == "f" || OWN_KEYS.contains(&key))
}

pub fn parse(arguments: &[OsString]) -> Result<Request, clap::Error> {
    let mut command = Classic::command();
    let is_warp_tool = arguments.first().is_some_and(|path| Path::new(path).ends_with(WARP_TOOL));
    if is_warp_tool {
        // The original's default is zip, and a script that relies on it must not get loose files.
        command = command.mut_arg("out", |out| out.default_value(None).required(true));
    }
    let arguments = spelling::normalise(&mut command, arguments)?;
    let classic = Classic::from_arg_matches(&command.try_get_matches_from_mut(&arguments)?)?;
    if let Some(clash) = Output::clash([&classic.x, &classic.y, &classic.image]) {
        let message = classic.explain_clash(clash, &command, &arguments);
        return Err(command.error(ErrorKind::ArgumentConflict, message));
    }
    classic
        .into_request(is_warp_tool)
        .map_err(|message| command.error(ErrorKind::InvalidValue, message))
}

impl Classic {
    fn into_request(mut self, is_warp_tool: bool) -> Result<Request, String> {
        let resize = match (usize::try_from(self.width), usize::try_from(self.height)) {
            (Ok(width @ 1..), Ok(height @ 1..)) => Resize::Exact(Size::new(width, height)),
            _ => Resize::Keep,
        };
        let sampling = Sampling {
            step: self.step as isize,
            stride: self.step.into(),
            resize,
            colour_first: true,
            ..Sampling::default()
        };
        self.algorithm.warp |= is_warp_tool;
        let flow = Some(self.tuning.apply(self.algorithm)?);
        let mut job = Job {
            output: Output::Prefixes { x: self.x, y: self.y, image: self.image },
            settings: Settings { flow, bound: self.bound, rgb: !is_warp_tool, sampling },
            resources: self.resources.on_one_gpu(self.gpu),
            ..Job::new([self.video], "")
        };
        job.inputs.kind = InputKind::VideoFiles;
        Ok(Request { job, reporting: self.reporting })
    }

    /// Says that two prefixes are one, and gives the command with three of their own.
    fn explain_clash(
        &self,
        (first, second): (usize, usize),
        command: &clap::Command,
        normalised: &[OsString],
    ) -> String {
        const KEYS: [&str; 3] = ["-x", "-y", "-i"];
        let mut prefixes = [&self.x, &self.y, &self.image].map(PathBuf::clone);
        let shared = prefixes[first].clone();
        while let Some((_, later)) = Output::clash(prefixes.each_ref()) {
            prefixes[later] = sibling(&prefixes[later], ["x", "y", "i"][later]);
        }
        let mut words = vec![shown(normalised[0].as_os_str())];
        for (key, value) in normalised.iter().skip(1).filter_map(|word| spelling::split(word)) {
            let option = command.get_arguments().find(|option| option.get_long() == Some(key));
            let key = option
                .and_then(clap::Arg::get_short)
                .map_or(format!("--{key}"), |s| format!("-{s}"));
            if !KEYS.contains(&key.as_str()) {
                words.extend([key].into_iter().chain(value.map(quoted)));
            }
        }
        for (key, prefix) in KEYS.iter().zip(&prefixes) {
            words.extend([key.to_string(), quoted(prefix.as_os_str())]);
        }
        format!(
            "{} and {} both give the prefix {}, so one would overwrite the other's files. Run:\n  {}",
            KEYS[first],
            KEYS[second],
            shown(shared),
            words.join(" ")
        )
    }
}

/// `tmp/flow_y` for `tmp/flow_x`, and `flow_y` for `flow`.
fn sibling(prefix: &Path, letter: &str) -> PathBuf {
    let text = prefix.to_string_lossy();
    format!("{}_{letter}", text.strip_suffix("_x").unwrap_or(&text)).into()
}

/// A word as a shell needs it.
fn quoted(word: &OsStr) -> String {
    let text = shown(word);
    let is_plain = text.chars().all(|c| c.is_alphanumeric() || "_-+./:,=".contains(c));
    if is_plain { text } else { format!("'{}'", text.replace('\'', r"'\''")) }
}
