//! What the text formats share: encodings, samples, headers, footers, and reading a split in
//! blocks.

pub(crate) mod by_line;
pub(crate) mod decoder;
mod encoding;
mod first_row;
pub(crate) mod header;
pub(crate) mod inner_rows;
pub(crate) mod inspect;
pub(crate) mod line_ends;
mod read_ahead;
pub(crate) mod syntax;
pub(crate) mod table_start;
pub(crate) mod titles;
pub(crate) mod totals;
