//! Workbooks. A sheet is read like delimited text, with the same detection of titles, headers and
//! types. `.xlsx`, `.xls`, `.xlsb` and `.ods` are read, and `.xlsx` is written.

mod cell;
pub(crate) mod choice;
mod decoder;
mod layout;
mod merged;
mod ods;
mod open;
mod package;
mod row;
pub(crate) mod scheme;
mod sheet;
pub(crate) mod sheets;
mod write;
mod xls;
mod xlsb;
