//! The scheduler: Ballista's, behind mutual TLS, with leases for its drivers and workers.
//!
//! `server` accepts calls. `drivers` submits a driver's job to Ballista and follows it, and
//! `workers` serves a worker's lease. They meet in the `registry`, and in each `active_job`.
//!
//! When an executor polls, Ballista asks `policy` which partitions make up its next tasks. As a
//! stage starts, that has `inputs` drop stale shuffle blocks, and `hot_keys` even out a join.

mod active_job;
mod drivers;
mod hot_keys;
mod inputs;
mod policy;
mod registry;
mod server;
mod state;
mod status;
mod workers;

pub use server::Scheduler;
pub(crate) use server::bind;
