//! `sum` of intervals and durations, and `avg` of those and of dates, timestamps and times of day.
//! Both are exact.

use std::sync::Arc;

use arrow::array::{
    ArrayRef, AsArray, Decimal128Array, Int64Array, IntervalMonthDayNanoArray, RecordBatch,
};
use arrow::compute::cast;
use arrow::datatypes::{
    DataType, Decimal128Type, Field, FieldRef, Int64Type, IntervalMonthDayNano,
    IntervalMonthDayNanoType, IntervalUnit, Schema, TimeUnit,
};
use arrow::error::ArrowError;
use datafusion::common::{Result, ScalarValue};
use datafusion::logical_expr::function::{AccumulatorArgs, StateFieldsArgs};
use datafusion::logical_expr::utils::{AggregateOrderSensitivity, format_state_name};
use datafusion::logical_expr::{
    Accumulator, AggregateUDFImpl, GroupsAccumulator, Signature, Volatility,
};
use flumen_base::Error;
use flumen_graph::{Aggregator, Partials};

use super::accumulators::AggregatorCall;
use super::clock::NANOSECONDS_PER_DAY;
use super::infinite_times::check_finite;
use super::scalar::Rounding;
use crate::error::to_datafusion;
use crate::types::MAX_DIGITS;

const STATE_NAMES: [&str; 4] = ["count", "months", "days", "ticks"];
const TOTAL_TYPE: DataType = DataType::Decimal128(MAX_DIGITS, 0);

#[derive(Debug, PartialEq, Eq, Hash)]
pub(super) struct TimeSum {
    pub(super) is_average: bool,
    signature: Signature,
}

impl TimeSum {
    pub(super) fn new(is_average: bool) -> Self {
        Self {
            is_average,
            signature: Signature::user_defined(Volatility::Immutable),
        }
    }

    fn aggregator(&self, values: &DataType) -> Arc<TimeAggregator> {
        Arc::new(TimeAggregator {
            is_average: self.is_average,
            result: values.clone(),
        })
    }

    fn aggregator_call(&self, values: &DataType) -> AggregatorCall {
        let value = Field::new("value", values.clone(), true);
        AggregatorCall {
            name: self.name().into(),
            aggregator: self.aggregator(values),
            arguments: Arc::new(Schema::new(vec![value])),
        }
    }
}

impl AggregateUDFImpl for TimeSum {
    fn name(&self) -> &str {
        if self.is_average { "avg" } else { "sum" }
    }

    fn signature(&self) -> &Signature {
        &self.signature
    }

    fn coerce_types(&self, arguments: &[DataType]) -> Result<Vec<DataType>> {
        Ok(vec![match &arguments[0] {
            DataType::Interval(_) => DataType::Interval(IntervalUnit::MonthDayNano),
            DataType::Duration(unit) => DataType::Duration(*unit),
            DataType::Time32(_) | DataType::Time64(_) => DataType::Time64(TimeUnit::Nanosecond),
            DataType::Timestamp(unit, zone) => {
                DataType::Timestamp(TimeUnit::Microsecond.max(*unit), zone.clone())
            }
            _ => DataType::Timestamp(TimeUnit::Microsecond, None),
        }])
    }

    fn return_type(&self, arguments: &[DataType]) -> Result<DataType> {
        Ok(arguments[0].clone())
    }

    fn state_fields(&self, state: StateFieldsArgs<'_>) -> Result<Vec<FieldRef>> {
        if state.is_distinct {
            let values = state.input_fields[0].data_type();
            return self.aggregator_call(values).state_fields(&state);
        }
        let field = |name| {
            let name = format_state_name(state.name, name);
            Arc::new(Field::new(name, TOTAL_TYPE, true))
        };
        Ok(STATE_NAMES.map(field).into())
    }

