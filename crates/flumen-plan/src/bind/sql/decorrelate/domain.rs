//! Computes a subquery for each row of its *domain*: the distinct outer values that it refers to.
//!
//! Each part of the subquery that has no tie is joined with the whole domain. Every node above it
//! then carries the domain's columns, reads them in place of the outer row, and keeps the rows of
//! different values apart.
//!
//! The values are also packed into one binary key, so that an ordinary `=` joins on all of them,
//! whatever their types, and with null equal to null.

use std::sync::Arc;

use datafusion::common::tree_node::TreeNode;
use datafusion::common::{Column, JoinType, Result};
use datafusion::logical_expr::{Aggregate, Expr, GroupingSet, Join, LogicalPlan, Union, when};
use flumen_exec::{Scalar, SortDirection};
use flumen_graph::Error;

use super::nodes::{
    exprs_of_columns, grouped_by, input_if_narrow, join_totals, joined, limited_by, narrow_over,
    partitioned_by, projection, rejoined, unsorted_input, with_marker,
};
use super::ties::OuterRow;
use crate::bind::binder::Binder;
use crate::bind::sql::context::QueryBinder;
use crate::restart::AttemptResult;
use crate::wide_columns::wide_columns;

pub(super) struct Domain<'o> {
    outer: &'o OuterRow,
    /// The outer columns that the subquery refers to.
    values: Vec<Column>,
    /// The distinct rows: those columns, and then the key.
    plan: LogicalPlan,
}

/// A part of the subquery, computed for the whole domain.
pub(super) struct PerDomain<P = LogicalPlan> {
    pub(super) plan: P,
    /// The plan's copies of the domain's columns.
    columns: Vec<Column>,
}

impl<P> PerDomain<P> {
    fn key(&self) -> Expr {
        self.columns[self.columns.len() - 1].clone().into()
    }
}

impl<'o> Domain<'o> {
    /// The domain of `subquery`. The outer `rows` are read once more for it, so they get shared.
    pub(super) fn of(
        query: &mut QueryBinder,
        outer: &'o OuterRow,
        rows: &mut LogicalPlan,
        subquery: &LogicalPlan,
    ) -> AttemptResult<Self> {
        *rows = query.shares.share(query.binder.context, rows.clone())?;
        // Rows that are tied to a query further out cannot be shared, and are computed twice.
        if rows.exists(|node| Ok(node.expressions().iter().any(Expr::is_volatile)))? {
            let message = "this subquery cannot refer to rows that `random()` or the like has made";
            let hint = "compute those values in a `WITH` query at the top";
            return Err(Error::mistake(message).with_hint(hint).into());
        }
        let values = outer.columns_in(subquery);
        let mut keys = exprs_of_columns(&values);
        keys.push(packed(&values).alias(query.binder.hidden_names.fresh()));
        let columns = projection(keys, rows.clone())?;
        let keys = exprs_of_columns(&columns.schema().columns());
        let distinct = Aggregate::try_new(Arc::new(columns), keys, Vec::new())?;
        let distinct = LogicalPlan::Aggregate(distinct);
        let columns = wide_columns(&distinct);
        query.binder.auxiliary_columns.extend(columns);
        Ok(Self {
            outer,
            values,
            plan: query.shares.share(query.binder.context, distinct)?,
        })
    }

    /// The condition by which an outer row finds its own rows.
    pub(super) fn condition<P>(&self, rows: &PerDomain<P>) -> Expr {
        packed(&self.values).eq(rows.key())
    }

    pub(super) fn compute(
        &self,
        binder: &mut Binder,
        node: &LogicalPlan,
    ) -> AttemptResult<PerDomain> {
        if !self.outer.ties(node) {
            let PerDomain { plan, columns } = self.copy(binder)?;
            let plan = joined(node.clone(), plan, JoinType::Inner, Vec::new())?;
            return Ok(PerDomain { plan, columns });
        }
        let input = match node {
            LogicalPlan::Aggregate(group) => return self.compute_aggregate(binder, group),
            LogicalPlan::Join(join) => return self.compute_join(binder, join),
            LogicalPlan::Union(union) => return self.compute_union(binder, union),
            LogicalPlan::Window(window) => &window.input,
            LogicalPlan::Limit(limit) => unsorted_input(limit),
            _ => input_if_narrow(node)
                .ok_or_else(|| Error::internal("a subquery has an unknown kind of node"))?,
        };
        let PerDomain { plan, columns } = self.compute(binder, input)?;
        let rebind = |expr| self.rebind(expr, &columns);
        let key = &columns[self.values.len()..];
        let plan = match node {
            LogicalPlan::Window(window) => partitioned_by(&window.window_expr, plan, key, &rebind)?,
            LogicalPlan::Limit(limit) => limited_by(binder, limit, plan, key)?,
            _ => narrow_over(node, plan, &columns, &rebind)?,
        };
        Ok(PerDomain { plan, columns })
    }

    /// An aggregate's groups for each outer value that has any rows.
    pub(super) fn compute_groups(
        &self,
        binder: &mut Binder,
        node: &Aggregate,
    ) -> AttemptResult<PerDomain<Aggregate>> {
        let PerDomain { plan, columns } = self.compute(binder, &node.input)?;
        let rebind = |expr| self.rebind(expr, &columns);
        let plan = match &node.group_expr[..] {
            [Expr::GroupingSet(GroupingSet::GroupingSets(sets))] => {
                if sets.iter().any(Vec::is_empty) {
                    let message = "a subquery that refers to the outer row cannot have `ROLLUP`, \
                                   `CUBE` or an empty grouping set";
                    let hint = "compute the total in a subquery of its own, with `UNION ALL`";
                    return Err(Error::mistake(message).with_hint(hint).into());
                }
                let sets = sets.iter().cloned();
                let sets = sets.map(|set| [set, exprs_of_columns(&columns)].concat());
                let mut node = node.clone();
                node.group_expr =
                    vec![Expr::GroupingSet(GroupingSet::GroupingSets(sets.collect()))];
                grouped_by(&node, plan, &[], &rebind)?
            }
            _ => grouped_by(node, plan, &columns, &rebind)?,
        };
        Ok(PerDomain { plan, columns })
    }

