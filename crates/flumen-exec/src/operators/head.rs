//! Ends each partition early, for a sample of its rows.

use std::sync::Arc;

use datafusion::physical_expr::PhysicalExprRef;
use flumen_base::Result;
use futures::{StreamExt, TryStreamExt, stream};
use serde::{Deserialize, Serialize};

use crate::plan::{
    BatchStream, ExecutionPlanRef, OperatorTask, PhysicalOperator, Properties, properties_of,
};

/// Yields whole batches of each partition until it has at least so many rows, and asks its input
/// for no more.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct HeadExec {
    /// The rows that are wanted of each partition.
    pub rows: usize,
}

impl PhysicalOperator for HeadExec {
    fn name(&self) -> &'static str {
        "HeadExec"
    }

    fn describe(&self, _: &[String]) -> String {
        format!("first {} rows", self.rows)
    }

    fn properties(&self, inputs: &[ExecutionPlanRef], _: &[PhysicalExprRef]) -> Properties {
        properties_of(&inputs[0])
    }

    fn execute(self: Arc<Self>, task: OperatorTask) -> Result<BatchStream> {
        let start = (task.input(0)?, self.rows);
        let batches = stream::try_unfold(start, |(mut input, wanted)| async move {
            if wanted == 0 {
                return Ok(None);
            }
            let next = input.try_next().await?;
            Ok(next.map(|rows| {
                let wanted = wanted.saturating_sub(rows.num_rows());
                (rows, (input, wanted))
            }))
        });
        Ok(batches.boxed())
    }
}
