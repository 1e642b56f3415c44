//! Makes a row of each element of some lists.

use arrow::datatypes::DataType;
use datafusion::common::tree_node::{Transformed, TreeNode, TreeNodeRecursion};
use datafusion::common::{Column, NullHandling, UnnestOptions};
use datafusion::functions::expr_fn::greatest;
use datafusion::functions_nested::expr_fn::{array_length, gen_series};
use datafusion::logical_expr::builder::unnest_with_options;
use datafusion::logical_expr::{Expr, lit};
use flumen_graph::{Error, type_name};

use super::project::{project, project_checked};
use crate::bind::binder::Binder;
use crate::bind::order::OrderKey;
use crate::bind::relation::Relation;
use crate::restart::AttemptResult;

/// Adds a field for the elements of each list, and then one for their position, from 1. The lists
/// stand side by side, and the shorter ones go on with nulls. With `keeps_empty`, a row with no
/// elements stays too.
pub(crate) fn unnest(
    binder: &mut Binder,
    rows: Relation,
    lists: Vec<Expr>,
    keeps_empty: bool,
) -> AttemptResult<Relation> {
    let width = rows.fields.len();
    let mut exprs = rows.exprs();
    for list in lists {
        exprs.push(list.alias(binder.hidden_names.labelled("unnest")));
    }
    let rows = project(binder, rows, exprs)?;
    let mut exprs = rows.exprs();
    let mut lengths = Vec::new();
    for list in &exprs[width..] {
        let data_type = rows.type_of(list)?;
        if !data_type.is_list() {
            let found = type_name(&data_type);
            let message = format!("`unnest` takes a list here, and this is {found}");
            return Err(Error::mistake(message).into());
        }
        lengths.push(rows.cast(array_length(list.clone()), &DataType::Int64)?);
    }
    let position = Column::new_unqualified(binder.hidden_names.fresh());
    exprs.push(gen_series(lit(1i64), greatest(lengths), lit(1i64)).alias(&position.name));
    let mut rows = project_checked(binder, rows, exprs)?;

    let options = UnnestOptions::new().with_null_handling(if keeps_empty {
        NullHandling::PreserveAndExpandEmpty
    } else {
        NullHandling::Drop
    });
    let unnested = rows.fields[width..].iter();
    let unnested = unnested.map(|field| field.column.clone()).collect();
    rows.plan = unnest_with_options(rows.plan, unnested, options)?;
    rows.order.keys.push(OrderKey::ascending(position));
    Ok(rows)
}

/// Makes rows of the lists that `values` unnest, and puts the elements in the place of the calls.
/// Lists at one depth are unnested side by side.
pub(crate) fn unnest_values(
    binder: &mut Binder,
    rows: Relation,
    values: &mut [Expr],
) -> AttemptResult<Relation> {
    let mut calls = Vec::new();
    for value in &*values {
        value.apply(|node| match node {
            Expr::Unnest(call) => {
                if !calls.contains(call) {
                    calls.push(call.clone());
                }
                Ok(TreeNodeRecursion::Jump)
            }
            _ => Ok(TreeNodeRecursion::Continue),
        })?;
    }
    if calls.is_empty() {
        return Ok(rows);
    }
    let mut lists: Vec<Expr> = calls.iter().map(|call| (*call.expr).clone()).collect();
    let rows = unnest_values(binder, rows, &mut lists)?;
    let keeps_empty = calls.iter().any(|call| call.outer);
    let width = rows.fields.len();
    let rows = unnest(binder, rows, lists, keeps_empty)?;
    for value in values {
        let replaced = value.clone().transform_down(|node| match &node {
            Expr::Unnest(call) if let Some(at) = calls.iter().position(|known| known == call) => {
                Ok(Transformed::yes(rows.fields[width + at].expr()))
            }
            _ => Ok(Transformed::no(node)),
        })?;
        *value = replaced.data;
    }
    Ok(rows)
}
