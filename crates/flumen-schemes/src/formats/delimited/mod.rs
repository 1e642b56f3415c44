//! CSV, TSV and their dialects.

mod detect;
mod grammar;
mod other_formats;
pub(crate) mod scheme;
mod syntax;
mod write;
