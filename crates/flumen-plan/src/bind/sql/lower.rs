//! Rebuilds each node of DataFusion's plan for a query with the primitives.

use std::sync::Arc;

use arrow::datatypes::DataType;
use datafusion::common::{Column, TableReference};
use datafusion::functions::expr_fn::greatest;
use datafusion::functions_nested::expr_fn::{array_length, range};
use datafusion::logical_expr::builder::unnest_with_options;
use datafusion::logical_expr::{
    Distinct, DistinctOn, Expr, LogicalPlan, LogicalPlanBuilder, Subquery, SubqueryAlias, Unnest,
    lit,
};
use flumen_graph::Error;
use flumen_tables::BadRowPolicy;

use super::correlation::{Uncorrelated, refusal};
use super::joins::lower_join;
use super::tables::find_table;
use super::total::Total;
use crate::bind::binder::Binder;
use crate::bind::expr::check_expr;
use crate::bind::order::{OrderGuarantee, OrderKey};
use crate::bind::primitives::{
    aggregate, filter, first_rows, limit, project, project_checked, share, sort, union, unqualify,
    values, window,
};
use crate::bind::relation::{Relation, RelationField};
use crate::restart::AttemptResult;

/// Lowers a node and its inputs. The node's columns become the fields under the same names, so the
/// expressions of the node above it still resolve.
pub(super) fn lower_plan(binder: &mut Binder, node: &LogicalPlan) -> AttemptResult<Relation> {
    match node {
        LogicalPlan::TableScan(scan) => {
            let tables = &binder.current.query.tables;
            let (_, rows) = tables[find_table(tables, &scan.table_name)?].clone();
            qualify(&unqualify(binder, rows)?, &scan.table_name)
        }
        LogicalPlan::Values(node) => values(binder, &node.values),
        LogicalPlan::EmptyRelation(_) => Ok(Relation::unordered(node.clone())),
        LogicalPlan::Subquery(lateral) => lower_lateral(binder, lateral),
        LogicalPlan::SubqueryAlias(alias) if let LogicalPlan::Subquery(lateral) = &*alias.input => {
            qualify(&lower_lateral(binder, lateral)?, &alias.alias)
        }
        LogicalPlan::SubqueryAlias(alias) => qualify(&lower_aliased(binder, alias)?, &alias.alias),
        LogicalPlan::Union(node) => {
            let inputs = node
                .inputs
                .iter()
                .map(|input| lower_plan(binder, input))
                .collect::<AttemptResult<_>>()?;
            union(binder, inputs)
        }
        LogicalPlan::Join(join) => {
            let left = lower_plan(binder, &join.left)?;
            let right = lower_plan(binder, &join.right)?;
            lower_join(binder, join, left, right)
        }
        _ => {
            let [input] = node.inputs()[..] else {
                return Err(unsupported(node).into());
            };
            let rows = lower_plan(binder, input)?;
            lower_unary(binder, node, rows)
        }
    }
}

/// Lowers the plan of a subquery, which has no order and so no hidden columns.
pub(super) fn lower_subquery(binder: &mut Binder, subquery: &Subquery) -> AttemptResult<Subquery> {
    // DataFusion turns a subquery into a join, which it could not do through an `EachExec`. So no
    // bad rows are looked for inside one.
    let policy = std::mem::replace(&mut binder.current.bad_row_policy, BadRowPolicy::Fail);
    let rows = lower_plan(binder, &subquery.subquery);
    binder.current.bad_row_policy = policy;
    Ok(subquery.with_plan(Arc::new(rows?.into_plan_of_fields()?)))
}

/// The right side of a `LATERAL` join, in a shape that DataFusion can turn into a plain join.
fn lower_lateral(binder: &mut Binder, lateral: &Subquery) -> AttemptResult<Relation> {
    let lateral = lower_subquery(binder, lateral)?;
    let columns = lateral.subquery.schema().columns();
    let names = &mut binder.hidden_names;
    let plan = if let Some(total) = Total::of(&lateral.subquery)? {
        if total.condition.is_some() || !total.values.iter().all(Expr::any_column_refs) {
            return Err(
                refusal("in `LATERAL` only if its total has no `HAVING` or constant").into(),
            );
        }
        let exprs = std::iter::zip(total.values.clone(), columns)
            .map(|(value, column)| value.alias_qualified(column.relation, column.name));
        total.into_plan(exprs.collect(), names)?
    } else {
        let rows = Uncorrelated::of(&lateral.subquery, names)?.into_plan()?;
        LogicalPlanBuilder::from(rows).project(columns)?.build()?
    };
    let lateral = lateral.with_plan(Arc::new(plan));
    Ok(Relation::unordered(LogicalPlan::Subquery(lateral)))
}

