//! A hash aggregate by one text column, with DataFusion's accumulators and our own table of keys.

use std::sync::Arc;

use arrow::array::{ArrayRef, AsArray, BooleanArray, RecordBatch};
use arrow::datatypes::{DataType, SchemaRef};
use datafusion::common::Result;
use datafusion::execution::memory_pool::{MemoryConsumer, MemoryReservation};
use datafusion::execution::{SendableRecordBatchStream, TaskContext};
use datafusion::logical_expr::{EmitTo, GroupsAccumulator};
use datafusion::physical_expr::PhysicalExprRef;
use datafusion::physical_expr::expressions::Column;
use datafusion::physical_expr::utils::collect_columns;
use datafusion::physical_expr_common::utils::evaluate_expressions_to_arrays;
use datafusion::physical_plan::aggregates::{AggregateExec, AggregateMode};
use datafusion::physical_plan::{ExecutionPlan, InputOrderMode, replace_children_if_necessary};
use flumen_schemes::SharedGroupKeys;
use futures::stream::BoxStream;
use futures::{StreamExt, TryFutureExt, TryStreamExt, stream};

use super::batches::{DataFusionBatches, in_batches};
use super::fallback::fallback_input;
use super::keyed_scan::{GroupKeys, KeyedBatch, KeyedScan};
use super::metrics::FastPathMetrics;
use super::min_max::accumulator;
use crate::error::to_datafusion;
use crate::plan::ExecutionPlanRef;

/// A partial step stops grouping if, after this many rows, it has more than [`MAX_KEYS_PER_ROW`]
/// keys for each row. Grouping then costs more than it saves the final step.
const TRIAL_ROWS: usize = 100_000;
const MAX_KEYS_PER_ROW: f64 = 0.8;
/// The most bytes of keys in one table; well under what an array of text can hold.
const MAX_KEY_BYTES: usize = 1 << 30;

type KeyedBatches = BoxStream<'static, Result<KeyedBatch>>;

/// The fast path for the partial or the final step of an aggregate.
#[derive(Debug)]
pub(super) struct TextGroupBy {
    reference: Arc<AggregateExec>,
}

impl TextGroupBy {
    /// Returns `None` unless `plan` is an aggregate that this fast path can execute.
    pub(super) fn recognise(plan: &ExecutionPlanRef) -> Option<Self> {
        let reference = plan.downcast_ref::<AggregateExec>()?;
        let is_one_of_two_steps = matches!(
            reference.mode(),
            AggregateMode::Partial | AggregateMode::Final | AggregateMode::FinalPartitioned
        );
        let is_supported = is_one_of_two_steps
            && *reference.input_order_mode() == InputOrderMode::Linear
            && reference.group_expr().num_group_exprs() == 1
            && *reference.schema().field(0).data_type() == DataType::Utf8
            && reference
                .aggr_expr()
                .iter()
                .all(|call| call.groups_accumulator_supported() && call.order_bys().is_empty());
        is_supported.then(|| Self {
            reference: Arc::new(reference.clone()),
        })
    }

    pub(super) fn execute(
        &self,
        partition: usize,
        context: Arc<TaskContext>,
        metrics: FastPathMetrics,
    ) -> Result<DataFusionBatches> {
        let table = GroupTable::new(Arc::clone(&self.reference), &context, metrics)?;
        if *self.reference.mode() == AggregateMode::Partial {
            let batch_size = context.session_config().batch_size();
            let input = self.keyed_input(partition, context, &table)?;
            return Ok(table.run_partial(input, batch_size));
        }
        let input = self.reference.input();
        let states = input.execute(partition, Arc::clone(&context))?;
        let results = table.run_final(states, context);
        Ok(results.try_flatten_stream().boxed())
    }

    fn key_expr(&self) -> &PhysicalExprRef {
        let (expr, _name) = &self.reference.group_expr().expr()[0];
        expr
    }

    /// Starts the input of a partial step.
    fn keyed_input(
        &self,
        partition: usize,
        context: Arc<TaskContext>,
        table: &GroupTable,
    ) -> Result<KeyedBatches> {
        if let Some(scan) = self.keyed_scan() {
            let batches = scan.execute(partition, context, table.keys.clone());
            let batches = batches.map_err(to_datafusion)?;
            return Ok(batches.map_err(to_datafusion).boxed());
        }
        let key = Arc::clone(self.key_expr());
        let busy = table.metrics.busy.clone();
        let batches = self.reference.input().execute(partition, context)?;
        let keyed = batches.map(move |rows| {
            let rows = rows?;
            let _timer = busy.timer();
            let keys = GroupKeys::Texts(evaluate(&key, &rows)?);
            Ok(KeyedBatch { keys, rows })
        });
        Ok(keyed.boxed())
    }

