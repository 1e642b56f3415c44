//! Makes one row of each group.

use std::sync::Arc;

use arrow::datatypes::DataType;
use datafusion::common::tree_node::TreeNode;
use datafusion::functions_aggregate::first_last::first_value_udaf;
use datafusion::functions_aggregate::min_max::{Max, Min};
use datafusion::logical_expr::expr::{AggregateFunction, NullTreatment};
use datafusion::logical_expr::expr_rewriter::NamePreserver;
use datafusion::logical_expr::utils::grouping_set_to_exprlist;
use datafusion::logical_expr::{Aggregate, Expr, LogicalPlan, Projection};
use flumen_exec::FunctionKey;

use super::computed_keys::{compute_key, may_have_no_range};
use super::each::isolate_fallible;
use crate::bind::binder::Binder;
use crate::bind::expr::{check_expr, guard_arguments, has_floats, normalize_floats, unify_nans};
use crate::bind::order::{OrderGuarantee, RowOrder};
use crate::bind::relation::{Relation, RelationField};
use crate::bound::WideOperator;
use crate::functions::{Implementation, TypeRule, called_function};
use crate::restart::AttemptResult;

/// The fields of the result are the keys and then the aggregates, and its order is by the keys.
/// Grouping sets and calls of `grouping` must hold only columns.
pub(crate) fn aggregate(
    binder: &mut Binder,
    mut rows: Relation,
    keys: Vec<Expr>,
    aggregates: Vec<Expr>,
) -> AttemptResult<Relation> {
    let mut keys = keys
        .into_iter()
        .map(|key| match key {
            Expr::GroupingSet(_) => Ok(key),
            _ => check_expr(binder, &rows, key),
        })
        .collect::<AttemptResult<Vec<_>>>()?;
    rows = isolate_fallible(
        binder,
        rows,
        keys.iter_mut().filter(|key| !is_grouping_set(key)),
    )?;
    rows = normalize_nested_keys(rows, &keys)?;

    let needs_unifying: Vec<bool> = aggregates.iter().map(may_give_signed_nan).collect();
    let mut calls = Vec::new();
    for aggregate in aggregates {
        let name = NamePreserver::new_for_projection().save(&aggregate);
        if identifies_grouping_set(&aggregate) {
            calls.push(aggregate);
            continue;
        }
        // The check gives `arg_max` a filter of its own, which its key needs no guard for.
        let is_filtered = has_filter(&aggregate);
        let mut checked = check_expr(binder, &rows, aggregate)?.unalias_nested().data;
        if let Expr::AggregateFunction(call) = &mut checked {
            guard_arguments(call.params.filter.as_deref(), &mut call.params.args)?;
            if is_filtered {
                let order_keys = call.params.order_by.iter_mut().map(|key| &mut key.expr);
                guard_arguments(call.params.filter.as_deref(), order_keys)?;
            }
            normalize_distinct_values(&rows, call)?;
            make_deterministic(&rows, call);
            rows = compute_order_keys(binder, rows, call)?;
            order_floats_totally(binder, &rows, call)?;
            // Under FILTER, a row that is left out must not be trapped for an argument that it
            // never gives.
            if call.params.filter.is_none() && !call.params.distinct {
                rows = isolate_fallible(binder, rows, &mut call.params.args)?;
            }
        }
        calls.push(name.restore(checked));
    }
    binder.record(WideOperator::Aggregate);
    let groups = build(rows, keys, calls)?;
    let columns = groups
        .fields
        .iter()
        .map(|field| field.column.clone().into())
        .collect();
    unify_last_nans(groups, columns, &needs_unifying)
}

/// Whether a call is of one of DataFusion's aggregates whose NaN may have its sign bit set.
pub(super) fn may_give_signed_nan(call: &Expr) -> bool {
    let name = match call {
        Expr::Alias(alias) => return may_give_signed_nan(&alias.expr),
        Expr::AggregateFunction(call) => call.func.name(),
        Expr::WindowFunction(call) => call.fun.name(),
        _ => return false,
    };
    matches!(
        called_function(name).type_rule,
        Some(TypeRule::MayGiveNan | TypeRule::TakesMedian)
    )
}

