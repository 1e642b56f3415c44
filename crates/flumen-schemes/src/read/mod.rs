//! Reads one split of one file as rows of a table.

pub(crate) mod filter;
mod footer;
mod footer_signs;
mod last_rows;
mod later_rows;
mod non_records;
pub(crate) mod outcome;
mod projection;
pub(crate) mod pruning;
pub(crate) mod read_plan;
pub(crate) mod reader;
mod repeat_screen;
pub(crate) mod request;
mod rows;
pub(crate) mod sample;
pub(crate) mod scan;
mod second_table;
mod side_reader;
mod spelling;
mod subtotals;
mod typer;
