//! Progress and metrics, by flow.
//!
//! Before a job runs, it gets an [`InstrumentExec`](crate::InstrumentExec) over every operator.
//! Instruments are part of the plan, so they measure the same on any backend. They count into the
//! attempt's [`TaskCounters`](crate::TaskCounters), which the [`Meter`] sums up for one flow.

mod attempt;
mod endpoints;
mod meter;
mod report;

pub use attempt::AttemptMetrics;
pub use meter::Meter;
pub use report::{Metrics, OperatorMetrics, Progress, StageMetrics, TaskMetrics};
