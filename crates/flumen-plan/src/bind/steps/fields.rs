//! The steps that choose, name and compute fields.

use std::collections::HashSet;

use datafusion::common::tree_node::{Transformed, TreeNode};
use datafusion::logical_expr;
use datafusion::logical_expr::utils::{find_aggregate_exprs, find_window_exprs};
use flumen_graph::{Error, Expr};

use crate::bind::binder::Binder;
use crate::bind::expr::check_expr;
use crate::bind::primitives::{add_fields, isolate_fallible, project_checked, window};
use crate::bind::relation::{NamedExprs, Relation, RelationField, check_distinct_names, exprs_of};
use crate::bind::sql::bind_row_expr;
use crate::facts::fields_in_expr;
use crate::restart::AttemptResult;

pub(super) fn select(
    binder: &mut Binder,
    rows: Relation,
    names: &[String],
) -> AttemptResult<Relation> {
    let fields = rows.fields_named(names)?;
    keep_fields(binder, rows, &fields)
}

pub(super) fn drop(
    binder: &mut Binder,
    rows: Relation,
    names: &[String],
) -> AttemptResult<Relation> {
    let fields = rows.fields_except(&rows.fields_named(names)?);
    keep_fields(binder, rows, &fields)
}

fn keep_fields(
    binder: &mut Binder,
    rows: Relation,
    fields: &[RelationField],
) -> AttemptResult<Relation> {
    if fields.is_empty() {
        return Err(Error::mistake("no field would be left").into());
    }
    project_checked(binder, rows, exprs_of(fields))
}

/// All the renames take effect at once, so two fields can swap their names.
pub(super) fn rename(
    binder: &mut Binder,
    rows: Relation,
    renames: &[(String, String)],
) -> AttemptResult<Relation> {
    let mut names: Vec<&str> = rows.names().collect();
    for (old, new) in renames {
        names[rows.index_of(old)?] = new;
    }
    check_distinct_names(names.iter().copied())?;
    let exprs = std::iter::zip(&rows.fields, names)
        .map(|(field, name)| field.expr().alias(name))
        .collect();
    project_checked(binder, rows, exprs)
}

/// Each value sees the fields that were derived before it.
pub(super) fn derive(
    binder: &mut Binder,
    mut rows: Relation,
    values: &[(String, Expr)],
) -> AttemptResult<Relation> {
    // A projection for each field would take time by the square of their number. So the values are
    // gathered, until one of them names a field that is still to be added.
    let mut pending = NamedExprs::new();
    let mut pending_names = HashSet::new();
    for (name, value) in values {
        let mut names = fields_in_expr(value);
        names.insert(name.clone());
        if value.text().may_hold_query()
            || names
                .iter()
                .any(|name| pending_names.contains(&name.to_lowercase()))
        {
            rows = add_fields(binder, rows, std::mem::take(&mut pending))?;
            pending_names.clear();
        }
        let (extended, checked) =
            derive_value(binder, rows, value).map_err(|error| error.at(value.text().location()))?;
        rows = extended;
        pending.push((name.clone(), checked));
        pending_names.insert(name.to_lowercase());
    }
    add_fields(binder, rows, pending)
}

/// A checked value, and the rows with any hidden columns that it reads.
fn derive_value(
    binder: &mut Binder,
    rows: Relation,
    value: &Expr,
) -> AttemptResult<(Relation, logical_expr::Expr)> {
    let (mut rows, mut value) = bind_row_expr(binder, rows, value)?;
    if !find_aggregate_exprs([&value]).is_empty() {
        return Err(
            Error::mistake("`derive` works on each row, so it cannot call an aggregate")
                .with_hint("use `group`, or make it a window with `OVER ()`")
                .into(),
        );
    }
    // Each window function is computed first, and its column takes its place in the value.
    for call in find_window_exprs([&value]) {
        let named_call = call.clone().alias(binder.hidden_names.fresh());
        let (extended, column) = window(binder, rows, named_call)?;
        rows = extended;
        let replaced = value.transform_down(|node| {
            if node == call {
                Ok(Transformed::yes(column.clone().into()))
            } else {
                Ok(Transformed::no(node))
            }
        });
        value = replaced?.data;
    }
    let mut value = check_expr(binder, &rows, value)?.unalias();
    let rows = isolate_fallible(binder, rows, [&mut value])?;
    Ok((rows, value.unalias()))
}
