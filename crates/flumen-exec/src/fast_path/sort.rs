//! A sort of rows that fit in memory.
//!
//! Each input partition is cut into runs, which are sorted and packed as they come, while they are
//! still in the processor's cache. The merge of all runs is then cut into stretches of the output,
//! which are merged in parallel. DataFusion's merge, in contrast, has only one thread.

use std::sync::Arc;

use arrow::array::RecordBatch;
use datafusion::common::Result;
use datafusion::execution::memory_pool::{MemoryConsumer, MemoryLimit, MemoryReservation};
use datafusion::execution::{SendableRecordBatchStream, TaskContext};
use datafusion::physical_expr::LexOrdering;
use datafusion::physical_expr::expressions::Column;
use datafusion::physical_plan::metrics::Time;
use datafusion::physical_plan::projection::ProjectionExec;
use datafusion::physical_plan::sorts::sort::SortExec;
use datafusion::physical_plan::sorts::sort_preserving_merge::SortPreservingMergeExec;
use datafusion::physical_plan::{ExecutionPlan, ExecutionPlanProperties};
use flumen_kernels::{RunMerge, RunSortKey, SortedRun};
use futures::future::try_join_all;
use futures::{StreamExt, TryFutureExt, TryStreamExt, stream};

use super::batches::DataFusionBatches;
use super::fallback::fallback_input;
use super::metrics::FastPathMetrics;
use crate::parallel_stream::{map_in_parallel, spawn_on_poll};
use crate::plan::{ExecutionPlanRef, properties_of};

/// The size of a run before it is packed, chosen so that a cache still holds it.
const RUN_BYTES: usize = 8 << 20;

/// The fast path for a `SortExec`, or for a `SortPreservingMergeExec` and the sort below it.
#[derive(Clone, Debug)]
pub(super) struct InMemorySort {
    /// The rows before they are sorted.
    input: ExecutionPlanRef,
    order: LexOrdering,
    /// The same order, as the kernels take it.
    keys: Vec<RunSortKey>,
    /// Whether all partitions are sorted into one, or each by itself.
    merges_partitions: bool,
}

/// What has been read of one input partition.
struct LoadedPartition {
    runs: Vec<SortedRun>,
    memory: MemoryReservation,
    /// The rows not yet read, if memory ran out.
    rest: Option<SendableRecordBatchStream>,
}

/// A merge, with the reservations that must last as long as its runs do.
struct ReservedMerge {
    merge: RunMerge,
    _memory: Vec<MemoryReservation>,
}

impl InMemorySort {
    /// Returns `None` unless `plan` sorts all its rows, with no limit.
    pub(super) fn recognise(plan: &ExecutionPlanRef) -> Option<Self> {
        if plan.fetch().is_some() {
            return None;
        }
        if let Some(sort) = plan.downcast_ref::<SortExec>() {
            return Self::new(Arc::clone(sort.input()), sort.expr(), false);
        }
        let merge = plan.downcast_ref::<SortPreservingMergeExec>()?;
        let input = match merge.input().downcast_ref::<ProjectionExec>() {
            // A projection between the sort and the merge moves below the sort.
            Some(projection) => {
                let unsorted = input_of_full_sort(projection.input())?;
                Arc::new(ProjectionExec::try_new(projection.expr().to_vec(), unsorted).ok()?)
            }
            None => input_of_full_sort(merge.input())?,
        };
        Self::new(input, merge.expr(), true)
    }

    /// Returns `None` unless the keys are columns, as the binder makes them.
    fn new(input: ExecutionPlanRef, order: &LexOrdering, merges_partitions: bool) -> Option<Self> {
        let mut keys = Vec::new();
        for key in order {
            keys.push((key.expr.downcast_ref::<Column>()?.index(), key.options));
        }
        Some(Self {
            input,
            order: order.clone(),
            keys,
            merges_partitions,
        })
    }

    /// Whether to try this sort at all. Rows that will not fit are better given to the reference
    /// from the start, since it then spills in every partition at once.
    pub(super) fn is_likely_to_fit(&self, context: &TaskContext) -> bool {
        match context.memory_pool().memory_limit() {
            MemoryLimit::Finite(limit) => properties_of(&self.input).bytes() < limit / 2,
            _ => true,
        }
    }

