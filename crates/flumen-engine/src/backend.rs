//! What executes a physical plan.

use std::sync::Arc;

use datafusion::common::runtime::JoinSet;
use datafusion::execution::TaskContext;
use datafusion::physical_plan::{ExecutionPlan, ExecutionPlanProperties};
use flumen_graph::{Error, Result};
use futures::future::BoxFuture;

use crate::Interrupt;
use crate::error::Ours;
use crate::exec::drain;

/// Executes jobs. A job returns no rows: its tasks leave files and reports, so running one twice is harmless.
pub trait Backend: Send + Sync {
    /// Runs every partition of `job` to its end. `context` holds the run's [`Services`](crate::Services) and its
    /// [`Interrupt`].
    fn run(
        &self,
        job: Arc<dyn ExecutionPlan>,
        context: Arc<TaskContext>,
    ) -> BoxFuture<'_, Result<()>>;

    /// If it puts a job's rows on disk at every exchange, the plan that it would really run.
    fn in_phases(&self, _job: &Arc<dyn ExecutionPlan>) -> Result<Option<Arc<dyn ExecutionPlan>>> {
        Ok(None)
    }
}

/// Runs all the stages of a job at once in this process, streaming from each to the next.
#[derive(Clone, Copy, Debug, Default)]
pub struct Embedded;

impl Backend for Embedded {
    fn run(
        &self,
        job: Arc<dyn ExecutionPlan>,
        context: Arc<TaskContext>,
    ) -> BoxFuture<'_, Result<()>> {
        Box::pin(async move {
            let (interrupt, mut tasks) = (Interrupt::of(&context), JoinSet::new());
            interrupt.check()?;
            for partition in 0..job.output_partitioning().partition_count() {
                let (job, context) = (Arc::clone(&job), Arc::clone(&context));
                tasks.spawn(async move { drain(job.execute(partition, context).ours()?).await });
            }
            let all = async {
                while let Some(ended) = tasks.join_next().await {
                    ended.map_err(Error::internal)??;
                }
                Ok(())
            };
            let ended = tokio::select! {
                ended = all => ended,
                interrupted = interrupt.wait() => Err(interrupted),
            };
            tasks.shutdown().await;
            ended
        })
    }
}
