//! What executes a physical plan.

use std::sync::Arc;

use datafusion::common::runtime::JoinSet;
use datafusion::execution::TaskContext;
use datafusion::physical_plan::{ExecutionPlan, ExecutionPlanProperties};
use flumen_graph::{Error, Result};
use futures::future::BoxFuture;

use crate::error::Ours;
use crate::exec::drain;

/// Executes jobs. A job returns no rows: its tasks leave files and reports, so running one twice is harmless.
pub trait Backend: Send + Sync {
    /// Runs every partition of `job` to its end. `context` holds the run's [`Services`](crate::Services).
    fn run(&self, job: Arc<dyn ExecutionPlan>, context: Arc<TaskContext>) -> BoxFuture<'_, Result<()>>;
}

/// Runs all the stages of a job at once in this process, streaming from each to the next.
#[derive(Clone, Copy, Debug, Default)]
pub struct Embedded;

impl Backend for Embedded {
    fn run(&self, job: Arc<dyn ExecutionPlan>, context: Arc<TaskContext>) -> BoxFuture<'_, Result<()>> {
        Box::pin(async move {
            let mut tasks = JoinSet::new();
            for partition in 0..job.output_partitioning().partition_count() {
                let (job, context) = (Arc::clone(&job), Arc::clone(&context));
                tasks.spawn(async move { drain(job.execute(partition, context).ours()?).await });
            }
            while let Some(ended) = tasks.join_next().await {
                if let Err(error) = ended.map_err(Error::internal).flatten() {
                    // So that none of them is still writing when the driver reads the reports.
                    tasks.shutdown().await;
                    return Err(error);
                }
            }
            Ok(())
        })
    }
}
