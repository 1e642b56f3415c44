//! The worker: the node that runs tasks, and serves their shuffle files to other workers.
//!
//! `node` starts the process's servers and keeps it connected. A `session` lasts for one connection
//! to the scheduler, and starts each `task`, which reads its input through `fetch`.

mod env;
mod failure;
mod fetch;
mod node;
mod session;
mod task;

pub(crate) use node::MIN_WORKER_MEMORY;
pub use node::Worker;
