//! Excel workbooks. A sheet is read like delimited text, with the same detection of titles, headers
//! and types.

mod decoder;
pub(crate) mod scheme;
mod sheet;
mod write;