    fn accumulator(&self, arguments: AccumulatorArgs<'_>) -> Result<Box<dyn Accumulator>> {
        if arguments.is_distinct {
            return self.aggregator_call(arguments.return_type()).distinct();
        }
        Ok(Box::new(GroupTotals {
            aggregator: self.aggregator(arguments.return_type()),
            groups: vec![Totals::default()],
        }))
    }

    fn groups_accumulator_supported(&self, arguments: AccumulatorArgs<'_>) -> bool {
        !arguments.is_distinct
    }

    fn create_groups_accumulator(
        &self,
        arguments: AccumulatorArgs<'_>,
    ) -> Result<Box<dyn GroupsAccumulator>> {
        let call = self.aggregator_call(arguments.return_type());
        Ok(Box::new(call.groups()?))
    }

    fn order_sensitivity(&self) -> AggregateOrderSensitivity {
        AggregateOrderSensitivity::Insensitive
    }
}

/// The totals of some values, in the order of [`STATE_NAMES`]. Only intervals have months and days.
type Totals = [i128; 4];

/// Visits the totals of each value that is not null, with its row.
fn for_each_value(
    values: &ArrayRef,
    mut visit: impl FnMut(usize, Totals),
) -> Result<(), ArrowError> {
    if let Some(intervals) = values.as_primitive_opt::<IntervalMonthDayNanoType>() {
        for (row, value) in intervals.iter().enumerate() {
            if let Some(value) = value {
                visit(
                    row,
                    [
                        1,
                        value.months.into(),
                        value.days.into(),
                        value.nanoseconds.into(),
                    ],
                );
            }
        }
    } else {
        let ticks = cast(values, &DataType::Int64)?;
        for (row, ticks) in ticks.as_primitive::<Int64Type>().iter().enumerate() {
            if let Some(ticks) = ticks {
                visit(row, [1, 0, 0, ticks.into()]);
            }
        }
    }
    Ok(())
}

fn add(totals: &mut Totals, parts: Totals) {
    for (total, part) in totals.iter_mut().zip(parts) {
        *total += part;
    }
}

/// One call of [`TimeSum`].
#[derive(Debug)]
struct TimeAggregator {
    is_average: bool,
    result: DataType,
}

impl TimeAggregator {
    fn results(&self, groups: &[Totals]) -> flumen_base::Result<ArrayRef> {
        let too_long = || Error::data("overflow of an interval");
        if let DataType::Interval(_) = self.result {
            let intervals = groups.iter().map(|&totals| match totals {
                [0, ..] => Ok(None),
                _ => self.interval(totals).map(Some).ok_or_else(too_long),
            });
            return Ok(Arc::new(
                intervals.collect::<Result<IntervalMonthDayNanoArray, Error>>()?,
            ));
        }
        let ticks = groups.iter().map(|&totals| match totals {
            [0, ..] => Ok(None),
            _ => self.ticks(totals).map(Some).ok_or_else(too_long),
        });
        Ok(cast(
            &ticks.collect::<Result<Int64Array, Error>>()?,
            &self.result,
        )?)
    }

    fn ticks(&self, [count, .., ticks]: Totals) -> Option<i64> {
        let divisor = if self.is_average { count } else { 1 };
        let rounding = match self.result {
            DataType::Duration(_) => Rounding::TowardZero,
            _ => Rounding::HalfToEven,
        };
        rounding.divide(ticks, divisor).try_into().ok()
    }

    /// As in a quotient of an interval, what is left of the months becomes days, at 30 to the
    /// month, and what is left of the days becomes time.
    fn interval(&self, totals: Totals) -> Option<IntervalMonthDayNano> {
        let [count, months, mut days, mut nanoseconds] = totals;
        let divisor = if self.is_average { count } else { 1 };
        days += months % divisor * 30;
        nanoseconds += days % divisor * i128::from(NANOSECONDS_PER_DAY);
        if self.is_average {
            nanoseconds = nanoseconds / divisor / 1000 * 1000;
        }
        Some(IntervalMonthDayNano::new(
            (months / divisor).try_into().ok()?,
            (days / divisor).try_into().ok()?,
            nanoseconds.try_into().ok()?,
        ))
    }
}

