//! The partial step of `top` and `distinct`: drops rows that cannot be among the first of their group.

use std::collections::BinaryHeap;
use std::sync::Arc;

use arrow::array::{RecordBatch, UInt32Array};
use arrow::compute::{SortOptions, concat_batches, take_record_batch};
use arrow::row::{RowConverter, SortField};
use datafusion::common::HashMap;
use datafusion::physical_plan::PhysicalExpr;
use flumen_graph::Result;
use futures::{StreamExt, TryStreamExt, stream};
use serde::{Deserialize, Serialize};

use super::task::evaluate;
use super::{Behaviour, Plan, Rows, Shape, Task};

/// Rows are gathered up to this size between prunings.
const GATHERED_BYTES: usize = 4 << 20;

/// Its expressions are the keys, then those of the order.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub(crate) struct Prune {
    pub(crate) count: usize,
    pub(crate) keys: usize,
    /// For each expression of the order: whether it descends, whether nulls come first.
    pub(crate) order: Vec<(bool, bool)>,
}

impl Behaviour for Prune {
    fn describe(&self, exprs: &[String]) -> String {
        format!(
            "partial top {} by {}",
            self.count,
            exprs[..self.keys].join(", ")
        )
    }

    fn shape(&self, inputs: &[Plan], _: &[Arc<dyn PhysicalExpr>]) -> Result<Shape> {
        Ok(Shape::of(&inputs[0]))
    }

    fn run(self: Arc<Self>, task: Task) -> Result<Rows> {
        let start = (self, task.input(0)?.fuse(), task);
        let pruned = stream::try_unfold(start, |(prune, mut input, task)| async move {
            let (mut gathered, mut bytes) = (Vec::new(), 0);
            while let Some(rows) = input.try_next().await? {
                bytes += rows.get_array_memory_size();
                gathered.push(rows);
                if bytes > GATHERED_BYTES {
                    gathered = vec![prune.survivors(&task, &gathered)?];
                    bytes = gathered[0].get_array_memory_size();
                    // With this many groups, holding on gains little.
                    if bytes > GATHERED_BYTES / 2 {
                        return Ok(gathered.pop().map(|rows| (rows, (prune, input, task))));
                    }
                }
            }
            if gathered.is_empty() {
                Ok(None)
            } else {
                Ok(Some((
                    prune.survivors(&task, &gathered)?,
                    (prune, input, task),
                )))
            }
        });
        Ok(pruned.boxed())
    }
}

impl Prune {
    fn survivors(&self, task: &Task, batches: &[RecordBatch]) -> Result<RecordBatch> {
        let rows = concat_batches(&task.schema, batches)?;
        let columns = evaluate(&task.exprs, &rows)?;
        let (keys, order) = columns.split_at(self.keys);
        let key_fields = keys
            .iter()
            .map(|key| SortField::new(key.data_type().clone()));
        let order_fields =
            order
                .iter()
                .zip(&self.order)
                .map(|(column, &(descending, nulls_first))| {
                    SortField::new_with_options(
                        column.data_type().clone(),
                        SortOptions {
                            descending,
                            nulls_first,
                        },
                    )
                });
        let keys = RowConverter::new(key_fields.collect())?.convert_columns(keys)?;
        let order = RowConverter::new(order_fields.collect())?.convert_columns(order)?;

        let mut firsts: HashMap<_, BinaryHeap<_>> = HashMap::default();
        for (row, (key, rank)) in (0u32..).zip(keys.iter().zip(&order)) {
            let group = firsts.entry(key).or_default();
            if group.len() < self.count {
                group.push((rank, row));
            } else if let Some(mut last) = group.peek_mut().filter(|last| rank < last.0) {
                *last = (rank, row);
            }
        }
        let mut kept: Vec<u32> = firsts.into_values().flatten().map(|(_, row)| row).collect();
        kept.sort_unstable();
        Ok(take_record_batch(&rows, &UInt32Array::from(kept))?)
    }
}
