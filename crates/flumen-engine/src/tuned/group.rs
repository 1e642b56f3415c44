//! A group by one text field, with DataFusion's accumulators and our own table of keys.

use std::sync::Arc;

use arrow::array::{ArrayRef, AsArray, RecordBatch};
use arrow::compute::cast;
use arrow::datatypes::{DataType, SchemaRef};
use datafusion::common::Result;
use datafusion::execution::memory_pool::{MemoryConsumer, MemoryReservation};
use datafusion::execution::{SendableRecordBatchStream, TaskContext};
use datafusion::logical_expr::{EmitTo, GroupsAccumulator};
use datafusion::physical_expr::utils::collect_columns;
use datafusion::physical_expr_common::utils::evaluate_expressions_to_arrays;
use datafusion::physical_plan::aggregates::{AggregateExec, AggregateMode};
use datafusion::physical_plan::metrics::Time;
use datafusion::physical_plan::projection::ProjectionExec;
use datafusion::physical_plan::{ExecutionPlan, InputOrderMode, PhysicalExpr, replace_children_if_necessary};
use flumen_kernels::{CodedKeys, TextKeys};
use futures::{StreamExt, TryFutureExt, TryStreamExt, stream};

use super::Batches;
use super::extremes::accumulator;
use super::handover::{as_plan, in_batches};
use crate::exec::{Plan, TakesCodes, column_indices, with_extension};

/// Once so many rows have come, and nearly each has had a key of its own, a partial step gains nothing.
const PROBED_ROWS: usize = 100_000;
const HOPELESS_SHARE: f64 = 0.8;
/// Well under what an array of text can hold.
const MOST_TEXT_BYTES: usize = 1 << 30;

#[derive(Debug)]
pub(super) struct TextGroups(Arc<AggregateExec>);

impl TextGroups {
    pub(super) fn of(plan: &Plan) -> Option<Self> {
        let twin = plan.downcast_ref::<AggregateExec>()?;
        let fits =
            matches!(twin.mode(), AggregateMode::Partial | AggregateMode::Final | AggregateMode::FinalPartitioned)
                && *twin.input_order_mode() == InputOrderMode::Linear
                && twin.group_expr().num_group_exprs() == 1
                && *twin.schema().field(0).data_type() == DataType::Utf8
                && twin
                    .aggr_expr()
                    .iter()
                    .all(|call| call.groups_accumulator_supported() && call.order_bys().is_empty());
        fits.then(|| Self(Arc::new(twin.clone())))
    }

    pub(super) fn run(&self, partition: usize, context: Arc<TaskContext>, busy: Time) -> Result<Batches> {
        let groups = Groups {
            twin: Arc::clone(&self.0),
            keys: TextKeys::default(),
            codes: CodedKeys::default(),
            numbers: Vec::new(),
            accumulators: self.0.aggr_expr().iter().map(|call| accumulator(call)).collect::<Result<_>>()?,
            memory: MemoryConsumer::new("a group").with_can_spill(true).register(context.memory_pool()),
            rows: 0,
            passing: false,
            busy,
        };
        Ok(match self.0.mode() {
            AggregateMode::Partial => {
                groups.partial(self.rows(partition, &context)?, context.session_config().batch_size())
            }
            _ => {
                let states = self.0.input().execute(partition, Arc::clone(&context))?;
                groups.finish(states, context).try_flatten_stream().boxed()
            }
        })
    }

    /// The input of a partial step. A key that comes straight from a scan may be a dictionary.
    fn rows(&self, partition: usize, context: &Arc<TaskContext>) -> Result<Batches> {
        let Some((scan, columns, codes)) = self.coded_scan() else {
            return Ok(self.0.input().execute(partition, Arc::clone(context))?.boxed());
        };
        let rows = scan.execute(partition, with_extension(context, Arc::new(codes)))?;
        Ok(rows.map(move |rows| Ok(rows?.project(&columns)?)).boxed())
    }

    /// The scan below it and the columns that it takes of that, if nothing else reads the key.
    fn coded_scan(&self) -> Option<(&Plan, Vec<usize>, TakesCodes)> {
        let input = self.0.input();
        let (scan, columns) = match input.downcast_ref::<ProjectionExec>() {
            Some(picks) => {
                (picks.input(), column_indices(&Vec::from_iter(picks.expr().iter().map(|pick| pick.expr.clone())))?)
            }
            None => (input, Vec::from_iter(0..input.schema().fields().len())),
        };
        let key = columns[column_indices(&self.0.group_expr().input_exprs())?[0]];
        let arguments = self.0.aggr_expr().iter().flat_map(|call| call.expressions());
        let mut others =
            arguments.chain(self.0.filter_expr().iter().flatten().cloned()).flat_map(|expr| collect_columns(&expr));
        let codes = TakesCodes::of(scan, key).filter(|_| others.all(|other| columns[other.index()] != key))?;
        Some((scan, columns, codes))
    }
}

