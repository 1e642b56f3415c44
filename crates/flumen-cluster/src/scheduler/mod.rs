//! The scheduler: Ballista's scheduler as a library, behind a gRPC service of Flumen's own.
//!
//! `server` accepts streams. `drivers` serves a driver's stream, by submitting the `outline` of its
//! job to Ballista and following it. `workers` serves a worker's stream, by polling Ballista for
//! tasks on the worker's behalf. Both sides meet in `state` and in each `active_job`.

mod active_job;
mod drivers;
mod outline;
mod server;
mod state;
mod workers;

pub use server::Scheduler;
pub(crate) use server::bind;
