//! Keeps a file that a command writes from replacing one that the user still needs.

use std::path::Path;

use crate::Error;
use crate::files::file_id;
use crate::output::store::records;
use crate::text::shown;

pub fn is_same_file(a: &Path, b: &Path) -> bool {
    file_id(a).is_some_and(|a| Some(a) == file_id(b))
}

pub fn spare_input(out: &Path, input: &Path) -> Result<(), Error> {
    if is_same_file(out, input) { Err(refusal(out, "an input")) } else { Ok(()) }
}

pub fn spare_recorded(out: &Path) -> Result<(), Error> {
    if records::is_recorded(out) {
        Err(refusal(out, "a file of an extracted video"))
    } else {
        Ok(())
    }
}

pub fn refusal(path: &Path, what: &str) -> Error {
    Error::Usage(format!("will not write {}: it is {what}. Choose another name", shown(path)))
}
