//! Projections, which choose and compute a relation's fields.

use std::collections::HashMap;
use std::sync::Arc;

use datafusion::common::Column;
use datafusion::logical_expr::{Expr, LogicalPlan, Projection};

use super::each::isolate_fallible;
use crate::bind::ambiguity::AmbiguitySource;
use crate::bind::binder::Binder;
use crate::bind::expr::check_expr;
use crate::bind::order::{OrderKey, RowOrder};
use crate::bind::relation::{NamedExprs, Relation, RelationField, check_distinct_names};
use crate::restart::AttemptResult;

/// Checks `exprs`, and makes them the fields.
pub(crate) fn project(
    binder: &mut Binder,
    rows: Relation,
    exprs: Vec<Expr>,
) -> AttemptResult<Relation> {
    let mut checked = Vec::new();
    // Checking may cast a call's argument, and isolating makes a hidden column of the call. Either
    // would hide its ambiguity.
    let mut of_calls = Vec::new();
    for (position, expr) in exprs.into_iter().enumerate() {
        if rows.column_of(&expr).is_none() {
            of_calls.push((position, rows.ambiguity_of(&expr)));
        }
        checked.push(check_expr(binder, &rows, expr)?);
    }
    let rows = isolate_fallible(binder, rows, &mut checked)?;
    let mut rows = project_checked(binder, rows, checked)?;
    for (position, ambiguity) in of_calls {
        if !ambiguity.is_empty() {
            rows.fields[position].ambiguity = ambiguity;
        }
    }
    Ok(rows)
}

/// Checks an expression that has an alias, and makes it one more field.
pub(crate) fn add_column(
    binder: &mut Binder,
    rows: Relation,
    expr: Expr,
) -> AttemptResult<Relation> {
    let mut exprs = rows.exprs();
    exprs.push(expr);
    project(binder, rows, exprs)
}

/// Makes `exprs` the fields as they are, and carries the order and the origin along. The
/// expressions must have been checked, or be the binder's own.
pub(crate) fn project_checked(
    binder: &mut Binder,
    rows: Relation,
    mut exprs: Vec<Expr>,
) -> AttemptResult<Relation> {
    let copied: Vec<Option<Column>> = exprs.iter().map(|expr| rows.column_of(expr)).collect();
    let ambiguities = ambiguities(&rows, &exprs, &copied);

    // A column of the order or the origin is carried by a field that copies it, if there is one.
    let mut positions: HashMap<Column, usize> = copied
        .into_iter()
        .enumerate()
        .filter_map(|(position, column)| Some((column?, position)))
        .collect();
    let mut carry = |column: &Column| {
        *positions.entry(column.clone()).or_insert_with(|| {
            exprs.push(Expr::Column(column.clone()).alias(binder.hidden_names.fresh()));
            exprs.len() - 1
        })
    };
    let key_positions: Vec<usize> = rows
        .order
        .keys
        .iter()
        .map(|key| carry(&key.column))
        .collect();
    let origin_positions: Vec<usize> = rows.origin.iter().map(carry).collect();

    let plan = LogicalPlan::Projection(Projection::try_new(exprs, Arc::new(rows.plan))?);
    let columns = plan.schema().columns();
    let fields = std::iter::zip(&columns, ambiguities)
        .map(|(column, ambiguity)| RelationField {
            column: column.clone(),
            ambiguity,
        })
        .collect();
    let keys = std::iter::zip(rows.order.keys, key_positions)
        .map(|(key, position)| OrderKey {
            column: columns[position].clone(),
            ..key
        })
        .collect();
    let origin = origin_positions
        .into_iter()
        .map(|position| columns[position].clone())
        .collect();
    Ok(Relation {
        plan,
        fields,
        order: RowOrder { keys, ..rows.order },
        origin,
        outer_ambiguities: rows.outer_ambiguities,
    })
}

/// The ambiguity of each expression. `copied` has the column that each is, if it is one.
fn ambiguities(
    rows: &Relation,
    exprs: &[Expr],
    copied: &[Option<Column>],
) -> Vec<Vec<AmbiguitySource>> {
    // Searching the fields for each expression would be slow for a wide table.
    let by_column: HashMap<&Column, &Vec<AmbiguitySource>> = rows
        .fields
        .iter()
        .map(|field| (&field.column, &field.ambiguity))
        .collect();
    std::iter::zip(exprs, copied)
        .map(|(expr, column)| match column {
            Some(column) => by_column.get(column).copied().cloned().unwrap_or_default(),
            None => rows.ambiguity_of(expr),
        })
        .collect()
}

/// Appends fields of checked expressions, or replaces those of the same name in place.
pub(crate) fn add_fields(
    binder: &mut Binder,
    rows: Relation,
    fields: NamedExprs,
) -> AttemptResult<Relation> {
    check_distinct_names(fields.iter().map(|(name, _)| name.as_str()))?;
    let mut exprs = rows.exprs();
    for (name, expr) in fields {
        let namesake = rows.index_of(&name);
        let expr = rows.cast_to_canonical(expr)?.alias(name);
        match namesake {
            // Two new names that differ only in case may find one field, and the first replaces it.
            Ok(position) if matches!(exprs[position], Expr::Column(_)) => exprs[position] = expr,
            _ => exprs.push(expr),
        }
    }
    project_checked(binder, rows, exprs)
}

/// Takes the table's name off each field, as steps expect, and gives the hidden columns new names,
/// so that two uses of the same rows can meet in one plan.
pub(crate) fn unqualify(binder: &mut Binder, rows: Relation) -> AttemptResult<Relation> {
    let exprs = rows
        .fields
        .iter()
        .map(|field| field.expr().alias(field.name()))
        .collect();
    project_checked(binder, rows, exprs)
}