/// Projects `columns` under their own names, if any needs its NaNs unified. `needs_unifying` has a
/// flag for each of the last columns.
pub(super) fn unify_last_nans(
    mut rows: Relation,
    mut columns: Vec<Expr>,
    needs_unifying: &[bool],
) -> AttemptResult<Relation> {
    if !needs_unifying.contains(&true) {
        return Ok(rows);
    }
    for (column, &is_needed) in columns.iter_mut().rev().zip(needs_unifying.iter().rev()) {
        if is_needed {
            let name = NamePreserver::new_for_projection().save(column);
            *column = name.restore(unify_nans(&rows, column.clone())?);
        }
    }
    rows.plan = LogicalPlan::Projection(Projection::try_new(columns, Arc::new(rows.plan))?);
    Ok(rows)
}

/// One of each set of equal rows, in as much of the earlier order as the fields can express.
pub(crate) fn distinct(binder: &mut Binder, rows: Relation) -> AttemptResult<Relation> {
    let keys = rows.exprs();
    let earlier = rows.order.clone();
    let mut rows = aggregate(binder, rows, keys, Vec::new())?;
    let schema = rows.plan.schema();
    let kept = earlier.keys.into_iter();
    let kept = kept.take_while(|key| schema.has_column(&key.column));
    let guarantee = earlier.guarantee.max(OrderGuarantee::SortedInSingleFile);
    rows.order = rows.order.with_leading_keys(kept.collect(), guarantee);
    Ok(rows)
}

/// Gives one zero to the columns that are keys and have floats inside. DataFusion groups `-0.0` with
/// `0.0` only where the key itself is a float.
fn normalize_nested_keys(mut rows: Relation, keys: &[Expr]) -> AttemptResult<Relation> {
    let mut nested_keys = Vec::new();
    for key in grouping_set_to_exprlist(keys)? {
        let data_type = rows.type_of(key)?;
        if data_type.is_nested() && has_floats(&data_type) {
            nested_keys.extend(rows.column_of(key));
        }
    }
    if nested_keys.is_empty() {
        return Ok(rows);
    }
    let mut exprs = Vec::new();
    for column in rows.plan.schema().columns() {
        let mut value = Expr::from(column.clone());
        if nested_keys.contains(&column) {
            normalize_floats(&rows, &mut value)?;
            value = value.alias_qualified(column.relation, column.name);
        }
        exprs.push(value);
    }
    rows.plan = LogicalPlan::Projection(Projection::try_new(exprs, Arc::new(rows.plan))?);
    Ok(rows)
}

/// Has `DISTINCT` take `-0.0` and `0.0` for one value.
fn normalize_distinct_values(rows: &Relation, call: &mut AggregateFunction) -> AttemptResult<()> {
    let params = &mut call.params;
    if params.distinct {
        // The keys of such a call's order must stay the same expressions as its arguments.
        let order_keys = params.order_by.iter_mut().map(|key| &mut key.expr);
        for value in order_keys.chain(&mut params.args) {
            normalize_floats(rows, value)?;
        }
    }
    Ok(())
}

fn has_filter(call: &Expr) -> bool {
    matches!(call.clone().unalias(), Expr::AggregateFunction(call) if call.params.filter.is_some())
}

fn is_grouping_set(key: &Expr) -> bool {
    matches!(key, Expr::GroupingSet(_))
}

