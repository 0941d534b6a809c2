//! Stores one video's encoded samples in its staging folders.

use std::fs;

use super::Target;
use super::publish::sync_folder;
use crate::error::WriteError;
use crate::flow::Size;
use crate::output::coding::Encoded;
use crate::output::container::{self, ContainerWriter};
use crate::output::{Motion, Series};

/// Takes every sample of one video, in order and from one thread at a time. So a container can be
/// a single file, and threads never queue for one folder's lock.
pub struct StagedFiles {
    /// Each with the index of its container's writer.
    targets: Vec<(Target, usize)>,
    writers: Vec<Box<dyn ContainerWriter>>,
    motion: Option<Motion>,
    fsync: bool,
}

impl StagedFiles {
    /// Creates the staging folders, and the containers for frames of `size`.
    pub fn open(targets: &[Target], size: Size, fsync: bool) -> Result<Self, WriteError> {
        let mut files = Self { targets: Vec::new(), writers: Vec::new(), motion: None, fsync };
        for target in targets {
            let staged = target.staged();
            let shared = files.targets.iter().find(|(other, _)| other.staged() == staged);
            let index = shared.map_or(files.writers.len(), |(_, index)| *index);
            if shared.is_none() {
                let writer = fs::create_dir_all(&target.staging)
                    .and_then(|()| container::create(target.series.kind, &staged, size, fsync));
                // The user knows files by their final names.
                files.writers.push(writer.map_err(WriteError::at(&target.path()))?);
            }
            files.targets.push((target.clone(), index));
        }
        Ok(files)
    }

    pub fn write(&mut self, sample: &Encoded) -> Result<(), WriteError> {
        for ((target, writer), bytes) in self.targets.iter_mut().zip(&sample.entries) {
            let name = target.series.names.get(target.series.count);
            if let Err(source) = self.writers[*writer].add(&name, bytes) {
                let (path, is_loose) = (target.path(), target.series.is_loose());
                return Err(WriteError {
                    path: if is_loose { path.join(name) } else { path },
                    source,
                });
            }
            target.series.push(bytes);
        }
        if let Some(motion) = sample.motion {
            self.motion.get_or_insert_default().add(motion, self.targets[0].0.series.count);
        }
        Ok(())
    }

    /// Completes the staged files and describes them.
    pub fn finish(mut self) -> Result<(Vec<Series>, Option<Motion>), WriteError> {
        for (index, writer) in self.writers.into_iter().enumerate() {
            let first = self.targets.iter().find(|(_, writer)| *writer == index);
            let (target, _) = first.expect("a writer is made for a target");
            writer.finish().map_err(WriteError::at(&target.path()))?;
            if self.fsync {
                sync_folder(&target.staging)?;
            }
        }
        for (target, _) in self.targets.iter_mut().filter(|(target, _)| !target.series.is_loose()) {
            let file = fs::metadata(target.staged()).map_err(WriteError::at(&target.path()))?;
            target.series.bytes = Some(file.len());
        }
        Ok((self.targets.into_iter().map(|(target, _)| target.series).collect(), self.motion))
    }
}
