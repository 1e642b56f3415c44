//! The aggregate `corr`, from totals that are taken about the means. For groups, DataFusion's own
//! adds up plain squares, which lose the spread of large values such as the seconds since 1970.

use std::sync::Arc;

use arrow::array::{Array, ArrayRef, AsArray, Float64Array, RecordBatch};
use arrow::datatypes::{DataType, Field, FieldRef, Float64Type, Schema};
use datafusion::common::{self as df, ScalarValue};
use datafusion::logical_expr::function::{AccumulatorArgs, StateFieldsArgs};
use datafusion::logical_expr::utils::AggregateOrderSensitivity;
use datafusion::logical_expr::{
    Accumulator, AggregateUDFImpl, GroupsAccumulator, Signature, Volatility,
};
use flumen_base::Result;
use flumen_graph::{Aggregator, Partials};
use flumen_schemes::with_one_nan;

use crate::error::to_datafusion;
use crate::functions::accumulators::AggregatorCall;
use crate::functions::overflow::overflow;
use crate::functions::sliding::{Summarize, TwoStacks};

const TOTAL_COUNT: usize = 6;

/// The totals of the pairs that have no null.
#[derive(Clone, Copy, Debug, Default)]
struct PairTotals {
    count: f64,
    mean_y: f64,
    mean_x: f64,
    /// The sums of the products of the distances from the means.
    syy: f64,
    sxx: f64,
    sxy: f64,
}

impl PairTotals {
    fn of_row(y: &Float64Array, x: &Float64Array, row: usize) -> Self {
        if y.is_null(row) || x.is_null(row) {
            return Self::default();
        }
        Self {
            count: 1.0,
            mean_y: y.value(row),
            mean_x: x.value(row),
            ..Self::default()
        }
    }

    fn to_array(self) -> [f64; TOTAL_COUNT] {
        [
            self.count,
            self.mean_y,
            self.mean_x,
            self.syy,
            self.sxx,
            self.sxy,
        ]
    }

    fn from_array([count, mean_y, mean_x, syy, sxx, sxy]: [f64; TOTAL_COUNT]) -> Self {
        Self {
            count,
            mean_y,
            mean_x,
            syy,
            sxx,
            sxy,
        }
    }

    fn combine(self, other: Self) -> Self {
        if self.count == 0.0 || other.count == 0.0 {
            return if self.count == 0.0 { other } else { self };
        }
        let count = self.count + other.count;
        let share = other.count / count;
        let weight = self.count * share;
        let distance_y = other.mean_y - self.mean_y;
        let distance_x = other.mean_x - self.mean_x;
        Self {
            count,
            mean_y: self.mean_y + distance_y * share,
            mean_x: self.mean_x + distance_x * share,
            syy: self.syy + other.syy + distance_y * distance_y * weight,
            sxx: self.sxx + other.sxx + distance_x * distance_x * weight,
            sxy: self.sxy + other.sxy + distance_x * distance_y * weight,
        }
    }

    /// Null unless both `y` and `x` vary.
    fn correlation(self) -> Result<Option<f64>> {
        if self.syy == 0.0 || self.sxx == 0.0 {
            return Ok(None);
        }
        let is_infinite = self.syy.is_infinite() || self.sxx.is_infinite();
        if is_infinite && self.mean_y.is_finite() && self.mean_x.is_finite() {
            return Err(overflow(&DataType::Float64));
        }
        // One root is rounded less than two, but the product may be beyond a float's range.
        let product = self.syy * self.sxx;
        let spread = if product.is_normal() {
            product.sqrt()
        } else {
            self.syy.sqrt() * self.sxx.sqrt()
        };
        let correlation = (self.sxy / spread).clamp(-1.0, 1.0);
        Ok(Some(with_one_nan(correlation)))
    }
}

#[derive(Debug)]
struct Correlation;

impl Aggregator for Correlation {
    fn result(&self, _: &Schema) -> Result<DataType> {
        Ok(DataType::Float64)
    }

    fn state(&self, _: &Schema) -> Result<Vec<DataType>> {
        Ok(vec![DataType::Float64; TOTAL_COUNT])
    }

    fn start(self: Arc<Self>, _: &Schema) -> Result<Box<dyn Partials>> {
        Ok(Box::new(GroupTotals { groups: Vec::new() }))
    }
}

impl Summarize for Correlation {
    type Summary = PairTotals;

