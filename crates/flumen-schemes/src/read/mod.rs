//! Reads one split of one file as rows of a table.

pub(crate) mod filter;
pub(crate) mod footer;
pub(crate) mod numbering;
pub(crate) mod outcome;
mod projection;
pub(crate) mod pruning;
pub(crate) mod reader;
pub(crate) mod reading;
pub(crate) mod request;
mod rows;
pub(crate) mod sample;
pub(crate) mod scan;
mod typer;