/// Gives a call a total order, if its value depends on the order of the rows.
fn make_deterministic(rows: &Relation, call: &mut AggregateFunction) {
    let function = called_function(call.func.name());
    let params = &mut call.params;
    if function.implementation == Implementation::FirstNonNull {
        call.func = first_value_udaf();
        params.null_treatment = Some(NullTreatment::IgnoreNulls);
    }
    if !function.is_order_sensitive {
        return;
    }
    if !params.distinct {
        rows.break_ties(&mut params.order_by);
    } else if params.order_by.is_empty()
        && let Some(value) = params.args.first()
    {
        // With DISTINCT, a call can be ordered only by its value.
        params.order_by.push(value.clone().sort(true, false));
    }
}

/// Makes columns of those keys of a call's order that DataFusion could not sort by otherwise.
fn compute_order_keys(
    binder: &mut Binder,
    mut rows: Relation,
    call: &mut AggregateFunction,
) -> AttemptResult<Relation> {
    // With DISTINCT the call sorts its own values, and the key must stay the same expression.
    if call.params.distinct || !called_function(call.func.name()).is_order_sensitive {
        return Ok(rows);
    }
    for key in &mut call.params.order_by {
        if key.expr.exists(|node| Ok(may_have_no_range(node)))? {
            rows = compute_key(binder, rows, &mut key.expr)?;
        }
    }
    Ok(rows)
}

/// Gives `min` and `max` of floats the function whose result does not depend on the order of rows.
fn order_floats_totally(
    binder: &Binder,
    rows: &Relation,
    call: &mut AggregateFunction,
) -> AttemptResult<()> {
    let is_max = call.func.inner().is::<Max>();
    if (is_max || call.func.inner().is::<Min>())
        && let [value] = &call.params.args[..]
        && rows.type_of(value)? == DataType::Float64
    {
        call.func = FunctionKey::FloatExtreme { is_max }.aggregate(binder.operations())?;
    }
    Ok(())
}

/// The aggregate of keys and calls that have been checked.
fn build(rows: Relation, keys: Vec<Expr>, calls: Vec<Expr>) -> AttemptResult<Relation> {
    let ambiguity_of = |expr: &Expr| rows.ambiguity_of(expr);
    let distinct_keys = grouping_set_to_exprlist(&keys)?;
    let key_ambiguities: Vec<_> = distinct_keys.into_iter().map(ambiguity_of).collect();
    let call_ambiguities: Vec<_> = calls.iter().map(ambiguity_of).collect();
    let identifies_set: Vec<bool> = calls.iter().map(identifies_grouping_set).collect();

    let plan = LogicalPlan::Aggregate(Aggregate::try_new(Arc::new(rows.plan), keys, calls)?);
    let mut columns = plan.schema().columns();
    // DataFusion has a column that tells the sets apart, but replaces it by the calls of
    // `grouping` if there are any.
    if identifies_set.contains(&true) {
        columns.retain(|column| column.name != Aggregate::INTERNAL_GROUPING_ID);
    }
    let (key_columns, call_columns) = columns.split_at(columns.len() - identifies_set.len());
    let mut order_columns = key_columns.to_vec();
    for (column, identifies_set) in std::iter::zip(call_columns, identifies_set) {
        if identifies_set {
            order_columns.push(column.clone());
        }
    }

    let mut fields: Vec<_> = columns.into_iter().map(RelationField::new).collect();
    for (field, ambiguity) in fields.iter_mut().zip(key_ambiguities) {
        field.ambiguity = ambiguity;
    }
    // The column that tells the sets apart may stand between the keys and the calls.
    let first_call = fields.len() - call_ambiguities.len();
    for (field, ambiguity) in fields[first_call..].iter_mut().zip(call_ambiguities) {
        field.ambiguity = ambiguity;
    }
    Ok(Relation {
        plan,
        fields,
        order: RowOrder::ascending(order_columns, OrderGuarantee::SortedInSingleFile),
        origin: Vec::new(),
        outer_ambiguities: rows.outer_ambiguities,
    })
}

fn identifies_grouping_set(call: &Expr) -> bool {
    match call.clone().unalias() {
        Expr::AggregateFunction(call) => called_function(call.func.name()).identifies_grouping_set,
        _ => false,
    }
}
