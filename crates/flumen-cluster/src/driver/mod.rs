//! The driver's side of a cluster: the engine's backend, which sends jobs to a scheduler.
//!
//! For each job, `cluster` has `exchanges` make every exchange of rows explicit, has `phases` cut
//! the plan there, and has `client` submit the result. `local` starts a cluster on this machine.

mod background;
mod client;
mod cluster;
mod exchanges;
mod local;
mod phases;

pub use cluster::Cluster;
pub use local::work_if_asked;
