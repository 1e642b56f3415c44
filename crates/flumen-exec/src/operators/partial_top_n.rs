//! The partial step of `top` and `distinct`: drops rows that cannot be among the first of their
//! group.
//!
//! Each row is compared with the last of the rows that its group has kept so far, and most rows go
//! no further. The others wait, and from time to time the best of all are chosen anew.

use std::cmp::Ordering;
use std::sync::Arc;

use arrow::array::{ArrayRef, DynComparator, RecordBatch, UInt32Array, make_comparator};
use arrow::compute::concat_batches;
use datafusion::execution::memory_pool::MemoryReservation;
use datafusion::physical_expr::PhysicalExprRef;
use flumen_base::Result;
use flumen_kernels::{Clusters, KeyTable, take_batch};
use futures::stream::Fuse;
use futures::{StreamExt, TryStreamExt, stream};
use serde::{Deserialize, Serialize};

use crate::cardinality::has_too_few_repeats;
use crate::error::IntoFlumenResult;
use crate::memory::reserve;
use crate::plan::{
    BatchStream, ExecutionPlanRef, OperatorTask, PhysicalOperator, Properties, SortDirection,
    evaluate, properties_of,
};

/// The kept rows are passed on once they are this large, and so far out of the cache.
const MAX_BYTES: usize = 64 << 20;
/// The best rows are chosen anew when as many wait as have been kept, but not for fewer than this.
const MIN_WAITING_ROWS: usize = 4096;
/// In place of a group's last row, while the group has room for more.
const HAS_ROOM: u32 = u32::MAX;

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
        let input = task.input(0)?;
        let types = task.exprs[..self.keys]
            .iter()
            .map(|key| key.data_type(&task.schema));
        let types = types.collect::<Result<Vec<_>, _>>().into_flumen()?;
        let Some(keys) = KeyTable::new(types).filter(|_| self.count > 0) else {
            return Ok(input);
        };
        let start = PartialTopNTask {
            input: input.fuse(),
            keys,
            candidates: Candidates::default(),
            memory: reserve("a top", task.context().memory_pool()),
            has_given_up: false,
            top: self,
            task,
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
    keys: KeyTable,
    candidates: Candidates,
    memory: MemoryReservation,
    has_given_up: bool,
}

/// The rows that may be among the first of their groups.
#[derive(Default)]
struct Candidates {
    /// The kept rows, and then those that wait.
    batches: Vec<RecordBatch>,
    /// The group of each of those rows.
    groups: Vec<u32>,
    bytes: usize,
    kept_rows: usize,
    /// The order keys of the kept rows.
    kept_order: Vec<ArrayRef>,
    /// For each group, the kept row that a better one would push out.
    last_rows: Vec<u32>,
    /// The number of rows that have been seen.
    seen_rows: usize,
}

impl PartialTopNTask {
    /// Reads until the input ends, or until it is time to pass on the rows that have been kept.
    async fn next_batch(&mut self) -> Result<Option<RecordBatch>> {
        if self.has_given_up {
            return self.input.try_next().await;
        }
        while let Some(rows) = self.input.try_next().await? {
            self.add(&rows)?;
            let Candidates {
                groups, kept_rows, ..
            } = &self.candidates;
            // Until a group has more rows than are wanted, none can be dropped.
            let most_kept = self.keys.count().saturating_mul(self.top.count);
            let enough = (2 * kept_rows).max(MIN_WAITING_ROWS);
            let is_due = groups.len() >= enough && groups.len() > most_kept.min(4 * enough);
            if is_due || self.is_full() {
                self.choose()?;
            }
            let is_full = self.is_full();
            let useful_rows = self
                .keys
                .count()
                .max(self.candidates.kept_rows * usize::from(is_full));
            self.has_given_up =
                has_too_few_repeats(self.candidates.seen_rows, useful_rows, is_full);
            if is_full || self.has_given_up {
                break;
            }
        }
        if self.candidates.batches.is_empty() {
            return Ok(None);
        }
        self.choose()?;
        self.keys.take()?;
        self.memory.free();
        Ok(std::mem::take(&mut self.candidates).batches.pop())
    }

    /// Whether there is no room for as many rows again as have been kept.
    fn is_full(&self) -> bool {
        let bytes = 2 * self.candidates.bytes + self.keys.bytes();
        self.memory.try_resize(bytes).is_err() || bytes > MAX_BYTES
    }