    pub(super) fn execute(
        &self,
        partition: usize,
        context: Arc<TaskContext>,
        metrics: FastPathMetrics,
    ) -> Result<DataFusionBatches> {
        let partitions = if self.merges_partitions {
            0..self.input.output_partitioning().partition_count()
        } else {
            partition..partition + 1
        };
        let mut loads = Vec::new();
        for partition in partitions {
            let memory = MemoryConsumer::new("a sort")
                .with_can_spill(true)
                .register(context.memory_pool());
            let input = self.input.execute(partition, Arc::clone(&context))?;
            let load = load(input, self.keys.clone(), memory, metrics.busy.clone());
            loads.push(spawn_on_poll(load));
        }
        let sort = self.clone();
        let sorted = try_join_all(loads).and_then(|partitions| async move {
            let is_all_loaded = partitions.iter().all(|loaded| loaded.rest.is_none());
            let runs = partitions.iter().flat_map(|loaded| &loaded.runs);
            if is_all_loaded && RunMerge::is_possible(runs) {
                sort.merge(partitions, &context, metrics.busy)
            } else {
                metrics.fallbacks.add(1);
                sort.fall_back(partitions, context)
            }
        });
        Ok(sorted.try_flatten_stream().boxed())
    }

    fn merge(
        self,
        partitions: Vec<LoadedPartition>,
        context: &TaskContext,
        busy: Time,
    ) -> Result<DataFusionBatches> {
        let batch_size = context.session_config().batch_size();
        let mut runs = Vec::new();
        let mut memory = Vec::new();
        for loaded in partitions {
            runs.extend(loaded.runs);
            memory.push(loaded.memory);
        }
        let timer = busy.timer();
        let merge = RunMerge::new(runs, self.keys)?;
        timer.done();

        let partitions = stream::iter(merge.partitions().map(Ok));
        let reserved = Arc::new(ReservedMerge {
            merge,
            _memory: memory,
        });
        let merged = map_in_parallel(partitions, move |partition| {
            let _timer = busy.timer();
            let batches = reserved.merge.rows(partition, batch_size)?;
            Ok(stream::iter(batches).map(Ok))
        });
        Ok(merged.try_flatten().boxed())
    }

    /// Hands the runs, and the rows that have not been read, to DataFusion's sort.
    fn fall_back(
        &self,
        partitions: Vec<LoadedPartition>,
        context: Arc<TaskContext>,
    ) -> Result<DataFusionBatches> {
        let batch_size = context.session_config().batch_size();
        let mut streams = Vec::new();
        // Each reservation is given up here, so that DataFusion's sort can have the memory.
        for LoadedPartition { runs, rest, .. } in partitions {
            let keys = self.keys.clone();
            let unpacked = stream::iter(runs)
                .map(move |run| unpack(run, keys.clone(), batch_size))
                .map_ok(|batches| stream::iter(batches).map(Ok))
                .try_flatten();
            streams.push(unpacked.chain(stream::iter(rest).flatten()));
        }
        let input = fallback_input(self.input.schema(), stream::select_all(streams).boxed())?;
        let fallback = SortExec::new(self.order.clone(), input);
        Ok(fallback.execute(0, context)?.boxed())
    }
}

fn input_of_full_sort(plan: &ExecutionPlanRef) -> Option<ExecutionPlanRef> {
    let sort = plan.downcast_ref::<SortExec>()?;
    sort.fetch().is_none().then(|| Arc::clone(sort.input()))
}

/// Reads a partition into sorted runs, until it ends or memory runs out.
async fn load(
    mut input: SendableRecordBatchStream,
    keys: Vec<RunSortKey>,
    memory: MemoryReservation,
    busy: Time,
) -> Result<LoadedPartition> {
    let mut runs = Vec::new();
    let mut unsorted = Vec::new();
    let mut unsorted_bytes = 0;
    loop {
        let next = input.try_next().await?;
        let _timer = busy.timer();
        let has_ended = next.is_none();
        let bytes = next.as_ref().map_or(0, RecordBatch::get_array_memory_size);
        let mut has_room = memory.try_grow(bytes).is_ok();
        unsorted.extend(next);
        unsorted_bytes += bytes;
        if !unsorted.is_empty() && (has_ended || !has_room || unsorted_bytes >= RUN_BYTES) {
            runs.push(SortedRun::new(&unsorted, &keys)?);
            unsorted.clear();
            unsorted_bytes = 0;
            let packed_bytes = runs.iter().map(SortedRun::bytes).sum();
            has_room &= memory.try_resize(packed_bytes).is_ok() && RunMerge::is_possible(&runs);
        }
        if has_ended || !has_room {
            let rest = if has_ended { None } else { Some(input) };
            return Ok(LoadedPartition { runs, memory, rest });
        }
    }
}

/// The rows of a run, as batches again.
fn unpack(run: SortedRun, keys: Vec<RunSortKey>, batch_size: usize) -> Result<Vec<RecordBatch>> {
    let merge = RunMerge::new(vec![run], keys)?;
    let mut batches = Vec::new();
    for partition in merge.partitions() {
        batches.extend(merge.rows(partition, batch_size)?);
    }
    Ok(batches)
}
