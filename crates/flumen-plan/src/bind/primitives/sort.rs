//! Changes the order of a relation. Nothing is sorted until a limit or a sink needs the order.

use datafusion::common::Column;
use datafusion::logical_expr::SortExpr;
use flumen_exec::SortDirection;

use super::project::project;
use crate::bind::binder::Binder;
use crate::bind::expr::check_orderable_exprs;
use crate::bind::order::{OrderGuarantee, OrderKey};
use crate::bind::relation::Relation;
use crate::bound::WideOperator;
use crate::restart::AttemptResult;

/// The sort is stable: ties keep the order that they had.
pub(crate) fn sort(
    binder: &mut Binder,
    rows: Relation,
    by: Vec<SortExpr>,
) -> AttemptResult<Relation> {
    check_orderable_exprs(binder, &rows, by.iter().map(|key| &key.expr))?;
    let (mut rows, columns) = key_columns(binder, rows, &by)?;
    if !by.is_empty() {
        binder.record(WideOperator::Sort);
    }
    let keys = std::iter::zip(columns, by)
        .map(|(column, key)| OrderKey {
            column,
            direction: SortDirection {
                descending: !key.asc,
                nulls_first: key.nulls_first,
            },
        })
        .collect();
    rows.order = rows.order.with_leading_keys(keys, OrderGuarantee::Sorted);
    Ok(rows)
}

/// A column for each key. If any key must be computed, they all become hidden columns.
fn key_columns(
    binder: &mut Binder,
    rows: Relation,
    by: &[SortExpr],
) -> AttemptResult<(Relation, Vec<Column>)> {
    if let Some(columns) = by.iter().map(|key| rows.column_of(&key.expr)).collect() {
        return Ok((rows, columns));
    }
    let width = rows.fields.len();
    let mut exprs = rows.exprs();
    for key in by {
        exprs.push(
            key.expr
                .clone()
                .unalias()
                .alias(binder.hidden_names.fresh()),
        );
    }
    let mut rows = project(binder, rows, exprs)?;
    let columns = rows
        .fields
        .drain(width..)
        .map(|field| field.column)
        .collect();
    Ok((rows, columns))
}
