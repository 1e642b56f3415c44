//! Aggregates over a frame that slides.
//!
//! DataFusion subtracts each value that leaves the frame. That cannot take back a NaN, an infinity,
//! or the digits that a huge value has pushed out, so they would spoil every later frame. Here
//! nothing is subtracted: a frame's result is merged from two summaries, of its older rows and of
//! its newer ones. This is the "two stacks" algorithm, which takes constant time a row on average.

use std::fmt::Debug;
use std::sync::Arc;

use arrow::array::{ArrayRef, AsArray};
use arrow::datatypes::{DataType, FieldRef, Float64Type, Schema};
use datafusion::common::{Result, ScalarValue, internal_err};
use datafusion::functions_aggregate::all_default_aggregate_functions;
use datafusion::logical_expr::function::AccumulatorArgs;
use datafusion::logical_expr::{
    Accumulator, AggregateUDF, AggregateUDFImpl, Signature, Volatility,
};
use datafusion::physical_expr::PhysicalExprRef;
use flumen_schemes::with_one_nan;

use super::float_overflow::check_sum;

/// The beginnings of the names of DataFusion's aggregates that subtract floats.
const SUBTRACTING: [&str; 6] = ["sum", "avg", "var", "stddev", "covar", "regr_"];
/// The aggregates of DataFusion's that cannot take a value back at all. Its `bit_xor` can, but then
/// gives 0 for a frame of nulls.
const IRREVERSIBLE: [&str; 5] = ["bool_and", "bool_or", "bit_and", "bit_or", "bit_xor"];

/// One of DataFusion's aggregates, for use only with a frame whose start moves.
#[derive(Debug, PartialEq, Eq, Hash)]
pub struct SlidingAggregate {
    inner: Arc<AggregateUDF>,
    signature: Signature,
}

impl SlidingAggregate {
    /// Whether the aggregate of this name must be replaced, for values of this type.
    pub fn is_needed(name: &str, values: &DataType) -> bool {
        let subtracts = SUBTRACTING.iter().any(|start| name.starts_with(start));
        IRREVERSIBLE.contains(&name) || (subtracts && *values == DataType::Float64)
    }

    /// The replacement for DataFusion's aggregate of this name.
    pub fn replacing(name: &str) -> Option<AggregateUDF> {
        let mut functions = all_default_aggregate_functions().into_iter();
        Some(AggregateUDF::from(Self {
            inner: functions.find(|function| function.name() == name)?,
            signature: Signature::user_defined(Volatility::Immutable),
        }))
    }
}

impl AggregateUDFImpl for SlidingAggregate {
    fn name(&self) -> &str {
        self.inner.name()
    }

    fn signature(&self) -> &Signature {
        &self.signature
    }

    fn coerce_types(&self, arguments: &[DataType]) -> Result<Vec<DataType>> {
        if IRREVERSIBLE.contains(&self.name()) {
            return Ok(arguments.to_vec());
        }
        Ok(vec![DataType::Float64; arguments.len()])
    }

    fn return_type(&self, arguments: &[DataType]) -> Result<DataType> {
        self.inner.return_type(arguments)
    }

    fn default_value(&self, data_type: &DataType) -> Result<ScalarValue> {
        self.inner.default_value(data_type)
    }

    fn accumulator(&self, arguments: AccumulatorArgs<'_>) -> Result<Box<dyn Accumulator>> {
        Ok(match self.name() {
            "sum" => Box::new(TwoStacks::new(FloatSum { is_average: false })),
            "avg" => Box::new(TwoStacks::new(FloatSum { is_average: true })),
            _ => Box::new(TwoStacks::new(AccumulatorStates {
                function: Arc::clone(&self.inner),
                return_field: arguments.return_field,
                schema: arguments.schema.clone(),
                exprs: arguments.exprs.to_vec(),
                expr_fields: arguments.expr_fields.to_vec(),
            })),
        })
    }
}

/// An aggregate, as summaries of runs of rows. The default summary is that of no rows.
pub(super) trait Summarize: Debug + Send + Sync + 'static {
    type Summary: Clone + Debug + Default + Send + Sync;

    fn of_row(&self, columns: &[ArrayRef], row: usize) -> Result<Self::Summary>;
    fn merge(&self, older: &Self::Summary, newer: &Self::Summary) -> Result<Self::Summary>;
    fn result(&self, summary: &Self::Summary) -> Result<ScalarValue>;
}

#[derive(Debug)]
pub(super) struct TwoStacks<A: Summarize> {
    aggregate: A,
    /// For each older row, the summary from that row to the last older one. The oldest is on top.
    older: Vec<A::Summary>,
    /// The summary of each newer row by itself, oldest first.
    newer: Vec<A::Summary>,
    all_newer: A::Summary,
}

impl<A: Summarize> TwoStacks<A> {
    pub(super) fn new(aggregate: A) -> Self {
        Self {
            aggregate,
            older: Vec::new(),
            newer: Vec::new(),
            all_newer: A::Summary::default(),
        }
    }