    fn compute_aggregate(&self, binder: &mut Binder, node: &Aggregate) -> AttemptResult<PerDomain> {
        if !node.group_expr.is_empty() {
            let PerDomain { plan, columns } = self.compute_groups(binder, node)?;
            let plan = LogicalPlan::Aggregate(plan);
            return Ok(PerDomain { plan, columns });
        }
        let total = with_marker(binder, node)?;
        let groups = self.compute_groups(binder, &total)?;
        let mut all = self.copy(binder)?;
        let is_own = all.key().eq(groups.key());
        all.plan = join_totals(binder, all.plan, groups.plan, vec![is_own])?;
        Ok(all)
    }

    /// A side that has no tie stays as it is, unless its rows can come out unmatched.
    fn compute_join(&self, binder: &mut Binder, node: &Join) -> AttemptResult<PerDomain> {
        use JoinType::{Full, Inner, Left, LeftAnti, LeftSemi, Right, RightAnti, RightSemi};
        let kind = node.join_type;
        let needs_right =
            self.outer.ties(&node.right) || matches!(kind, Right | RightSemi | RightAnti | Full);
        let needs_left = self.outer.ties(&node.left)
            || matches!(kind, Left | LeftSemi | LeftAnti | Full)
            || (kind == Inner && !needs_right);
        let mut side = |plan: &LogicalPlan, is_needed: bool| {
            if is_needed {
                return self.compute(binder, plan);
            }
            let plan = plan.clone();
            let columns = Vec::new();
            Ok(PerDomain { plan, columns })
        };
        let left = side(&node.left, needs_left)?;
        let right = side(&node.right, needs_right)?;

        let mut node = node.clone();
        if needs_left && needs_right {
            node.on.push((left.key(), right.key()));
        }
        let columns = if needs_left { &left } else { &right }.columns.clone();
        let filter = node.filter.take();
        node.filter = filter.map(|test| self.rebind(test, &columns)).transpose()?;
        let plan = rejoined(node, left.plan.clone(), right.plan.clone())?;
        let columns = match kind {
            Full => return merge_domains(binder, plan, &left, &right),
            Right | RightSemi | RightAnti => right.columns,
            _ => columns,
        };
        Ok(PerDomain { plan, columns })
    }

    fn compute_union(&self, binder: &mut Binder, node: &Union) -> AttemptResult<PerDomain> {
        let columns = self.new_columns(binder);
        let mut branches = Vec::new();
        for input in &node.inputs {
            let branch = self.compute(binder, input)?;
            let mut exprs = exprs_of_columns(&input.schema().columns());
            exprs.extend(renamed(&branch.columns, &columns));
            branches.push(Arc::new(projection(exprs, branch.plan)?));
        }
        let plan = LogicalPlan::Union(Union::try_new_with_loose_types(branches)?);
        Ok(PerDomain { plan, columns })
    }

    /// The domain under names of its own.
    fn copy(&self, binder: &mut Binder) -> Result<PerDomain> {
        let columns = self.new_columns(binder);
        let exprs = renamed(&self.plan.schema().columns(), &columns);
        let plan = projection(exprs, self.plan.clone())?;
        Ok(PerDomain { plan, columns })
    }

    fn new_columns(&self, binder: &mut Binder) -> Vec<Column> {
        let names = &mut binder.hidden_names;
        let labels = self.values.iter().map(|value| value.name.as_str());
        let labels = labels.chain(["outer_row"]);
        labels
            .map(|label| Column::new_unqualified(names.labelled(label)))
            .collect()
    }

    fn rebind(&self, expr: Expr, columns: &[Column]) -> Result<Expr> {
        self.outer.replace(expr, |outer| {
            let mut copies = self.values.iter().zip(columns);
            let copy = copies.find(|(value, _)| *value == outer);
            copy.map_or(outer, |(_, copy)| copy).clone()
        })
    }
}

/// A row of a full join has its outer values on whichever side it has a row.
fn merge_domains(
    binder: &mut Binder,
    join: LogicalPlan,
    left: &PerDomain,
    right: &PerDomain,
) -> AttemptResult<PerDomain> {
    let mut exprs = exprs_of_columns(&join.schema().columns());
    let mut columns = Vec::new();
    for (of_left, of_right) in left.columns.iter().zip(&right.columns) {
        let name = binder.hidden_names.labelled(&of_left.name);
        let mut either = when(left.key().is_null(), of_right.clone().into());
        exprs.push(either.otherwise(of_left.clone().into())?.alias(&name));
        columns.push(Column::new_unqualified(name));
    }
    let plan = projection(exprs, join)?;
    Ok(PerDomain { plan, columns })
}

fn packed(values: &[Column]) -> Expr {
    Scalar::SortKey(vec![SortDirection::default(); values.len()]).call(exprs_of_columns(values))
}

fn renamed(old: &[Column], new: &[Column]) -> Vec<Expr> {
    let pairs = old.iter().zip(new);
    pairs
        .map(|(old, new)| Expr::from(old.clone()).alias(&new.name))
        .collect()
}
