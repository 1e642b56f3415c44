//! Flumen's cluster backend, on Ballista.
//!
//! A job takes this path:
//!
//! 1. The driver, a [`Cluster`], cuts the engine's physical plan into phases at its exchanges, and
//!    encodes a plan for each task. A phase is what Spark and Ballista call a stage.
//! 2. The [`Scheduler`] gives Ballista an outline of the phases, with no operator in it. Ballista
//!    decides which task runs where and what must be redone after a loss, but has no plan to
//!    rearrange.
//! 3. A [`Worker`] runs one partition of a phase, under the same partition number as when embedded.
//!    Ballista's shuffle writes the rows to the worker's disk, and serves them to the tasks of the
//!    next phase.
//!
//! A driver and a worker each keep one stream open to the scheduler, and that stream is their
//! lease: when it ends, for whatever reason, the driver's job is cancelled, or the worker's tasks
//! are redone. `messages` defines what goes over the streams, and `connection` how they are opened.

mod connection;
mod credentials;
mod driver;
mod errors;
mod messages;
mod partitions;
mod plan_codec;
mod process;
mod scheduler;
mod shuffle_input;
mod task_extensions;
mod worker;

pub use credentials::Credentials;
pub use driver::{Cluster, work_if_asked};
pub use process::{HostedProgram, set_hosted_program};
pub use scheduler::Scheduler;
pub use worker::Worker;
