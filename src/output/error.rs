//! Why a file cannot be written.

use std::io;
use std::path::{Path, PathBuf};

use crate::text::{cause, shown};

/// A file or folder that cannot be written.
#[derive(Debug, thiserror::Error)]
#[error("cannot write {}: {}", shown(path), cause(source))]
pub struct WriteError {
    /// The file or folder.
    pub path: PathBuf,
    /// The system's reason.
    pub source: io::Error,
}

impl WriteError {
    /// Whether the fault is the disk's or the system's, so that the next video would fail too.
    pub fn is_fatal(&self) -> bool {
        use libc::{EDQUOT, EFBIG, EIO, EMFILE, ENFILE, ENOSPC, ENOTCONN, EROFS, ESTALE};
        matches!(
            self.source.raw_os_error(),
            Some(ENOSPC | EDQUOT | EFBIG | EIO | EROFS | ESTALE | ENOTCONN | EMFILE | ENFILE)
        )
    }

    /// For `map_err`: puts `path` to an error.
    pub(crate) fn at(path: &Path) -> impl FnOnce(io::Error) -> Self {
        move |source| Self { path: path.into(), source }
    }
}
