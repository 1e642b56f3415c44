//! Computes windows without their exchange and their sort, for a reader that needs neither.
//!
//! All rows are held, and divided into buckets by their partition keys. A bucket is small enough to
//! be sorted in the cache, and only the columns that the calls read are put in that order. The
//! results then go back the same way, so the rows come out in the order in which they came. A sort
//! back into that order then finds nothing to do.

use std::collections::BTreeSet;
use std::sync::Arc;

use arrow::array::{ArrayRef, NullArray, RecordBatch, UInt32Array};
use arrow::compute::SortOptions;
use arrow::datatypes::SchemaRef;
use datafusion::common::Result;
use datafusion::common::tree_node::{Transformed, TreeNode};
use datafusion::execution::memory_pool::MemoryReservation;
use datafusion::execution::{SendableRecordBatchStream, TaskContext};
use datafusion::physical_expr::expressions::Column;
use datafusion::physical_expr::utils::collect_columns;
use datafusion::physical_expr::{LexOrdering, PhysicalExprRef};
use datafusion::physical_expr_common::utils::evaluate_expressions_to_arrays;
use datafusion::physical_plan::filter::FilterExec;
use datafusion::physical_plan::projection::ProjectionExec;
use datafusion::physical_plan::repartition::RepartitionExec;
use datafusion::physical_plan::sorts::sort::SortExec;
use datafusion::physical_plan::{
    ExecutionPlanProperties, Partitioning, replace_children_if_necessary,
};
use flumen_kernels::{KeyTable, concat_arrays, inverse, sorted_rows, take_batch, take_rows};
use futures::future::{BoxFuture, try_join_all};
use futures::{FutureExt, StreamExt, TryStreamExt, stream};

use super::calls::WindowCalls;
use crate::fast_path::batches::{
    DataFusionBatches, MAX_BATCH_BYTES, batch_of, batch_with_placeholders, is_likely_to_fit,
    reserve,
};
use crate::fast_path::buckets::{BUCKETS, ClusteredBatch, bucket_column};
use crate::fast_path::metrics::FastPathMetrics;
use crate::fast_path::replay::{replay_partitions, replay_with};
use crate::operators::{InstrumentExec, is_pass_through};
use crate::parallel_stream::{map_in_parallel, spawn_on_poll};
use crate::plan::{ExecutionPlanRef, is_operator};

/// A plan with the rows of `plan`, in any order and any partitions. If `plan` has windows below
/// nothing but projections and filters, those have been computed by the time that this returns.
pub(in crate::fast_path) fn with_windows_in_place(
    plan: ExecutionPlanRef,
    context: Arc<TaskContext>,
    metrics: FastPathMetrics,
) -> BoxFuture<'static, Result<ExecutionPlanRef>> {
    async move {
        if let Some(stack) = WindowStack::recognise(&plan) {
            return stack.execute(plan, context, metrics).await;
        }
        if !is_pass_through(&plan) && !plan.is::<ProjectionExec>() && !plan.is::<FilterExec>()
            || plan.fetch().is_some()
        {
            return Ok(plan);
        }
        let input = Arc::clone(plan.children()[0]);
        let input = with_windows_in_place(input, context, metrics).await?;
        replace_children_if_necessary(plan, vec![input])
    }
    .boxed()
}

/// Windows that share one sort, and the projections between them.
struct WindowStack {
    /// The rows before they are repartitioned and sorted.
    input: ExecutionPlanRef,
    has_exchange: bool,
    order: LexOrdering,
    /// From the lowest to the topmost.
    layers: Vec<StackLayer>,
    /// The instruments of the sort and the layers, all of which have the same number of rows.
    instruments: Vec<ExecutionPlanRef>,
    /// The expressions on the input that every window is partitioned by.
    keys: Vec<PhysicalExprRef>,
    /// The columns of the input that the sort or a layer reads.
    reads: BTreeSet<usize>,
    /// For each column of the result, the column of the input that it is, unless it is computed.
    origins: Vec<Option<usize>>,
}

enum StackLayer {
    Window(WindowCalls),
    /// The schema that the expressions read, and the expressions.
    Projection(SchemaRef, Vec<PhysicalExprRef>),
}

