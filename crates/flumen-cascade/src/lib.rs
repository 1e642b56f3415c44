//! Flumen's cascades: order, staleness and commit.
//!
//! A flow is up to date when its `plan`, its `inputs` and its outputs all match the `record` of its last run.
//! `staleness` decides that, and its reasons for a rebuild are the decision itself, so the two cannot disagree. What is
//! then reused inside a flow is the engine's business: the cascade only gives it a place in the `store`.
//!
//! A record only ever spares work. It is written after the outputs that it describes, and believed only as far as the
//! files bear it out, so one that is lost, damaged or out of date costs a rebuild and nothing else.

mod build;
mod cascade;
mod changes;
mod inputs;
mod last_run;
mod links;
mod order;
mod plan;
mod record;
mod report;
mod staleness;
mod status;
mod store;
mod trace;
mod verify;

pub use cascade::Cascade;
pub use flumen_engine::Workload;
pub use last_run::{FlowRun, LastRun};
pub use links::Links;
pub use report::{Event, FlowReport, Report, State};
pub use status::{FlowStatus, Freshness, Status};
pub use verify::{FlowVerdict, Verdict, Verification};