impl Aggregator for TimeAggregator {
    fn result(&self, _: &Schema) -> flumen_base::Result<DataType> {
        Ok(self.result.clone())
    }

    fn state(&self, _: &Schema) -> flumen_base::Result<Vec<DataType>> {
        Ok(vec![TOTAL_TYPE; STATE_NAMES.len()])
    }

    fn start(self: Arc<Self>, _: &Schema) -> flumen_base::Result<Box<dyn Partials>> {
        Ok(Box::new(GroupTotals {
            aggregator: self,
            groups: Vec::new(),
        }))
    }
}

/// The totals of each group. As an [`Accumulator`] it has one group, from which rows can be taken
/// out again.
#[derive(Debug)]
struct GroupTotals {
    aggregator: Arc<TimeAggregator>,
    groups: Vec<Totals>,
}

impl Partials for GroupTotals {
    fn grow(&mut self, count: usize) {
        self.groups.resize(count, Totals::default());
    }

    fn partial(&mut self, rows: &RecordBatch, groups: &[usize]) -> flumen_base::Result<()> {
        check_finite(rows.column(0))?;
        Ok(for_each_value(rows.column(0), |row, parts| {
            add(&mut self.groups[groups[row]], parts)
        })?)
    }

    fn merge(&mut self, states: &[ArrayRef], groups: &[usize]) -> flumen_base::Result<()> {
        for (index, state) in states.iter().enumerate() {
            let parts = state.as_primitive::<Decimal128Type>();
            for (part, &group) in parts.iter().zip(groups) {
                self.groups[group][index] += part.unwrap_or_default();
            }
        }
        Ok(())
    }

    fn save(&mut self, count: usize) -> flumen_base::Result<Vec<ArrayRef>> {
        let saved: Vec<Totals> = self.groups.drain(..count).collect();
        let column = |index: usize| -> ArrayRef {
            let totals = saved.iter().map(|totals| totals[index]);
            Arc::new(Decimal128Array::from_iter_values(totals).with_data_type(TOTAL_TYPE))
        };
        Ok((0..STATE_NAMES.len()).map(column).collect())
    }

    fn finish(&mut self, count: usize) -> flumen_base::Result<ArrayRef> {
        let finished: Vec<Totals> = self.groups.drain(..count).collect();
        self.aggregator.results(&finished)
    }

    fn bytes(&self) -> usize {
        self.groups.capacity() * size_of::<Totals>()
    }
}

impl Accumulator for GroupTotals {
    fn update_batch(&mut self, columns: &[ArrayRef]) -> Result<()> {
        check_finite(&columns[0]).map_err(to_datafusion)?;
        Ok(for_each_value(&columns[0], |_, parts| {
            add(&mut self.groups[0], parts)
        })?)
    }

    fn retract_batch(&mut self, columns: &[ArrayRef]) -> Result<()> {
        Ok(for_each_value(&columns[0], |_, parts| {
            add(&mut self.groups[0], parts.map(|part| -part))
        })?)
    }

    fn supports_retract_batch(&self) -> bool {
        true
    }

    fn evaluate(&mut self) -> Result<ScalarValue> {
        let results = self.aggregator.results(&self.groups);
        ScalarValue::try_from_array(&results.map_err(to_datafusion)?, 0)
    }

    fn size(&self) -> usize {
        size_of::<Self>() + self.bytes()
    }

    fn state(&mut self) -> Result<Vec<ScalarValue>> {
        let decimal = |total| ScalarValue::Decimal128(Some(total), MAX_DIGITS, 0);
        Ok(self.groups[0].map(decimal).into())
    }

    fn merge_batch(&mut self, states: &[ArrayRef]) -> Result<()> {
        self.merge(states, &vec![0; states[0].len()])
            .map_err(to_datafusion)
    }
}
