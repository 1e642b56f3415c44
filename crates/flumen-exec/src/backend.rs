//! What executes a physical plan: the [`Backend`] trait, and the backend that runs in this process.

use std::sync::Arc;

use datafusion::common::runtime::JoinSet;
use datafusion::execution::TaskContext;
use datafusion::physical_plan::{ExecutionPlan, ExecutionPlanProperties};
use flumen_base::{Error, Result};
use futures::future::BoxFuture;

use crate::context::JobContext;
use crate::error::IntoFlumenResult;
use crate::plan::drain;

/// Executes jobs. A job returns no rows: its tasks leave files and reports, so running one twice is
/// harmless.
pub trait Backend: Send + Sync {
    /// Runs every partition of `job` to its end. `context` carries the run's
    /// [`JobContext`](crate::JobContext), and so its services and its [`Interrupt`].
    fn run(
        &self,
        job: Arc<dyn ExecutionPlan>,
        context: Arc<TaskContext>,
    ) -> BoxFuture<'_, Result<()>>;

    /// Whether all the tasks of a job run in this process, with the context that it is given. They
    /// can then share a hash table, and read rows that the program holds.
    fn shares_memory(&self) -> bool {
        false
    }

    /// The plan that would really run, for a backend that puts a job's rows on disk at every
    /// exchange. A backend that runs the job as it is returns `None`.
    fn in_phases(&self, _job: &Arc<dyn ExecutionPlan>) -> Result<Option<Arc<dyn ExecutionPlan>>> {
        Ok(None)
    }
}

/// Runs all the stages of a job at once in this process, streaming from each to the next.
#[derive(Clone, Copy, Debug, Default)]
pub struct Embedded;

impl Backend for Embedded {
    fn shares_memory(&self) -> bool {
        true
    }

    fn run(
        &self,
        job: Arc<dyn ExecutionPlan>,
        context: Arc<TaskContext>,
    ) -> BoxFuture<'_, Result<()>> {
        Box::pin(async move {
            let interrupt = JobContext::of(&context)?.interrupt.clone();
            interrupt.check()?;
            let mut tasks = JoinSet::new();
            for partition in 0..job.output_partitioning().partition_count() {
                let job = Arc::clone(&job);
                let context = Arc::clone(&context);
                tasks.spawn(
                    async move { drain(job.execute(partition, context).into_flumen()?).await },
                );
            }
            let all_tasks = async {
                while let Some(result) = tasks.join_next().await {
                    result.map_err(Error::internal)??;
                }
                Ok(())
            };
            let result = tokio::select! {
                result = all_tasks => result,
                interrupted = interrupt.wait() => Err(interrupted),
            };
            tasks.shutdown().await;
            result
        })
    }
}
