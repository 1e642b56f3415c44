//! A hash join that spills.
//!
//! The held side is read first. If it fits, DataFusion's join does the rest. If not, both sides are
//! divided into buckets, and each pair of buckets is joined in the same way by itself. This is the
//! "grace" hash join.

use std::sync::{Arc, OnceLock};

use datafusion::common::{DataFusionError, JoinType, Result};
use datafusion::execution::TaskContext;
use datafusion::execution::memory_pool::MemoryConsumer;
use datafusion::physical_expr::PhysicalExprRef;
use datafusion::physical_plan::joins::{HashJoinExec, PartitionMode};
use datafusion::physical_plan::{ExecutionPlan, ExecutionPlanProperties};
use futures::future::{BoxFuture, Shared};
use futures::{FutureExt, StreamExt, TryFutureExt, TryStreamExt, stream};

use super::batches::DataFusionBatches;
use super::buckets::{BUCKETS, BucketWriter, Buckets, LEVELS};
use super::metrics::FastPathMetrics;
use super::replay::replay;
use crate::plan::ExecutionPlanRef;

/// What DataFusion's hash table takes for a row, at most.
const TABLE_BYTES_PER_ROW: usize = 40;

/// The fast path for a hash join, whose left input is the side that it holds.
pub(super) struct SpillingJoin {
    reference: Arc<HashJoinExec>,
    /// For a broadcast, the held side, which the first task starts to read for all of them.
    broadcast: OnceLock<Shared<BoxFuture<'static, Result<HeldSide, Arc<DataFusionError>>>>>,
}

/// The left side of a join, once it has been read.
#[derive(Clone)]
enum HeldSide {
    /// A plan that yields the rows. For a broadcast it is instead the whole join, whose tasks share
    /// its hash table.
    Fits(ExecutionPlanRef),
    Divided(Arc<Buckets>),
}

impl SpillingJoin {
    /// Returns `None` unless `plan` is a hash join whose buckets can be joined apart, and in any
    /// order.
    pub(super) fn recognise(plan: &ExecutionPlanRef) -> Option<Self> {
        let join = plan.downcast_ref::<HashJoinExec>()?;
        let are_tasks_independent = *join.partition_mode() == PartitionMode::Partitioned
            || can_broadcast(*join.join_type());
        let is_supported = are_tasks_independent
            && !join.null_aware
            && join.fetch().is_none()
            && plan.output_ordering().is_none();
        if !is_supported {
            return None;
        }
        Some(Self {
            reference: Arc::new(join.builder().build().ok()?),
            broadcast: OnceLock::new(),
        })
    }

    pub(super) fn execute(
        &self,
        partition: usize,
        context: Arc<TaskContext>,
        metrics: FastPathMetrics,
    ) -> Result<DataFusionBatches> {
        let task = JoinTask {
            reference: Arc::clone(&self.reference),
            context: Arc::clone(&context),
            metrics,
        };
        let left = self.reference.left();
        let right = Arc::clone(self.reference.right());
        if *self.reference.partition_mode() == PartitionMode::Partitioned {
            let left = left.execute(partition, Arc::clone(&context))?;
            let right = right.execute(partition, context)?;
            return Ok(task.join(left.boxed(), right.boxed(), 0));
        }
        let start = || task.clone().broadcast().map_err(Arc::new).boxed().shared();
        let held = self.broadcast.get_or_init(start).clone();
        let joined = held
            .map_err(DataFusionError::Shared)
            .and_then(async move |held| match held {
                HeldSide::Fits(join) => Ok(join.execute(partition, context)?.boxed()),
                HeldSide::Divided(left) => {
                    let right = right.execute(partition, context)?;
                    task.join_buckets(left, right.boxed()).await
                }
            });
        Ok(joined.try_flatten_stream().boxed())
    }
}

/// Whether each task can be given all of a join's left side, and join its own part of the right side
/// with no regard to the others. It cannot if the join yields the left rows that no task matched.
pub fn can_broadcast(join_type: JoinType) -> bool {
    matches!(
        join_type,
        JoinType::Inner
            | JoinType::Right
            | JoinType::RightSemi
            | JoinType::RightAnti
            | JoinType::RightMark
    )
}

