//! From the paths that a user gives to the videos of a run, each with a name of its own.

mod files;
mod ids;
pub mod list;
mod listed;
mod names;
mod order;
mod pattern;
mod pipe;

use std::collections::hash_map::Entry;
use std::collections::{HashMap, HashSet};
use std::path::{Component, Path, PathBuf};
use std::sync::Arc;

use walkdir::{DirEntry, WalkDir};

pub use self::files::{ImageInputs, about_image, input_state, open_regular, unambiguous_frames_in};
use self::list::Place;
use self::listed::Label;
use self::names::{IMAGE_EXTENSIONS, JSON_EXTENSIONS, LIST_EXTENSIONS, VIDEO_EXTENSIONS};
pub use self::names::{Shard, is_common_image, is_frame, is_video, name_in_list};
pub use self::order::arrange;
pub use self::pattern::Pattern;
use self::pipe::{PeekedInput, SavedPipe, is_pipe, is_stdin};
use super::DecoderChoice;
use crate::files::file_id;
use crate::range::TimeRange;
use crate::sampling::Excerpt;
use crate::text::{bytes_of, cause, shown};

/// What the paths of [`Inputs`] stand for.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum InputKind {
    /// Videos, folders with videos at any depth, or lists of videos.
    Videos,
    /// Videos and nothing else.
    VideoFiles,
    /// Folders of images, folders with such folders at any depth, or lists of them.
    Images,
}

/// Which part of a video's path is its name.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Naming {
    /// All of it within its folder or root, or as its list spells it.
    Relative,
    /// Its last part.
    Stem,
    /// Its last two parts: the class folder and the stem.
    ClassAndStem,
}

/// The videos of a job.
#[derive(Clone, Debug, PartialEq)]
#[non_exhaustive]
pub struct Inputs {
    /// Files, folders and pipes. `-` is standard input.
    pub paths: Vec<PathBuf>,
    /// What they stand for.
    pub kind: InputKind,
    /// The folder to which the paths in lists, and the names of the videos in it, are relative.
    pub root: Option<PathBuf>,
    /// What the videos are called in the output.
    pub(crate) naming: Naming,
    /// Take only this part of the videos.
    pub shard: Option<Shard>,
    /// Whether each row of a list with start and end columns is a clip of its own (`true`), or
    /// stands for its whole file (`false`). Without a choice, such a list is refused.
    pub ranges: Option<bool>,
    /// The library that reads the videos.
    pub decoder: DecoderChoice,
    /// Whether each video keeps the label that its list gives it.
    pub(crate) keeps_labels: bool,
}

type OutputKey<'a> = &'a dyn Fn(&Path) -> &Path;

/// One video of a run, or one range of a video.
#[derive(Clone, Debug, Default)]
pub struct Video {
    pub path: PathBuf,
    /// A relative path without `..`, which no other video of the run has.
    pub name: PathBuf,
    /// The part of the file that its row in a list selects.
    pub range: Option<TimeRange>,
    /// Where a fixed number of frames is cut out of it, or out of its range.
    pub(crate) excerpt: Option<Excerpt>,
    /// Why it cannot be read, if the search has already shown that.
    pub problem: Option<Box<str>>,
    /// Which of the [`Inputs::paths`] has led to it.
    pub source: usize,
    /// Where it stands in that input, if that is a list.
    pub place: Option<Place>,
    /// What that list says of its class, if the [`Inputs`] keep labels.
    pub label: Option<Box<Label>>,
    /// Whether that list has columns that may or may not hold labels.
    pub has_doubtful_label: bool,
    /// Its bytes, if `path` is a pipe.
    pub pipe: Option<Arc<SavedPipe>>,
}

impl Video {
    /// The clip that is `range` of this video, under a name of its own.
    pub fn clip(self, range: TimeRange) -> Self {
        Self { name: range.clip_name(&self.name), range: Some(range), ..self }
    }

    /// The path by which it is opened. Messages name [`path`](Self::path) instead.
    pub fn file(&self) -> &Path {
        self.pipe.as_ref().map_or(&self.path, |pipe| &pipe.path)
    }

    /// The folder that its name leaves out, if its path as given has one.
    pub fn origin(&self) -> Option<String> {
        let depth = self.name.iter().count() + usize::from(Pattern::of(&self.path).is_some());
        Some(self.path.ancestors().nth(depth)?.file_name()?.to_string_lossy().into())
    }
}

impl Inputs {
    pub(crate) fn new(paths: Vec<PathBuf>) -> Self {
        let (kind, naming, decoder) = (InputKind::Videos, Naming::Relative, DecoderChoice::Auto);
        Self {
            paths,
            kind,
            root: None,
            naming,
            shard: None,
            ranges: None,
            decoder,
            keeps_labels: false,
        }
    }