/// Lowers a node whose only input has been lowered to `rows`.
fn lower_unary(
    binder: &mut Binder,
    node: &LogicalPlan,
    mut rows: Relation,
) -> AttemptResult<Relation> {
    match node {
        LogicalPlan::Projection(node) => project(binder, rows, node.expr.clone()),
        LogicalPlan::Filter(node) => filter(binder, rows, node.predicate.clone()),
        LogicalPlan::Aggregate(node) => aggregate(
            binder,
            rows,
            node.group_expr.clone(),
            node.aggr_expr.clone(),
        ),
        LogicalPlan::Sort(node) => sort(binder, rows, node.expr.clone()),
        LogicalPlan::Limit(node) => Ok(limit(binder, rows, node.skip.clone(), node.fetch.clone())),
        LogicalPlan::Window(node) => {
            for function in &node.window_expr {
                let (extended, column) = window(binder, rows, function.clone())?;
                rows = extended;
                rows.fields.push(RelationField::new(column));
            }
            Ok(rows)
        }
        LogicalPlan::Distinct(Distinct::All(_)) => lower_distinct(binder, rows),
        LogicalPlan::Distinct(Distinct::On(node)) => lower_distinct_on(binder, node, rows),
        LogicalPlan::Unnest(node) => lower_unnest(binder, node, rows),
        _ => Err(unsupported(node).into()),
    }
}

/// The rows that an alias names, under the names that it gives their fields.
fn lower_aliased(binder: &mut Binder, alias: &SubqueryAlias) -> AttemptResult<Relation> {
    let address = Arc::as_ptr(&alias.input);
    if let Some(Some(shared)) = binder.current.query.volatile_ctes.get(&address).cloned() {
        return unqualify(binder, shared);
    }
    let rows = lower_plan(binder, &alias.input)?;
    let exprs = std::iter::zip(&rows.fields, alias.schema.fields())
        .map(|(field, renamed)| field.expr().alias(renamed.name()))
        .collect();
    let mut rows = project_checked(binder, rows, exprs)?;
    if binder.current.query.volatile_ctes.contains_key(&address) {
        rows = share(binder, rows)?;
        binder
            .current
            .query
            .volatile_ctes
            .insert(address, Some(rows.clone()));
    }
    Ok(rows)
}

/// `DISTINCT` keeps as much of the earlier order as its fields can still express.
fn lower_distinct(binder: &mut Binder, rows: Relation) -> AttemptResult<Relation> {
    let keys = rows.exprs();
    let earlier = rows.order.clone();
    let mut rows = aggregate(binder, rows, keys, Vec::new())?;
    let schema = rows.plan.schema();
    let kept = earlier
        .keys
        .into_iter()
        .take_while(|key| schema.has_column(&key.column))
        .collect();
    let guarantee = earlier.guarantee.max(OrderGuarantee::SortedInSingleFile);
    rows.order = rows.order.with_leading_keys(kept, guarantee);
    Ok(rows)
}

fn lower_distinct_on(
    binder: &mut Binder,
    node: &DistinctOn,
    rows: Relation,
) -> AttemptResult<Relation> {
    let rows = sort(binder, rows, node.sort_expr.clone().unwrap_or_default())?;
    let mut keys = Vec::new();
    for key in &node.on_expr {
        keys.push(check_expr(binder, &rows, key.clone())?.unalias());
    }
    let rows = first_rows(binder, rows, keys, 1)?;
    project(binder, rows, node.select_expr.clone())
}

/// A list of ordinals is unnested beside the query's lists, to keep the elements in order.
fn lower_unnest(binder: &mut Binder, node: &Unnest, mut rows: Relation) -> AttemptResult<Relation> {
    let mut lengths = Vec::new();
    for (position, _) in &node.list_type_columns {
        let list = Expr::from(node.input.schema().qualified_field(*position));
        lengths.push(rows.cast(array_length(list), &DataType::Int64)?);
    }
    let mut unnested = node.exec_columns.clone();
    if !lengths.is_empty() {
        let ordinal = Column::new_unqualified(binder.hidden_names.fresh());
        let mut exprs = rows.exprs();
        exprs.push(range(lit(0i64), greatest(lengths), lit(1i64)).alias(&ordinal.name));
        rows = project_checked(binder, rows, exprs)?;
        rows.order.keys.push(OrderKey::ascending(ordinal.clone()));
        unnested.push(ordinal);
    }
    rows.plan = unnest_with_options(rows.plan, unnested, node.options.clone())?;
    rows.fields = node
        .schema
        .columns()
        .into_iter()
        .map(RelationField::new)
        .collect();
    Ok(rows)
}

/// Puts a table's name before every column.
fn qualify(rows: &Relation, table: &TableReference) -> AttemptResult<Relation> {
    let alias = SubqueryAlias::try_new(Arc::new(rows.plan.clone()), table.clone())?;
    Ok(rows.with_plan(LogicalPlan::SubqueryAlias(alias)))
}

fn unsupported(node: &LogicalPlan) -> Error {
    match node {
        LogicalPlan::RecursiveQuery(_) => Error::mistake("a query cannot be recursive"),
        _ => Error::mistake("this kind of query is not available"),
    }
}