    /// Adds to the candidates those of `rows` that beat the last row of their group.
    fn add(&mut self, rows: &RecordBatch) -> Result<()> {
        let columns = evaluate(&self.task.exprs, rows)?;
        let (keys, order) = columns.split_at(self.top.keys);
        let mut groups = Vec::new();
        self.keys.number(keys, rows.num_rows(), &mut groups);

        let candidates = &mut self.candidates;
        candidates.seen_rows += rows.num_rows();
        candidates.last_rows.resize(self.keys.count(), HAS_ROOM);
        let compare = RowComparator::new(order, &candidates.kept_order, &self.top.order)?;
        let mut chosen = Vec::new();
        for (row, &group) in groups.iter().enumerate() {
            let last = candidates.last_rows[group];
            if last == HAS_ROOM || compare.compare(row, last as usize).is_lt() {
                chosen.push(row as u32);
                candidates.groups.push(group as u32);
            }
        }
        let chosen = if chosen.len() == rows.num_rows() {
            rows.clone()
        } else {
            take_batch(rows, &chosen.into())?
        };
        candidates.bytes += chosen.get_array_memory_size();
        candidates.batches.push(chosen);
        Ok(())
    }

    /// Keeps only the best candidates of each group, in one batch.
    fn choose(&mut self) -> Result<()> {
        let candidates = &mut self.candidates;
        if candidates.groups.len() == candidates.kept_rows {
            candidates.batches.truncate(1);
            return Ok(());
        }
        let order_exprs = &self.task.exprs[self.top.keys..];
        let rows = concat_batches(&self.task.schema, &std::mem::take(&mut candidates.batches))?;
        let order = evaluate(order_exprs, &rows)?;
        let compare = RowComparator::new(&order, &order, &self.top.order)?;
        let earlier_first =
            |&a: &u32, &b: &u32| compare.compare(a as usize, b as usize).then(a.cmp(&b));

        let groups = candidates.groups.iter().map(|&group| group as usize);
        let mut clusters = Clusters::new(groups, self.keys.count());
        let mut is_kept = vec![true; rows.num_rows()];
        for (range, last) in Clusters::ranges(&clusters.starts).zip(&mut candidates.last_rows) {
            if range.len() >= self.top.count {
                let group = &mut clusters.order[range];
                let (_, last_kept, dropped) =
                    group.select_nth_unstable_by(self.top.count - 1, earlier_first);
                *last = *last_kept;
                for &mut row in dropped {
                    is_kept[row as usize] = false;
                }
            }
        }
        let kept = (0..rows.num_rows() as u32).filter(|&row| is_kept[row as usize]);
        let kept = Vec::from_iter(kept);
        let mut new_rows = vec![0; rows.num_rows()];
        for (&row, new_row) in kept.iter().zip(0..) {
            new_rows[row as usize] = new_row;
        }
        for last in candidates
            .last_rows
            .iter_mut()
            .filter(|last| **last != HAS_ROOM)
        {
            *last = new_rows[*last as usize];
        }
        candidates.groups = Vec::from_iter(kept.iter().map(|&row| candidates.groups[row as usize]));
        let kept = take_batch(&rows, &UInt32Array::from(kept))?;
        candidates.kept_rows = kept.num_rows();
        candidates.kept_order = evaluate(order_exprs, &kept)?;
        candidates.bytes = kept.get_array_memory_size();
        candidates.batches = vec![kept];
        Ok(())
    }
}

/// Compares a row of some columns with a row of others of the same types.
struct RowComparator(Vec<DynComparator>);

impl RowComparator {
    fn new(left: &[ArrayRef], right: &[ArrayRef], order: &[SortDirection]) -> Result<Self> {
        let keys = left.iter().zip(right).zip(order);
        let keys =
            keys.map(|((left, right), &direction)| make_comparator(left, right, direction.into()));
        Ok(Self(keys.collect::<Result<_, _>>()?))
    }

    fn compare(&self, left: usize, right: usize) -> Ordering {
        let mut keys = self.0.iter().map(|compare| compare(left, right));
        keys.find(|order| order.is_ne()).unwrap_or(Ordering::Equal)
    }
}
