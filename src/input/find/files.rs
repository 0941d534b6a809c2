//! The files that make up one input: which they are, and whether they have changed.

use std::collections::HashMap;
use std::fs::{self, File};
use std::os::unix::fs::{FileTypeExt, MetadataExt};
use std::path::{Path, PathBuf};
use std::sync::OnceLock;

use xxhash_rust::xxh3::Xxh3;

use super::names::{OTHER_EXTENSIONS, has_extension};
use super::{InputKind, Pattern, Video, is_frame};
use crate::files::{FileId, Identity, file_id};
use crate::fork::delay_forks;
use crate::input::ffmpeg;
use crate::input::{InputError, Result};
use crate::text::{bytes_of, shown};

/// Opens a file that is not empty. Anything else is refused first, since opening a pipe would wait.
pub fn open_regular(path: &Path) -> Result<File> {
    let metadata = fs::metadata(path)?;
    Err(InputError::unusable(match metadata.file_type() {
        kind if kind.is_dir() => "it is a folder, not a file",
        kind if kind.is_fifo() => "it is a pipe, not a regular file. Save it to a file first",
        kind if !kind.is_file() => "it is a device or a socket, not a regular file",
        _ if metadata.len() == 0 => "it is empty",
        _ => return Ok(File::open(path)?),
    }))
}

/// Whether a file without a video's usual extension is a video all the same.
pub fn holds_video(path: &Path) -> bool {
    let _forks = delay_forks();
    !has_extension(path, OTHER_EXTENSIONS)
        && open_regular(path).is_ok_and(|file| ffmpeg::holds_video(&file))
}

/// The frames of a folder of images, with 2.jpg before 10.jpg. There is at least one.
pub fn frames_in(folder: &Path) -> Result<Vec<PathBuf>> {
    if !fs::metadata(folder)?.is_dir() {
        return Err(InputError::unusable("it is not a folder of images"));
    }
    let mut paths = Vec::new();
    for entry in fs::read_dir(folder)? {
        let entry = entry?;
        if is_frame(Path::new(&entry.file_name())) && !entry.file_type()?.is_dir() {
            paths.push(entry.path());
        }
    }
    if paths.is_empty() {
        return Err(InputError::unusable("it holds no JPEG, PNG or BMP images"));
    }
    paths.sort_by(|a, b| {
        alphanumeric_sort::compare_str(a.to_string_lossy(), b.to_string_lossy()).then(a.cmp(b))
    });
    Ok(paths)
}

/// The error of a whole input, for a problem with one of its images.
pub fn about_image(image: &Path, problem: impl std::fmt::Display) -> InputError {
    InputError::Unusable(format!("{}: {problem}", shown(image.file_name().unwrap_or_default())))
}

impl Video {
    /// What a later run compares to see whether the input has changed. No file is read for it.
    pub fn identity(&self, kind: InputKind) -> Result<Identity> {
        let frames = match (&self.problem, Pattern::of(&self.path)) {
            (Some(problem), _) => return Err(InputError::Unusable(problem.to_string())),
            _ if kind == InputKind::Images => frames_in(&self.path)?,
            (_, Some(pattern)) => pattern.files()?.1,
            (_, None) => {
                let file = fs::metadata(&self.path)?;
                let modified = (file.mtime(), file.mtime_nsec());
                return Ok(Identity::File { bytes: file.len(), modified });
            }
        };
        let mut digest = Xxh3::new();
        for frame in &frames {
            let file = fs::metadata(frame).map_err(|e| about_image(frame, InputError::from(e)))?;
            digest.update(bytes_of(frame.file_name().unwrap_or_default().as_ref()));
            for number in [file.len() as i64, file.mtime(), file.mtime_nsec()] {
                digest.update(&number.to_le_bytes());
            }
        }
        Ok(Identity::Images { count: frames.len(), digest: digest.digest() })
    }
}

/// The images that a run reads, so that it does not write over them or add to them.
pub struct ImageInputs {
    /// Each input's folder, with its pattern if it is not the whole folder.
    inputs: Vec<(PathBuf, Option<Pattern>)>,
    by_folder: OnceLock<HashMap<Option<FileId>, Vec<Option<Pattern>>>>,
}

impl ImageInputs {
    pub fn new(kind: InputKind, videos: &[Video]) -> Self {
        let inputs = videos.iter().filter_map(|Video { path, .. }| match kind {
            InputKind::Images => Some((path.clone(), None)),
            _ => Pattern::of(path).map(|pattern| (pattern.folder.clone(), Some(pattern))),
        });
        Self { inputs: inputs.collect(), by_folder: OnceLock::new() }
    }

    /// Whether a file with this `name` in `folder` would count as a frame of an input.
    pub fn include(&self, folder: &Path, name: &Path) -> bool {
        let Some(folder) = (!self.inputs.is_empty()).then(|| file_id(folder)).flatten() else {
            return false;
        };
        let by_folder = self.by_folder.get_or_init(|| {
            let mut all = HashMap::<_, Vec<_>>::new();
            for (folder, pattern) in &self.inputs {
                all.entry(file_id(folder)).or_default().push(pattern.clone());
            }
            all
        });
        let mut patterns = by_folder.get(&Some(folder)).into_iter().flatten();
        patterns.any(|one| one.as_ref().map_or(is_frame(name), |one| one.number(name).is_some()))
    }
}
