//! Flumen's cluster backend, on Ballista.
//!
//! A job takes this path:
//!
//! 1. The driver, a [`Cluster`], cuts the engine's physical plan into phases and encodes a plan for each task.
//! 2. The [`Scheduler`] gives Ballista an outline of the phases, with no operator in it. Ballista decides which task
//!    runs where and what must be redone after a loss, but has no plan to rearrange.
//! 3. A [`Worker`] runs one partition of a phase, under the number that it has when embedded. Ballista's shuffle
//!    stages the rows on the worker's disk, and serves them to the tasks of the next phase.
//!
//! A driver and a worker each keep one stream open to the scheduler, and that stream is their lease: when it ends,
//! for whatever reason, the driver's job is cancelled, or the worker's tasks are redone.

mod credentials;
mod driver;
mod inlet;
mod link;
mod messages;
mod scheduler;
mod wire;
mod worker;

pub use credentials::Credentials;
pub use driver::{Cluster, work_if_asked};
pub use scheduler::Scheduler;
pub use worker::Worker;

use std::sync::Arc;

use datafusion::arrow::datatypes::SchemaRef;
use datafusion::datasource::memory::MemorySourceConfig;
use datafusion::physical_plan::ExecutionPlan;

type Plan = Arc<dyn ExecutionPlan>;

/// So many partitions with no rows.
fn blank(schema: SchemaRef, partitions: usize) -> datafusion::common::Result<MemorySourceConfig> {
    MemorySourceConfig::try_new(&vec![Vec::new(); partitions], schema, None)
}
