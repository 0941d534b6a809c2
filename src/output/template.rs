//! A pattern for the paths of loose files, such as `{name}/{kind}_{n:05}`.

use std::path::{Path, PathBuf};
use std::str::FromStr;

use serde::Deserialize;

use super::Names;
use crate::text::{bytes_of, path_of};

/// A pattern that stays inside the output folder and gives every file a path of its own.
#[derive(Clone, Debug, PartialEq, Eq, Deserialize)]
pub struct Template {
    /// What stands before and after the number.
    before: String,
    digits: usize,
    after: String,
}

impl FromStr for Template {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        let refuse = |why| Err(format!("{why}. An example is {{name}}/{{kind}}_{{n:05}}"));
        let start = text.rfind("{n}").or_else(|| text.rfind("{n:"));
        let Some((before, (width, after))) =
            start.and_then(|start| Some((&text[..start], text[start + 2..].split_once('}')?)))
        else {
            return refuse("it needs {n}, the file's number");
        };
        let width = width.trim_start_matches(':').trim_end_matches('d');
        let digits = if width.is_empty() { Ok(1) } else { width.parse() };
        let Ok(digits @ 1..=12) = digits else {
            return refuse("the number's width must be 1 to 12");
        };
        let has_unknown = |text: &str, fields: &[&str]| {
            let rest = fields.iter().fold(text.to_owned(), |text, field| text.replace(field, "_"));
            rest.contains(['{', '}', '%']) || rest.contains(char::is_control)
        };
        if text.split('/').any(|part| part.is_empty() || part.starts_with('.')) {
            refuse("it must stay inside OUT, so no part of it may be empty or start with a dot")
        } else if after.contains('/') || has_unknown(after, &["{kind}"]) {
            refuse("only text and {kind} may follow {n}, in the file's own name")
        } else if has_unknown(before, &["{name}", "{stem}", "{kind}"]) {
            refuse("its fields are {name}, {stem}, {kind} and one {n}")
        } else if !before.contains("{name}") && !before.contains("{stem}") {
            refuse("it needs {name} or {stem}, or all videos would get the same files")
        } else if ["{name}", "{stem}"]
            .iter()
            .any(|field| before.trim_end_matches(|c: char| c.is_ascii_digit()).ends_with(field))
        {
            refuse("the video's name and the number need something between them")
        } else {
            Ok(Self { before: before.into(), digits, after: after.into() })
        }
    }
}

impl Template {
    /// Whether videos in different folders get different files.
    pub fn has_whole_name(&self) -> bool {
        self.before.contains("{name}")
    }

    /// The same without the folders that stand for the video, for the inside of its archive.
    pub fn within_video(&self) -> Self {
        let parts = self.before.split_inclusive('/');
        let kept = parts.filter(|part| !matches!(*part, "{name}/" | "{stem}/"));
        Self { before: kept.collect(), ..self.clone() }
    }

    /// The names of one product, with any folders in their prefix.
    pub fn names(&self, video: &Path, kind: &str, extension: &str, first: usize) -> Names {
        let stem = Path::new(video.file_name().unwrap_or_default());
        let mut prefix = Vec::new();
        for piece in self.before.split_inclusive('}') {
            let (text, field) = piece.split_once('{').unwrap_or((piece, ""));
            prefix.extend(text.as_bytes());
            prefix.extend(match field {
                "name}" => bytes_of(video),
                "stem}" => bytes_of(stem),
                "kind}" => kind.as_bytes(),
                _ => b"",
            });
        }
        // The format decides the extension, also where the template has one.
        let after = [".jpg", ".png", ".flo"].iter().find_map(|end| self.after.strip_suffix(end));
        let suffix = after.unwrap_or(&self.after).replace("{kind}", kind) + extension;
        Names::new(path_of(&prefix), self.digits, &suffix, first)
    }
}

/// Takes the folders out of the prefix of `names`.
pub fn split_folder(mut names: Names) -> (PathBuf, Names) {
    let whole = std::mem::take(&mut names.prefix);
    let mut parts = bytes_of(&whole).rsplitn(2, |&byte| byte == b'/').map(path_of);
    names.prefix = parts.next().unwrap_or(&whole).into();
    (parts.next().map(Into::into).unwrap_or_default(), names)
}