impl WindowStack {
    /// Returns `None` unless `top` is a window, and all windows down to their sort share a key.
    fn recognise(top: &ExecutionPlanRef) -> Option<Self> {
        let mut layers = vec![StackLayer::Window(WindowCalls::recognise(top)?)];
        let mut instruments = Vec::new();
        let mut node = top.children()[0];
        let sort = loop {
            if let Some(sort) = node.downcast_ref::<SortExec>() {
                break sort;
            } else if let Some(projection) = node.downcast_ref::<ProjectionExec>() {
                let exprs = projection
                    .expr()
                    .iter()
                    .map(|column| Arc::clone(&column.expr));
                layers.push(StackLayer::Projection(
                    projection.input().schema(),
                    exprs.collect(),
                ));
            } else if is_operator::<InstrumentExec>(node) {
                instruments.push(Arc::clone(node));
            } else if !is_pass_through(node) {
                layers.push(StackLayer::Window(WindowCalls::recognise(node)?));
            }
            node = node.children()[0];
        };
        let exchange = sort.input().downcast_ref::<RepartitionExec>();
        let exchange =
            exchange.filter(|node| matches!(node.partitioning(), Partitioning::Hash(..)));
        let input = exchange.map_or(sort.input(), RepartitionExec::input);
        layers.reverse();
        let mut stack = Self {
            input: Arc::clone(input),
            has_exchange: exchange.is_some(),
            order: sort.expr().clone(),
            layers,
            instruments,
            keys: sort
                .expr()
                .iter()
                .map(|key| Arc::clone(&key.expr))
                .collect(),
            reads: BTreeSet::new(),
            origins: (0..input.schema().fields().len()).map(Some).collect(),
        };
        stack.trace_columns();
        (sort.fetch().is_none() && !stack.keys.is_empty()).then_some(stack)
    }

    /// Follows the columns up through the layers, and keeps of `keys` those that all windows share.
    fn trace_columns(&mut self) {
        let columns_of = |expr| {
            collect_columns(expr)
                .into_iter()
                .map(|column| column.index())
        };
        self.reads.extend(self.keys.iter().flat_map(columns_of));
        let mut keys = std::mem::take(&mut self.keys);
        for layer in &self.layers {
            let origins = &self.origins;
            match layer {
                StackLayer::Window(calls) => {
                    self.reads
                        .extend(calls.reads.iter().filter_map(|&read| origins[read]));
                    let own = calls.keys.iter().filter_map(|key| self.on_input(key));
                    let own: Vec<_> = own.collect();
                    keys.retain(|key| own.contains(key));
                    self.origins.extend(vec![None; calls.count()]);
                }
                StackLayer::Projection(_, exprs) => {
                    let computed = exprs.iter().filter(|expr| !expr.is::<Column>());
                    let reads = computed.flat_map(collect_columns);
                    self.reads
                        .extend(reads.filter_map(|read| origins[read.index()]));
                    let origin =
                        |expr: &PhysicalExprRef| origins[expr.downcast_ref::<Column>()?.index()];
                    self.origins = exprs.iter().map(origin).collect();
                }
            }
        }
        self.keys = keys;
    }

    /// An expression of the layer that has been traced last, as one on the input. Returns `None` if
    /// it reads a computed column.
    fn on_input(&self, expr: &PhysicalExprRef) -> Option<PhysicalExprRef> {
        let schema = self.input.schema();
        let mut is_computed = false;
        let rewritten = Arc::clone(expr).transform_up(|expr| {
            let Some(column) = expr.downcast_ref::<Column>() else {
                return Ok(Transformed::no(expr));
            };
            let origin = self.origins[column.index()];
            is_computed |= origin.is_none();
            let index = origin.unwrap_or_default();
            Ok(Transformed::yes(
                Arc::new(Column::new(schema.field(index).name(), index)) as _,
            ))
        });
        Some(rewritten.ok()?.data).filter(|_| !is_computed)
    }

    /// Computes the windows, and returns a plan that yields the rows of `top`.
    async fn execute(
        self,
        top: ExecutionPlanRef,
        context: Arc<TaskContext>,
        metrics: FastPathMetrics,
    ) -> Result<ExecutionPlanRef> {
        if !is_likely_to_fit(&self.input, &context) {
            return Ok(top);
        }
        // Without an exchange, the plan that is fallen back on needs the partitions as they are.
        let mut input = Arc::clone(&self.input);
        if self.has_exchange {
            input = with_windows_in_place(input, Arc::clone(&context), metrics.clone()).await?;
        }
        let mut loads = Vec::new();
        for partition in 0..input.output_partitioning().partition_count() {
            let rows = input.execute(partition, Arc::clone(&context))?;
            let memory = reserve("a window", context.memory_pool());
            loads.push(spawn_on_poll(load(rows, self.keys.clone(), memory)));
        }
        let loaded = try_join_all(loads).await?;
        if !can_be_computed(&loaded) {
            metrics.fallbacks.add(1);
            let streams = loaded.into_iter().map(LoadedRows::unload).collect();
            let rows = replay_with(Arc::clone(input.properties()), streams);
            return replace_input(top, &self.input, rows);
        }
        metrics.divisions.add(1);
        Arc::new(self).compute(loaded, &top).await
    }

