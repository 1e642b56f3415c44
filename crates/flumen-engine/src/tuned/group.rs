//! A group by one text field, with DataFusion's accumulators and our own table of keys.

use std::sync::Arc;

use arrow::array::{ArrayRef, AsArray, RecordBatch};
use arrow::datatypes::{DataType, SchemaRef, UInt64Type};
use datafusion::common::Result;
use datafusion::execution::memory_pool::{MemoryConsumer, MemoryReservation};
use datafusion::execution::{SendableRecordBatchStream, TaskContext};
use datafusion::logical_expr::{EmitTo, GroupsAccumulator};
use datafusion::physical_expr::utils::collect_columns;
use datafusion::physical_expr_common::utils::evaluate_expressions_to_arrays;
use datafusion::physical_plan::aggregates::{AggregateExec, AggregateMode};
use datafusion::physical_plan::metrics::Time;
use datafusion::physical_plan::projection::ProjectionExec;
use datafusion::physical_plan::{
    ExecutionPlan, InputOrderMode, PhysicalExpr, replace_children_if_necessary,
};
use flumen_schemes::Numbering;
use futures::{StreamExt, TryFutureExt, TryStreamExt, stream};

use super::Batches;
use super::extremes::accumulator;
use super::handover::{as_plan, in_batches};
use crate::exec::{Plan, TakesNumbers, column_indices, with_extension};

/// Once so many rows have come, and nearly each has had a key of its own, a partial step gains nothing.
const PROBED_ROWS: usize = 100_000;
const HOPELESS_SHARE: f64 = 0.8;
/// Well under what an array of text can hold.
const MAX_TEXT_BYTES: usize = 1 << 30;

#[derive(Debug)]
pub(super) struct TextGroups(Arc<AggregateExec>);

impl TextGroups {
    pub(super) fn of(plan: &Plan) -> Option<Self> {
        let twin = plan.downcast_ref::<AggregateExec>()?;
        let fits = matches!(
            twin.mode(),
            AggregateMode::Partial | AggregateMode::Final | AggregateMode::FinalPartitioned
        ) && *twin.input_order_mode() == InputOrderMode::Linear
            && twin.group_expr().num_group_exprs() == 1
            && *twin.schema().field(0).data_type() == DataType::Utf8
            && twin
                .aggr_expr()
                .iter()
                .all(|call| call.groups_accumulator_supported() && call.order_bys().is_empty());
        fits.then(|| Self(Arc::new(twin.clone())))
    }

    pub(super) fn run(
        &self,
        partition: usize,
        context: Arc<TaskContext>,
        busy: Time,
    ) -> Result<Batches> {
        let groups = Groups {
            twin: Arc::clone(&self.0),
            keys: Numbering::default(),
            numbers: Vec::new(),
            accumulators: self
                .0
                .aggr_expr()
                .iter()
                .map(|call| accumulator(call))
                .collect::<Result<_>>()?,
            memory: MemoryConsumer::new("a group")
                .with_can_spill(true)
                .register(context.memory_pool()),
            rows: 0,
            busy,
        };
        Ok(match self.0.mode() {
            AggregateMode::Partial => {
                let rows = self.rows(partition, &context, &groups.keys)?;
                groups.partial(rows, context.session_config().batch_size())
            }
            _ => {
                let states = self.0.input().execute(partition, Arc::clone(&context))?;
                groups.finish(states, context).try_flatten_stream().boxed()
            }
        })
    }

    /// The input of a partial step. A key that comes straight from a scan may come as its number in `keys`.
    fn rows(
        &self,
        partition: usize,
        context: &Arc<TaskContext>,
        keys: &Numbering,
    ) -> Result<Batches> {
        let Some((scan, columns, numbers)) = self.numbering_scan(keys) else {
            return Ok(self
                .0
                .input()
                .execute(partition, Arc::clone(context))?
                .boxed());
        };
        let rows = scan.execute(partition, with_extension(context, Arc::new(numbers)))?;
        Ok(rows.map(move |rows| Ok(rows?.project(&columns)?)).boxed())
    }

    /// The scan below it and the columns that it takes of that, if nothing else reads the key.
    fn numbering_scan(&self, keys: &Numbering) -> Option<(&Plan, Vec<usize>, TakesNumbers)> {
        let input = self.0.input();
        let (scan, columns) = match input.downcast_ref::<ProjectionExec>() {
            Some(picks) => (
                picks.input(),
                column_indices(&Vec::from_iter(
                    picks.expr().iter().map(|pick| pick.expr.clone()),
                ))?,
            ),
            None => (input, Vec::from_iter(0..input.schema().fields().len())),
        };
        let key = columns[column_indices(&self.0.group_expr().input_exprs())?[0]];
        let arguments = self
            .0
            .aggr_expr()
            .iter()
            .flat_map(|call| call.expressions());
        let mut others = arguments
            .chain(self.0.filter_expr().iter().flatten().cloned())
            .flat_map(|expr| collect_columns(&expr));
        let numbers = TakesNumbers::of(scan, key, keys)
            .filter(|_| others.all(|other| columns[other.index()] != key))?;
        Some((scan, columns, numbers))
    }
}

struct Groups {
    twin: Arc<AggregateExec>,
    keys: Numbering,
    numbers: Vec<usize>,
    accumulators: Vec<Box<dyn GroupsAccumulator>>,
    memory: MemoryReservation,
    /// The rows behind the present states.
    rows: usize,
    busy: Time,
}

