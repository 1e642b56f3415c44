//! Flumen's cascades: order, staleness, reuse and commit.

mod cascade;
mod order;
mod report;

pub use cascade::Cascade;
pub use report::{Event, FlowReport, Report, State};
