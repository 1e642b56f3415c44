//! `min` and `max` of floats, in the order in which a sort puts them.
//!
//! For groups, DataFusion's own start from the largest finite float, and so miss an infinity. And
//! what they make of NaN and of the two zeros depends on the order of the rows.

use arrow::datatypes::{ArrowNativeTypeOp, DataType, Float64Type};
use datafusion::common::Result;
use datafusion::functions_aggregate::min_max::{MaxAccumulator, MinAccumulator};
use datafusion::logical_expr::function::AccumulatorArgs;
use datafusion::logical_expr::utils::AggregateOrderSensitivity;
use datafusion::logical_expr::{
    Accumulator, AggregateUDFImpl, GroupsAccumulator, ReversedUDAF, Signature, Volatility,
};
use datafusion_functions_aggregate_common::aggregate::groups_accumulator::prim_op::PrimitiveGroupsAccumulator;

#[derive(Debug, PartialEq, Eq, Hash)]
pub(super) struct FloatExtreme {
    pub(super) is_max: bool,
    signature: Signature,
}

impl FloatExtreme {
    pub(super) fn new(is_max: bool) -> Self {
        Self {
            is_max,
            signature: Signature::exact(vec![DataType::Float64], Volatility::Immutable),
        }
    }
}

impl AggregateUDFImpl for FloatExtreme {
    fn name(&self) -> &str {
        if self.is_max { "max" } else { "min" }
    }

    fn signature(&self) -> &Signature {
        &self.signature
    }

    fn return_type(&self, _: &[DataType]) -> Result<DataType> {
        Ok(DataType::Float64)
    }

    fn accumulator(&self, _: AccumulatorArgs<'_>) -> Result<Box<dyn Accumulator>> {
        Ok(if self.is_max {
            Box::new(MaxAccumulator::try_new(&DataType::Float64)?)
        } else {
            Box::new(MinAccumulator::try_new(&DataType::Float64)?)
        })
    }

    fn groups_accumulator_supported(&self, _: AccumulatorArgs<'_>) -> bool {
        true
    }

    fn create_groups_accumulator(
        &self,
        _: AccumulatorArgs<'_>,
    ) -> Result<Box<dyn GroupsAccumulator>> {
        Ok(if self.is_max {
            keeping_best(f64::MIN_TOTAL_ORDER, ArrowNativeTypeOp::is_gt)
        } else {
            keeping_best(f64::MAX_TOTAL_ORDER, ArrowNativeTypeOp::is_lt)
        })
    }

    fn order_sensitivity(&self) -> AggregateOrderSensitivity {
        AggregateOrderSensitivity::Insensitive
    }

    fn reverse_expr(&self) -> ReversedUDAF {
        ReversedUDAF::Identical
    }
}

fn keeping_best(
    worst: f64,
    is_better: impl Fn(f64, f64) -> bool + Send + Sync + 'static,
) -> Box<dyn GroupsAccumulator> {
    let keep = move |best: &mut f64, new: f64| {
        if is_better(new, *best) {
            *best = new;
        }
    };
    let accumulator = PrimitiveGroupsAccumulator::<Float64Type, _>::new(&DataType::Float64, keep);
    Box::new(accumulator.with_starting_value(worst))
}
