//! Moves the conditions that tie a subquery to the outer row to the subquery's top.
//!
//! DataFusion turns a subquery into a join on those conditions. It lifts them over a window, a
//! limit or an aggregate without regard to what that changes, so it is given only the two shapes
//! that it gets right: a filter at the top, and a filter beneath one aggregate that has no keys.

use std::sync::Arc;

use datafusion::common::tree_node::{Transformed, TreeNode, TreeNodeRecursion};
use datafusion::common::{Column, JoinType};
use datafusion::functions_window::row_number::row_number_udwf;
use datafusion::logical_expr::expr::WindowFunction;
use datafusion::logical_expr::expr_rewriter::NamePreserver;
use datafusion::logical_expr::utils::{conjunction, split_conjunction_owned};
use datafusion::logical_expr::{
    Aggregate, BinaryExpr, Expr, FetchType, Filter, Limit, LogicalPlan, Operator, Projection,
    SkipType, Window, WindowFrame, lit,
};
use flumen_exec::hidden::HiddenNames;
use flumen_graph::Error;

use crate::logical_rules::factor_out_common;
use crate::restart::AttemptResult;

pub(super) fn is_correlated(plan: &LogicalPlan) -> bool {
    !plan.all_out_ref_exprs().is_empty()
}

/// Refuses a subquery that refers to a row from beyond the query that holds it.
pub(super) fn check_outer_references(query: &LogicalPlan) -> AttemptResult<()> {
    query.apply_with_subqueries(|node| {
        let is_in_reach = |reference: &Expr| match reference {
            Expr::OuterReferenceColumn(_, column) => {
                let mut inputs = node.inputs().into_iter();
                inputs.any(|input| input.schema().has_column(column))
            }
            _ => true,
        };
        node.apply_subqueries(|subquery| match subquery {
            LogicalPlan::Subquery(subquery)
                if !subquery.outer_ref_columns.iter().all(is_in_reach) =>
            {
                let error = refusal("only to the rows of the query around it");
                Err(flumen_exec::to_datafusion(error))
            }
            _ => Ok(TreeNodeRecursion::Continue),
        })
    })?;
    Ok(())
}

/// A plan without its correlated conditions, which are still to be applied.
pub(super) struct Uncorrelated {
    /// The original's columns, not always side by side, and those of `columns`.
    plan: LogicalPlan,
    /// The names of the hidden columns that the conditions read.
    columns: Vec<String>,
    conditions: Vec<Expr>,
}

impl Uncorrelated {
    pub(super) fn of(plan: &LogicalPlan, names: &mut HiddenNames) -> AttemptResult<Self> {
        if !is_correlated(plan) {
            return Ok(Self {
                plan: plan.clone(),
                columns: Vec::new(),
                conditions: Vec::new(),
            });
        }
        if let LogicalPlan::Filter(filter) = plan {
            return Self::of(&filter.input, names)?.filter(filter.predicate.clone(), names);
        }
        if plan.contains_outer_reference() {
            return Err(refusal("only in its `WHERE`").into());
        }
        match plan {
            LogicalPlan::Projection(node) => Self::of(&node.input, names)?.project(&node.expr),
            LogicalPlan::Aggregate(node) => Self::of(&node.input, names)?.aggregate(node),
            LogicalPlan::Window(node) => Self::of(&node.input, names)?.window(&node.window_expr),
            LogicalPlan::Limit(node) => Self::limit(node, names),
            LogicalPlan::SubqueryAlias(_) => Self::beneath(plan, names),
            LogicalPlan::Join(join) => match join.join_type {
                JoinType::Inner => Self::beneath(plan, names),
                JoinType::Left if !is_correlated(&join.right) => Self::beneath(plan, names),
                JoinType::Right if !is_correlated(&join.left) => Self::beneath(plan, names),
                _ => Err(refusal("only outside an outer join, `INTERSECT` or `EXCEPT`").into()),
            },
            _ => Err(refusal("only outside a `UNION`, `UNNEST` or `LATERAL`").into()),
        }
    }

