//! A backend that tells which way the fast paths took.

use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};

use datafusion::execution::TaskContext;
use datafusion::physical_plan::ExecutionPlan;
use flumen_exec::{Backend, Embedded, walk};
use flumen_graph::Result;
use futures::future::BoxFuture;

/// Runs jobs in this process, and then adds up one of their counters.
pub struct CountingBackend {
    counter: &'static str,
    total: AtomicUsize,
}

impl CountingBackend {
    pub fn of(counter: &'static str) -> Arc<Self> {
        let total = AtomicUsize::new(0);
        Arc::new(Self { counter, total })
    }

    /// The total since this was last called.
    pub fn take(&self) -> usize {
        self.total.swap(0, Ordering::Relaxed)
    }
}

impl Backend for CountingBackend {
    fn shares_memory(&self) -> bool {
        true
    }

    fn run(
        &self,
        job: Arc<dyn ExecutionPlan>,
        context: Arc<TaskContext>,
    ) -> BoxFuture<'_, Result<()>> {
        Box::pin(async move {
            Embedded.run(Arc::clone(&job), context).await?;
            let counts = walk(&job).filter_map(|node| node.metrics()?.sum_by_name(self.counter));
            let count = counts.map(|count| count.as_usize()).sum();
            self.total.fetch_add(count, Ordering::Relaxed);
            Ok(())
        })
    }
}
