//! CSV, TSV and their dialects.

mod detect;
mod grammar;
pub(crate) mod scheme;
mod syntax;
mod write;
