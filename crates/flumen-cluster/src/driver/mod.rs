//! The driver's side of a cluster: the engine's backend, which sends jobs to a scheduler.
//!
//! For each job, `cluster` has `request` encode the plan, and has `client` submit it. `local`
//! starts a cluster on this machine.

mod background;
mod client;
mod cluster;
mod local;
mod request;

pub use cluster::Cluster;
pub use local::work_if_asked;