    fn of_row(&self, columns: &[ArrayRef], row: usize) -> df::Result<PairTotals> {
        let y = columns[0].as_primitive::<Float64Type>();
        let x = columns[1].as_primitive::<Float64Type>();
        Ok(PairTotals::of_row(y, x, row))
    }

    fn merge(&self, older: &PairTotals, newer: &PairTotals) -> df::Result<PairTotals> {
        Ok(older.combine(*newer))
    }

    fn result(&self, totals: &PairTotals) -> df::Result<ScalarValue> {
        totals
            .correlation()
            .map(ScalarValue::Float64)
            .map_err(to_datafusion)
    }
}

struct GroupTotals {
    groups: Vec<PairTotals>,
}

impl Partials for GroupTotals {
    fn grow(&mut self, count: usize) {
        self.groups.resize_with(count, PairTotals::default);
    }

    fn partial(&mut self, rows: &RecordBatch, groups: &[usize]) -> Result<()> {
        let y = rows.column(0).as_primitive::<Float64Type>();
        let x = rows.column(1).as_primitive::<Float64Type>();
        for (row, &group) in groups.iter().enumerate() {
            self.groups[group] = self.groups[group].combine(PairTotals::of_row(y, x, row));
        }
        Ok(())
    }

    fn merge(&mut self, states: &[ArrayRef], groups: &[usize]) -> Result<()> {
        let columns: [&Float64Array; TOTAL_COUNT] =
            std::array::from_fn(|index| states[index].as_primitive());
        for (row, &group) in groups.iter().enumerate() {
            let saved = PairTotals::from_array(columns.map(|column| column.value(row)));
            self.groups[group] = self.groups[group].combine(saved);
        }
        Ok(())
    }

    fn save(&mut self, count: usize) -> Result<Vec<ArrayRef>> {
        let saved: Vec<_> = self
            .groups
            .drain(..count)
            .map(PairTotals::to_array)
            .collect();
        let column = |index: usize| -> ArrayRef {
            Arc::new(Float64Array::from_iter_values(
                saved.iter().map(|totals| totals[index]),
            ))
        };
        Ok((0..TOTAL_COUNT).map(column).collect())
    }

    fn finish(&mut self, count: usize) -> Result<ArrayRef> {
        let values = self.groups.drain(..count).map(PairTotals::correlation);
        Ok(Arc::new(values.collect::<Result<Float64Array>>()?))
    }

    fn bytes(&self) -> usize {
        self.groups.capacity() * size_of::<PairTotals>()
    }
}

/// `corr` as DataFusion calls it.
#[derive(Debug, PartialEq, Eq, Hash)]
pub(in crate::functions) struct CorrelationFunction {
    signature: Signature,
}

impl CorrelationFunction {
    pub(in crate::functions) fn new() -> Self {
        Self {
            signature: Signature::exact(vec![DataType::Float64; 2], Volatility::Immutable),
        }
    }

    fn call(&self) -> AggregatorCall {
        let fields = ["y", "x"].map(|name| Field::new(name, DataType::Float64, true));
        AggregatorCall {
            name: self.name().into(),
            aggregator: Arc::new(Correlation),
            arguments: Arc::new(Schema::new(fields.to_vec())),
        }
    }
}

impl AggregateUDFImpl for CorrelationFunction {
    fn name(&self) -> &str {
        "corr"
    }

    fn signature(&self) -> &Signature {
        &self.signature
    }

    fn return_type(&self, _: &[DataType]) -> df::Result<DataType> {
        Ok(DataType::Float64)
    }

    fn state_fields(&self, state: StateFieldsArgs<'_>) -> df::Result<Vec<FieldRef>> {
        self.call().state_fields(&state)
    }

    fn accumulator(&self, _: AccumulatorArgs<'_>) -> df::Result<Box<dyn Accumulator>> {
        self.call().single()
    }

    fn create_sliding_accumulator(
        &self,
        _: AccumulatorArgs<'_>,
    ) -> df::Result<Box<dyn Accumulator>> {
        Ok(Box::new(TwoStacks::new(Correlation)))
    }

    fn groups_accumulator_supported(&self, _: AccumulatorArgs<'_>) -> bool {
        true
    }

    fn create_groups_accumulator(
        &self,
        _: AccumulatorArgs<'_>,
    ) -> df::Result<Box<dyn GroupsAccumulator>> {
        Ok(Box::new(self.call().groups()?))
    }

    fn order_sensitivity(&self) -> AggregateOrderSensitivity {
        AggregateOrderSensitivity::Insensitive
    }
}
