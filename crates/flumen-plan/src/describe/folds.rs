//! Whether an operator's result can stand for the input that it was computed from, and how.

use arrow::datatypes::DataType;
use datafusion::logical_expr::{Aggregate, Expr, LogicalPlan};
use flumen_exec::{FoldedColumn, FunctionKey};

use super::recipes::without_alias;

/// The columns of a folding operator's input, which for an aggregate are its partial results.
pub(crate) fn folded_columns(operator: &LogicalPlan) -> Option<Vec<FoldedColumn>> {
    match operator {
        LogicalPlan::Aggregate(aggregate) => folded_states(aggregate),
        LogicalPlan::Window(window) => {
            let columns = 0..window.input.schema().fields().len();
            Some(columns.map(FoldedColumn::Same).collect())
        }
        _ => None,
    }
}

/// The keys and the states of an aggregate, if all its states follow from its values.
pub(super) fn folded_states(aggregate: &Aggregate) -> Option<Vec<FoldedColumn>> {
    let keys = aggregate.schema.fields().len() - aggregate.aggr_expr.len();
    let mut columns = Vec::from_iter((0..keys).map(FoldedColumn::Same));
    for (index, call) in (keys..).zip(&aggregate.aggr_expr) {
        let Expr::AggregateFunction(call) = without_alias(call) else {
            return None;
        };
        let data_type = aggregate.schema.field(index).data_type();
        let is_exact = matches!(data_type, DataType::Int64 | DataType::Decimal128(..));
        match (FunctionKey::of_aggregate(&call.func), call.func.name()) {
            _ if call.params.distinct => return None,
            (Some(FunctionKey::Sum), _) if is_exact => {
                columns.extend([FoldedColumn::Total(index), FoldedColumn::ValueCount(index)]);
            }
            (Some(FunctionKey::Sum | FunctionKey::FloatExtreme { .. }), _)
            | (None, "count" | "min" | "max" | "bool_and" | "bool_or") => {
                columns.push(FoldedColumn::Same(index));
            }
            _ => return None,
        }
    }
    Some(columns)
}
