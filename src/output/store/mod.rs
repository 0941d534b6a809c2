//! Puts a video's files in their place, so that a run can be killed at any moment.
//!
//! A [`Destination`] hands out a [`Claim`] on each video. The video's [`StagedFiles`] take its
//! encoded samples in order, and write them where no loader looks. Then the claim publishes them.

mod lock;
mod owners;
mod prefixes;
pub mod publish;
pub mod record;
pub mod records;
mod staging;
pub mod strays;
mod tree;

use std::io;
use std::path::{Path, PathBuf};

pub use self::prefixes::clash;
pub use self::record::Record;
pub use self::staging::StagedFiles;
use super::{Output, Series, SeriesKind};
use crate::error::WriteError;
use crate::files::Identity;

/// What a destination needs to know of a job.
pub struct StoreOptions {
    pub kinds: Vec<SeriesKind>,
    /// Everything that decides the files' bytes, as it goes into the records.
    pub settings: serde_json::Value,
    pub fsync: bool,
    pub has_one_video: bool,
    pub is_input: Box<IsInput>,
}

/// Tells, from a folder and a file's name, whether the run would read that file as a frame.
type IsInput = dyn Fn(&Path, &Path) -> bool + Sync;

impl StoreOptions {
    fn reads(&self, root: &Path, series: &Series) -> bool {
        series.is_loose() && (self.is_input)(&root.join(&series.path), &series.names.get(0))
    }

    /// Fails if the files of any target would count as frames of the run's input.
    fn spare_inputs(&self, targets: &[Target]) -> Result<(), WriteError> {
        let text = "the run would overwrite or add to its own images. Choose another output";
        let clash = targets.iter().find(|target| self.reads(&target.root, &target.series));
        clash.map_or(Ok(()), |target| Err(WriteError::at(&target.path())(io::Error::other(text))))
    }
}

/// Says what is wrong with an output that no job can have.
pub fn validate(output: &Output) -> Result<(), String> {
    match output {
        Output::Tree { root, .. } if root.as_os_str().is_empty() => {
            Err("the output folder has no name".into())
        }
        Output::Prefixes { x, y, image } if clash([x, y, image]).is_some() => {
            Err("two kinds of file have one prefix".into())
        }
        _ => Ok(()),
    }
}

/// The destination for `output`. Nothing is created yet.
pub fn destination(output: &Output, options: StoreOptions) -> Box<dyn Destination> {
    match output {
        Output::Tree { root, layout } => Box::new(tree::Tree::new(root, layout, options)),
        Output::Prefixes { x, y, image } => {
            Box::new(prefixes::Prefixes::new([x, y, image], options))
        }
    }
}

/// The place where a job writes.
pub trait Destination: Sync {
    /// Creates the place and makes sure that it can be written. Claims need this first.
    fn prepare(&mut self) -> Result<(), WriteError>;

    /// Whether the video's files are complete and are what this job would write.
    fn finished(&self, name: &Path, input: &Identity) -> Result<Option<Finished>, WriteError>;

    /// The right to write a video, or `None` while another process has it.
    fn claim(&self, name: &Path) -> Result<Option<Box<dyn Claim + '_>>, WriteError>;

    /// The video's output path, for the message about waiting for another process.
    fn describe(&self, name: &Path) -> String;
}

/// How it is known that a video needs no work.
pub enum Finished {
    Recorded(Box<Record>),
    /// OpenMMLab's tool has left its marker.
    Marked,
}

/// The right to write one video. Dropping it removes whatever was not published.
pub trait Claim: Send {
    /// One target for each of the job's products, in their order.
    fn targets(&self) -> &[Target];

    /// Fails if the targets' files are the run's input or belong to another record.
    fn check_no_conflict(&self) -> Result<(), WriteError>;

    /// The warning about files that would stay beside those of `record` and pass for them.
    fn strays(&self, record: &Record) -> Option<String>;

    /// Replaces the video's earlier files with the staged ones.
    fn publish(&mut self, record: &mut Record) -> Result<(), WriteError>;
}

/// Where one product of a video is written.
#[derive(Clone, Debug)]
pub struct Target {
    /// The final names, with a count of 0.
    series: Series,
    /// The folder that `series` is relative to.
    root: PathBuf,
    /// The folder that stands in for that of its files until they are published.
    staging: PathBuf,
}

impl Target {
    /// The container's final path.
    fn path(&self) -> PathBuf {
        self.root.join(&self.series.path)
    }

    /// Its path until then.
    fn staged(&self) -> PathBuf {
        let file = self.series.path.file_name().filter(|_| !self.series.is_loose());
        file.map_or(self.staging.clone(), |name| self.staging.join(name))
    }

    fn folder(&self) -> PathBuf {
        self.root.join(self.series.folder())
    }
}