    async fn compute(
        self: Arc<Self>,
        loaded: Vec<LoadedRows>,
        top: &ExecutionPlanRef,
    ) -> Result<ExecutionPlanRef> {
        let batches = loaded.iter().flat_map(|rows| &rows.batches);
        let batches: Arc<[_]> = batches.map(|batch| Arc::clone(&batch.clustered)).collect();
        let stack = Arc::clone(&self);
        let compute_bucket = move |bucket| stack.compute_bucket(&batches, bucket);
        let buckets = stream::iter(0..BUCKETS).map(Ok);
        let results: Vec<_> = map_in_parallel(buckets, compute_bucket)
            .try_collect()
            .await?;
        let results = Arc::new(results);

        // Each bucket's results follow one another in the order of the batches.
        let mut next_rows = [0; BUCKETS];
        let mut partitions = Vec::new();
        for rows in loaded {
            let mut first_rows = Vec::new();
            for batch in &rows.batches {
                first_rows.push(next_rows);
                for (bucket, next) in next_rows.iter_mut().enumerate() {
                    *next += batch.clustered.range(bucket).len();
                }
            }
            let stack = Arc::clone(&self);
            let results = Arc::clone(&results);
            let schema = top.schema();
            let restored = rows
                .batches
                .into_iter()
                .zip(first_rows)
                .map(move |(batch, first)| {
                    rows.memory.shrink(batch.bytes());
                    let columns = stack.restore(&batch, &results, &first)?;
                    batch_of(Arc::clone(&schema), columns, batch.order.len())
                });
            partitions.push(stream::iter(restored).boxed());
        }
        let mut equivalences = top.equivalence_properties().clone();
        equivalences.clear_orderings();
        equivalences.clear_per_partition_constants();
        let mut plan = replay_partitions(equivalences, partitions);
        for instrument in self.instruments.iter().rev() {
            plan = replace_children_if_necessary(Arc::clone(instrument), vec![plan])?;
        }
        Ok(plan)
    }

    /// The computed columns for the rows of one bucket, in the order in which the batches have them.
    fn compute_bucket(
        &self,
        batches: &[Arc<ClusteredBatch>],
        bucket: usize,
    ) -> Result<Vec<ArrayRef>> {
        let count = batches.iter().map(|batch| batch.range(bucket).len()).sum();
        if count == 0 {
            return Ok(Vec::new());
        }
        let schema = self.input.schema();
        let placeholder: ArrayRef = Arc::new(NullArray::new(count));
        let mut columns = vec![placeholder; schema.fields().len()];
        for &read in &self.reads {
            columns[read] = bucket_column(batches.iter().map(Arc::as_ref), bucket, read)?;
        }
        let order = self.sort(&batch_with_placeholders(&schema, columns.clone(), count)?)?;
        for &read in &self.reads {
            columns[read] = take_rows(&columns[read], &order)?;
        }
        for layer in &self.layers {
            match layer {
                StackLayer::Window(calls) => {
                    let rows = batch_with_placeholders(&calls.input, columns.clone(), count)?;
                    columns.extend(calls.evaluate(&rows)?);
                }
                StackLayer::Projection(schema, exprs) => {
                    let rows = batch_with_placeholders(schema, columns, count)?;
                    columns = evaluate_expressions_to_arrays(exprs, &rows)?;
                }
            }
        }
        let ranks = inverse(&order);
        let columns = columns.iter().zip(&self.origins);
        let computed = columns.filter(|(_, origin)| origin.is_none());
        computed
            .map(|(column, _)| Ok(take_rows(column, &ranks)?))
            .collect()
    }

    /// The order of the sort, except that partitions may come in any order.
    fn sort(&self, rows: &RecordBatch) -> Result<UInt32Array> {
        let mut keys = Vec::new();
        for key in &self.order {
            let values = key.expr.evaluate(rows)?.into_array(rows.num_rows())?;
            keys.push((values, key.options));
        }
        // A partition's number takes far fewer bits than its keys do, which leaves them to the order.
        let is_shared = |key: &&_| self.keys.contains(key);
        let shared = self
            .order
            .iter()
            .map(|key| &key.expr)
            .take_while(is_shared)
            .count();
        let shared_keys = Vec::from_iter(keys[..shared].iter().map(|(key, _)| Arc::clone(key)));
        let types = shared_keys.iter().map(|key| key.data_type().clone());
        if let Some(mut table) = KeyTable::new(types) {
            let mut ids = Vec::new();
            table.number(&shared_keys, rows.num_rows(), &mut ids);
            let ids = UInt32Array::from_iter_values(ids.iter().map(|&id| id as u32));
            keys.splice(
                ..shared,
                [(Arc::new(ids) as ArrayRef, SortOptions::default())],
            );
        }
        Ok(sorted_rows(&keys)?)
    }

