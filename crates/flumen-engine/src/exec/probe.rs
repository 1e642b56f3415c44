//! Measures the operator below it, whether that is ours or DataFusion's.

use std::cell::Cell;
use std::sync::Arc;
use std::time::{Duration, Instant};

use datafusion::physical_plan::{ExecutionPlanProperties, PhysicalExpr};
use flumen_graph::Result;
use futures::{StreamExt, stream};
use serde::{Deserialize, Serialize};

use super::{Behaviour, Plan, Rows, Shape, Size, Task, with_extension};
use crate::meter::{Laps, RunningLap};

thread_local! {
    /// The time spent in probes since the one that is being polled was entered.
    static BELOW: Cell<Duration> = const { Cell::new(Duration::ZERO) };
}

/// Its numbers are those of an [`Outline`](crate::explain::Outline).
#[derive(Clone, Debug, Serialize, Deserialize)]
pub(crate) struct Probe {
    pub(crate) stage: usize,
    pub(crate) operator: usize,
}

impl Behaviour for Probe {
    fn describe(&self, _: &[String]) -> String {
        "probe".into()
    }

    fn shape(&self, inputs: &[Plan], _: &[Arc<dyn PhysicalExpr>]) -> Result<Shape> {
        let partitions = inputs[0].output_partitioning().partition_count();
        Ok(Shape {
            schema: inputs[0].schema(),
            partitions,
            keys: None,
            size: Size::of(&inputs[0]),
        })
    }

    fn run(self: Arc<Self>, mut task: Task) -> Result<Rows> {
        // The last probe of a stage starts the task's lap, and hands it down to the others.
        let lap = RunningLap::of(&task.context)
            .filter(|lap| lap.stage == self.stage)
            .unwrap_or_else(|| {
                let lap = Laps::of(&task.context).start(self.stage, self.operator, task.number);
                task.context = with_extension(&task.context, Arc::clone(&lap));
                lap
            });
        let mut rows = task.input(0)?;
        let measured = stream::poll_fn(move |waker| {
            let (beside, start) = (BELOW.take(), Instant::now());
            let polled = rows.poll_next_unpin(waker);
            let spent = start.elapsed();
            let own = spent.saturating_sub(BELOW.replace(beside + spent));
            let yielded = if let std::task::Poll::Ready(Some(Ok(rows))) = &polled {
                rows.num_rows()
            } else {
                0
            };
            lap.count(self.operator, yielded as u64, own);
            polled
        });
        Ok(measured.boxed())
    }
}
