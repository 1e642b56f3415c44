//! The steps that choose, check, order and move rows, and leave their fields as they are.

use datafusion::logical_expr::lit;
use flumen_exec::{MAX_PARALLELISM, Operation};
use flumen_graph::{Error, Expr, SortKey, Step};

use crate::bind::binder::Binder;
use crate::bind::expr::check_condition;
use crate::bind::order::{OrderGuarantee, OrderKey};
use crate::bind::primitives::{self, aggregate, first_rows, keep_where, number_rows, repartition};
use crate::bind::relation::{Relation, exprs_of, named_exprs_of};
use crate::bind::sql::bind_row_expr;
use crate::graph::StepId;
use crate::restart::AttemptResult;

pub(super) fn filter(
    binder: &mut Binder,
    rows: Relation,
    condition: &Expr,
) -> AttemptResult<Relation> {
    bind_row_expr(binder, rows, condition)
        .and_then(|(rows, condition)| primitives::filter(binder, rows, condition))
        .map_err(|error| error.at(condition.text().location()))
}

pub(super) fn assert(
    binder: &mut Binder,
    rows: Relation,
    condition: &Expr,
) -> AttemptResult<Relation> {
    let require = Operation::Require("the assertion fails".into());
    bind_row_expr(binder, rows, condition)
        .and_then(|(rows, condition)| {
            let holds = check_condition(binder, &rows, condition)?;
            keep_where(binder, rows, require, vec![("condition".into(), holds)])
        })
        .map_err(|error| error.at(condition.text().location()))
}

/// Every row but the first of its key is a bad row.
pub(super) fn unique(
    binder: &mut Binder,
    rows: Relation,
    names: &[String],
) -> AttemptResult<Relation> {
    let keys = if names.is_empty() {
        rows.fields.clone()
    } else {
        rows.fields_named(names)?
    };
    let (rows, number) = number_rows(binder, rows, exprs_of(&keys))?;
    binder.auxiliary_columns.insert(number.to_string());
    let mut arguments = vec![("first".into(), number.eq(lit(1u64)))];
    // The keys are arguments only so that the message shows them.
    arguments.extend(named_exprs_of(&keys));
    keep_where(
        binder,
        rows,
        Operation::Require("the key is repeated".into()),
        arguments,
    )
}

/// A row is chosen by a hash of its place in the order, which does not depend on how the work is
/// cut.
///
/// How another flow's rows lie in the parts of its folder does depend on that. There a row's place
/// is its values, and its number among the rows that have the same.
pub(super) fn sample(
    binder: &mut Binder,
    mut rows: Relation,
    fraction: f64,
    seed: u64,
) -> AttemptResult<Relation> {
    let upstream = binder.graph.upstream(binder.current.id);
    let mut sources = upstream
        .iter()
        .filter_map(|step| binder.inputs.sources.get(step));
    let mut position = rows.order.exprs();
    if sources.any(|&source| binder.context.catalog[source].has_parts()) {
        position = rows.exprs();
        let (numbered, number) = number_rows(binder, rows, position.clone())?;
        binder.auxiliary_columns.insert(number.to_string());
        rows = numbered;
        position.push(number);
    }
    // With the same hashes, a second sample would keep the very rows that the first one kept.
    let is_sample = |step: &&StepId| matches!(binder.graph.step(**step), Step::Sample { .. });
    let earlier_samples = upstream.iter().filter(is_sample).count() as u64;
    if earlier_samples > 0 {
        position.push(lit(earlier_samples));
    }
    // The order may have no keys, and the operation needs an argument.
    position.push(lit(true));
    let arguments = position
        .into_iter()
        .map(|part| ("position".into(), part))
        .collect();
    keep_where(
        binder,
        rows,
        Operation::Sample { fraction, seed },
        arguments,
    )
}

pub(super) fn distinct(
    binder: &mut Binder,
    rows: Relation,
    names: &[String],
) -> AttemptResult<Relation> {
    let mut rows = if names.is_empty() {
        let keys = rows.exprs();
        aggregate(binder, rows, keys, Vec::new())?
    } else {
        let keys = exprs_of(&rows.fields_named(names)?);
        first_rows(binder, rows, keys, 1)?
    };
    rows.order.guarantee = OrderGuarantee::Unordered;
    Ok(rows)
}

/// Nulls come last, whichever way a key is sorted.
pub(super) fn sort(
    binder: &mut Binder,
    rows: Relation,
    order: &[SortKey],
) -> AttemptResult<Relation> {
    let mut keys = Vec::new();
    for key in order {
        keys.push(rows.field(&key.field)?.expr().sort(!key.descending, false));
    }
    primitives::sort(binder, rows, keys)
}

pub(super) fn top(
    binder: &mut Binder,
    rows: Relation,
    count: usize,
    by: &[String],
    order: &[SortKey],
) -> AttemptResult<Relation> {
    let keys = rows.fields_named(by)?;
    let rows = sort(binder, rows, order)?;
    let mut rows = first_rows(binder, rows, exprs_of(&keys), count)?;
    let by_group = keys
        .into_iter()
        .map(|key| OrderKey::ascending(key.column))
        .collect();
    rows.order = rows
        .order
        .with_leading_keys(by_group, OrderGuarantee::SortedInSingleFile);
    Ok(rows)
}

/// With no keys, rows are spread by their place in the order.
pub(super) fn partition(
    binder: &mut Binder,
    rows: Relation,
    by: &[String],
    count: Option<usize>,
) -> AttemptResult<Relation> {
    let count = count.unwrap_or(binder.inputs.settings.parallelism);
    if !(1..=MAX_PARALLELISM).contains(&count) {
        return Err(Error::mistake(format!("`count` must be from 1 to {MAX_PARALLELISM}")).into());
    }
    let keys = if by.is_empty() {
        rows.order.exprs()
    } else {
        exprs_of(&rows.fields_named(by)?)
    };
    if keys.is_empty() {
        // Only a single row can have an order with no keys.
        return Ok(rows);
    }
    repartition(binder, rows, keys, count)
}
