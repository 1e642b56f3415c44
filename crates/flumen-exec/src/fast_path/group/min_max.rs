//! `min` and `max` of integers, dates and decimals without a branch, which the processor would
//! mispredict when groups have few rows.

use std::hint::select_unpredictable;

use arrow::datatypes::{
    ArrowNativeTypeOp, ArrowPrimitiveType, DataType, Date32Type, Decimal128Type, Int64Type,
};
use datafusion::functions_aggregate::min_max::{Max, Min};
use datafusion::logical_expr::GroupsAccumulator;
use datafusion::physical_expr::aggregate::AggregateFunctionExpr;
use datafusion_functions_aggregate_common::aggregate::groups_accumulator::prim_op::PrimitiveGroupsAccumulator;

/// The accumulator for a call, if that is `min` or `max` of such values.
pub(super) fn branchless_extreme(
    call: &AggregateFunctionExpr,
) -> Option<Box<dyn GroupsAccumulator>> {
    let function = call.fun().inner();
    let is_min = function.is::<Min>();
    if !is_min && !function.is::<Max>() {
        return None;
    }
    let result = call.field();
    let data_type = result.data_type();
    match data_type {
        DataType::Date32 => Some(branchless::<Date32Type>(data_type, is_min)),
        DataType::Int64 => Some(branchless::<Int64Type>(data_type, is_min)),
        DataType::Decimal128(..) => Some(branchless::<Decimal128Type>(data_type, is_min)),
        _ => None,
    }
}

fn branchless<T: ArrowPrimitiveType + Send>(
    data_type: &DataType,
    is_min: bool,
) -> Box<dyn GroupsAccumulator> {
    if is_min {
        let lower = |min: &mut T::Native, new: T::Native| {
            *min = select_unpredictable(new < *min, new, *min);
        };
        let accumulator = PrimitiveGroupsAccumulator::<T, _>::new(data_type, lower);
        Box::new(accumulator.with_starting_value(T::Native::MAX_TOTAL_ORDER))
    } else {
        let raise = |max: &mut T::Native, new: T::Native| {
            *max = select_unpredictable(new > *max, new, *max);
        };
        let accumulator = PrimitiveGroupsAccumulator::<T, _>::new(data_type, raise);
        Box::new(accumulator.with_starting_value(T::Native::MIN_TOTAL_ORDER))
    }
}
