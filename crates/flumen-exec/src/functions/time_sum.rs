//! `sum` of intervals, and `avg` of intervals, dates, timestamps and times of day. Both are exact.

use std::sync::Arc;

use arrow::array::{ArrayRef, AsArray, Int64Array};
use arrow::compute::cast;
use arrow::datatypes::{
    DataType, Decimal128Type, Field, FieldRef, Int64Type, IntervalMonthDayNano,
    IntervalMonthDayNanoType, IntervalUnit, TimeUnit,
};
use datafusion::common::{Result, ScalarValue};
use datafusion::logical_expr::function::{AccumulatorArgs, StateFieldsArgs};
use datafusion::logical_expr::utils::{AggregateOrderSensitivity, format_state_name};
use datafusion::logical_expr::{Accumulator, AggregateUDFImpl, Signature, Volatility};
use flumen_base::Error;

use super::clock::NANOSECONDS_PER_DAY;
use super::scalar::Rounding;
use crate::error::to_datafusion;
use crate::types::MAX_DIGITS;

const STATE_NAMES: [&str; 4] = ["count", "months", "days", "ticks"];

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
        let field = |name| {
            let name = format_state_name(state.name, name);
            Arc::new(Field::new(name, DataType::Decimal128(MAX_DIGITS, 0), true))
        };
        Ok(STATE_NAMES.map(field).into())
    }

    fn accumulator(&self, arguments: AccumulatorArgs<'_>) -> Result<Box<dyn Accumulator>> {
        Ok(Box::new(TimeTotals {
            is_average: self.is_average,
            result: arguments.return_type().clone(),
            totals: [0; 4],
        }))
    }

    fn order_sensitivity(&self) -> AggregateOrderSensitivity {
        AggregateOrderSensitivity::Insensitive
    }
}

#[derive(Debug)]
struct TimeTotals {
    is_average: bool,
    result: DataType,
    /// In the order of [`STATE_NAMES`]. Only intervals have months and days.
    totals: [i128; 4],
}

impl TimeTotals {
    fn add(&mut self, values: &ArrayRef, sign: i128) -> Result<()> {
        let mut add = |parts: [i64; 4]| {
            for (total, part) in self.totals.iter_mut().zip(parts) {
                *total += sign * i128::from(part);
            }
        };
        if let Some(intervals) = values.as_primitive_opt::<IntervalMonthDayNanoType>() {
            for value in intervals.iter().flatten() {
                add([1, value.months.into(), value.days.into(), value.nanoseconds]);
            }
        } else {
            let ticks = cast(values, &DataType::Int64)?;
            for ticks in ticks.as_primitive::<Int64Type>().iter().flatten() {
                add([1, 0, 0, ticks]);
            }
        }
        Ok(())
    }

    /// As in a quotient of an interval, what is left of the months becomes days, at 30 to the
    /// month, and what is left of the days becomes time.
    fn interval(&self) -> Option<IntervalMonthDayNano> {
        let [count, months, mut days, mut nanoseconds] = self.totals;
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

impl Accumulator for TimeTotals {
    fn update_batch(&mut self, columns: &[ArrayRef]) -> Result<()> {
        self.add(&columns[0], 1)
    }

    fn retract_batch(&mut self, columns: &[ArrayRef]) -> Result<()> {
        self.add(&columns[0], -1)
    }

    fn supports_retract_batch(&self) -> bool {
        true
    }

    fn evaluate(&mut self) -> Result<ScalarValue> {
        let [count, .., ticks] = self.totals;
        if count == 0 {
            return ScalarValue::try_new_null(&self.result);
        }
        if let DataType::Interval(_) = self.result {
            let too_long = || to_datafusion(Error::data("overflow of an interval"));
            let interval = self.interval().ok_or_else(too_long)?;
            return Ok(ScalarValue::IntervalMonthDayNano(Some(interval)));
        }
        // An average lies between values that fit.
        let average = Int64Array::from(vec![Rounding::HalfToEven.divide(ticks, count) as i64]);
        ScalarValue::try_from_array(&cast(&average, &self.result)?, 0)
    }

    fn size(&self) -> usize {
        size_of::<Self>()
    }

    fn state(&mut self) -> Result<Vec<ScalarValue>> {
        let decimal = |total| ScalarValue::Decimal128(Some(total), MAX_DIGITS, 0);
        Ok(self.totals.map(decimal).into())
    }

    fn merge_batch(&mut self, states: &[ArrayRef]) -> Result<()> {
        for (total, parts) in self.totals.iter_mut().zip(states) {
            let parts = parts.as_primitive::<Decimal128Type>();
            *total += parts.iter().flatten().sum::<i128>();
        }
        Ok(())
    }
}
