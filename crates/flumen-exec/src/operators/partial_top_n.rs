//! The partial step of `top` and `distinct`: drops rows that cannot be among the first of their
//! group.

use std::collections::BinaryHeap;
use std::sync::Arc;

use arrow::array::{RecordBatch, UInt32Array};
use arrow::compute::{concat_batches, take_record_batch};
use arrow::row::{RowConverter, SortField};
use datafusion::common::HashMap;
use datafusion::physical_expr::PhysicalExprRef;
use flumen_base::Result;
use futures::stream::Fuse;
use futures::{StreamExt, TryStreamExt, stream};
use serde::{Deserialize, Serialize};

use crate::plan::{
    BatchStream, ExecutionPlanRef, OperatorTask, PhysicalOperator, Properties, SortDirection,
    evaluate, properties_of,
};

/// Rows are buffered up to this size before the losers among them are dropped.
const MAX_BUFFERED_BYTES: usize = 4 << 20;
/// If nearly all of a task's first rows survive, the rest pass through.
const PROBE_ROWS: usize = 8192;
const MAX_SURVIVING_PERCENT: usize = 95;

/// Keeps at least the first `count` rows of each group in its partition, in their input order.
///
/// Memory is bounded, so more rows may get through, and an exact step must follow. The node's
/// expressions are the keys, and then those of the order.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct PartialTopNExec {
    /// The number of rows wanted of each group.
    pub count: usize,
    /// The number of expressions that are keys.
    pub keys: usize,
    /// The direction of each expression of the order.
    pub order: Vec<SortDirection>,
}

impl PhysicalOperator for PartialTopNExec {
    fn name(&self) -> &'static str {
        "PartialTopNExec"
    }

    fn describe(&self, exprs: &[String]) -> String {
        let keys = exprs[..self.keys].join(", ");
        format!("partial top {} by {keys}", self.count)
    }

    fn properties(&self, inputs: &[ExecutionPlanRef], _: &[PhysicalExprRef]) -> Properties {
        properties_of(&inputs[0])
    }

    fn execute(self: Arc<Self>, task: OperatorTask) -> Result<BatchStream> {
        let start = PartialTopNTask {
            input: task.input(0)?.fuse(),
            top: self,
            task,
            gain: Gain::Unknown,
        };
        let batches = stream::try_unfold(start, |mut state| async move {
            let next = state.next_batch().await?;
            Ok(next.map(|rows| (rows, state)))
        });
        Ok(batches.boxed())
    }
}

/// One task of a [`PartialTopNExec`].
struct PartialTopNTask {
    top: Arc<PartialTopNExec>,
    task: OperatorTask,
    input: Fuse<BatchStream>,
    gain: Gain,
}

/// Whether the task's first rows have shown that dropping losers is worth its cost.
#[derive(Clone, Copy, PartialEq, Eq)]
enum Gain {
    Unknown,
    Worthwhile,
    Negligible,
}

impl PartialTopNTask {
    /// Reads until the input ends, or until the rows that are still in the running fill the buffer.
    async fn next_batch(&mut self) -> Result<Option<RecordBatch>> {
        if self.gain == Gain::Negligible {
            return self.input.try_next().await;
        }
        let mut buffered = Vec::new();
        let mut row_count = 0;
        let mut bytes = 0;
        while let Some(rows) = self.input.try_next().await? {
            row_count += rows.num_rows();
            bytes += rows.get_array_memory_size();
            buffered.push(rows);
            let is_probe = self.gain == Gain::Unknown && row_count >= PROBE_ROWS;
            if !is_probe && bytes <= MAX_BUFFERED_BYTES {
                continue;
            }
            let survivors = self.top.first_of_each_group(&self.task, &buffered)?;
            if is_probe && survivors.num_rows() * 100 > row_count * MAX_SURVIVING_PERCENT {
                self.gain = Gain::Negligible;
                return Ok(Some(survivors));
            }
            self.gain = Gain::Worthwhile;
            bytes = survivors.get_array_memory_size();
            // With this many groups, holding on to the survivors would gain little.
            if bytes > MAX_BUFFERED_BYTES / 2 {
                return Ok(Some(survivors));
            }
            buffered = vec![survivors];
        }
        if buffered.is_empty() {
            return Ok(None);
        }
        let survivors = self.top.first_of_each_group(&self.task, &buffered)?;
        Ok(Some(survivors))
    }
}

impl PartialTopNExec {
    fn first_of_each_group(
        &self,
        task: &OperatorTask,
        batches: &[RecordBatch],
    ) -> Result<RecordBatch> {
        let rows = concat_batches(&task.schema, batches)?;
        let columns = evaluate(&task.exprs, &rows)?;
        let (keys, order) = columns.split_at(self.keys);
        let key_fields = keys
            .iter()
            .map(|key| SortField::new(key.data_type().clone()));
        let order_fields = order.iter().zip(&self.order).map(|(column, &direction)| {
            SortField::new_with_options(column.data_type().clone(), direction.into())
        });
        let keys = RowConverter::new(key_fields.collect())?.convert_columns(keys)?;
        let ranks = RowConverter::new(order_fields.collect())?.convert_columns(order)?;

        // Each group has a max-heap, whose top is the row that a better one would push out.
        let mut groups: HashMap<_, BinaryHeap<_>> = HashMap::default();
        for (row, (key, rank)) in (0u32..).zip(keys.iter().zip(&ranks)) {
            let group = groups.entry(key).or_default();
            if group.len() < self.count {
                group.push((rank, row));
            } else if let Some(mut last) = group.peek_mut()
                && rank < last.0
            {
                *last = (rank, row);
            }
        }
        let mut kept: Vec<u32> = groups.into_values().flatten().map(|(_, row)| row).collect();
        kept.sort_unstable();
        Ok(take_record_batch(&rows, &UInt32Array::from(kept))?)
    }
}
