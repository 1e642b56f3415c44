//! Turns an optimised plan and its strategies into jobs: physical plans that a backend can run.
//!
//! DataFusion plans each operator, and four things are then done to its plan:
//!
//! - **Shared subplans** (`branches`). A plan is a tree, so DataFusion would compute a shared
//!   subplan once for each reader. Instead it is planned once, under a `FanoutExec`, and each
//!   reader's narrow operators move there as a *branch*. A branch that is not a whole sink ends in
//!   a spool, which the rest of its reader's plan reads in a later *phase*.
//! - **Pipelines** (`pipelines`). The operators whose strategy is by segment become the body of a
//!   `SegmentedExec`, and the small side of each join among them becomes a job of an earlier phase.
//! - **Keyed subplans** (`saved_work`, `keyed`). The pipelines below one end in chunks. It becomes
//!   a job that the driver runs between two phases, and its readers scan its result.
//! - **Repartitions and sorts** (`rules`) are added where operators need them.
//!
//! No task is told what to read yet. The driver does that just before each phase, when it knows
//! what is saved.

mod branches;
mod fences;
mod jobs;
mod join_rules;
mod keyed;
mod lower;
mod pipelines;
mod planner;
mod rules;
mod saved_work;
mod scan_bounds;
mod spool;
mod streamed;

pub use jobs::{
    Job, Jobs, OutputDestination, PipelineOutput, PlannedKeyed, PlannedPipeline, PlannedScan,
    PlannedSmallSide, SavedOutput, SmallSideUse,
};
pub use planner::{plan_jobs, plan_survey};