impl Groups {
    /// Lets its states go whenever memory runs out.
    fn partial(self, input: Batches, batch_size: usize) -> Batches {
        let states = stream::try_unfold(
            (self, input.fuse()),
            move |(mut groups, mut input)| async move {
                while let Some(rows) = input.try_next().await? {
                    if let Some(states) = groups.add_rows(&rows)? {
                        return Ok(Some((in_batches(states, batch_size), (groups, input))));
                    }
                }
                let rest = (groups.count() > 0)
                    .then(|| groups.release(groups.twin.schema()))
                    .transpose()?;
                Result::<_>::Ok(
                    rest.map(|states| (in_batches(states, batch_size), (groups, input))),
                )
            },
        );
        states.try_flatten().boxed()
    }

    /// If memory runs out, hands its states and those still to come to the twin, which spills.
    async fn finish(
        mut self,
        mut input: SendableRecordBatchStream,
        context: Arc<TaskContext>,
    ) -> Result<Batches> {
        let batch_size = context.session_config().batch_size();
        while let Some(states) = input.try_next().await? {
            self.add_states(&states)?;
            if self.is_full() {
                let all = in_batches(self.release(input.schema())?, batch_size)
                    .chain(input)
                    .boxed();
                let twin = replace_children_if_necessary(
                    Arc::clone(&self.twin) as Plan,
                    vec![as_plan(states.schema(), all)?],
                )?;
                return Ok(twin.execute(0, context)?.boxed());
            }
        }
        let _timer = self.busy.timer();
        let keys = Arc::new(self.keys.lock().take()) as ArrayRef;
        let values = self
            .accumulators
            .iter_mut()
            .map(|accumulator| accumulator.evaluate(EmitTo::All));
        let columns = [Ok(keys)]
            .into_iter()
            .chain(values)
            .collect::<Result<_>>()?;
        Ok(in_batches(
            RecordBatch::try_new(self.twin.schema(), columns)?,
            batch_size,
        ))
    }

    /// Returns states if it is time to let them go.
    fn add_rows(&mut self, rows: &RecordBatch) -> Result<Option<RecordBatch>> {
        let timer = self.busy.timer();
        let column =
            |expr: &Arc<dyn PhysicalExpr>| expr.evaluate(rows)?.into_array(rows.num_rows());
        let (key, mut states) = (column(&self.twin.group_expr().expr()[0].0)?, Vec::new());
        // Once the keys are given up, each row becomes a state of its own.
        let is_passing = self.keys.lock().is_given_up;
        match key.as_primitive_opt::<UInt64Type>() {
            Some(numbers) => {
                self.numbers.clear();
                self.numbers
                    .extend(numbers.values().iter().map(|&number| number as usize));
            }
            None if is_passing => states.push(key),
            None => self
                .keys
                .lock()
                .texts
                .number(key.as_string(), &mut self.numbers),
        }
        let count = self.count();
        for ((call, filter), accumulator) in self
            .twin
            .aggr_expr()
            .iter()
            .zip(self.twin.filter_expr())
            .zip(&mut self.accumulators)
        {
            let (values, filter) = (
                evaluate_expressions_to_arrays(&call.expressions(), rows)?,
                filter.as_ref().map(column).transpose()?,
            );
            let filter = filter.as_ref().map(AsArray::as_boolean);
            if is_passing {
                states.extend(accumulator.convert_to_state(&values, filter)?);
            } else {
                accumulator.update_batch(&values, &self.numbers, filter, count)?;
            }
        }
        timer.done();
        if is_passing {
            return Ok(Some(RecordBatch::try_new(self.twin.schema(), states)?));
        }
        self.rows += rows.num_rows();
        let is_hopeless =
            self.rows >= PROBED_ROWS && count as f64 > HOPELESS_SHARE * self.rows as f64;
        self.keys.lock().is_given_up = is_hopeless;
        (is_hopeless || self.is_full())
            .then(|| self.release(self.twin.schema()))
            .transpose()
    }

    /// `states` has the key, and then the columns of each accumulator in turn.
    fn add_states(&mut self, states: &RecordBatch) -> Result<()> {
        let (_timer, mut columns) = (self.busy.timer(), &states.columns()[1..]);
        self.keys
            .lock()
            .texts
            .number(states.column(0).as_string(), &mut self.numbers);
        let count = self.count();
        for (call, accumulator) in self.twin.aggr_expr().iter().zip(&mut self.accumulators) {
            let own;
            (own, columns) = columns.split_at(call.state_fields()?.len());
            accumulator.merge_batch(own, &self.numbers, count)?;
        }
        Ok(())
    }

    fn count(&self) -> usize {
        self.keys.lock().texts.count()
    }

    fn is_full(&self) -> bool {
        let keys = &self.keys.lock().texts;
        let bytes = keys.bytes()
            + self
                .accumulators
                .iter()
                .map(|accumulator| accumulator.size())
                .sum::<usize>();
        self.memory.try_resize(bytes).is_err() || keys.text_bytes() > MAX_TEXT_BYTES
    }

    fn release(&mut self, schema: SchemaRef) -> Result<RecordBatch> {
        let mut states: Vec<ArrayRef> = vec![Arc::new(self.keys.lock().take())];
        for accumulator in &mut self.accumulators {
            states.extend(accumulator.state(EmitTo::All)?);
        }
        self.rows = 0;
        self.memory.free();
        Ok(RecordBatch::try_new(schema, states)?)
    }
}