    /// The input as a scan that looks the keys up, if it can be one.
    fn keyed_scan(&self) -> Option<KeyedScan<'_>> {
        let key = self.key_expr().downcast_ref::<Column>()?.index();
        let calls = self.reference.aggr_expr().iter();
        let arguments = calls.flat_map(|call| call.expressions());
        let filters = self.reference.filter_expr().iter().flatten().cloned();
        let other_columns: Vec<usize> = arguments
            .chain(filters)
            .flat_map(|expr| collect_columns(&expr))
            .map(|column| column.index())
            .collect();
        KeyedScan::recognise(self.reference.input(), key, &other_columns)
    }
}

/// The groups of one partition.
struct GroupTable {
    reference: Arc<AggregateExec>,
    /// Gives each key a number, which is its group's index in the accumulators.
    keys: SharedGroupKeys,
    /// The group of each row of the present batch; a field only so that its buffer is reused.
    row_groups: Vec<usize>,
    accumulators: Vec<Box<dyn GroupsAccumulator>>,
    memory: MemoryReservation,
    /// The number of rows that have gone into the present states.
    rows: usize,
    metrics: FastPathMetrics,
}

impl GroupTable {
    fn new(
        reference: Arc<AggregateExec>,
        context: &TaskContext,
        metrics: FastPathMetrics,
    ) -> Result<Self> {
        let calls = reference.aggr_expr().iter();
        let accumulators = calls.map(|call| accumulator(call)).collect::<Result<_>>()?;
        let memory = MemoryConsumer::new("a group")
            .with_can_spill(true)
            .register(context.memory_pool());
        Ok(Self {
            reference,
            keys: SharedGroupKeys::default(),
            row_groups: Vec::new(),
            accumulators,
            memory,
            rows: 0,
            metrics,
        })
    }

    /// Turns rows into states. A partial step never spills: whenever memory runs out, it emits the
    /// states that it has and starts afresh.
    fn run_partial(self, input: KeyedBatches, batch_size: usize) -> DataFusionBatches {
        let start = (self, input.fuse());
        let states = stream::try_unfold(start, |(mut table, mut input)| async move {
            while let Some(batch) = input.try_next().await? {
                if let Some(states) = table.add_rows(batch)? {
                    return Ok(Some((states, (table, input))));
                }
            }
            if table.group_count() == 0 {
                return Result::<_>::Ok(None);
            }
            let states = table.take_states(table.reference.schema())?;
            Ok(Some((states, (table, input))))
        });
        states
            .map_ok(move |states| in_batches(states, batch_size))
            .try_flatten()
            .boxed()
    }

    /// Merges states into results. If memory runs out, the states so far and those still to come
    /// all go to the reference, which spills.
    async fn run_final(
        mut self,
        mut input: SendableRecordBatchStream,
        context: Arc<TaskContext>,
    ) -> Result<DataFusionBatches> {
        let batch_size = context.session_config().batch_size();
        while let Some(states) = input.try_next().await? {
            self.add_states(&states)?;
            if self.is_full() {
                self.metrics.fallbacks.add(1);
                let merged = in_batches(self.take_states(input.schema())?, batch_size);
                let all_states = fallback_input(states.schema(), merged.chain(input).boxed())?;
                let reference = Arc::clone(&self.reference) as ExecutionPlanRef;
                let fallback = replace_children_if_necessary(reference, vec![all_states])?;
                return Ok(fallback.execute(0, context)?.boxed());
            }
        }
        let _timer = self.metrics.busy.timer();
        let mut columns: Vec<ArrayRef> = vec![Arc::new(self.keys.lock().take())];
        for accumulator in &mut self.accumulators {
            columns.push(accumulator.evaluate(EmitTo::All)?);
        }
        let results = RecordBatch::try_new(self.reference.schema(), columns)?;
        Ok(in_batches(results, batch_size))
    }

