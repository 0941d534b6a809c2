//! Names, encodes and stores what was computed. Nothing here knows of devices.
//!
//! A [`Destination`] hands out a [`Claim`] on each video. The [`Encoder`]s turn samples into
//! bytes, on many threads. The video's one [`Sink`] takes them in order and writes them where no
//! loader looks. Then the claim publishes them.

mod colour;
mod container;
mod decode;
mod encode;
mod error;
mod format;
mod index;
mod jpeg;
mod labels;
mod layout;
mod lock;
mod motion;
mod owners;
mod prefixes;
mod preview;
mod publish;
mod read;
mod recognise;
pub(crate) mod record;
mod records;
mod series;
mod single;
mod sink;
mod strays;
mod template;
mod tree;
mod verify;

use std::path::{Path, PathBuf};

use container::Container;
pub(crate) use encode::{Encoded, Encoder};
pub use error::WriteError;
pub use format::{Archive, Dtype, Format, Storage};
pub(crate) use format::{Coding, I3D_CROP, Kind, Stream};
pub(crate) use index::index;
pub use layout::Layout;
pub use motion::Motion;
pub(crate) use preview::{Preview, PreviewFile};
pub use read::{StoredFlow, read_flow};
pub(crate) use record::Record;
use series::{Names, Series};
pub(crate) use single::{FlowFile, write_flow};
pub(crate) use sink::Sink;
pub(crate) use verify::verify;

use crate::input::{Identity, InputKind, Video};
use crate::job::Job;

/// Where the files of a job go.
#[derive(Clone, Debug, PartialEq)]
#[non_exhaustive]
pub enum Output {
    /// Any number of videos under one folder, with records that let a run resume.
    Tree {
        /// The folder.
        root: PathBuf,
        /// The names within it.
        layout: Layout,
    },
    /// One video, as `<prefix>_00001.jpg` and so on or as `<prefix>.zip`, without a record.
    Prefixes {
        /// For the motion to the right.
        x: PathBuf,
        /// For the motion downward.
        y: PathBuf,
        /// For the colour frames.
        image: PathBuf,
    },
}

impl Output {
    pub(crate) fn validate(&self) -> Result<(), String> {
        match self {
            Self::Tree { root, .. } if root.as_os_str().is_empty() => {
                Err("the output folder has no name".into())
            }
            Self::Tree { .. } => Ok(()),
            Self::Prefixes { x, y, image } => match Self::clash([x, y, image]) {
                Some(_) => Err("two kinds of file have one prefix".into()),
                None => Ok(()),
            },
        }
    }

    /// The indices of two prefixes that would give the same files.
    pub(crate) fn clash(prefixes: [&PathBuf; 3]) -> Option<(usize, usize)> {
        let places = prefixes.map(|prefix| prefixes::place(prefix));
        [(0, 1), (0, 2), (1, 2)].into_iter().find(|&(a, b)| places[a] == places[b])
    }

    /// The part of a video's name that tells its files from those of other videos.
    pub(crate) fn distinction<'a>(&self, name: &'a Path) -> &'a Path {
        match self {
            Self::Tree { layout, .. } => layout.distinction(name),
            Self::Prefixes { .. } => Path::new(""),
        }
    }

    pub(crate) fn root(&self) -> Option<&Path> {
        match self {
            Self::Tree { root, .. } => Some(root),
            Self::Prefixes { .. } => None,
        }
    }
}

/// The place where `job` writes. Nothing is created yet.
pub(crate) fn destination(job: &Job) -> Box<dyn Destination> {
    match &job.output {
        Output::Tree { root, layout } => Box::new(tree::Tree::new(root, layout, job)),
        Output::Prefixes { x, y, image } => Box::new(prefixes::Prefixes::new([x, y, image], job)),
    }
}

/// The place where a job writes.
pub(crate) trait Destination: Sync {
    /// Makes the run's videos known, so that none of them is written over.
    fn expect_videos(&mut self, _: InputKind, _: &[Video]) {}

    /// Creates the place and makes sure that it can be written. Claims need this first.
    fn prepare(&mut self) -> Result<(), WriteError>;

    /// Whether the video's files are complete and are what this job would write.
    fn finished(&self, name: &Path, input: &Identity) -> Result<Option<Finished>, WriteError>;

    /// The right to write a video, or `None` while another process has it.
    fn claim(&self, name: &Path) -> Result<Option<Box<dyn Claim + '_>>, WriteError>;

    /// What a claim on the video is for, as a message names it.
    fn describe(&self, name: &Path) -> String;
}

/// How it is known that a video needs no work.
pub(crate) enum Finished {
    Recorded(Box<Record>),
    /// OpenMMLab's tool has left its marker.
    Marked,
}

/// The right to write one video. Dropping it removes whatever was not published.
pub(crate) trait Claim: Send {
    /// One target for each of the job's streams, in their order.
    fn targets(&self) -> &[Target];

    /// Fails if the targets' files are the run's input or belong to another record.
    fn make_way(&self) -> Result<(), WriteError> {
        Ok(())
    }

    /// The warning about files that would stay beside those of `record` and pass for them.
    fn strays(&self, record: &Record) -> Option<String>;

    /// Replaces the video's earlier files with the staged ones.
    fn publish(&mut self, record: &mut Record) -> Result<(), WriteError>;
}

/// Where one stream of a video is written.
#[derive(Clone, Debug)]
pub(crate) struct Target {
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

/// Whether `path` can only be meant as stored flow, and not as a video.
pub(crate) fn is_stored(path: &Path) -> bool {
    recognise::container_of(path).is_some()
        || matches!(FlowFile::of(path), Some(FlowFile::Flo))
        || (!path.exists() && records::find_for(path).is_ok_and(|found| found.is_some()))
}