    /// All videos, in a fixed order. The search does not enter the folder `output`. `output_key`
    /// gives the part of a name that no two videos may share.
    pub(crate) fn find(
        &self,
        output: Option<&Path>,
        output_key: OutputKey,
    ) -> Result<Vec<Video>, String> {
        if let Some(root) = self.root.as_ref().filter(|root| !root.is_dir()) {
            return Err(format!("the root {} is not a folder", shown(root)));
        }
        let mut videos = Vec::new();
        for (source, path) in self.paths.iter().enumerate() {
            let (searched, before) = (self.kind != InputKind::VideoFiles, videos.len());
            if is_pipe(path) {
                // A pipe that is given twice has nothing left for the second time.
                if !self.paths[..source].contains(path) {
                    self.read_pipe(path, output, &mut videos)?;
                }
            } else if searched && path.is_dir() {
                self.search(path, output, &mut videos)?;
            } else if searched && is_list(path) {
                let input = PeekedInput::open(path);
                let input = input.map_err(|error| list::refusal(path, cause(&error)))?;
                self.read_list(path, input, output, &mut videos)?;
            } else {
                videos.push(self.video(path.clone(), None));
            }
            videos[before..].iter_mut().for_each(|video| video.source = source);
        }
        drop_respellings(&mut videos);
        drop_repeats(&mut videos, output_key)?;
        videos.retain(|video| self.shard.is_none_or(|shard| shard.holds(&video.name)));
        Ok(videos)
    }

    fn images(&self) -> bool {
        self.kind == InputKind::Images
    }

    /// The video at `path`, which its folder or list knows as `relative`.
    fn video(&self, path: PathBuf, relative: Option<&Path>) -> Video {
        // A numbered pattern is named after its folder, as if that had been given with --images.
        let (named, relative, is_folder) = match Pattern::of(&path) {
            Some(pattern) => (pattern.folder, relative.and_then(Path::parent), true),
            None => (path.clone(), relative, self.images()),
        };
        let under_root = self.root.as_ref().and_then(|root| {
            let (root, path) = (std::path::absolute(root).ok()?, std::path::absolute(&named).ok()?);
            Some(path.strip_prefix(root).ok()?.to_owned())
        });
        let name = match (self.naming, under_root.as_deref().or(relative)) {
            (Naming::Relative, Some(relative)) if relative.file_name().is_some() => {
                names::name_in_list(relative, is_folder)
            }
            (Naming::ClassAndStem, _) => {
                let spelled = relative.filter(|path| path.file_name().is_some()).unwrap_or(&named);
                let class = spelled.parent().and_then(Path::file_name).unwrap_or_default();
                let own = Path::new(class).join(spelled.file_name().unwrap_or_default());
                names::name_in_list(&own, is_folder)
            }
            _ => names::own_name(&named, is_folder),
        };
        Video { path, name, ..Video::default() }
    }

    fn search(
        &self,
        folder: &Path,
        output: Option<&Path>,
        videos: &mut Vec<Video>,
    ) -> Result<(), String> {
        let before = videos.len();
        // Whether each folder of images has frames, and not just one stray file such as logo.webp.
        let mut frames = names::FrameFilter::default();
        let mut has_frames = HashMap::new();
        for entry in walk(folder, usize::MAX, output) {
            let (path, problem) = match &entry {
                Ok(entry) if entry.file_type().is_dir() => continue,
                Ok(entry) => (entry.path(), None),
                Err(error) => match (error.path(), error.io_error()) {
                    _ if error.loop_ancestor().is_some() => continue,
                    (Some(path), Some(error)) if !is_hidden(path) => (path, Some(cause(error))),
                    _ => continue,
                },
            };
            let name = Path::new(path.file_name().unwrap_or_default());
            let path = match self.images() {
                // A folder or link that cannot be entered may hold videos, so it must be reported.
                _ if problem.is_some() && (path.is_dir() || path.extension().is_none()) => path,
                false if names::is_video(path) || files::holds_video(path) => path,
                // A stack beside a video of the same name is its copy or its mask.
                false if files::holds_stack(path) && !has_video_twin(path) => path,
                true if frames.accepts(path.parent().unwrap_or(folder), name) => {
                    let parent = path.parent().unwrap_or(folder);
                    (has_frames.entry(parent.to_owned()).and_modify(|has| *has = true))
                        .or_insert_with(|| is_common_image(path) || files::holds_stack(path));
                    parent
                }
                _ => continue,
            };
            if videos.last().is_none_or(|last| last.path != path) || videos.len() == before {
                let video = self.video(path.to_owned(), path.strip_prefix(folder).ok());
                videos.push(Video { problem: problem.map(Into::into), ..video });
            }
        }
        if has_frames.values().any(|&has| has) {
            let found = videos.split_off(before).into_iter();
            videos.extend(found.filter(|video| has_frames.get(&video.path) != Some(&false)));
        }
        let folder = shown(folder);
        match self.images() {
            _ if videos.len() > before => Ok(()),
            true => Err(format!("no images under {folder}: looked for {IMAGE_EXTENSIONS}")),
            false => Err(format!(
                "no videos under {folder}: looked for {VIDEO_EXTENSIONS}. For folders of images, \
                 add --images"
            )),
        }
    }

