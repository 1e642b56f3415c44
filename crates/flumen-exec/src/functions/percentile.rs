//! `percentile_cont`. DataFusion's cuts the weight between two values to six digits.

use std::sync::Arc;

use arrow::array::{ArrayRef, AsArray, Float64Array, Float64Builder, ListBuilder, RecordBatch};
use arrow::datatypes::{DataType, Field, FieldRef, Float64Type, Schema};
use datafusion::common as df;
use datafusion::logical_expr::function::{AccumulatorArgs, StateFieldsArgs};
use datafusion::logical_expr::utils::AggregateOrderSensitivity;
use datafusion::logical_expr::{
    Accumulator, AggregateUDFImpl, GroupsAccumulator, Signature, Volatility,
};
use flumen_base::Result;
use flumen_graph::{Aggregator, Partials};

use super::accumulators::AggregatorCall;

/// The value below which a fraction of a group's floats lie, interpolated between two of them.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub(super) struct Percentile {
    /// The bits of the fraction, since a float cannot be hashed.
    pub(super) fraction_bits: u64,
    signature: Signature,
}

impl Percentile {
    pub(super) fn new(fraction_bits: u64) -> Self {
        Self {
            fraction_bits,
            signature: Signature::exact(vec![DataType::Float64], Volatility::Immutable),
        }
    }

    fn call(&self) -> AggregatorCall {
        let value = Field::new("value", DataType::Float64, true);
        AggregatorCall {
            name: self.name().into(),
            aggregator: Arc::new(self.clone()),
            arguments: Arc::new(Schema::new(vec![value])),
        }
    }
}

impl AggregateUDFImpl for Percentile {
    fn name(&self) -> &str {
        "percentile"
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

    fn accumulator(&self, arguments: AccumulatorArgs<'_>) -> df::Result<Box<dyn Accumulator>> {
        if arguments.is_distinct {
            self.call().distinct()
        } else {
            self.call().single()
        }
    }

    fn groups_accumulator_supported(&self, arguments: AccumulatorArgs<'_>) -> bool {
        !arguments.is_distinct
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

impl Aggregator for Percentile {
    fn result(&self, _: &Schema) -> Result<DataType> {
        Ok(DataType::Float64)
    }

    fn state(&self, _: &Schema) -> Result<Vec<DataType>> {
        Ok(vec![DataType::new_list(DataType::Float64, true)])
    }

    fn start(self: Arc<Self>, _: &Schema) -> Result<Box<dyn Partials>> {
        Ok(Box::new(GroupValues {
            fraction: f64::from_bits(self.fraction_bits),
            groups: Vec::new(),
            value_count: 0,
        }))
    }
}

/// All the values of each group.
struct GroupValues {
    fraction: f64,
    groups: Vec<Vec<f64>>,
    value_count: usize,
}

impl GroupValues {
    fn take(&mut self, count: usize) -> Vec<Vec<f64>> {
        let taken: Vec<Vec<f64>> = self.groups.drain(..count).collect();
        self.value_count -= taken.iter().map(Vec::len).sum::<usize>();
        taken
    }
}

impl Partials for GroupValues {
    fn grow(&mut self, count: usize) {
        self.groups.resize_with(count, Vec::new);
    }

    fn partial(&mut self, rows: &RecordBatch, groups: &[usize]) -> Result<()> {
        let values = rows.column(0).as_primitive::<Float64Type>();
        for (value, &group) in values.iter().zip(groups) {
            self.groups[group].extend(value);
            self.value_count += usize::from(value.is_some());
        }
        Ok(())
    }

    fn merge(&mut self, states: &[ArrayRef], groups: &[usize]) -> Result<()> {
        for (values, &group) in states[0].as_list::<i32>().iter().zip(groups) {
            if let Some(values) = values {
                let values = values.as_primitive::<Float64Type>().values();
                self.groups[group].extend_from_slice(values);
                self.value_count += values.len();
            }
        }
        Ok(())
    }

    fn save(&mut self, count: usize) -> Result<Vec<ArrayRef>> {
        let mut lists = ListBuilder::new(Float64Builder::new());
        for values in self.take(count) {
            lists.values().append_slice(&values);
            lists.append(true);
        }
        Ok(vec![Arc::new(lists.finish())])
    }

    fn finish(&mut self, count: usize) -> Result<ArrayRef> {
        let groups = self.take(count).into_iter();
        let results = groups.map(|mut values| percentile(&mut values, self.fraction));
        Ok(Arc::new(results.collect::<Float64Array>()))
    }

    fn bytes(&self) -> usize {
        // A vector that has grown by doubling is half full at the least.
        self.groups.capacity() * size_of::<Vec<f64>>() + 2 * self.value_count * size_of::<f64>()
    }
}

fn percentile(values: &mut [f64], fraction: f64) -> Option<f64> {
    let rank = fraction * values.len().checked_sub(1)? as f64;
    let (_, &mut lower, above) = values.select_nth_unstable_by(rank as usize, f64::total_cmp);
    let weight = rank.fract();
    Some(match above.iter().copied().min_by(f64::total_cmp) {
        Some(upper) if weight > 0.0 && upper != lower => lower * (1.0 - weight) + upper * weight,
        _ => lower,
    })
}
