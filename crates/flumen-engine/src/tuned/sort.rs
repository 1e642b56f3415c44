//! A sort of rows that fit in memory: their keys are sorted, and each row is then moved once.

use std::sync::Arc;

use arrow::array::{Array, ArrayRef, AsArray, RecordBatch};
use arrow::compute::{concat_batches, interleave};
use arrow::row::{RowConverter, Rows, SortField};
use datafusion::common::runtime::SpawnedTask;
use datafusion::common::{DataFusionError, Result};
use datafusion::execution::memory_pool::{MemoryConsumer, MemoryLimit, MemoryReservation};
use datafusion::execution::{SendableRecordBatchStream, TaskContext};
use datafusion::physical_expr::LexOrdering;
use datafusion::physical_plan::metrics::Time;
use datafusion::physical_plan::projection::ProjectionExec;
use datafusion::physical_plan::sorts::sort::SortExec;
use datafusion::physical_plan::sorts::sort_preserving_merge::SortPreservingMergeExec;
use datafusion::physical_plan::{ExecutionPlan, ExecutionPlanProperties};
use flumen_kernels::{pick_texts, sorted_places};
use futures::future::try_join_all;
use futures::{StreamExt, TryFutureExt, TryStreamExt, stream};
use tokio::runtime::Handle;

use super::Batches;
use super::handover::{as_plan, in_batches};
use crate::exec::{Plan, Shape};

/// Batches are joined into chunks of this size, since picking rows costs something for each array that they are in.
const CHUNK_BYTES: usize = 32 << 20;
/// What sorting needs for each row beside its key.
const PLACE_BYTES: usize = 24;
/// How many batches are put together ahead of their reader, on other threads.
const AHEAD: usize = 4;

#[derive(Clone, Debug)]
pub(super) struct MemorySort {
    input: Plan,
    order: LexOrdering,
    /// Whether it sorts all the partitions into one, or each by itself.
    gathers: bool,
}

struct Chunk {
    rows: RecordBatch,
    keys: Rows,
}

/// One input partition: what has been read of it, and the rest if memory ran out.
struct Loaded {
    chunks: Vec<Chunk>,
    memory: MemoryReservation,
    rest: Option<SendableRecordBatchStream>,
}

impl MemorySort {
    pub(super) fn of(plan: &Plan) -> Option<Self> {
        let unsorted = |plan: &Plan| {
            plan.downcast_ref::<SortExec>().filter(|sort| sort.fetch().is_none()).map(|sort| Arc::clone(sort.input()))
        };
        let Some(merge) = plan.downcast_ref::<SortPreservingMergeExec>() else {
            return Some(Self {
                input: unsorted(plan)?,
                order: plan.downcast_ref::<SortExec>()?.expr().clone(),
                gathers: false,
            });
        };
        let input = match merge.input().downcast_ref::<ProjectionExec>() {
            Some(projection) => {
                Arc::new(ProjectionExec::try_new(projection.expr().to_vec(), unsorted(projection.input())?).ok()?)
            }
            None => unsorted(merge.input())?,
        };
        plan.fetch().is_none().then(|| Self { input, order: merge.expr().clone(), gathers: true })
    }

    /// If not, the twin spills from the start, in every partition at once.
    pub(super) fn is_likely_to_fit(&self, context: &TaskContext) -> bool {
        match context.memory_pool().memory_limit() {
            MemoryLimit::Finite(limit) => Shape::of(&self.input).bytes() < limit / 2,
            _ => true,
        }
    }

    pub(super) fn run(&self, partition: usize, context: Arc<TaskContext>, busy: Time) -> Result<Batches> {
        let partitions =
            if self.gathers { 0..self.input.output_partitioning().partition_count() } else { partition..partition + 1 };
        let loads = partitions.map(|partition| {
            let memory = MemoryConsumer::new("a sort").with_can_spill(true).register(context.memory_pool());
            let load = self.clone().load(self.input.execute(partition, Arc::clone(&context))?, memory, busy.clone());
            Ok(async move { joined(SpawnedTask::spawn(load)).await })
        });
        let (loads, sort) = (loads.collect::<Result<Vec<_>>>()?, self.clone());
        let sorted = try_join_all(loads).and_then(|loaded| async move {
            if loaded.iter().any(|loaded| loaded.rest.is_some()) {
                sort.spill(loaded, context)
            } else {
                Ok(in_order(loaded, &context, busy))
            }
        });
        Ok(sorted.try_flatten_stream().boxed())
    }

