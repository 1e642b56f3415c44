//! Runs the partial or the final step of an aggregate.

use std::sync::Arc;

use arrow::array::{ArrayRef, AsArray, BooleanArray, RecordBatch};
use arrow::datatypes::{DataType, SchemaRef};
use datafusion::common::Result;
use datafusion::execution::{SendableRecordBatchStream, TaskContext};
use datafusion::physical_expr::PhysicalExprRef;
use datafusion::physical_expr::expressions::Column;
use datafusion::physical_expr::utils::collect_columns;
use datafusion::physical_expr_common::utils::evaluate_expressions_to_arrays;
use datafusion::physical_plan::aggregates::{AggregateExec, AggregateMode, aggregate_expressions};
use datafusion::physical_plan::{ExecutionPlan, InputOrderMode, replace_children_if_necessary};
use flumen_kernels::{KeyTable, SharedGroupKeys};
use futures::{StreamExt, TryFutureExt, TryStreamExt, stream};

use super::accumulators::{accumulator, is_distinct_count};
use super::keyed_scan::KeyedScan;
use super::merge::StateMerge;
use super::table::{GroupTable, Grouping};
use crate::cardinality::has_too_few_repeats;
use crate::error::to_datafusion;
use crate::fast_exprs::with_fast_exprs;
use crate::fast_path::batches::{batch_of, in_batches};
use crate::fast_path::metrics::FastPathMetrics;
use crate::plan::{DataFusionBatches, ExecutionPlanRef, replay, yield_after_each};

/// A partial step emits its states once they are this large, and so far out of the cache.
const MAX_PARTIAL_BYTES: usize = 64 << 20;

/// The fast path for the partial or the final step of an aggregate.
#[derive(Clone, Debug)]
pub(in crate::fast_path) struct HashAggregate {
    reference: Arc<AggregateExec>,
}

impl HashAggregate {
    /// Returns `None` unless `plan` is an aggregate that this fast path can execute.
    pub(in crate::fast_path) fn recognise(plan: &ExecutionPlanRef) -> Option<Self> {
        let reference = plan.downcast_ref::<AggregateExec>()?;
        let is_one_of_two_steps = matches!(
            reference.mode(),
            AggregateMode::Partial | AggregateMode::Final | AggregateMode::FinalPartitioned
        );
        let schema = reference.schema();
        let keys = &schema.fields()[..reference.group_expr().expr().len()];
        // With no keys, only a distinct count has any use for a table. That includes one of lists
        // or structs, for each of which the reference would charge the memory of a whole batch.
        let mut calls = reference.aggr_expr().iter();
        let needs_table = !keys.is_empty() || calls.any(|call| is_distinct_count(call));
        let is_supported = is_one_of_two_steps
            && needs_table
            && *reference.input_order_mode() == InputOrderMode::Linear
            && !reference.group_expr().has_grouping_set()
            && KeyTable::new(keys.iter().map(|key| key.data_type().clone())).is_some();
        is_supported.then(|| Self {
            reference: Arc::new(reference.clone()),
        })
    }

    pub(in crate::fast_path) fn execute(
        &self,
        partition: usize,
        context: Arc<TaskContext>,
        metrics: FastPathMetrics,
    ) -> Result<DataFusionBatches> {
        let input = self.reference.input();
        if *self.reference.mode() != AggregateMode::Partial {
            let grouping = self.grouping(input.schema(), &context, metrics)?;
            let states = input.execute(partition, Arc::clone(&context))?;
            let results = self.clone().run_final(grouping, states, context);
            return Ok(results.try_flatten_stream().boxed());
        }
        let grouping = self.grouping(self.reference.schema(), &context, metrics.clone())?;
        let fast = |exprs: &Vec<_>| exprs.iter().map(with_fast_exprs).collect::<Result<_>>();
        let calls = self.reference.aggr_expr();
        let arguments = aggregate_expressions(calls, &AggregateMode::Partial, 0)?;
        let mut partial = PartialStep {
            reference: Arc::clone(&self.reference),
            keys: fast(&self.reference.group_expr().input_exprs())?,
            arguments: arguments.iter().map(fast).collect::<Result<_>>()?,
            table: GroupTable::new(grouping)?,
            lookups: Vec::new(),
            rows: 0,
            has_given_up: false,
            metrics,
        };
        let batch_size = context.session_config().batch_size();
        let rows = partial.start_input(partition, context)?;
        Ok(partial.run(rows, batch_size))
    }

    fn grouping(
        &self,
        states: SchemaRef,
        context: &TaskContext,
        metrics: FastPathMetrics,
    ) -> Result<Arc<Grouping>> {
        let calls = self.reference.aggr_expr().to_vec();
        let state_widths = calls.iter().map(|call| Ok(call.state_fields()?.len()));
        let runtime = context.runtime_env();
        Ok(Arc::new(Grouping {
            states,
            keys: self.reference.group_expr().expr().len(),
            state_widths: state_widths.collect::<Result<_>>()?,
            runtime: Arc::clone(&runtime),
            metrics: metrics.clone(),
            new_accumulators: Box::new(move || {
                let calls = calls.iter();
                calls
                    .map(|call| accumulator(call, &runtime, &metrics))
                    .collect()
            }),
        }))
    }

