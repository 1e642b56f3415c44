//! Flumen's cascades: which flows are stale, in what order to build them, and how to commit them.
//!
//! [`Cascade`] is the entry point. A run goes through these modules:
//!
//! 1. `dependencies` works out which flow reads what another writes, and `selection` picks the
//!    flows that were asked for, in topological order.
//! 2. `staleness` compares each flow's `fingerprint`, `inputs` and outputs with the `record` of its
//!    last build. A flow is stale exactly when there is a reason to build it, so the decision and
//!    its explanation cannot disagree.
//! 3. `runner` hands the stale flows to the engine, and `publish` commits their outputs and writes
//!    their new records.
//!
//! `status` and `verify` use the same checks and publish nothing. What is reused inside a stale
//! flow is up to the engine: the cascade only gives it a folder in the `state_dir`. The formats of
//! the cascade's own files are in `stored`.
//!
//! A record only ever saves work. It is written after the outputs that it describes, and checked
//! against the files whenever it is used, so a lost, damaged or outdated record costs a rebuild and
//! nothing else.

mod cascade;
mod changes;
mod definition;
mod dependencies;
mod fingerprint;
mod inputs;
mod last_run;
mod links;
mod origins;
mod publish;
mod record;
mod report;
mod runner;
mod selection;
mod staleness;
mod state_dir;
mod status;
mod stored;
mod trace;
mod verify;

pub use cascade::Cascade;
pub use flumen_engine::Workload;
pub use last_run::{FlowRun, LastRun};
pub use links::Links;
pub use report::{Event, FlowReport, Report, State};
pub use status::{FlowStatus, Freshness, Status};
pub use verify::{FlowVerdict, Verdict, Verification};
