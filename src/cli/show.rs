//! `denseflow show`.

use std::path::{Path, PathBuf};

use clap::Args;
use image::RgbImage;

use super::algorithm::AlgorithmOptions;
use super::options::{self, ResourceOptions};
use super::{Exit, console, overwrite};
use crate::flow::{Cancel, Field, FieldKind, Size};
use crate::input::{Clip, InputError, Wanted, is_frame};
use crate::output::{self, Preview, PreviewFile};
use crate::text::{counted, shown};
use crate::{Engines, Error, InputKind, Resize, Sampling, Settings, VideoError};

const SHEET_PAIRS: u16 = 8;
const ANIMATION_PAIRS: u16 = 50;
/// The most pixels whose flow is computed at once.
const BATCH_PIXELS: usize = 4 << 20;

#[derive(Debug, Args)]
pub struct Arguments {
    /// A video, or the folder or file that holds its flow
    input: PathBuf,
    /// A .png for a contact sheet of the whole video, or a .gif for an animation of its start
    #[arg(short, long, value_name = "PREVIEW")]
    out: PathBuf,
    /// How many pairs are shown [default: 8 in a sheet, 50 in an animation]
    #[arg(long, value_name = "N", value_parser = clap::value_parser!(u16).range(1..=500))]
    pairs: Option<u16>,
    /// The bound of stored flow that has no record
    #[arg(short, long, default_value_t = 20.0, allow_negative_numbers = true)]
    bound: f32,
    /// The input is a folder of images, which is one video
    #[arg(long)]
    images: bool,
    /// Resize a video to this size first
    #[arg(long, value_name = "WxH", value_parser = options::size)]
    size: Option<Size>,
    #[command(flatten)]
    algorithm: AlgorithmOptions,
    #[command(flatten)]
    resources: ResourceOptions,
}

/// Which pairs are shown.
#[derive(Clone, Copy)]
struct Choice {
    count: usize,
    /// Whether they span the whole video.
    is_spread: bool,
}

impl Choice {
    fn stride(self, pairs: usize) -> usize {
        if self.is_spread { (pairs / self.count).max(1) } else { 1 }
    }
}

impl Arguments {
    pub fn run(&self, cancel: &Cancel) -> Result<Exit, Error> {
        let out = shown(&self.out);
        let kind = PreviewFile::of(&self.out)
            .ok_or_else(|| Error::Usage(format!("the preview {out} must end in .png or .gif")))?;
        Settings::validate_bound(self.bound).map_err(Error::Usage)?;
        self.spare_input()?;
        let is_spread = kind == PreviewFile::Png;
        let count = self.pairs.unwrap_or(if is_spread { SHEET_PAIRS } else { ANIMATION_PAIRS });
        let choice = Choice { count: count.into(), is_spread };
        let preview = match !self.images && output::is_stored(&self.input) {
            true => self.read(choice)?,
            false => self.compute(choice, cancel)?,
        };
        cancel.check()?;
        preview.write(&self.out, kind).map_err(Error::unwritable)?;
        let (pairs, scale) = (counted(preview.pairs(), "pair"), preview.scale());
        console::say(format_args!(
            "{out}: {pairs}; white is rest, and full colour is {scale:.1} px"
        ));
        Ok(Exit::Success)
    }

    /// Refuses a preview that would replace the input, or pass for one of the pictures in it.
    fn spare_input(&self) -> Result<(), Error> {
        let name = Path::new(self.out.file_name().unwrap_or_default());
        let stem = name.file_stem().unwrap_or_default().as_encoded_bytes();
        let is_numbered = stem.iter().rev().take_while(|byte| byte.is_ascii_digit()).count() >= 5;
        let is_picture = if self.images { is_frame(name) } else { is_numbered };
        let folder = Path::new(".").join(&self.out).with_file_name("");
        if is_picture && overwrite::is_same_file(&folder, &self.input) {
            return Err(overwrite::refusal(&self.out, "among the input's pictures"));
        }
        overwrite::spare_input(&self.out, &self.input)
    }

    fn read(&self, choice: Choice) -> Result<Preview, Error> {
        let mut stored = crate::read_flow(&self.input, Some(self.bound))?;
        let (pairs, mut preview) = (stored.pairs(), Preview::default());
        for index in (0..pairs).step_by(choice.stride(pairs)).take(choice.count) {
            preview.add(&stored.get(index)?, stored.frame(index)?);
        }
        Ok(preview)
    }

    fn compute(&self, choice: Choice, cancel: &Cancel) -> Result<Preview, Error> {
        let method = self.algorithm.method().map_err(Error::Usage)?;
        let unreadable = |source| VideoError::Read { path: self.input.clone(), source };
        let kind = if self.images { InputKind::Images } else { InputKind::VideoFiles };
        let resize = self.size.map_or(Resize::Keep, Resize::Exact);
        let sampling = |stride| Sampling { stride, resize, ..Sampling::default() };
        sampling(1).validate(kind).map_err(Error::Usage)?;
        let wanted = Wanted { pairs: true, colour: true };
        let open = |stride| Clip::open(&self.input, kind, &sampling(stride), wanted, 1);
        // The header's count may be wrong or missing.
        let mut clip = open(usize::MAX).map_err(unreadable)?;
        while choice.is_spread && clip.next(cancel).map_err(unreadable)?.is_some() {}
        let mut clip = open(choice.stride(clip.frames().saturating_sub(1))).map_err(unreadable)?;

        let engines = Engines::open(method, &self.resources.on_one_gpu(0), cancel)?;
        engines.notices().iter().for_each(|text| console::say(format_args!("note: {text}")));
        let (size, mut preview) = (clip.size(), Preview::default());
        let mut samples = std::iter::from_fn(|| clip.next(cancel).transpose()).take(choice.count);
        loop {
            let batch = samples.by_ref().take(BATCH_PIXELS.div_ceil(size.area()));
            let batch = batch.collect::<Result<Vec<_>, _>>().map_err(unreadable)?;
            let pairs: Vec<_> = batch.iter().filter_map(|sample| sample.pair.clone()).collect();
            if pairs.is_empty() {
                return Ok(preview);
            }
            for (sample, field) in batch.into_iter().zip(engines.compute(&pairs, FieldKind::Float)?)
            {
                let (Field::Float(flow), Some(frame)) = (field, sample.colour) else {
                    unreachable!("both were asked for");
                };
                let rgb = frame.to_rgb().map_err(InputError::from).map_err(unreadable)?;
                preview.add(&flow, RgbImage::from_raw(size.width as u32, size.height as u32, rgb));
            }
        }
    }
}
