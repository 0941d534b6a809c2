//! `denseflow pair`.

use std::path::{Path, PathBuf};
use std::sync::Arc;

use clap::Args;

use super::options::{AlgorithmOptions, ResourceOptions};
use super::{Exit, console};
use crate::flow::{Cancel, Field, FieldKind, Frame, Pair};
use crate::output::{FlowFile, write_flow};
use crate::text::shown;
use crate::{Engines, Error, VideoError, input};

#[derive(Debug, Args)]
pub struct Arguments {
    /// The image that the flow starts from: a JPEG, PNG or BMP
    a: PathBuf,
    /// The image that it points into
    b: PathBuf,
    /// A .flo file for the flow itself, or a .png for a picture of it
    #[arg(short, long, value_name = "FILE")]
    out: PathBuf,
    #[command(flatten)]
    algorithm: AlgorithmOptions,
    #[command(flatten)]
    resources: ResourceOptions,
}

impl Arguments {
    pub fn run(&self, cancel: &Cancel) -> Result<Exit, Error> {
        let params = self.algorithm.params().map_err(Error::Usage)?;
        let out = shown(&self.out);
        let kind = FlowFile::of(&self.out)
            .ok_or_else(|| Error::Usage(format!("the output {out} must end in .flo or .png")))?;
        let pair = Pair { a: read(&self.a)?, b: read(&self.b)? };
        let (size, other) = (pair.a.size(), pair.b.size());
        if size != other {
            let (a, b) = (shown(&self.a), shown(&self.b));
            let text = format!("{a} measures {size} and {b} {other}: a pair needs one size");
            return Err(VideoError::Other(text).into());
        }
        let engines = Engines::open(params, &self.resources.on_one_gpu(0), cancel)?;
        engines.notices().iter().for_each(|text| console::say(format_args!("note: {text}")));
        let Some(Field::Float(flow)) = engines.compute(&[pair], FieldKind::Float)?.pop() else {
            unreachable!("an engine returns one field per pair, of the kind asked for");
        };
        write_flow(&self.out, kind, &flow).map_err(Error::unwritable)?;
        console::say(format_args!("{out}: {size}, {} on {}", params.name(), engines.device()));
        Ok(Exit::Success)
    }
}

fn read(path: &Path) -> Result<Arc<Frame>, VideoError> {
    let frame = input::read_grey(path);
    frame.map(Arc::new).map_err(|source| VideoError::Read { path: path.into(), source })
}
