//! A sort of rows that fit in memory: runs are sorted as they come, and the stretches of their merge in parallel.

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
use flumen_kernels::{Merge, Run, SortKey};
use futures::future::try_join_all;
use futures::{StreamExt, TryFutureExt, TryStreamExt, stream};

use super::Batches;
use super::handover::as_plan;
use crate::exec::{Plan, Shape};
use crate::side_by_side::{side_by_side, spawned};

/// The rows of a run take so much before they are packed, which a cache still holds.
const RUN_BYTES: usize = 8 << 20;

#[derive(Clone, Debug)]
pub(super) struct MemorySort {
    input: Plan,
    order: LexOrdering,
    keys: Vec<SortKey>,
    /// Whether it sorts all the partitions into one, or each by itself.
    gathers: bool,
}

/// One input partition: what has been read of it, and the rest if memory ran out.
struct Loaded {
    runs: Vec<Run>,
    memory: MemoryReservation,
    rest: Option<SendableRecordBatchStream>,
}

impl MemorySort {
    pub(super) fn of(plan: &Plan) -> Option<Self> {
        let unsorted = |plan: &Plan| {
            plan.downcast_ref::<SortExec>()
                .filter(|sort| sort.fetch().is_none())
                .map(|sort| Arc::clone(sort.input()))
        };
        let Some(merge) = plan.downcast_ref::<SortPreservingMergeExec>() else {
            return Self::new(
                unsorted(plan)?,
                plan.downcast_ref::<SortExec>()?.expr(),
                false,
            );
        };
        let input = match merge.input().downcast_ref::<ProjectionExec>() {
            Some(projection) => Arc::new(
                ProjectionExec::try_new(projection.expr().to_vec(), unsorted(projection.input())?)
                    .ok()?,
            ),
            None => unsorted(merge.input())?,
        };
        Self::new(input, merge.expr(), true).filter(|_| plan.fetch().is_none())
    }

    /// None unless the keys are columns, as the binder makes them.
    fn new(input: Plan, order: &LexOrdering, gathers: bool) -> Option<Self> {
        let keys = order
            .iter()
            .map(|key| Some((key.expr.downcast_ref::<Column>()?.index(), key.options)));
        Some(Self {
            input,
            order: order.clone(),
            keys: keys.collect::<Option<_>>()?,
            gathers,
        })
    }

    /// If not, the twin spills from the start, in every partition at once.
    pub(super) fn is_likely_to_fit(&self, context: &TaskContext) -> bool {
        match context.memory_pool().memory_limit() {
            MemoryLimit::Finite(limit) => Shape::of(&self.input).bytes() < limit / 2,
            _ => true,
        }
    }

    pub(super) fn run(
        &self,
        partition: usize,
        context: Arc<TaskContext>,
        busy: Time,
    ) -> Result<Batches> {
        let partitions = if self.gathers {
            0..self.input.output_partitioning().partition_count()
        } else {
            partition..partition + 1
        };
        let loads = partitions.map(|partition| {
            let memory = MemoryConsumer::new("a sort")
                .with_can_spill(true)
                .register(context.memory_pool());
            let load = self.clone().load(
                self.input.execute(partition, Arc::clone(&context))?,
                memory,
                busy.clone(),
            );
            Ok(spawned(load))
        });
        let (loads, sort) = (loads.collect::<Result<Vec<_>>>()?, self.clone());
        let sorted = try_join_all(loads).and_then(|loaded| async move {
            let runs = loaded.iter().flat_map(|loaded| &loaded.runs);
            if loaded.iter().any(|loaded| loaded.rest.is_some()) || !Merge::is_possible(runs) {
                sort.spill(loaded, context)
            } else {
                sort.in_order(loaded, &context, busy)
            }
        });
        Ok(sorted.try_flatten_stream().boxed())
    }

    async fn load(
        self,
        mut input: SendableRecordBatchStream,
        memory: MemoryReservation,
        busy: Time,
    ) -> Result<Loaded> {
        let (mut runs, mut waiting, mut waiting_bytes) = (Vec::new(), Vec::new(), 0);
        loop {
            let next = input.try_next().await?;
            let (is_last, _timer) = (next.is_none(), busy.timer());
            let bytes = next.as_ref().map_or(0, RecordBatch::get_array_memory_size);
            let mut has_room = memory.try_grow(bytes).is_ok();
            waiting.extend(next);
            waiting_bytes += bytes;
            if !waiting.is_empty() && (is_last || !has_room || waiting_bytes >= RUN_BYTES) {
                runs.push(Run::new(&std::mem::take(&mut waiting), &self.keys)?);
                has_room &= memory.try_resize(runs.iter().map(Run::bytes).sum()).is_ok()
                    && Merge::is_possible(&runs);
                waiting_bytes = 0;
            }
            if is_last || !has_room {
                return Ok(Loaded {
                    runs,
                    memory,
                    rest: (!is_last).then_some(input),
                });
            }
        }
    }

    /// Hands what has been read, and the rest, to DataFusion's sort.
    fn spill(&self, loaded: Vec<Loaded>, context: Arc<TaskContext>) -> Result<Batches> {
        let (keys, batch_size) = (self.keys.clone(), context.session_config().batch_size());
        let unpacked = move |run| {
            let merge = Merge::new(vec![run], keys.clone())?;
            let batches = merge
                .stretches()
                .map(|stretch| merge.rows(stretch, batch_size));
            Result::<_>::Ok(stream::iter(batches.collect::<Result<Vec<_>, _>>()?.concat()).map(Ok))
        };
        let partitions = loaded.into_iter().map(|Loaded { runs, rest, .. }| {
            stream::iter(runs)
                .map(unpacked.clone())
                .try_flatten()
                .chain(stream::iter(rest).flatten())
        });
        let input = as_plan(self.input.schema(), stream::select_all(partitions).boxed())?;
        Ok(SortExec::new(self.order.clone(), input)
            .execute(0, context)?
            .boxed())
    }

    fn in_order(self, loaded: Vec<Loaded>, context: &TaskContext, busy: Time) -> Result<Batches> {
        let batch_size = context.session_config().batch_size();
        let (runs, memory): (Vec<_>, Vec<_>) = loaded
            .into_iter()
            .map(|loaded| (loaded.runs, loaded.memory))
            .unzip();
        let timer = busy.timer();
        let merge = Merge::new(runs.into_iter().flatten().collect(), self.keys)?;
        timer.done();
        let (stretches, held) = (
            stream::iter(merge.stretches().map(Ok)),
            Arc::new((merge, memory)),
        );
        let batches = side_by_side(stretches, move |stretch| {
            let _timer = busy.timer();
            Ok(stream::iter(held.0.rows(stretch, batch_size)?).map(Ok))
        });
        Ok(batches.try_flatten().boxed())
    }
}
