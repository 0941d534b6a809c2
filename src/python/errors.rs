//! Turns errors into the exceptions of `python/denseflow/_errors.py`.

use pyo3::exceptions::PyKeyboardInterrupt;
use pyo3::import_exception;
use pyo3::prelude::*;

const MODULE: &str = "denseflow._errors";

import_exception!(denseflow._errors, Error);
import_exception!(denseflow._errors, ForkError);
import_exception!(denseflow._errors, GpuError);
import_exception!(denseflow._errors, ReadError);
import_exception!(denseflow._errors, UsageError);
import_exception!(denseflow._errors, WriteError);

#[doc(hidden)]
impl From<crate::Error> for PyErr {
    fn from(error: crate::Error) -> Self {
        let text = error.to_string();
        match error {
            crate::Error::Usage(_) => UsageError::new_err(text),
            crate::Error::Video(_) => ReadError::new_err(text),
            crate::Error::Disk(_) => WriteError::new_err(text),
            crate::Error::Gpu(_) => GpuError::new_err(text),
            crate::Error::Interrupted => PyKeyboardInterrupt::new_err(()),
            crate::Error::Internal(_) => Error::new_err(text),
        }
    }
}

/// Fails if the program has turned warnings into errors.
pub fn warn(py: Python<'_>, text: &str) -> PyResult<()> {
    py.import(MODULE)?.call_method1("warn", (text,)).map(drop)
}
