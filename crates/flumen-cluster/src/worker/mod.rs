//! The worker: the node that runs tasks, and serves their shuffle files to other workers.
//!
//! `node` starts the process's servers and keeps it connected. A `session` lasts for one connection
//! to the scheduler, and runs Ballista's executor over it. The executor hands each task to `engine`,
//! which runs it as a `task` that reads its input through `fetch`.

mod engine;
mod env;
mod failure;
mod fetch;
mod node;
mod session;
mod task;

pub use node::Worker;
pub(crate) use node::{MIN_WORKER_MEMORY, stage_work_dir};