    /// Adds rows to their groups. Returns states if it is time to emit some.
    fn add_rows(&mut self, batch: KeyedBatch) -> Result<Option<RecordBatch>> {
        let KeyedBatch { keys, rows } = batch;
        let timer = self.metrics.busy.timer();
        let has_given_up = self.keys.lock().is_given_up;
        match keys {
            GroupKeys::Numbers(numbers) => {
                self.metrics.keys_from_scan.add(numbers.len());
                let numbers = numbers.values().iter().map(|&number| number as usize);
                self.row_groups.clear();
                self.row_groups.extend(numbers);
            }
            GroupKeys::Texts(texts) if has_given_up => {
                self.metrics.ungrouped_rows.add(texts.len());
                return self.state_for_each_row(texts, &rows).map(Some);
            }
            GroupKeys::Texts(texts) => {
                let table = &mut self.keys.lock().texts;
                table.number(texts.as_string(), &mut self.row_groups);
            }
        }
        let groups = self.group_count();
        for (index, accumulator) in self.accumulators.iter_mut().enumerate() {
            let call = CallInput::evaluate(&self.reference, index, &rows)?;
            accumulator.update_batch(&call.arguments, &self.row_groups, call.filter(), groups)?;
        }
        timer.done();

        self.rows += rows.num_rows();
        let gives_up =
            self.rows >= TRIAL_ROWS && groups as f64 > MAX_KEYS_PER_ROW * self.rows as f64;
        self.keys.lock().is_given_up = gives_up;
        if gives_up || self.is_full() {
            self.take_states(self.reference.schema()).map(Some)
        } else {
            Ok(None)
        }
    }

    /// Makes each row a state of its own, with no grouping.
    fn state_for_each_row(&self, keys: ArrayRef, rows: &RecordBatch) -> Result<RecordBatch> {
        let mut columns = vec![keys];
        for (index, accumulator) in self.accumulators.iter().enumerate() {
            let call = CallInput::evaluate(&self.reference, index, rows)?;
            columns.extend(accumulator.convert_to_state(&call.arguments, call.filter())?);
        }
        Ok(RecordBatch::try_new(self.reference.schema(), columns)?)
    }

    /// `states` has the key, and then the columns of each accumulator in turn.
    fn add_states(&mut self, states: &RecordBatch) -> Result<()> {
        let _timer = self.metrics.busy.timer();
        let keys = states.column(0).as_string();
        self.keys.lock().texts.number(keys, &mut self.row_groups);
        let groups = self.group_count();
        let mut columns = &states.columns()[1..];
        let calls = self.reference.aggr_expr().iter();
        for (call, accumulator) in calls.zip(&mut self.accumulators) {
            let (own, rest) = columns.split_at(call.state_fields()?.len());
            accumulator.merge_batch(own, &self.row_groups, groups)?;
            columns = rest;
        }
        Ok(())
    }

    fn group_count(&self) -> usize {
        self.keys.lock().texts.count()
    }

    /// Reserves the memory that the table now holds, and says whether it may not grow further.
    fn is_full(&self) -> bool {
        let keys = &self.keys.lock().texts;
        let accumulators = self.accumulators.iter();
        let state_bytes: usize = accumulators.map(|accumulator| accumulator.size()).sum();
        let is_refused = self.memory.try_resize(keys.bytes() + state_bytes).is_err();
        is_refused || keys.text_bytes() > MAX_KEY_BYTES
    }

    /// Empties the table, and returns a row for each group: its key and its states.
    fn take_states(&mut self, schema: SchemaRef) -> Result<RecordBatch> {
        let mut columns: Vec<ArrayRef> = vec![Arc::new(self.keys.lock().take())];
        for accumulator in &mut self.accumulators {
            columns.extend(accumulator.state(EmitTo::All)?);
        }
        self.rows = 0;
        self.memory.free();
        Ok(RecordBatch::try_new(schema, columns)?)
    }
}

/// What one aggregate call reads of a batch.
struct CallInput {
    arguments: Vec<ArrayRef>,
    /// The value of the call's `FILTER` clause.
    filter: Option<ArrayRef>,
}

impl CallInput {
    fn evaluate(aggregate: &AggregateExec, call: usize, rows: &RecordBatch) -> Result<Self> {
        let arguments = aggregate.aggr_expr()[call].expressions();
        let filter = aggregate.filter_expr()[call].as_ref();
        Ok(Self {
            arguments: evaluate_expressions_to_arrays(&arguments, rows)?,
            filter: filter.map(|filter| evaluate(filter, rows)).transpose()?,
        })
    }

    fn filter(&self) -> Option<&BooleanArray> {
        self.filter.as_ref().map(AsArray::as_boolean)
    }
}

fn evaluate(expr: &PhysicalExprRef, rows: &RecordBatch) -> Result<ArrayRef> {
    expr.evaluate(rows)?.into_array(rows.num_rows())
}