    /// Adds the video that comes through a pipe, or the videos of the list that does.
    fn read_pipe(
        &self,
        path: &Path,
        output: Option<&Path>,
        videos: &mut Vec<Video>,
    ) -> Result<(), String> {
        let saved = match PeekedInput::open(path) {
            Ok(input) if self.kind != InputKind::VideoFiles && holds_list(path, &input) => {
                return self.read_list(path, input, output, videos);
            }
            input => input.and_then(SavedPipe::new),
        };
        let mut video =
            self.video(if is_stdin(path) { "stdin".as_ref() } else { path }.into(), None);
        match saved {
            Ok(pipe) => video.pipe = Some(pipe.into()),
            Err(error) => video.problem = Some(cause(&error).into()),
        }
        videos.push(Video { path: path.into(), ..video });
        Ok(())
    }
}

/// Everything in `folder` down to `depth`, in a fixed order, except what is hidden or in `output`.
fn walk(
    folder: &Path,
    depth: usize,
    output: Option<&Path>,
) -> impl Iterator<Item = Result<DirEntry, walkdir::Error>> + use<> {
    let output = output.and_then(file_id);
    let entries = WalkDir::new(folder).max_depth(depth).follow_links(true).sort_by_file_name();
    entries.into_iter().filter_entry(move |entry| {
        let is_output = || output.is_some() && file_id(entry.path()) == output;
        entry.depth() == 0
            || !(is_hidden(entry.path()) || (entry.file_type().is_dir() && is_output()))
    })
}

/// Whether the input with this index is a folder to search or a list, and so may be many videos.
pub fn is_collection(inputs: &Inputs, index: usize) -> bool {
    let path = &inputs.paths[index];
    match inputs.kind {
        InputKind::VideoFiles => false,
        InputKind::Images if inputs.naming == Naming::Stem => is_list(path),
        _ => path.is_dir() || is_list(path),
    }
}

/// Whether a video's path differs from this one only in its extension.
fn has_video_twin(path: &Path) -> bool {
    let extensions =
        VIDEO_EXTENSIONS.split(' ').flat_map(|lower| [lower.into(), lower.to_uppercase()]);
    extensions.map(|extension| path.with_extension(extension)).any(|twin| twin.is_file())
}

fn is_hidden(path: &Path) -> bool {
    path.file_name().is_some_and(|name| bytes_of(Path::new(name)).starts_with(b"."))
}

/// A list has a list's extension, or else is text or Parquet without a video's. A pipe is not looked into.
fn is_list(path: &Path) -> bool {
    let may_be_list = !names::is_video(path) && !is_stdin(path) && path.is_file();
    has_list_extension(path)
        || (may_be_list && PeekedInput::open(path).is_ok_and(|input| holds_list(path, &input)))
}

fn has_list_extension(path: &Path) -> bool {
    [LIST_EXTENSIONS, JSON_EXTENSIONS].iter().any(|known| names::has_extension(path, known))
}

fn holds_list(path: &Path, input: &PeekedInput) -> bool {
    has_list_extension(path) || (!names::is_video(path) && list::is_list(&input.start))
}

/// Keeps the first of the paths that lead to one entry of one folder. A link to a video is a video
/// of its own, as data sets use links to put it into several classes.
fn drop_respellings(videos: &mut Vec<Video>) {
    let is_absolute = |video: &Video| video.path.is_absolute();
    let goes_up = |video: &Video| video.path.components().any(|part| part == Component::ParentDir);
    // Only then does it take the file system to tell whether two folders are one.
    let is_mixed = videos.iter().any(goes_up)
        || (videos.iter().any(is_absolute) && !videos.iter().all(is_absolute));
    let (mut folders, mut seen) = (HashMap::new(), HashSet::with_capacity(videos.len()));
    videos.retain(|Video { path, range, problem, .. }| {
        // A row with a bad range must stay, so that it is reported even if its file is listed again.
        if problem.is_some() && range.is_none() && path.exists() {
            return true;
        }
        let path = Path::new(".").join(path);
        let (Some(folder), Some(file), true) = (path.parent(), path.file_name(), is_mixed) else {
            return seen.insert((path, *range));
        };
        let resolve = || folder.canonicalize().unwrap_or_else(|_| folder.into());
        seen.insert((folders.entry(folder.to_owned()).or_insert_with(resolve).join(file), *range))
    });
}

/// Keeps the first of each name. Two different files with one name are an error.
fn drop_repeats(videos: &mut Vec<Video>, output_key: OutputKey) -> Result<(), String> {
    let mut paths = HashMap::with_capacity(videos.len());
    let mut is_first = Vec::with_capacity(videos.len());
    for Video { path, name, .. } in videos.iter() {
        let name = output_key(name);
        let entry = paths.entry(name);
        is_first.push(matches!(entry, Entry::Vacant(_)));
        let first = *entry.or_insert(path);
        if first != path && file_id(first).is_none_or(|id| Some(id) != file_id(path)) {
            return Err(format!(
                "{} and {} would both get the name {}. Rename or move one, or give a folder \
                 above both as --root, so that their names include their folders",
                shown(first),
                shown(path),
                shown(name)
            ));
        }
    }
    let mut is_first = is_first.into_iter();
    videos.retain(|_| is_first.next() == Some(true));
    Ok(())
}
