//! The old tools take a key with one or two dashes, and its value after `=` or a space. This
//! rewrites all of that as `--key=value`, and leaves the rest to clap.

use std::ffi::{OsStr, OsString};
use std::os::unix::ffi::OsStrExt;

use clap::error::ErrorKind;
use clap::{Arg, Command};

use crate::text::shown;

/// The key of an argument that starts with a dash, and what follows its `=`.
pub fn split(argument: &OsStr) -> Option<(&str, Option<&OsStr>)> {
    let rest = argument.as_bytes().strip_prefix(b"-")?;
    let mut parts = rest.strip_prefix(b"-").unwrap_or(rest).splitn(2, |&byte| byte == b'=');
    let key = str::from_utf8(parts.next()?).ok().filter(|key| !key.is_empty())?;
    Some((key, parts.next().map(OsStr::from_bytes)))
}

/// What a switch's value means, if it is one that OpenCV's parser reads.
pub fn switch(value: &OsStr) -> Option<bool> {
    match value.to_ascii_lowercase().to_str()? {
        "true" | "1" => Some(true),
        "false" | "0" => Some(false),
        _ => None,
    }
}

fn find<'a>(command: &'a Command, key: &str) -> Option<&'a Arg> {
    command.get_arguments().find(|option| {
        option.get_long() == Some(key)
            || option.get_all_aliases().is_some_and(|aliases| aliases.contains(&key))
            || option.get_short().is_some_and(|short| key.chars().eq([short]))
    })
}

/// `arguments`, of which the first is the program's name, in the spelling that clap reads. Every
/// option of `command` must have a long name.
pub fn normalise(
    command: &mut Command,
    arguments: &[OsString],
) -> Result<Vec<OsString>, clap::Error> {
    command.build();
    respell(command, arguments).map_err(|(kind, message)| command.error(kind, message))
}

fn respell(
    command: &Command,
    arguments: &[OsString],
) -> Result<Vec<OsString>, (ErrorKind, String)> {
    let is_key = |word: &OsStr| split(word).is_some_and(|(key, _)| find(command, key).is_some());
    let mut words = arguments.iter().map(OsString::as_os_str).peekable();
    let mut respelled: Vec<OsString> = words.next().map(Into::into).into_iter().collect();
    while let Some(word) = words.next() {
        let Some((key, value)) = split(word) else {
            respelled.push(word.into());
            continue;
        };
        let Some(option) = find(command, key) else {
            return Err((ErrorKind::UnknownArgument, format!("unknown key '{}'", shown(word))));
        };
        let takes_value = option.get_action().takes_values();
        let value = value.or_else(|| words.next_if(|next| takes_value && !is_key(next)));
        let mut long = OsString::from(format!("--{}", option.get_long().unwrap_or(key)));
        match value {
            Some(value) if !takes_value && switch(value) == Some(true) => {}
            Some(value) if !takes_value && switch(value) == Some(false) => {
                respelled.retain(|earlier| *earlier != long);
                continue;
            }
            Some(value) if !value.is_empty() => long.extend(["=".as_ref(), value]),
            // With a value, -h is the height.
            None if key == "h" => long = "--help".into(),
            None if !takes_value => {}
            _ if words.peek().is_some_and(|next| *next == "--help") => continue,
            _ => return Err((ErrorKind::InvalidValue, format!("'{}' needs a value", shown(word)))),
        }
        respelled.push(long);
    }
    Ok(respelled)
}
