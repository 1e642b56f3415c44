//! Measures the operator below it, whether that is ours or DataFusion's.

use std::cell::Cell;
use std::sync::Arc;
use std::task::Poll;
use std::time::{Duration, Instant};

use arrow::array::RecordBatch;
use datafusion::physical_expr::PhysicalExprRef;
use flumen_base::Result;
use futures::stream::BoxStream;
use futures::{StreamExt, stream};
use serde::{Deserialize, Serialize};

use crate::context::JobContext;
use crate::counters::{LiveCounts, OperatorCounts, OutlineNodeId, OutlineStageId};
use crate::plan::{
    BatchStream, ExecutionPlanRef, OperatorTask, PhysicalOperator, Properties, properties_of,
};

thread_local! {
    /// The time that instruments have measured on this thread since the innermost running poll of
    /// an instrument began. Polling an operator polls its inputs, whose time is not its own.
    static NESTED_TIME: Cell<Duration> = const { Cell::new(Duration::ZERO) };
}

/// Passes its input on, and counts the rows and the time that the input's top operator takes.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct InstrumentExec {
    /// The stage whose tasks the instrument runs in.
    pub stage: OutlineStageId,
    /// The operator that is credited with the rows and the time.
    pub operator: OutlineNodeId,
}

impl PhysicalOperator for InstrumentExec {
    fn name(&self) -> &'static str {
        "InstrumentExec"
    }

    fn describe(&self, _: &[String]) -> String {
        "instrument".into()
    }

    fn properties(&self, inputs: &[ExecutionPlanRef], _: &[PhysicalExprRef]) -> Properties {
        properties_of(&inputs[0])
    }

    fn execute(self: Arc<Self>, mut task: OperatorTask) -> Result<BatchStream> {
        let timer = self.start_timer(&mut task);
        Ok(timer.measure(task.input(0)?, RecordBatch::num_rows))
    }

    /// An instrument is added to a finished plan, whose order and partitioning must still show.
    fn is_transparent(&self) -> bool {
        true
    }
}

impl InstrumentExec {
    /// Starts measuring in one task. The topmost instrument of a stage starts the task's counts,
    /// and hands them down to the others through the task's context. So the measured input must be
    /// started after this call, and with that context.
    pub(crate) fn start_timer(&self, task: &mut OperatorTask) -> OperatorTimer {
        let counts = match &task.job().live_counts {
            Some(counts) if counts.stage == self.stage => Arc::clone(counts),
            _ => {
                let counters = &task.job().counters;
                let counts = counters.start_task(self.stage, self.operator, task.id);
                task.set_job(JobContext {
                    live_counts: Some(Arc::clone(&counts)),
                    ..task.job().clone()
                });
                counts
            }
        };
        OperatorTimer {
            operator: self.operator,
            counts,
        }
    }
}

/// Measures one operator in one task.
pub(crate) struct OperatorTimer {
    operator: OutlineNodeId,
    counts: Arc<LiveCounts>,
}

impl OperatorTimer {
    /// Wraps the operator's output. `rows_in` gives the number of rows in an item.
    pub(crate) fn measure<T: 'static>(
        self,
        mut output: BoxStream<'static, Result<T>>,
        rows_in: fn(&T) -> usize,
    ) -> BoxStream<'static, Result<T>> {
        let measured = stream::poll_fn(move |context| {
            let earlier_siblings = NESTED_TIME.take();
            let started = Instant::now();
            let polled = output.poll_next_unpin(context);
            let elapsed = started.elapsed();
            let in_inputs = NESTED_TIME.replace(earlier_siblings + elapsed);
            let rows = match &polled {
                Poll::Ready(Some(Ok(item))) => rows_in(item) as u64,
                _ => 0,
            };
            let busy = elapsed.saturating_sub(in_inputs);
            self.counts
                .add(self.operator, OperatorCounts { rows, busy });
            polled
        });
        measured.boxed()
    }
}
