//! Builds string arrays with the kernels, and turns their failures into Flumen's errors.

use arrow::array::{StringArray, StringViewArray};
use flumen_base::{Error, Result};
use flumen_kernels::{TextArrayError, TextCell, gather_cells, gather_views};

/// Copies the text of `cells` out of `bytes` into an array.
pub(crate) fn strings_from_cells(bytes: &[u8], cells: &[TextCell]) -> Result<StringArray> {
    gather_cells(bytes, cells).map_err(to_error)
}

/// Casts `Utf8View` to `Utf8`.
pub(crate) fn strings_from_views(views: &StringViewArray) -> Result<StringArray> {
    gather_views(views).map_err(to_error)
}

fn to_error(error: TextArrayError) -> Error {
    match error {
        TextArrayError::TooLong => Error::data("a batch holds more than 2 GiB of text"),
        TextArrayError::NotUtf8 => Error::internal("a scheme passed on text that is not UTF-8"),
    }
}
