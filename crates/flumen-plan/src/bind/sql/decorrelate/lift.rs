//! Moves the conditions that tie a subquery to the outer row to its top, where a join takes them.
//!
//! Any condition can pass a projection or an inner join. A group, a window or a limit can be
//! passed only by equalities: computing it for each value of their inner sides is then the same as
//! computing it for each outer row.

use datafusion::common::tree_node::{Transformed, TreeNode, TreeNodeRecursion};
use datafusion::common::{Column, JoinType};
use datafusion::logical_expr::utils::split_conjunction_owned;
use datafusion::logical_expr::{Aggregate, BinaryExpr, Expr, Join, LogicalPlan, Operator};

use super::nodes::{
    exprs_of_columns, filtered, grouped_by, limited_by, narrow_over, partitioned_by, projection,
    rejoined, unsorted_input,
};
use super::ties::OuterRow;
use crate::bind::binder::Binder;
use crate::logical_rules::factor_out_common;
use crate::restart::AttemptResult;

/// A plan without its ties, which are still to be applied.
pub(super) struct Lifted {
    /// The original's columns, and those of `columns`.
    pub(super) plan: LogicalPlan,
    /// The inner values that the conditions read.
    columns: Vec<Column>,
    pub(super) conditions: Vec<Expr>,
}

/// `None` if some tie cannot be lifted.
pub(super) fn lift(
    binder: &mut Binder,
    outer: &OuterRow,
    node: &LogicalPlan,
) -> AttemptResult<Option<Lifted>> {
    if !outer.ties(node) {
        return Ok(Some(Lifted {
            plan: node.clone(),
            columns: Vec::new(),
            conditions: Vec::new(),
        }));
    }
    let input = match node {
        LogicalPlan::Filter(filter) => &filter.input,
        _ if outer.ties_node(node) => return Ok(None),
        LogicalPlan::Projection(projection) => &projection.input,
        LogicalPlan::Unnest(unnest) => &unnest.input,
        LogicalPlan::Window(window) => &window.input,
        LogicalPlan::Limit(limit) => unsorted_input(limit),
        // A total and grouping sets have a row even for an outer row that nothing matches.
        LogicalPlan::Aggregate(group)
            if !matches!(group.group_expr[..], [] | [Expr::GroupingSet(_), ..]) =>
        {
            &group.input
        }
        LogicalPlan::Join(join) => return lift_join(binder, outer, join),
        _ => return Ok(None),
    };
    let Some(mut lifted) = lift(binder, outer, input)? else {
        return Ok(None);
    };
    let keys = &lifted.columns;
    lifted.plan = match node {
        LogicalPlan::Filter(filter) => {
            return lift_filter(binder, outer, lifted, filter.predicate.clone()).map(Some);
        }
        LogicalPlan::Projection(_) | LogicalPlan::Unnest(_) => {
            narrow_over(node, lifted.plan, keys, &Ok)?
        }
        _ if !lifted.has_only_keys(outer) => return Ok(None),
        LogicalPlan::Window(window) => partitioned_by(&window.window_expr, lifted.plan, keys, &Ok)?,
        LogicalPlan::Limit(limit) => limited_by(binder, limit, lifted.plan, keys)?,
        LogicalPlan::Aggregate(group) => {
            LogicalPlan::Aggregate(grouped_by(group, lifted.plan, keys, &Ok)?)
        }
        _ => return Ok(None),
    };
    Ok(Some(lifted))
}

/// The groups that a total becomes, and the conditions by which an outer row finds its own.
pub(super) fn lift_total(
    binder: &mut Binder,
    outer: &OuterRow,
    total: &Aggregate,
) -> AttemptResult<Option<(Aggregate, Vec<Expr>)>> {
    if total.aggr_expr.iter().any(|call| outer.is_in(call)) {
        return Ok(None);
    }
    match lift(binder, outer, &total.input)? {
        Some(lifted) if lifted.has_only_keys(outer) => {
            let groups = grouped_by(total, lifted.plan, &lifted.columns, &Ok)?;
            Ok(Some((groups, lifted.conditions)))
        }
        _ => Ok(None),
    }
}

impl Lifted {
    /// A condition on the outer row alone keeps all the rows or none, so it does no harm.
    fn has_only_keys(&self, outer: &OuterRow) -> bool {
        let mut conditions = self.conditions.iter();
        conditions.all(|condition| !condition.any_column_refs() || is_key(outer, condition))
    }
}

/// A tie cannot leave the side of a join that decides which rows of the other are matched.
fn lift_join(binder: &mut Binder, outer: &OuterRow, join: &Join) -> AttemptResult<Option<Lifted>> {
    let can_lift = match join.join_type {
        JoinType::Inner => true,
        JoinType::Left | JoinType::LeftSemi | JoinType::LeftAnti => !outer.ties(&join.right),
        JoinType::Right => !outer.ties(&join.left),
        _ => false,
    };
    if can_lift
        && let Some(left) = lift(binder, outer, &join.left)?
        && let Some(right) = lift(binder, outer, &join.right)?
    {
        return Ok(Some(Lifted {
            plan: rejoined(join.clone(), left.plan, right.plan)?,
            columns: [left.columns, right.columns].concat(),
            conditions: [left.conditions, right.conditions].concat(),
        }));
    }
    Ok(None)
}

fn lift_filter(
    binder: &mut Binder,
    outer: &OuterRow,
    mut lifted: Lifted,
    predicate: Expr,
) -> AttemptResult<Lifted> {
    let predicate = predicate.transform_up(|node| match node {
        Expr::BinaryExpr(either) if either.op == Operator::Or => Ok(factor_out_common(either)),
        _ => Ok(Transformed::no(node)),
    })?;
    let (ties, own): (Vec<Expr>, Vec<Expr>) = split_conjunction_owned(predicate.data)
        .into_iter()
        .partition(|condition| outer.is_in(condition));
    let plan = filtered(own, lifted.plan)?;
    let mut exprs = exprs_of_columns(&plan.schema().columns());
    for condition in ties {
        // The inner side of an equality is computed whole, so that it can be a key. In any other
        // condition only the columns are, since a `CASE` may guard what is computed of them.
        let is_whole = is_key(outer, &condition);
        let condition = condition.transform_down(|node| {
            let is_inner = node.any_column_refs() && !outer.is_in(&node);
            if !is_inner || !(is_whole || matches!(node, Expr::Column(_))) {
                return Ok(Transformed::no(node));
            }
            let column = Column::new_unqualified(match &node {
                Expr::Column(column) => binder.hidden_names.labelled(&column.name),
                _ => binder.hidden_names.fresh(),
            });
            exprs.push(node.alias(&column.name));
            lifted.columns.push(column.clone());
            let jump = TreeNodeRecursion::Jump;
            Ok(Transformed::new(column.into(), true, jump))
        })?;
        lifted.conditions.push(condition.data);
    }
    lifted.plan = projection(exprs, plan)?;
    Ok(lifted)
}

/// Whether a condition equates a value of the subquery's rows with one of the outer row.
fn is_key(outer: &OuterRow, condition: &Expr) -> bool {
    let Expr::BinaryExpr(BinaryExpr { left, op, right }) = condition else {
        return false;
    };
    let is_inner = |side: &Expr| side.any_column_refs() && !outer.is_in(side);
    *op == Operator::Eq
        && ((is_inner(left) && !right.any_column_refs())
            || (is_inner(right) && !left.any_column_refs()))
}