    /// Merges states into results.
    async fn run_final(
        self,
        grouping: Arc<Grouping>,
        mut input: SendableRecordBatchStream,
        context: Arc<TaskContext>,
    ) -> Result<DataFusionBatches> {
        let mut merge = StateMerge::new(Arc::clone(&grouping))?;
        let mut rows = 0;
        while let Some(states) = input.try_next().await? {
            let _timer = grouping.metrics.busy.timer();
            rows += states.num_rows();
            merge.push(&states)?;
        }
        // With no keys there is a row even for no input, and the reference knows its values.
        if rows == 0 {
            let nothing = replay(input.schema(), stream::empty().boxed());
            let reference = replace_children_if_necessary(self.reference, vec![nothing])?;
            return Ok(reference.execute(0, context)?.boxed());
        }
        let batch_size = context.session_config().batch_size();
        let results = merge.finish().map(move |table| {
            let results = RecordBatch::try_new(self.reference.schema(), table?.into_results()?)?;
            Result::<_>::Ok(in_batches(results, batch_size))
        });
        Ok(yield_after_each(stream::iter(results))
            .try_flatten()
            .boxed())
    }
}

/// One partition of a partial step, which turns rows into states. It never spills: whenever it is
/// full, it emits the states that it has and starts afresh.
struct PartialStep {
    reference: Arc<AggregateExec>,
    keys: Vec<PhysicalExprRef>,
    /// For each call, its arguments and then the keys of its order.
    arguments: Vec<Vec<PhysicalExprRef>>,
    table: GroupTable,
    /// The keys that the scan looks up, by their index, each with the table that it uses.
    lookups: Vec<(usize, SharedGroupKeys)>,
    /// The number of rows that have gone into the present states.
    rows: usize,
    has_given_up: bool,
    metrics: FastPathMetrics,
}

impl PartialStep {
    fn start_input(
        &mut self,
        partition: usize,
        context: Arc<TaskContext>,
    ) -> Result<DataFusionBatches> {
        let input = self.reference.input();
        let Some(mut scan) = KeyedScan::recognise(input) else {
            return Ok(input.execute(partition, context)?.boxed());
        };
        let filters = self.reference.filter_expr().iter().flatten();
        let exprs = self
            .arguments
            .iter()
            .flatten()
            .chain(filters)
            .chain(&self.keys);
        let columns = exprs.flat_map(collect_columns);
        let columns: Vec<usize> = columns.map(|column| column.index()).collect();
        for (index, key) in self.keys.iter().enumerate() {
            if let Some(texts) = self.table.keys.texts(index)
                && let Some(column) = key.downcast_ref::<Column>()
                && scan.look_up(column.index(), &columns, texts)
            {
                self.lookups.push((index, texts.clone()));
            }
        }
        let rows = scan.execute(partition, context).map_err(to_datafusion)?;
        Ok(rows.boxed())
    }

    fn run(self, input: DataFusionBatches, batch_size: usize) -> DataFusionBatches {
        let states = stream::try_unfold((self, input.fuse()), |(mut step, mut input)| async move {
            while let Some(rows) = input.try_next().await? {
                if let Some(states) = step.add_rows(&rows)? {
                    return Ok(Some((states, (step, input))));
                }
            }
            if step.rows == 0 {
                return Result::<_>::Ok(None);
            }
            Ok(Some((step.take_states()?, (step, input))))
        });
        states
            .map_ok(move |states| in_batches(states, batch_size))
            .try_flatten()
            .boxed()
    }

    /// Adds rows to their groups. Returns states if it is time to emit some.
    fn add_rows(&mut self, rows: &RecordBatch) -> Result<Option<RecordBatch>> {
        if rows.num_rows() == 0 {
            return Ok(None);
        }
        let busy = self.metrics.busy.clone();
        let _timer = busy.timer();
        let keys = evaluate_expressions_to_arrays(&self.keys, rows)?;
        if self.has_given_up {
            self.metrics.ungrouped_rows.add(rows.num_rows());
            return self.state_for_each_row(keys, rows).map(Some);
        }
        for (index, _) in &self.lookups {
            if *keys[*index].data_type() != DataType::Utf8 {
                self.metrics.keys_from_scan.add(rows.num_rows());
            }
        }
        let table = &mut self.table;
        table
            .keys
            .number(&keys, rows.num_rows(), &mut table.row_groups);
        let groups = table.keys.count();
        for index in 0..self.arguments.len() {
            let (arguments, filter) = self.call_input(index, rows)?;
            let table = &mut self.table;
            let accumulator = &mut table.accumulators[index];
            accumulator.update_batch(&arguments, &table.row_groups, filter.as_ref(), groups)?;
        }

        self.rows += rows.num_rows();
        let is_full = self.table.is_full(MAX_PARTIAL_BYTES);
        if has_too_few_repeats(self.rows, groups, is_full) {
            self.has_given_up = true;
            for (_, texts) in &self.lookups {
                texts.lock().is_given_up = true;
            }
        }
        (is_full || self.has_given_up)
            .then(|| self.take_states())
            .transpose()
    }

    fn take_states(&mut self) -> Result<RecordBatch> {
        self.rows = 0;
        self.table.take_states()
    }

    /// Makes each row a state of its own, with no grouping.
    fn state_for_each_row(&self, keys: Vec<ArrayRef>, rows: &RecordBatch) -> Result<RecordBatch> {
        let mut columns = keys;
        for (index, accumulator) in self.table.accumulators.iter().enumerate() {
            let (arguments, filter) = self.call_input(index, rows)?;
            columns.extend(accumulator.convert_to_state(&arguments, filter.as_ref())?);
        }
        batch_of(self.reference.schema(), columns, rows.num_rows())
    }

    /// The arguments of a call, and the value of its `FILTER` clause.
    fn call_input(
        &self,
        call: usize,
        rows: &RecordBatch,
    ) -> Result<(Vec<ArrayRef>, Option<BooleanArray>)> {
        let filter = evaluate_expressions_to_arrays(&self.reference.filter_expr()[call], rows)?;
        Ok((
            evaluate_expressions_to_arrays(&self.arguments[call], rows)?,
            filter.first().map(|filter| filter.as_boolean().clone()),
        ))
    }
}
