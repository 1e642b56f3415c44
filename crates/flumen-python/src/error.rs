//! Flumen's errors as Python's.

use std::io;

use flumen::{Error, Result};
use pyo3::prelude::*;

/// The `flumen.Error` for an error.
pub(crate) fn to_exception<'py>(py: Python<'py>, error: &Error) -> PyResult<Bound<'py, PyAny>> {
    let place = error.location().map(|place| (&*place.file, place.line));
    let cause =
        std::error::Error::source(error).and_then(|cause| cause.downcast_ref::<io::Error>());
    let errno = cause.and_then(io::Error::raw_os_error);
    let kind = format!("{:?}", error.kind()).to_lowercase();
    let arguments = (kind, error.message(), error.hint(), place, errno);
    py.import("flumen._errors")?
        .call_method1("from_native", arguments)
}

pub(crate) trait IntoPyResult<T> {
    /// Turns an error into a `flumen.Error`.
    fn or_raise(self, py: Python<'_>) -> PyResult<T>;
}

impl<T> IntoPyResult<T> for Result<T> {
    fn or_raise(self, py: Python<'_>) -> PyResult<T> {
        self.or_else(|error| Err(PyErr::from_value(to_exception(py, &error)?)))
    }
}
