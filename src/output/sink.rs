//! Stores one video's encoded samples in its staging folders.

use std::fs;

use super::files::FileSet;
use super::publish::{sync_folder, write_file};
use super::{Encoded, Target, WriteError};
use crate::job::Job;

/// Takes every sample of one video, in order and from one thread at a time. So a sink can be a
/// single file, and threads never queue for one folder's lock.
pub trait Sink: Send {
    fn write(&mut self, sample: &Encoded) -> Result<(), WriteError>;

    /// Completes the staged files and describes them.
    fn finish(&mut self) -> Result<Vec<FileSet>, WriteError>;
}

/// The sink that `job` asks for, with its staging folders created.
pub fn open_sink(job: &Job, targets: &[Target]) -> Result<Box<dyn Sink>, WriteError> {
    for target in staging_folders(targets) {
        fs::create_dir_all(&target.staging).map_err(WriteError::at(&target.folder()))?;
    }
    Ok(Box::new(LooseFiles { targets: targets.to_vec(), fsync: job.fsync }))
}

/// The first target of each staging folder.
pub fn staging_folders(targets: &[Target]) -> impl Iterator<Item = &Target> {
    let is_first =
        |index: usize| targets[..index].iter().all(|t| t.staging != targets[index].staging);
    (0..targets.len()).filter(move |&index| is_first(index)).map(|index| &targets[index])
}

/// A file for each sample of each stream.
struct LooseFiles {
    targets: Vec<Target>,
    fsync: bool,
}

impl Sink for LooseFiles {
    fn write(&mut self, sample: &Encoded) -> Result<(), WriteError> {
        for (target, bytes) in self.targets.iter_mut().zip(sample) {
            let name = target.files.name(target.files.count);
            // The user knows the file by its final name.
            write_file(&target.staging.join(&name), bytes, self.fsync)
                .map_err(|source| WriteError { path: target.folder().join(name), source })?;
            target.files.push(bytes);
        }
        Ok(())
    }

    fn finish(&mut self) -> Result<Vec<FileSet>, WriteError> {
        if self.fsync {
            staging_folders(&self.targets).try_for_each(|target| sync_folder(&target.staging))?;
        }
        Ok(self.targets.iter().map(|target| target.files.clone()).collect())
    }
}