    /// The plan with its conditions in one filter on top.
    pub(super) fn into_plan(self) -> AttemptResult<LogicalPlan> {
        let Some(condition) = conjunction(self.conditions.iter().cloned()) else {
            return Ok(self.plan);
        };
        let condition = condition.transform_up(|node| match &node {
            Expr::Column(column) => Ok(Transformed::yes(self.column(&column.name)?)),
            _ => Ok(Transformed::no(node)),
        })?;
        let filter = Filter::try_new(condition.data, Arc::new(self.plan))?;
        Ok(LogicalPlan::Filter(filter))
    }

    /// The columns that tell which outer rows a row belongs to. Computing something for each of
    /// their values is computing it for each outer row only if every condition is an equality.
    pub(super) fn keys(&self) -> AttemptResult<Vec<Expr>> {
        if !self.conditions.iter().all(is_key_equality) {
            let how = "only by `=`, if it stands for one value, is under `NOT IN`, `ANY` or `ALL`, \
                       or has an aggregate, a window or a limit";
            return Err(refusal(how).into());
        }
        self.hidden_columns()
    }

    fn hidden_columns(&self) -> AttemptResult<Vec<Expr>> {
        let columns = self.columns.iter().map(|name| self.column(name));
        Ok(columns.collect::<Result<_, _>>()?)
    }

    /// A hidden column, with the table's name that it has by now.
    fn column(&self, name: &str) -> datafusion::common::Result<Expr> {
        let schema = self.plan.schema();
        Ok(schema.qualified_field_with_unqualified_name(name)?.into())
    }

    /// A node that treats each row by itself, and passes all columns on.
    fn beneath(node: &LogicalPlan, names: &mut HiddenNames) -> AttemptResult<Self> {
        let mut inputs = Vec::new();
        let mut columns = Vec::new();
        let mut conditions = Vec::new();
        for input in node.inputs() {
            let input = Self::of(input, names)?;
            inputs.push(input.plan);
            columns.extend(input.columns);
            conditions.extend(input.conditions);
        }
        Ok(Self {
            plan: node.with_new_exprs(node.expressions(), inputs)?,
            columns,
            conditions,
        })
    }

    fn filter(mut self, predicate: Expr, names: &mut HiddenNames) -> AttemptResult<Self> {
        let predicate = predicate.transform_up(|node| match node {
            Expr::BinaryExpr(either) if either.op == Operator::Or => Ok(factor_out_common(either)),
            _ => Ok(Transformed::no(node)),
        })?;
        let (correlated, own): (Vec<Expr>, Vec<Expr>) = split_conjunction_owned(predicate.data)
            .into_iter()
            .partition(Expr::contains_outer);
        if let Some(own) = conjunction(own) {
            self.plan = LogicalPlan::Filter(Filter::try_new(own, Arc::new(self.plan))?);
        }
        let columns = self.plan.schema().columns();
        let mut exprs: Vec<Expr> = columns.into_iter().map(Expr::from).collect();
        for condition in correlated {
            if condition.exists(|node| Ok(is_subquery(node)))? {
                return Err(refusal("only by conditions that hold no other subquery").into());
            }
            // Each side of an equality is computed whole, so that it can be a key. In any other
            // condition only the columns are, since a `CASE` may guard what is computed of them.
            let is_whole = is_key_equality(&condition);
            let condition = condition.transform_down(|node| {
                let is_inner = node.any_column_refs() && !node.contains_outer();
                if !is_inner || !(is_whole || matches!(node, Expr::Column(_))) {
                    return Ok(Transformed::no(node));
                }
                let name = match &node {
                    Expr::Column(column) => names.labelled(&column.name),
                    _ => names.fresh(),
                };
                exprs.push(node.alias(&name));
                self.columns.push(name.clone());
                let column = Expr::Column(Column::new_unqualified(name));
                Ok(Transformed::new(column, true, TreeNodeRecursion::Jump))
            })?;
            self.conditions.push(condition.data);
        }
        self.plan = LogicalPlan::Projection(Projection::try_new(exprs, Arc::new(self.plan))?);
        Ok(self)
    }

