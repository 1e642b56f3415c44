//! The partial step of a group by one text field, with DataFusion's accumulators and our own table of keys.

use std::sync::Arc;

use arrow::array::{ArrayRef, AsArray, BooleanArray, RecordBatch};
use arrow::datatypes::DataType;
use datafusion::common::Result;
use datafusion::execution::TaskContext;
use datafusion::execution::memory_pool::{MemoryConsumer, MemoryReservation};
use datafusion::logical_expr::{EmitTo, GroupsAccumulator};
use datafusion::physical_expr_common::utils::evaluate_expressions_to_arrays;
use datafusion::physical_plan::aggregates::{AggregateExec, AggregateMode};
use datafusion::physical_plan::metrics::Time;
use datafusion::physical_plan::{ExecutionPlan, InputOrderMode, PhysicalExpr};
use flumen_kernels::TextKeys;
use futures::{StreamExt, TryStreamExt, stream};

use super::Batches;
use crate::exec::Plan;

/// Once so many rows have come, and nearly each has had a key of its own, grouping them here gains nothing.
const PROBED_ROWS: usize = 100_000;
const HOPELESS_SHARE: f64 = 0.8;
/// Well under what an array of text can hold.
const MOST_TEXT_BYTES: usize = 1 << 30;

#[derive(Debug)]
pub(super) struct TextGroups(Arc<AggregateExec>);

impl TextGroups {
    pub(super) fn of(plan: &Plan) -> Option<Self> {
        let twin = plan.downcast_ref::<AggregateExec>()?;
        let fits = *twin.mode() == AggregateMode::Partial
            && *twin.input_order_mode() == InputOrderMode::Linear
            && twin.group_expr().num_group_exprs() == 1
            && *twin.schema().field(0).data_type() == DataType::Utf8
            && twin.aggr_expr().iter().all(|call| call.groups_accumulator_supported() && call.order_bys().is_empty());
        fits.then(|| Self(Arc::new(twin.clone())))
    }

    pub(super) fn run(&self, partition: usize, context: Arc<TaskContext>, busy: Time) -> Result<Batches> {
        let memory = MemoryConsumer::new("a partial group").with_can_spill(true).register(context.memory_pool());
        let batch_size = context.session_config().batch_size();
        let input = self.0.input().execute(partition, context)?.fuse();
        let accumulators =
            self.0.aggr_expr().iter().map(|call| call.create_groups_accumulator()).collect::<Result<_>>()?;
        let grouping = Grouping {
            twin: Arc::clone(&self.0),
            keys: TextKeys::default(),
            numbers: Vec::new(),
            accumulators,
            memory,
            rows: 0,
            passing: false,
        };
        let states = stream::try_unfold((grouping, input, busy), |(mut grouping, mut input, busy)| async move {
            loop {
                let next = input.try_next().await?;
                let timer = busy.timer();
                let states = match next {
                    Some(rows) => grouping.add(&rows)?,
                    None if grouping.keys.count() > 0 => Some(grouping.release()?),
                    None => return Ok(None),
                };
                timer.done();
                if let Some(states) = states {
                    return Result::<_>::Ok(Some((states, (grouping, input, busy))));
                }
            }
        });
        let sliced = states.map_ok(move |states| {
            let starts = (0..states.num_rows()).step_by(batch_size);
            stream::iter(starts.map(move |start| Ok(states.slice(start, batch_size.min(states.num_rows() - start)))))
        });
        Ok(sliced.try_flatten().boxed())
    }
}

struct Grouping {
    twin: Arc<AggregateExec>,
    keys: TextKeys,
    numbers: Vec<usize>,
    accumulators: Vec<Box<dyn GroupsAccumulator>>,
    memory: MemoryReservation,
    /// The rows behind the present states.
    rows: usize,
    /// Whether each row becomes a state of its own.
    passing: bool,
}

impl Grouping {
    /// Returns states if it is time to let them go.
    fn add(&mut self, rows: &RecordBatch) -> Result<Option<RecordBatch>> {
        let column = |expr: &Arc<dyn PhysicalExpr>| expr.evaluate(rows)?.into_array(rows.num_rows());
        let keys = column(&self.twin.group_expr().expr()[0].0)?;
        if !self.passing {
            self.keys.number(keys.as_string(), &mut self.numbers);
        }
        let mut states: Vec<ArrayRef> = vec![keys];
        for ((call, filter), accumulator) in
            self.twin.aggr_expr().iter().zip(self.twin.filter_expr()).zip(&mut self.accumulators)
        {
            let values = evaluate_expressions_to_arrays(&call.expressions(), rows)?;
            let filter = filter.as_ref().map(column).transpose()?;
            let filter: Option<&BooleanArray> = filter.as_ref().map(AsArray::as_boolean);
            if self.passing {
                states.extend(accumulator.convert_to_state(&values, filter)?);
            } else {
                accumulator.update_batch(&values, &self.numbers, filter, self.keys.count())?;
            }
        }
        if self.passing {
            return Ok(Some(RecordBatch::try_new(self.twin.schema(), states)?));
        }
        self.rows += rows.num_rows();
        self.passing = self.rows >= PROBED_ROWS && self.keys.count() as f64 > HOPELESS_SHARE * self.rows as f64;
        let bytes = self.keys.bytes() + self.accumulators.iter().map(|accumulator| accumulator.size()).sum::<usize>();
        let is_full = self.memory.try_resize(bytes).is_err() || self.keys.text_bytes() > MOST_TEXT_BYTES;
        (self.passing || is_full).then(|| self.release()).transpose()
    }

    fn release(&mut self) -> Result<RecordBatch> {
        let mut states: Vec<ArrayRef> = vec![Arc::new(std::mem::take(&mut self.keys).into_array())];
        for accumulator in &mut self.accumulators {
            states.extend(accumulator.state(EmitTo::All)?);
        }
        self.rows = 0;
        self.memory.free();
        Ok(RecordBatch::try_new(self.twin.schema(), states)?)
    }
}