    async fn load(self, mut input: SendableRecordBatchStream, memory: MemoryReservation, busy: Time) -> Result<Loaded> {
        let schema = input.schema();
        let fields =
            self.order.iter().map(|key| Ok(SortField::new_with_options(key.expr.data_type(&schema)?, key.options)));
        let converter = RowConverter::new(fields.collect::<Result<_>>()?)?;
        let (mut chunks, mut waiting, mut waiting_bytes) = (Vec::new(), Vec::new(), 0);
        loop {
            let next = input.try_next().await?;
            let (is_last, _timer) = (next.is_none(), busy.timer());
            let bytes = next.as_ref().map_or(0, |rows| rows.get_array_memory_size() + rows.num_rows() * PLACE_BYTES);
            let mut has_room = memory.try_grow(bytes).is_ok();
            waiting.extend(next);
            waiting_bytes += bytes;
            if is_last || !has_room || waiting_bytes >= CHUNK_BYTES {
                let rows = concat_batches(&schema, &std::mem::take(&mut waiting))?;
                let keys = self.order.iter().map(|key| key.expr.evaluate(&rows)?.into_array(rows.num_rows()));
                let keys = converter.convert_columns(&keys.collect::<Result<Vec<_>>>()?)?;
                has_room &= memory.try_grow(keys.size()).is_ok();
                chunks.push(Chunk { rows, keys });
                waiting_bytes = 0;
            }
            if is_last || !has_room {
                return Ok(Loaded { chunks, memory, rest: (!is_last).then_some(input) });
            }
        }
    }

    /// Hands what has been read, and the rest, to DataFusion's sort.
    fn spill(&self, loaded: Vec<Loaded>, context: Arc<TaskContext>) -> Result<Batches> {
        let batch_size = context.session_config().batch_size();
        let partitions = loaded.into_iter().map(|Loaded { chunks, rest, .. }| {
            stream::iter(chunks)
                .flat_map(move |chunk| in_batches(chunk.rows, batch_size))
                .chain(stream::iter(rest).flatten())
        });
        let input = as_plan(self.input.schema(), stream::select_all(partitions).boxed())?;
        Ok(SortExec::new(self.order.clone(), input).execute(0, context)?.boxed())
    }
}

fn in_order(loaded: Vec<Loaded>, context: &TaskContext, busy: Time) -> Batches {
    // The threads that loaded the partitions are idle now.
    let threads = loaded.len().min(Handle::current().metrics().num_workers());
    let (chunks, memory): (Vec<_>, Vec<_>) = loaded.into_iter().map(|loaded| (loaded.chunks, loaded.memory)).unzip();
    let (chunks, keys): (Vec<_>, Vec<_>) = chunks.into_iter().flatten().map(|chunk| (chunk.rows, chunk.keys)).unzip();
    let timer = busy.timer();
    let sorted = Arc::new((chunks, sorted_places(&keys, threads), memory));
    timer.done();
    let batch_size = context.session_config().batch_size();
    let batches = (0..sorted.1.len()).step_by(batch_size).map(move |start| {
        let (sorted, busy) = (Arc::clone(&sorted), busy.clone());
        joined(SpawnedTask::spawn(async move {
            let ((chunks, places, _), _timer) = (&*sorted, busy.timer());
            let places: Vec<_> =
                places[start..].iter().take(batch_size).map(|&(chunk, row)| (chunk as usize, row as usize)).collect();
            let columns = (0..chunks[0].num_columns()).map(|column| pick(chunks, column, &places));
            Ok(RecordBatch::try_new(chunks[0].schema(), columns.collect::<Result<_>>()?)?)
        }))
    });
    stream::iter(batches).buffered(AHEAD).boxed()
}

fn pick(chunks: &[RecordBatch], column: usize, places: &[(usize, usize)]) -> Result<ArrayRef> {
    let arrays: Vec<&dyn Array> = chunks.iter().map(|chunk| chunk.column(column).as_ref()).collect();
    let texts: Option<Vec<_>> = arrays.iter().map(|array| array.as_string_opt()).collect();
    match texts.and_then(|texts| pick_texts(&texts, places)) {
        Some(texts) => Ok(Arc::new(texts)),
        None => Ok(interleave(&arrays, places)?),
    }
}

async fn joined<T: Send + 'static>(task: SpawnedTask<Result<T>>) -> Result<T> {
    task.await.map_err(|error| DataFusionError::ExecutionJoin(Box::new(error)))?
}