    fn move_newer_to_older(&mut self) -> Result<()> {
        let mut summary = A::Summary::default();
        while let Some(row) = self.newer.pop() {
            summary = self.aggregate.merge(&row, &summary)?;
            self.older.push(summary.clone());
        }
        self.all_newer = A::Summary::default();
        Ok(())
    }
}

impl<A: Summarize> Accumulator for TwoStacks<A> {
    fn update_batch(&mut self, columns: &[ArrayRef]) -> Result<()> {
        for row in 0..columns[0].len() {
            let summary = self.aggregate.of_row(columns, row)?;
            self.all_newer = self.aggregate.merge(&self.all_newer, &summary)?;
            self.newer.push(summary);
        }
        Ok(())
    }

    /// Rows leave a frame in the order in which they came, so only their number matters.
    fn retract_batch(&mut self, columns: &[ArrayRef]) -> Result<()> {
        for _ in 0..columns[0].len() {
            if self.older.is_empty() {
                self.move_newer_to_older()?;
            }
            self.older.pop();
        }
        Ok(())
    }

    fn supports_retract_batch(&self) -> bool {
        true
    }

    fn evaluate(&mut self) -> Result<ScalarValue> {
        match self.older.last() {
            Some(older) => {
                let frame = self.aggregate.merge(older, &self.all_newer)?;
                self.aggregate.result(&frame)
            }
            None => self.aggregate.result(&self.all_newer),
        }
    }

    fn size(&self) -> usize {
        size_of::<Self>() + (self.older.len() + self.newer.len()) * size_of::<A::Summary>()
    }

    fn state(&mut self) -> Result<Vec<ScalarValue>> {
        internal_err!("a sliding aggregate has no partial results")
    }

    fn merge_batch(&mut self, _: &[ArrayRef]) -> Result<()> {
        internal_err!("a sliding aggregate has no partial results")
    }
}

/// `sum` and `avg`, which are common enough to do without [`AccumulatorStates`]' allocations.
#[derive(Debug)]
struct FloatSum {
    is_average: bool,
}

#[derive(Clone, Debug, Default)]
struct SumAndCount {
    sum: f64,
    count: usize,
    has_non_finite_value: bool,
}

impl Summarize for FloatSum {
    type Summary = SumAndCount;

    fn of_row(&self, columns: &[ArrayRef], row: usize) -> Result<SumAndCount> {
        if columns[0].is_null(row) {
            return Ok(SumAndCount::default());
        }
        let sum = columns[0].as_primitive::<Float64Type>().value(row);
        Ok(SumAndCount {
            sum,
            count: 1,
            has_non_finite_value: !sum.is_finite(),
        })
    }

    fn merge(&self, older: &SumAndCount, newer: &SumAndCount) -> Result<SumAndCount> {
        Ok(SumAndCount {
            sum: older.sum + newer.sum,
            count: older.count + newer.count,
            has_non_finite_value: older.has_non_finite_value || newer.has_non_finite_value,
        })
    }

    fn result(&self, summary: &SumAndCount) -> Result<ScalarValue> {
        check_sum(summary.sum, summary.has_non_finite_value)?;
        let divisor = if self.is_average { summary.count } else { 1 };
        let result = (summary.count > 0).then(|| with_one_nan(summary.sum / divisor as f64));
        Ok(ScalarValue::Float64(result))
    }
}

/// Any aggregate, whose summaries are the states of its accumulator.
#[derive(Debug)]
struct AccumulatorStates {
    function: Arc<AggregateUDF>,
    return_field: FieldRef,
    schema: Schema,
    exprs: Vec<PhysicalExprRef>,
    expr_fields: Vec<FieldRef>,
}

impl AccumulatorStates {
    fn accumulator(&self, states: &[&Vec<ScalarValue>]) -> Result<Box<dyn Accumulator>> {
        let mut accumulator = self.function.accumulator(AccumulatorArgs {
            return_field: Arc::clone(&self.return_field),
            schema: &self.schema,
            ignore_nulls: false,
            order_bys: &[],
            is_reversed: false,
            name: self.function.name(),
            is_distinct: false,
            exprs: &self.exprs,
            expr_fields: &self.expr_fields,
        })?;
        for state in states.iter().filter(|state| !state.is_empty()) {
            let columns = state.iter().map(ScalarValue::to_array);
            accumulator.merge_batch(&columns.collect::<Result<Vec<_>>>()?)?;
        }
        Ok(accumulator)
    }
}

impl Summarize for AccumulatorStates {
    type Summary = Vec<ScalarValue>;

    fn of_row(&self, columns: &[ArrayRef], row: usize) -> Result<Vec<ScalarValue>> {
        let values: Vec<ArrayRef> = columns.iter().map(|column| column.slice(row, 1)).collect();
        let mut accumulator = self.accumulator(&[])?;
        accumulator.update_batch(&values)?;
        accumulator.state()
    }

    fn merge(&self, older: &Self::Summary, newer: &Self::Summary) -> Result<Self::Summary> {
        self.accumulator(&[older, newer])?.state()
    }

    fn result(&self, summary: &Self::Summary) -> Result<ScalarValue> {
        self.accumulator(&[summary])?.evaluate()
    }
}
