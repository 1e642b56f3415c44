//! Applies an operation to each row. This is also how a row that fails is found: DataFusion's own
//! operators fail a whole batch, and only an `EachExec` can set one row aside.

use arrow::datatypes::{DataType, Field, Fields, Schema};
use datafusion::common::Column;
use datafusion::logical_expr::Expr;
use datafusion::logical_expr::expr_rewriter::NamePreserver;
use flumen_base::catch_panic;
use flumen_exec::hidden::plain_names;
use flumen_exec::{BadRowDetails, EachExec, Operation};
use flumen_graph::{Code, Error, Step};

use crate::bind::binder::Binder;
use crate::bind::expr::is_fallible;
use crate::bind::order::OrderKey;
use crate::bind::relation::{NamedExprs, Relation};
use crate::logical::{FilterPushdown, OperatorNode};
use crate::restart::AttemptResult;

/// How many fields' values the message of a bad row shows.
const MAX_VALUES_SHOWN: usize = 4;

/// Applies an operation. Its results become hidden columns, which are returned with the names that
/// the operation gave them.
pub(crate) fn each(
    binder: &mut Binder,
    mut rows: Relation,
    operation: Operation,
    arguments: NamedExprs,
) -> AttemptResult<(Relation, NamedExprs)> {
    let code = operation.code(binder.operations())?;
    let mut appended = Vec::new();
    let mut results = NamedExprs::new();
    for result in &result_fields(&code, &rows, &arguments)? {
        let column = binder.hidden_names.fresh();
        results.push((
            result.name().clone(),
            Column::new_unqualified(&column).into(),
        ));
        appended.push(Field::new(column, result.data_type().clone(), true));
    }
    if let Code::Generator(_) = code {
        // The rows that are made of one row keep the order in which they were made.
        let ordinal = binder.hidden_names.fresh();
        rows.order
            .keys
            .push(OrderKey::ascending(Column::new_unqualified(&ordinal)));
        appended.push(Field::new(ordinal, DataType::UInt32, true));
    }
    let appended = Fields::from(appended);

    let (argument_names, mut exprs): (Vec<_>, Vec<_>) = arguments.into_iter().unzip();
    let details = if binder.finds_bad_rows() {
        add_details(&rows, &mut exprs)
    } else {
        BadRowDetails::default()
    };
    // A filter that moved up would hide rows from a trap, an assertion or a user's counters.
    let must_see_all_rows = binder.finds_bad_rows()
        || matches!(
            operation,
            Operation::User(_) | Operation::Python(_) | Operation::Require(_)
        );
    let pushdown = if must_see_all_rows {
        FilterPushdown::Blocked
    } else {
        FilterPushdown::Allowed
    };

    let pipe = binder.pipe();
    let policy = binder.current.bad_row_policy;
    let operator = EachExec {
        reports: binder.new_report_dir(policy),
        step: match pipe.step() {
            Step::Sql { .. } => "sql".into(),
            step => step.to_string(),
        },
        location: pipe.location().clone(),
        operation,
        arguments: argument_names,
        appended: appended.clone(),
        projection: None,
        bad_row_policy: policy,
        details,
    };
    rows.plan = OperatorNode::extending(
        binder.current.id,
        operator,
        rows.plan,
        exprs,
        appended,
        pushdown,
    )?;
    Ok((rows, results))
}

/// Applies a filter operation, whose first argument says which rows are to stay.
pub(crate) fn keep_where(
    binder: &mut Binder,
    rows: Relation,
    filter: Operation,
    arguments: NamedExprs,
) -> AttemptResult<Relation> {
    let (rows, _no_results) = each(binder, rows, filter, arguments)?;
    Ok(rows)
}

/// Where bad rows are looked for, computes each expression that can fail in an `EachExec`, and
/// replaces the expression by the column of its result.
pub(crate) fn isolate_fallible<'e>(
    binder: &mut Binder,
    mut rows: Relation,
    exprs: impl IntoIterator<Item = &'e mut Expr>,
) -> AttemptResult<Relation> {
    if !binder.finds_bad_rows() {
        return Ok(rows);
    }
    for expr in exprs.into_iter().filter(|expr| is_fallible(expr)) {
        let name = NamePreserver::new_for_projection().save(expr);
        let arguments = vec![("value".into(), expr.clone().unalias())];
        let (computed, mut results) = each(binder, rows, Operation::Compute, arguments)?;
        let (_, value) = results.remove(0);
        *expr = name.restore(value);
        rows = computed;
    }
    Ok(rows)
}

/// Asks an operation which fields it makes of these arguments.
fn result_fields(code: &Code, rows: &Relation, arguments: &NamedExprs) -> AttemptResult<Fields> {
    let mut fields = Vec::new();
    for (name, expr) in arguments {
        fields.push(Field::new(name, rows.type_of(expr)?, true));
    }
    let schema = Schema::new(fields);
    Ok(catch_panic(|| match code {
        Code::Function(function) => function.results(&schema),
        Code::Generator(generator) => generator.results(&schema),
        Code::Filter(_) => Ok(Fields::empty()),
        Code::Aggregator(_) | Code::Buffer(_) => Err(Error::mistake(
            "this operation works on groups, not on each row",
        )
        .with_hint("call an Aggregator in `group`, and give a Buffer its `by`")),
    })?)
}

/// Appends to an operation's arguments the columns that describe a bad row: first the values to
/// show in the message, and then the row's origin or, if it has none, all its fields.
fn add_details(rows: &Relation, exprs: &mut Vec<Expr>) -> BadRowDetails {
    let read: Vec<Column> = exprs
        .iter()
        .flat_map(Expr::column_refs)
        .filter_map(|column| rows.column_of(&column.clone().into()))
        .collect();
    let shown = rows
        .fields
        .iter()
        .filter(|field| read.contains(&field.column));
    let mut values = Vec::new();
    for field in shown.take(MAX_VALUES_SHOWN) {
        exprs.push(field.expr());
        values.push(plain_names(field.name()));
    }
    let record = if rows.origin.is_empty() {
        exprs.extend(rows.exprs());
        Some(rows.names().map(plain_names).collect())
    } else {
        exprs.extend(rows.origin.iter().cloned().map(Expr::Column));
        None
    };
    BadRowDetails { values, record }
}
