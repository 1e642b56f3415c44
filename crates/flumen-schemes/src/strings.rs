//! Builds string arrays with the kernels, and turns their failures into Flumen's errors.

use arrow::array::{AsArray, Int32DictionaryArray, StringArray, StringViewArray};
use flumen_base::{Error, Result};
use flumen_kernels::{TextArrayError, TextCell, gather_cells, gather_views, take_texts};

/// Copies the text of `cells` out of `bytes` into an array.
pub(crate) fn strings_from_cells(bytes: &[u8], cells: &[TextCell]) -> Result<StringArray> {
    gather_cells(bytes, cells).map_err(to_error)
}

/// Casts `Utf8View` to `Utf8`.
pub(crate) fn strings_from_views(views: &StringViewArray) -> Result<StringArray> {
    gather_views(views).map_err(to_error)
}

/// Casts a dictionary of text that has no nulls to `Utf8`.
pub(crate) fn strings_from_codes(codes: &Int32DictionaryArray) -> Result<StringArray> {
    let rows = codes.keys().values().inner().typed_data();
    take_texts(codes.values().as_string(), rows).ok_or_else(|| to_error(TextArrayError::TooLong))
}

fn to_error(error: TextArrayError) -> Error {
    match error {
        TextArrayError::TooLong => Error::data("a batch holds more than 2 GiB of text"),
        TextArrayError::NotUtf8 => Error::internal("a scheme passed on text that is not UTF-8"),
    }
}
