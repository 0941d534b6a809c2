//! Tells which of the three command lines is meant.

use std::ffi::{OsStr, OsString};
use std::path::Path;

use clap::error::ContextKind;
use clap::{Parser, Subcommand};

use super::classic::Tool;
use super::native::{Command, Native};
use super::spelling;
use crate::text::shown;

/// Keys that only the classic form has.
const CLASSIC_KEYS: &str = "x y i t xFlowFile yFlowFile imgFile type vidFile";
/// Keys that only the OpenMMLab form has.
const OPENMMLAB_KEYS: &str =
    "a algorithm outputDir nw nh ns newShort cf classFolder if inputFrames st saveType force v";

#[derive(Debug, PartialEq)]
pub enum Form {
    Native,
    Classic(Tool),
    OpenMmLab,
}

impl Form {
    /// The first of `arguments` is the program's name.
    pub fn of(arguments: &[OsString]) -> Self {
        let (program, rest) = arguments.split_at(arguments.len().min(1));
        let first = rest.first().and_then(|first| first.to_str()).unwrap_or_default();
        let tool = program.first().and_then(|path| Tool::called(Path::new(path).file_name()?));
        let has_any = |keys: &str| {
            let mut given = rest.iter().filter_map(|word| spelling::split(word));
            given.any(|(key, _)| keys.split(' ').any(|known| known == key))
        };
        let is_general =
            matches!((rest.len(), first), (0, _) | (1, "-h" | "--help" | "-V" | "--version"));
        match tool {
            _ if first == "help" || Command::has_subcommand(first) => Self::Native,
            Some(tool) => Self::Classic(tool),
            None if is_general => Self::Native,
            None if has_any(CLASSIC_KEYS)
                || (f_names_a_video(rest) && !has_any(OPENMMLAB_KEYS)) =>
            {
                Self::Classic(Tool::Plain)
            }
            None => Self::OpenMmLab,
        }
    }
}

/// In the OpenMMLab form, `-f` is a switch, and may stand before the list.
fn f_names_a_video(words: &[OsString]) -> bool {
    words.iter().enumerate().any(|(index, word)| {
        let next = words.get(index + 1).map(OsString::as_os_str);
        let is_no_key =
            |next: &&OsStr| spelling::split(next).is_none() || Path::new(next).is_file();
        let value = spelling::split(word).filter(|(key, _)| *key == "f");
        let value = value.and_then(|(_, value)| value.or(next.filter(is_no_key)));
        value.is_some_and(|value| spelling::switch(value).is_none() && !is_list(Path::new(value)))
    })
}

/// What to say of a `word` that stands in the input's place, and may be meant as a subcommand.
pub fn subcommand_hint(word: &Path) -> String {
    let word = shown(word);
    if Command::has_subcommand(&word) {
        return format!("the subcommand comes before its options: denseflow {word} [OPTIONS]");
    }
    let error = Native::try_parse_from(["denseflow", &word]).err();
    match error.as_ref().and_then(|error| error.get(ContextKind::SuggestedSubcommand)) {
        Some(similar) => format!("'{word}' is no subcommand. Did you mean {similar}?"),
        None => {
            format!("'{word}' is no subcommand (see denseflow --help). Without one, give one video")
        }
    }
}

/// The subcommand of a line that starts with an option.
pub fn late_subcommand(arguments: &[OsString]) -> Option<&str> {
    spelling::split(arguments.get(1)?)?;
    let mut words = arguments[2..].iter().filter_map(|word| word.to_str());
    words.find(|word| Command::has_subcommand(word) && !Path::new(word).exists())
}

/// Whether the OpenMMLab form takes `input` as a list.
pub fn is_list(input: &Path) -> bool {
    input.extension().is_some_and(|extension| extension.eq_ignore_ascii_case("txt"))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn each_line_gets_its_form() {
        let forms = [
            (Form::Native, "d|d -h|d --version|d help show|d extract -i|extract_gpu doctor"),
            (
                Form::Classic(Tool::Plain),
                "d -f v.avi|d -f=v -b 9 -o dir|d -f l.txt -t 1|denseFlow_gpu",
            ),
            (Form::Classic(Tool::Cpu), "bin/extract_cpu -h"),
            (
                Form::OpenMmLab,
                "d v.avi|d -f l.txt|d l.txt -f -s=1|d -f v.avi -a=tvl1|d v -f=true|d v -h",
            ),
        ];
        for (form, lines) in forms {
            for line in lines.split('|') {
                let words: Vec<_> = line.split(' ').map(OsString::from).collect();
                assert_eq!(Form::of(&words), form, "{line}");
            }
        }
    }
}
