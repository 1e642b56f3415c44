//! Sorts rows, and cuts them into batches only between groups.

use std::sync::Arc;

use arrow::array::RecordBatch;
use arrow::compute::concat_batches;
use datafusion::physical_expr::PhysicalExprRef;
use flumen_base::Result;
use flumen_kernels::start_of_last_run;
use futures::stream::Fuse;
use futures::{StreamExt, TryStreamExt, stream};
use serde::{Deserialize, Serialize};

use crate::plan::{
    BatchStream, ExecutionPlanRef, InputRequirement, OperatorTask, PhysicalOperator, Properties,
    RequiredDistribution, properties_of,
};

/// Yields its input as it is required. If that is by keys, all the rows of a key are in one batch,
/// so a narrow operation after this one sees whole groups.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct WholeGroupsExec {
    /// If the rows are partitioned by keys, they must be sorted by those first.
    pub requirement: InputRequirement,
}

impl PhysicalOperator for WholeGroupsExec {
    fn name(&self) -> &'static str {
        "WholeGroupsExec"
    }

    fn describe(&self, _: &[String]) -> String {
        match self.requirement.distribution {
            RequiredDistribution::ByKeys(_) => "gather whole groups".into(),
            _ => "gather in order".into(),
        }
    }

    fn properties(&self, inputs: &[ExecutionPlanRef], _: &[PhysicalExprRef]) -> Properties {
        properties_of(&inputs[0])
    }

    fn requirement(&self, _: usize) -> InputRequirement {
        self.requirement.clone()
    }

    fn execute(self: Arc<Self>, task: OperatorTask) -> Result<BatchStream> {
        let input = task.input(0)?;
        let RequiredDistribution::ByKeys(keys) = &self.requirement.distribution else {
            return Ok(input);
        };
        let cutter = GroupCutter {
            input: input.fuse(),
            keys: keys.clone(),
            open_group: Vec::new(),
        };
        let batches = stream::try_unfold(cutter, |mut cutter| async move {
            Ok(cutter.next_batch().await?.map(|rows| (rows, cutter)))
        });
        Ok(batches.boxed())
    }
}

struct GroupCutter {
    input: Fuse<BatchStream>,
    keys: Vec<usize>,
    /// The rows of the last group so far, which the next batch may continue.
    open_group: Vec<RecordBatch>,
}

impl GroupCutter {
    async fn next_batch(&mut self) -> Result<Option<RecordBatch>> {
        while let Some(rows) = self.input.try_next().await? {
            if rows.num_rows() == 0 {
                continue;
            }
            let Some(start) = self.start_of_last_group(&rows)? else {
                self.open_group.push(rows);
                continue;
            };
            let last_group = rows.slice(start, rows.num_rows() - start);
            let mut whole = std::mem::replace(&mut self.open_group, vec![last_group]);
            whole.push(rows.slice(0, start));
            return Ok(Some(concat_batches(rows.schema_ref(), &whole)?));
        }
        let last_group = std::mem::take(&mut self.open_group);
        let Some(first) = last_group.first() else {
            return Ok(None);
        };
        Ok(Some(concat_batches(first.schema_ref(), &last_group)?))
    }

    /// Where the last group of a batch starts, or `None` if no group ends before that.
    fn start_of_last_group(&self, rows: &RecordBatch) -> Result<Option<usize>> {
        let keys = rows.project(&self.keys)?;
        let earlier = self.open_group.last().map(|rows| rows.project(&self.keys));
        let earlier = earlier.transpose()?;
        let earlier = earlier.as_ref().map(RecordBatch::columns);
        Ok(start_of_last_run(keys.columns(), earlier)?)
    }
}
