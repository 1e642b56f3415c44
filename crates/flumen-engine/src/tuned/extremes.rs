//! `min` and `max` of integers and decimals with no branch, which a group of few rows would mispredict.

use std::hint::select_unpredictable;

use arrow::datatypes::{
    ArrowNativeTypeOp, ArrowPrimitiveType, DataType, Date32Type, Decimal128Type, Int64Type,
};
use datafusion::common::Result;
use datafusion::functions_aggregate::min_max::{Max, Min};
use datafusion::logical_expr::GroupsAccumulator;
use datafusion::physical_expr::aggregate::AggregateFunctionExpr;
use datafusion_functions_aggregate_common::aggregate::groups_accumulator::prim_op::PrimitiveGroupsAccumulator;

/// DataFusion's own for any other call. The states are the same.
pub(super) fn accumulator(call: &AggregateFunctionExpr) -> Result<Box<dyn GroupsAccumulator>> {
    let (function, result) = (call.fun().inner(), call.field());
    let (is_min, data_type) = (function.is::<Min>(), result.data_type());
    match data_type {
        _ if !is_min && !function.is::<Max>() => call.create_groups_accumulator(),
        DataType::Date32 => Ok(extreme::<Date32Type>(data_type, is_min)),
        DataType::Int64 => Ok(extreme::<Int64Type>(data_type, is_min)),
        DataType::Decimal128(..) => Ok(extreme::<Decimal128Type>(data_type, is_min)),
        _ => call.create_groups_accumulator(),
    }
}

fn extreme<T: ArrowPrimitiveType + Send>(
    data_type: &DataType,
    is_min: bool,
) -> Box<dyn GroupsAccumulator> {
    let lower = |least: &mut T::Native, new: T::Native| {
        *least = select_unpredictable(new < *least, new, *least)
    };
    let raise = |most: &mut T::Native, new: T::Native| {
        *most = select_unpredictable(new > *most, new, *most)
    };
    match is_min {
        true => Box::new(
            PrimitiveGroupsAccumulator::<T, _>::new(data_type, lower)
                .with_starting_value(T::Native::MAX_TOTAL_ORDER),
        ),
        false => Box::new(
            PrimitiveGroupsAccumulator::<T, _>::new(data_type, raise)
                .with_starting_value(T::Native::MIN_TOTAL_ORDER),
        ),
    }
}