struct Groups {
    twin: Arc<AggregateExec>,
    keys: TextKeys,
    codes: CodedKeys,
    numbers: Vec<usize>,
    accumulators: Vec<Box<dyn GroupsAccumulator>>,
    memory: MemoryReservation,
    /// The rows behind the present states.
    rows: usize,
    /// Whether each row becomes a state of its own.
    passing: bool,
    busy: Time,
}

impl Groups {
    /// Lets its states go whenever memory runs out.
    fn partial(self, input: Batches, batch_size: usize) -> Batches {
        let states = stream::try_unfold((self, input.fuse()), move |(mut groups, mut input)| async move {
            while let Some(rows) = input.try_next().await? {
                if let Some(states) = groups.add_rows(&rows)? {
                    return Ok(Some((in_batches(states, batch_size), (groups, input))));
                }
            }
            let rest = (groups.keys.count() > 0).then(|| groups.release(groups.twin.schema())).transpose()?;
            Result::<_>::Ok(rest.map(|states| (in_batches(states, batch_size), (groups, input))))
        });
        states.try_flatten().boxed()
    }

    /// If memory runs out, hands its states and those still to come to the twin, which spills.
    async fn finish(mut self, mut input: SendableRecordBatchStream, context: Arc<TaskContext>) -> Result<Batches> {
        let batch_size = context.session_config().batch_size();
        while let Some(states) = input.try_next().await? {
            self.add_states(&states)?;
            if self.is_full() {
                let all = in_batches(self.release(input.schema())?, batch_size).chain(input).boxed();
                let twin = replace_children_if_necessary(
                    Arc::clone(&self.twin) as Plan,
                    vec![as_plan(states.schema(), all)?],
                )?;
                return Ok(twin.execute(0, context)?.boxed());
            }
        }
        let _timer = self.busy.timer();
        let values = self.accumulators.iter_mut().map(|accumulator| accumulator.evaluate(EmitTo::All));
        let columns =
            [Ok(Arc::new(self.keys.into_array()) as ArrayRef)].into_iter().chain(values).collect::<Result<_>>()?;
        Ok(in_batches(RecordBatch::try_new(self.twin.schema(), columns)?, batch_size))
    }

    /// Returns states if it is time to let them go.
    fn add_rows(&mut self, rows: &RecordBatch) -> Result<Option<RecordBatch>> {
        let timer = self.busy.timer();
        let column = |expr: &Arc<dyn PhysicalExpr>| expr.evaluate(rows)?.into_array(rows.num_rows());
        let (key, mut states) = (column(&self.twin.group_expr().expr()[0].0)?, Vec::new());
        match key.as_dictionary_opt() {
            _ if self.passing => states.push(cast(&key, &DataType::Utf8)?),
            Some(codes) => self.codes.number(&mut self.keys, codes, &mut self.numbers),
            None => self.keys.number(key.as_string(), &mut self.numbers),
        }
        for ((call, filter), accumulator) in
            self.twin.aggr_expr().iter().zip(self.twin.filter_expr()).zip(&mut self.accumulators)
        {
            let (values, filter) =
                (evaluate_expressions_to_arrays(&call.expressions(), rows)?, filter.as_ref().map(column).transpose()?);
            let filter = filter.as_ref().map(AsArray::as_boolean);
            if self.passing {
                states.extend(accumulator.convert_to_state(&values, filter)?);
            } else {
                accumulator.update_batch(&values, &self.numbers, filter, self.keys.count())?;
            }
        }
        timer.done();
        if self.passing {
            return Ok(Some(RecordBatch::try_new(self.twin.schema(), states)?));
        }
        self.rows += rows.num_rows();
        self.passing = self.rows >= PROBED_ROWS && self.keys.count() as f64 > HOPELESS_SHARE * self.rows as f64;
        (self.passing || self.is_full()).then(|| self.release(self.twin.schema())).transpose()
    }

    /// `states` has the key, and then the columns of each accumulator in turn.
    fn add_states(&mut self, states: &RecordBatch) -> Result<()> {
        let (_timer, mut columns) = (self.busy.timer(), &states.columns()[1..]);
        self.keys.number(states.column(0).as_string(), &mut self.numbers);
        for (call, accumulator) in self.twin.aggr_expr().iter().zip(&mut self.accumulators) {
            let own;
            (own, columns) = columns.split_at(call.state_fields()?.len());
            accumulator.merge_batch(own, &self.numbers, self.keys.count())?;
        }
        Ok(())
    }

    fn is_full(&self) -> bool {
        let bytes = self.keys.bytes() + self.accumulators.iter().map(|accumulator| accumulator.size()).sum::<usize>();
        self.memory.try_resize(bytes).is_err() || self.keys.text_bytes() > MOST_TEXT_BYTES
    }

    fn release(&mut self, schema: SchemaRef) -> Result<RecordBatch> {
        let mut states: Vec<ArrayRef> = vec![Arc::new(std::mem::take(&mut self.keys).into_array())];
        for accumulator in &mut self.accumulators {
            states.extend(accumulator.state(EmitTo::All)?);
        }
        (self.codes, self.rows) = Default::default();
        self.memory.free();
        Ok(RecordBatch::try_new(schema, states)?)
    }
}