    /// The columns of the result for one batch, whose rows start at `first_rows` in the buckets.
    fn restore(
        &self,
        batch: &LoadedBatch,
        results: &[Vec<ArrayRef>],
        first_rows: &[usize; BUCKETS],
    ) -> Result<Vec<ArrayRef>> {
        let ranks = inverse(&batch.order);
        let mut computed = 0;
        let mut columns = Vec::new();
        for origin in &self.origins {
            let clustered = if let Some(column) = *origin {
                batch.clustered.column(column)?
            } else {
                let mut slices = Vec::new();
                for (bucket, &first) in first_rows.iter().enumerate() {
                    let rows = batch.clustered.range(bucket).len();
                    slices.extend((rows > 0).then(|| results[bucket][computed].slice(first, rows)));
                }
                computed += 1;
                concat_arrays(&slices)?
            };
            columns.push(take_rows(&clustered, &ranks)?);
        }
        Ok(columns)
    }
}

/// `top`, with `new` in place of `old`, which lies below its only inputs.
fn replace_input(
    top: ExecutionPlanRef,
    old: &ExecutionPlanRef,
    new: ExecutionPlanRef,
) -> Result<ExecutionPlanRef> {
    if Arc::ptr_eq(&top, old) {
        return Ok(new);
    }
    let input = replace_input(Arc::clone(top.children()[0]), old, new)?;
    replace_children_if_necessary(top, vec![input])
}

/// What has been read of one partition of the input.
struct LoadedRows {
    batches: Vec<LoadedBatch>,
    memory: MemoryReservation,
    /// The rows not yet read, if memory ran out.
    rest: Option<DataFusionBatches>,
}

struct LoadedBatch {
    clustered: Arc<ClusteredBatch>,
    /// Where each of its rows was when the batch came.
    order: UInt32Array,
}

impl LoadedBatch {
    /// The memory to reserve, with some for the results.
    fn bytes(&self) -> usize {
        self.clustered.bytes() + self.order.len() * size_of::<i128>()
    }

    /// The batch as it came.
    fn unpack(self) -> Result<RecordBatch> {
        let schema = Arc::clone(&self.clustered.schema);
        let columns = (0..schema.fields().len()).map(|column| self.clustered.column(column));
        let rows = batch_of(
            Arc::clone(&schema),
            columns.collect::<Result<_>>()?,
            self.order.len(),
        )?;
        Ok(take_batch(&rows, &inverse(&self.order))?)
    }
}

impl LoadedRows {
    /// The partition as it came.
    fn unload(self) -> DataFusionBatches {
        stream::iter(self.batches)
            .map(LoadedBatch::unpack)
            .chain(stream::iter(self.rest).flatten())
            .boxed()
    }
}

async fn load(
    mut input: SendableRecordBatchStream,
    keys: Vec<PhysicalExprRef>,
    memory: MemoryReservation,
) -> Result<LoadedRows> {
    let mut batches = Vec::new();
    let mut rest = None;
    while let Some(rows) = input.try_next().await? {
        if rows.num_rows() == 0 {
            continue;
        }
        let (clustered, order) = ClusteredBatch::new(&rows, &keys, 0)?;
        let clustered = Arc::new(clustered);
        let batch = LoadedBatch { clustered, order };
        let has_room = memory.try_grow(batch.bytes()).is_ok();
        batches.push(batch);
        if !has_room {
            rest = Some(input.boxed());
            break;
        }
    }
    Ok(LoadedRows {
        batches,
        memory,
        rest,
    })
}

/// Whether all rows have been read, and each bucket can be one batch.
fn can_be_computed(loaded: &[LoadedRows]) -> bool {
    let bucket_bytes = |bucket| -> usize {
        let batches = loaded.iter().flat_map(|rows| &rows.batches);
        batches
            .map(|batch| batch.clustered.bucket_bytes(bucket))
            .sum()
    };
    loaded.iter().all(|rows| rows.rest.is_none())
        && (0..BUCKETS).all(|bucket| bucket_bytes(bucket) <= MAX_BATCH_BYTES)
}
