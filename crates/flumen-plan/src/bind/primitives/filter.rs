//! Keeps the rows for which a condition is true.

use std::sync::Arc;

use datafusion::logical_expr::utils::{conjunction, split_conjunction_owned};
use datafusion::logical_expr::{Expr, Filter, LogicalPlan, Operator};
use flumen_exec::Operation;

use super::each::keep_where;
use crate::bind::binder::Binder;
use crate::bind::expr::{check_condition, is_fallible};
use crate::bind::relation::Relation;
use crate::restart::AttemptResult;

/// Where bad rows are looked for, each part of the condition that can fail gets an `EachExec` of
/// its own. The other parts come first, so they can protect it, and can be pushed into a scan.
pub(crate) fn filter(
    binder: &mut Binder,
    mut rows: Relation,
    condition: Expr,
) -> AttemptResult<Relation> {
    let parts = split_conjunction_owned(check_condition(binder, &rows, condition)?);
    let (isolated, plain): (Vec<_>, Vec<_>) = parts.into_iter().partition(|part| {
        binder.finds_bad_rows() && is_fallible(part) && !may_be_join_key(&rows, part)
    });
    if let Some(plain) = conjunction(plain) {
        rows.plan = LogicalPlan::Filter(Filter::try_new(plain, Arc::new(rows.plan))?);
    }
    for part in isolated {
        rows = keep_where(
            binder,
            rows,
            Operation::Keep,
            vec![("condition".into(), part)],
        )?;
    }
    Ok(rows)
}

/// The optimiser must still see the keys of `FROM a, b WHERE a.x = b.y`.
fn may_be_join_key(rows: &Relation, part: &Expr) -> bool {
    matches!(rows.plan, LogicalPlan::Join(_))
        && matches!(part, Expr::BinaryExpr(test) if test.op == Operator::Eq)
}
