//! The steps that make a row of each group: `group` and `crosstab`.

use arrow::array::ArrayRef;
use datafusion::common::tree_node::{Transformed, TreeNode};
use datafusion::common::{Column, ScalarValue};
use datafusion::functions_aggregate::expr_fn::max;
use datafusion::logical_expr::utils::{find_aggregate_exprs, find_window_exprs};
use datafusion::logical_expr::{Expr, ExprFunctionExt, lit};
use flumen_exec::FunctionKey;
use flumen_exec::hidden::plain_names;
use flumen_exec::types::value_text;
use flumen_graph::{Aggregate, Error, Op};

use super::operations::user_arguments;
use crate::bind::binder::Binder;
use crate::bind::expr::{check_expr, parse_expr};
use crate::bind::primitives::{
    aggregate, evaluate_first_field, first_rows, isolate_fallible, materialize, project_checked,
};
use crate::bind::relation::{NamedExprs, Relation, RelationField, check_distinct_names, exprs_of};
use crate::evaluator::SpoolLifetime;
use crate::restart::AttemptResult;

/// Each field of a crosstab is one more aggregate over every row.
const MAX_CROSSTAB_FIELDS: usize = 2000;

pub(super) fn group(
    binder: &mut Binder,
    rows: Relation,
    by: &[String],
    aggregates: &[(String, Aggregate)],
) -> AttemptResult<Relation> {
    if by.is_empty() && aggregates.is_empty() {
        return Err(Error::mistake("`group` needs `by` or `aggregate`").into());
    }
    let keys = rows.fields_named(by)?;
    let mut values = NamedExprs::new();
    for (name, aggregate) in aggregates {
        let value = match aggregate {
            Aggregate::Expr(expr) => parse_expr(binder, &rows, expr)?,
            Aggregate::Op(op) => call_aggregator(binder, &rows, op)?,
        };
        values.push((name.clone(), value));
    }
    summarize(binder, rows, &keys, values)
}

fn call_aggregator(binder: &Binder, rows: &Relation, op: &Op) -> AttemptResult<Expr> {
    let (names, mut arguments): (Vec<_>, Vec<_>) = user_arguments(rows, op)?.into_iter().unzip();
    if arguments.is_empty() {
        // DataFusion counts a group's rows by an argument.
        arguments.push(lit(true));
    }
    let function = FunctionKey::user(op, Some(names)).aggregate(binder.operations())?;
    Ok(function.call(arguments))
}

/// The fields of the result are the keys and then `values`, which are expressions over the keys and
/// over aggregates. The aggregates are computed first, each into a hidden column.
fn summarize(
    binder: &mut Binder,
    rows: Relation,
    keys: &[RelationField],
    values: NamedExprs,
) -> AttemptResult<Relation> {
    let value_names = values.iter().map(|(name, _)| name.as_str());
    check_distinct_names(keys.iter().map(RelationField::name).chain(value_names))?;

    let calls = find_aggregate_exprs(values.iter().map(|(_, value)| value));
    let mut columns = Vec::new();
    let mut named_calls = Vec::new();
    for call in &calls {
        let name = binder
            .hidden_names
            .labelled(&plain_names(&call.human_display().to_string()));
        named_calls.push(call.clone().alias(&name));
        columns.push(Column::new_unqualified(name));
    }
    let groups = aggregate(binder, rows, exprs_of(keys), named_calls)?;

    let mut exprs = exprs_of(&groups.fields[..keys.len()]);
    for (name, value) in values {
        let over_groups =
            value.transform_down(|node| match calls.iter().position(|call| *call == node) {
                Some(call) => Ok(Transformed::yes(columns[call].clone().into())),
                None => Ok(Transformed::no(node)),
            });
        let value = over_groups?.data;
        check_one_value_per_group(&groups, &name, &value)?;
        let value = check_expr(binder, &groups, value)?.unalias();
        exprs.push(groups.cast_to_canonical(value)?.alias(name));
    }
    let groups = isolate_fallible(binder, groups, &mut exprs)?;
    project_checked(binder, groups, exprs)
}

fn check_one_value_per_group(groups: &Relation, name: &str, value: &Expr) -> Result<(), Error> {
    let schema = groups.plan.schema();
    if let Some(ungrouped) = value
        .column_refs()
        .into_iter()
        .find(|column| !schema.has_column(column))
    {
        let field = &ungrouped.name;
        return Err(Error::mistake(format!(
            "`{name}` uses `{field}`, which differs between the rows of a group"
        ))
        .with_hint(format!(
            "add it to `by`, or aggregate it as in `max({field})`"
        )));
    }
    if !find_window_exprs([value]).is_empty() {
        return Err(Error::mistake("`group` cannot call a window function")
            .with_hint("call it in a `derive` below"));
    }
    Ok(())
}

/// The fields of a crosstab depend on the values of `column`. So its cells are computed now, one
/// row each, and are then grouped again by `by` alone, with an aggregate that picks each field's.
pub(super) fn crosstab(
    binder: &mut Binder,
    rows: Relation,
    by: &[String],
    column: &str,
    value: &flumen_graph::Expr,
) -> AttemptResult<Relation> {
    let cell_keys = rows.fields_named(&[by, &[column.to_owned()]].concat())?;
    let cell_value = vec![(
        binder.hidden_names.fresh(),
        parse_expr(binder, &rows, value)?,
    )];
    let cells = summarize(binder, rows, &cell_keys, cell_value)?;
    let cells = materialize(binder, cells, SpoolLifetime::Attempt)?;
    let [keys @ .., heading, cell] = &cells.fields.clone()[..] else {
        return Err(Error::internal("a crosstab has no cells").into());
    };

    let headings = binder.without_recording(|binder| first_headings(binder, &cells, heading))?;
    if headings.len() > MAX_CROSSTAB_FIELDS {
        return Err(Error::data(format!(
            "`{column}` has over {MAX_CROSSTAB_FIELDS} values, too many for a crosstab"
        ))
        .with_hint("`group` by it instead")
        .into());
    }
    let mut values = NamedExprs::new();
    for row in 0..headings.len() {
        let value = ScalarValue::try_from_array(&headings, row)?;
        let has_heading = if value.is_null() {
            heading.expr().is_null()
        } else {
            heading.expr().eq(lit(value))
        };
        values.push((
            value_text(&headings, row)?,
            max(cell.expr()).filter(has_heading).build()?,
        ));
    }
    if keys.is_empty() && values.is_empty() {
        return Err(Error::data("a crosstab of no rows and with no `by` has no fields").into());
    }
    summarize(binder, cells, keys, values)
}

/// The distinct values of `heading` in order, up to one more than a crosstab may have.
fn first_headings(
    binder: &mut Binder,
    cells: &Relation,
    heading: &RelationField,
) -> AttemptResult<ArrayRef> {
    let headings = aggregate(binder, cells.clone(), vec![heading.expr()], Vec::new())?;
    let headings = first_rows(binder, headings, Vec::new(), MAX_CROSSTAB_FIELDS + 1)?;
    evaluate_first_field(binder, headings)
}
