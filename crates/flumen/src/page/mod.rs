//! The report of a run, as one HTML page that loads nothing else.
//!
//! These modules prepare the data, and the templates in `templates/` render it.

mod flow;
mod report;
mod stages;

pub(crate) use flow::TrapSample;
pub(crate) use report::{is_replaceable, render};
