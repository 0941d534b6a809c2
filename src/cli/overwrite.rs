//! Keeps a file that a command writes from replacing one that the user still needs.

use std::fs::File;
use std::io::{BufRead, BufReader, Read};
use std::path::Path;

use crate::Error;
use crate::files::file_id;
use crate::text::shown;

/// How every line of a report starts, and what only a real run writes into one.
const REPORT_START: &[u8] = br#"{"path":"#;
const DONE: &str = r#""status":"done""#;

pub fn is_same_file(a: &Path, b: &Path) -> bool {
    file_id(a).is_some_and(|a| Some(a) == file_id(b))
}

pub fn spare_input(out: &Path, input: &Path) -> Result<(), Error> {
    if is_same_file(out, input) { Err(refusal(out, "an input")) } else { Ok(()) }
}

/// `--report` overwrites only an earlier report, since any other file may be an input. A dry run
/// also leaves the report of a real run alone.
pub fn check_report(path: &Path, is_dry_run: bool) -> Result<(), Error> {
    let is_stream = path.starts_with("/dev/fd")
        || ["/dev/stdout", "/dev/stderr"].iter().any(|stream| path == Path::new(stream));
    let Some(mut file) = (path.is_file() && !is_stream).then(|| File::open(path).ok()).flatten()
    else {
        return Ok(());
    };
    let mut start = Vec::new();
    let _ = (&mut file).take(REPORT_START.len() as u64).read_to_end(&mut start);
    if !REPORT_START.starts_with(&start) {
        return Err(refusal(path, "not an earlier report"));
    }
    let mut lines = BufReader::new(file).lines().map_while(Result::ok);
    if is_dry_run && lines.any(|line| line.contains(DONE)) {
        return Err(refusal(path, "the report of a real run"));
    }
    Ok(())
}

pub fn refusal(path: &Path, what: &str) -> Error {
    Error::Usage(format!("will not write {}: it is {what}. Choose another name", shown(path)))
}
