//! A statistic as DataFusion calls it.

use std::sync::Arc;

use arrow::datatypes::{DataType, Field, FieldRef, Schema, TimeUnit};
use datafusion::common::{Result, not_impl_err};
use datafusion::logical_expr::function::{AccumulatorArgs, StateFieldsArgs};
use datafusion::logical_expr::utils::AggregateOrderSensitivity;
use datafusion::logical_expr::{
    Accumulator, AggregateUDFImpl, GroupsAccumulator, Signature, Volatility,
};
use flumen_base::Error;
use flumen_graph::{Partials, type_name};

use super::statistic::{Statistic, StatisticMethod, is_continuous};
use super::value_counts::GroupCounts;
use crate::error::to_datafusion;
use crate::functions::accumulators::AggregatorCall;
use crate::functions::sliding::TwoStacks;
use crate::types::canonical;

#[derive(Debug, PartialEq, Eq, Hash)]
pub(in crate::functions) struct StatisticFunction {
    pub(in crate::functions) statistic: Statistic,
    signature: Signature,
}

impl StatisticFunction {
    pub(in crate::functions) fn new(statistic: Statistic) -> Self {
        Self {
            statistic,
            signature: Signature::user_defined(Volatility::Immutable),
        }
    }

    fn call(&self, values: &DataType) -> AggregatorCall {
        AggregatorCall {
            name: self.name().into(),
            aggregator: self.statistic.aggregator(values),
            arguments: Arc::new(Schema::new(vec![Field::new("value", values.clone(), true)])),
        }
    }

    /// The type that values of the `given` one are aggregated as, if they can be.
    fn value_type(&self, given: &DataType) -> Option<DataType> {
        let given = canonical(given);
        let continuous = match &given {
            number if number.is_numeric() || number.is_null() => DataType::Float64,
            DataType::Date32 => DataType::Timestamp(TimeUnit::Microsecond, None),
            DataType::Timestamp(unit, zone) => {
                DataType::Timestamp(TimeUnit::Microsecond.max(*unit), zone.clone())
            }
            other => other.clone(),
        };
        match self.statistic {
            Statistic::Median => Some(continuous),
            Statistic::Continuous(_) => is_continuous(&continuous).then_some(continuous),
            Statistic::MedianDeviation | Statistic::Moment(_) => {
                continuous.is_floating().then_some(continuous)
            }
            _ if given.is_null() => Some(DataType::Int64),
            _ => Some(given),
        }
    }

    fn takes_a_fraction(&self) -> bool {
        matches!(
            self.statistic,
            Statistic::Continuous(_) | Statistic::Discrete { .. }
        )
    }
}

impl AggregateUDFImpl for StatisticFunction {
    fn name(&self) -> &str {
        self.statistic.name()
    }

    fn signature(&self) -> &Signature {
        &self.signature
    }

    /// A fraction is an argument only until the binder has made it part of the statistic.
    fn coerce_types(&self, given: &[DataType]) -> Result<Vec<DataType>> {
        if let [values, rest @ ..] = given
            && (rest.is_empty() || self.takes_a_fraction())
            && let Some(values) = self.value_type(values)
        {
            return Ok([&[values], rest].concat());
        }
        let given: Vec<String> = given.iter().map(type_name).collect();
        let message = format!("`{}` cannot take ({})", self.name(), given.join(", "));
        Err(to_datafusion(Error::mistake(message)))
    }

    fn return_type(&self, arguments: &[DataType]) -> Result<DataType> {
        let call = self.call(&arguments[0]);
        call.guarded(|| call.aggregator.result(&call.arguments))
    }

    fn state_fields(&self, state: StateFieldsArgs<'_>) -> Result<Vec<FieldRef>> {
        self.call(state.input_fields[0].data_type())
            .state_fields(&state)
    }

    fn accumulator(&self, arguments: AccumulatorArgs<'_>) -> Result<Box<dyn Accumulator>> {
        let values = arguments.expr_fields[0].data_type();
        match self.statistic {
            _ if arguments.is_distinct => self.call(values).distinct(),
            Statistic::Moment(_) => self.call(values).single(),
            Statistic::Median | Statistic::Continuous(_) if values.is_floating() => {
                self.call(values).single()
            }
            _ => self.create_sliding_accumulator(arguments),
        }
    }

    fn create_sliding_accumulator(
        &self,
        arguments: AccumulatorArgs<'_>,
    ) -> Result<Box<dyn Accumulator>> {
        if arguments.is_distinct {
            return not_impl_err!("DISTINCT does not work in a window that slides");
        }
        let values = arguments.expr_fields[0].data_type();
        match self.statistic.method(values) {
            StatisticMethod::Counts(frequency) => {
                let mut counts = GroupCounts::new(frequency, values).map_err(to_datafusion)?;
                counts.grow(1);
                Ok(Box::new(counts))
            }
            StatisticMethod::Totals(moment) => Ok(Box::new(TwoStacks::new(moment))),
        }
    }

    fn groups_accumulator_supported(&self, arguments: AccumulatorArgs<'_>) -> bool {
        !arguments.is_distinct
    }

    fn create_groups_accumulator(
        &self,
        arguments: AccumulatorArgs<'_>,
    ) -> Result<Box<dyn GroupsAccumulator>> {
        Ok(Box::new(
            self.call(arguments.expr_fields[0].data_type()).groups()?,
        ))
    }

    fn order_sensitivity(&self) -> AggregateOrderSensitivity {
        AggregateOrderSensitivity::Insensitive
    }

    fn supports_within_group_clause(&self) -> bool {
        self.takes_a_fraction() || self.statistic == Statistic::Mode
    }
}
