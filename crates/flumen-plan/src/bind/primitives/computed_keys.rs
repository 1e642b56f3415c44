//! Computes the keys of a window or an aggregate that DataFusion cannot sort by as expressions.
//!
//! DataFusion works out the range of a key to see whether rows are sorted by it. Where that fails,
//! it rejects its own plan as unsorted. It has no such trouble with a column.

use std::sync::Arc;

use datafusion::logical_expr::sort_properties::ExprProperties;
use datafusion::logical_expr::{Expr, LogicalPlan, Projection, ident};

use crate::bind::binder::Binder;
use crate::bind::relation::Relation;
use crate::restart::AttemptResult;

/// Whether working out the range of a node may fail. It does for a condition, or a function such as
/// `abs` or `ln`, of a value whose own range is unknown.
pub(super) fn may_have_no_range(node: &Expr) -> bool {
    match node {
        Expr::BinaryExpr(_) | Expr::Between(_) | Expr::InList(_) => true,
        Expr::ScalarFunction(call) => {
            let arguments = vec![ExprProperties::new_unknown(); call.args.len()];
            let ranges: Vec<_> = arguments.iter().map(|argument| &argument.range).collect();
            call.func.output_ordering(&arguments).is_err()
                || call.func.evaluate_bounds(&ranges).is_err()
        }
        _ => false,
    }
}

/// Replaces a key by a hidden column of its values.
pub(super) fn compute_key(
    binder: &mut Binder,
    mut rows: Relation,
    key: &mut Expr,
) -> AttemptResult<Relation> {
    let name = binder.hidden_names.fresh();
    let value = std::mem::replace(key, ident(&name)).alias(name);
    let columns = rows.plan.schema().columns().into_iter().map(Expr::from);
    let exprs = columns.chain([value]).collect();
    rows.plan = LogicalPlan::Projection(Projection::try_new(exprs, Arc::new(rows.plan))?);
    Ok(rows)
}
