//! Chooses the accumulator for an aggregate call.

use std::sync::Arc;

use arrow::datatypes::{DataType, FieldRef};
use datafusion::common::Result;
use datafusion::execution::runtime_env::RuntimeEnv;
use datafusion::functions_aggregate::array_agg::ArrayAgg;
use datafusion::functions_aggregate::count::Count;
use datafusion::logical_expr::GroupsAccumulator;
use datafusion::physical_expr::GroupsAccumulatorAdapter;
use datafusion::physical_expr::aggregate::AggregateFunctionExpr;

use super::array_agg::OrderedArrayAgg;
use super::distinct_count::DistinctCount;
use super::min_max::branchless_extreme;
use crate::fast_path::metrics::FastPathMetrics;

/// A quicker accumulator than the call's own if there is one. Both have the same states, so either
/// can merge what the other has made.
pub(super) fn accumulator(
    call: &Arc<AggregateFunctionExpr>,
    runtime: &Arc<RuntimeEnv>,
    metrics: &FastPathMetrics,
) -> Result<Box<dyn GroupsAccumulator>> {
    if let Some(extreme) = branchless_extreme(call) {
        Ok(extreme)
    } else if let Some((state, values)) = distinct_count_state(call) {
        let count = DistinctCount::new(state, values, Arc::clone(runtime), metrics.clone())?;
        Ok(Box::new(count))
    } else if is_ordered_array_agg(call) {
        Ok(Box::new(OrderedArrayAgg::new(call)?))
    } else if call.groups_accumulator_supported() {
        call.create_groups_accumulator()
    } else {
        let call = Arc::clone(call);
        let for_one_group = move || call.create_accumulator();
        Ok(Box::new(GroupsAccumulatorAdapter::new(for_one_group)))
    }
}

/// Whether a call is `count(DISTINCT value)`, for a value of any type.
pub(super) fn is_distinct_count(call: &AggregateFunctionExpr) -> bool {
    call.fun().inner().is::<Count>()
        && call.is_distinct()
        && call.expressions().len() == 1
        && call.order_bys().is_empty()
}

/// If a call is a [`DistinctCount`], its state and the type of its values.
fn distinct_count_state(call: &AggregateFunctionExpr) -> Option<(FieldRef, DataType)> {
    if !is_distinct_count(call) {
        return None;
    }
    let state = call.state_fields().ok()?.pop()?;
    let values = DistinctCount::value_type(&state)?;
    Some((state, values))
}

fn is_ordered_array_agg(call: &AggregateFunctionExpr) -> bool {
    call.fun().inner().is::<ArrayAgg>()
        && !call.order_bys().is_empty()
        && !call.is_distinct()
        && !call.is_reversed()
}
