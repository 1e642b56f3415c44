//! Flumen's cluster backend, on Ballista.
//!
//! A job takes this path:
//!
//! 1. The driver, a [`Cluster`], submits the engine's physical plan. The operators that Ballista
//!    would choose again, or could not decode, are sealed: see `plan`.
//! 2. The [`Scheduler`] is Ballista's. It cuts the plan into stages, narrows a stage's plan to the
//!    partitions of each task, and decides what must be redone after a loss.
//! 3. A [`Worker`] is Ballista's executor, which polls for tasks and reports their ends. Flumen's
//!    execution engine unseals each task's plan, and runs it into Ballista's shuffle.
//!
//! Beside Ballista's protocol, a driver and a worker each keep one stream open to the scheduler.
//! That stream is their lease: when it ends, for whatever reason, the driver's job is cancelled, or
//! the worker's tasks are redone. `messages` defines what goes over the streams, and `connection`
//! how they are opened.

mod connection;
mod credentials;
mod driver;
mod errors;
mod messages;
mod plan;
mod process;
mod scheduler;
mod status;
mod task_settings;
mod worker;

pub use credentials::Credentials;
pub use driver::{Cluster, work_if_asked};
pub use process::{HostedProgram, set_hosted_program};
pub use scheduler::Scheduler;
pub use status::{ClusterStatus, JobSummary, StageSummary, WorkerSummary};
pub use worker::Worker;