    fn project(mut self, exprs: &[Expr]) -> AttemptResult<Self> {
        let exprs = [exprs.to_vec(), self.hidden_columns()?].concat();
        self.plan = LogicalPlan::Projection(Projection::try_new(exprs, Arc::new(self.plan))?);
        Ok(self)
    }

    fn aggregate(mut self, node: &Aggregate) -> AttemptResult<Self> {
        // These make a row even for an outer row that nothing matches, which a join cannot.
        if matches!(node.group_expr[..], [] | [Expr::GroupingSet(_), ..]) {
            let how = "beneath grouping sets or a total only if that total is its result";
            return Err(refusal(how).into());
        }
        let keys = [node.group_expr.clone(), self.keys()?].concat();
        let grouped = Aggregate::try_new(Arc::new(self.plan), keys, node.aggr_expr.clone())?;
        self.plan = LogicalPlan::Aggregate(grouped);
        Ok(self)
    }

    fn window(mut self, calls: &[Expr]) -> AttemptResult<Self> {
        let keys = self.keys()?;
        let mut partitioned = Vec::new();
        for call in calls {
            let name = NamePreserver::new_for_projection().save(call);
            let mut call = call.clone().unalias();
            if let Expr::WindowFunction(call) = &mut call {
                call.params.partition_by.extend(keys.iter().cloned());
            }
            partitioned.push(name.restore(call));
        }
        self.plan = LogicalPlan::Window(Window::try_new(partitioned, Arc::new(self.plan))?);
        Ok(self)
    }

    /// A limit for each outer row is a filter on the rows' numbers among those of the same keys.
    fn limit(node: &Limit, names: &mut HiddenNames) -> AttemptResult<Self> {
        let (SkipType::Literal(skip), FetchType::Literal(fetch)) =
            (node.get_skip_type()?, node.get_fetch_type()?)
        else {
            return Err(refusal("only if its limit is a plain number").into());
        };
        let mut row_number = WindowFunction::new(row_number_udwf(), Vec::new());
        row_number.params.window_frame = WindowFrame::new(Some(true));
        let mut input = &node.input;
        if let LogicalPlan::Sort(sort) = &**input {
            row_number.params.order_by.clone_from(&sort.expr);
            input = &sort.input;
        }
        let name = names.fresh();
        let numbered = Self::of(input, names)?.window(&[Expr::from(row_number).alias(&name)])?;
        let number = numbered.column(&name)?;
        let last = fetch.map_or(usize::MAX, |fetch| skip.saturating_add(fetch));
        let is_past_offset = number.clone().gt(lit(skip as u64));
        numbered.filter(is_past_offset.and(number.lt_eq(lit(last as u64))), names)
    }
}

/// Whether a condition equates a value of the subquery's rows with one of the outer row.
fn is_key_equality(condition: &Expr) -> bool {
    let Expr::BinaryExpr(BinaryExpr { left, op, right }) = condition else {
        return false;
    };
    let is_inner = |side: &Expr| side.any_column_refs() && !side.contains_outer();
    *op == Operator::Eq
        && ((is_inner(left) && !right.any_column_refs())
            || (is_inner(right) && !left.any_column_refs()))
}

fn is_subquery(node: &Expr) -> bool {
    matches!(
        node,
        Expr::ScalarSubquery(_) | Expr::InSubquery(_) | Expr::Exists(_)
    )
}

pub(super) fn refusal(how: &str) -> Error {
    Error::mistake(format!("a subquery can be tied to the outer row {how}"))
        .with_hint("write it as a join")
}