#[derive(Clone)]
struct JoinTask {
    reference: Arc<HashJoinExec>,
    context: Arc<TaskContext>,
    metrics: FastPathMetrics,
}

impl JoinTask {
    async fn broadcast(self) -> Result<HeldSide> {
        let left = self
            .reference
            .left()
            .execute(0, Arc::clone(&self.context))?;
        Ok(match self.hold(left.boxed(), 0).await? {
            HeldSide::Fits(left) => {
                let join = self.over(left, Arc::clone(self.reference.right()))?;
                HeldSide::Fits(join)
            }
            divided => divided,
        })
    }

    /// Joins rows that have been divided into buckets `level` times.
    fn join(
        self,
        left: DataFusionBatches,
        right: DataFusionBatches,
        level: u32,
    ) -> DataFusionBatches {
        let joined = async move {
            match self.hold(left, level).await? {
                HeldSide::Fits(left) => {
                    let right = replay(self.reference.right().schema(), right);
                    let join = self.over(left, right)?;
                    Ok(join.execute(0, self.context)?.boxed())
                }
                HeldSide::Divided(left) => self.join_buckets(left, right).await,
            }
        };
        joined.try_flatten_stream().boxed()
    }

    async fn join_buckets(
        self,
        left: Arc<Buckets>,
        right: DataFusionBatches,
    ) -> Result<DataFusionBatches> {
        let keys = self.reference.on().iter().map(|(_, key)| Arc::clone(key));
        let right = self.divide(right, keys.collect(), left.level).await?;
        let join_pair = move |bucket| {
            let read = |side: &Buckets| stream::iter(side.read(bucket)).boxed();
            self.clone().join(read(&left), read(&right), left.level + 1)
        };
        Ok(stream::iter(0..BUCKETS).flat_map(join_pair).boxed())
    }

    /// Reads the left side, and keeps it as it is for as long as there is room.
    async fn hold(&self, mut left: DataFusionBatches, level: u32) -> Result<HeldSide> {
        // A side that all tasks share may take the share of all.
        let is_shared =
            *self.reference.partition_mode() == PartitionMode::CollectLeft && level == 0;
        let memory = MemoryConsumer::new("a join")
            .with_can_spill(!is_shared)
            .register(self.context.memory_pool());
        let mut held = Vec::new();
        let mut has_room = true;
        while has_room && let Some(rows) = left.try_next().await? {
            let bytes = rows.get_array_memory_size() + rows.num_rows() * TABLE_BYTES_PER_ROW;
            has_room = memory.try_grow(bytes).is_ok();
            held.push(Ok(rows));
        }
        drop(memory);
        let unread = (!has_room).then_some(left);
        let rows = stream::iter(held)
            .chain(stream::iter(unread).flatten())
            .boxed();
        // Rows that no hash divides have one key. If those do not fit, the job is planned anew.
        if has_room || level == LEVELS {
            return Ok(HeldSide::Fits(replay(self.reference.left().schema(), rows)));
        }
        self.metrics.divisions.add(1);
        let keys = self.reference.on().iter().map(|(key, _)| Arc::clone(key));
        let buckets = self.divide(rows, keys.collect(), level).await?;
        Ok(HeldSide::Divided(Arc::new(buckets)))
    }

    async fn divide(
        &self,
        mut rows: DataFusionBatches,
        keys: Vec<PhysicalExprRef>,
        level: u32,
    ) -> Result<Buckets> {
        let spills = self.metrics.spills.clone();
        let mut buckets = BucketWriter::new(keys, level, self.context.runtime_env(), spills);
        while let Some(rows) = rows.try_next().await? {
            buckets.push(&rows)?;
        }
        buckets.finish()
    }

    /// The reference over other inputs, with a hash table of its own.
    fn over(&self, left: ExecutionPlanRef, right: ExecutionPlanRef) -> Result<ExecutionPlanRef> {
        let join = self.reference.builder().reset_state();
        join.with_new_children(vec![left, right])?.build_exec()
    }
}
