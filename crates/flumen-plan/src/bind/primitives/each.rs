//! Applies an operation to each row. This is also how a row that fails is found: DataFusion's own
//! operators fail a whole batch, and only an `EachExec` can set one row aside.

use std::collections::{HashMap, HashSet};

use arrow::datatypes::{DataType, Field, Fields, Schema};
use datafusion::common::Column;
use datafusion::common::tree_node::{TreeNode, TreeNodeRecursion};
use datafusion::logical_expr::Expr;
use datafusion::logical_expr::expr_rewriter::NamePreserver;
use flumen_base::catch_panic;
use flumen_exec::hidden::plain_names;
use flumen_exec::{BadRowDetails, EachExec, Operation, Turn};
use flumen_graph::{Code, Error, Step};

use crate::bind::binder::Binder;
use crate::bind::expr::is_fallible;
use crate::bind::order::OrderKey;
use crate::bind::relation::{NamedExprs, Relation};
use crate::logical::{FilterPushdown, OperatorNode};
use crate::restart::AttemptResult;

/// Applies an operation. Its results become hidden columns, which are returned with the names that
/// the operation gave them.
pub(crate) fn each(
    binder: &mut Binder,
    mut rows: Relation,
    operation: Operation,
    arguments: NamedExprs,
) -> AttemptResult<(Relation, NamedExprs)> {
    let code = operation.code(binder.operations())?;
    let mut fields = Vec::new();
    if let Operation::InTurn(turns) = &operation {
        for (turn, argument) in turns.iter().zip(arguments.chunks(1)) {
            let code = turn.operation.code(binder.operations())?;
            fields.extend(result_fields(&code, &rows, argument)?.to_vec());
        }
    } else {
        fields = result_fields(&code, &rows, &arguments)?.to_vec();
    }
    let mut appended = Vec::new();
    let mut results = NamedExprs::new();
    for result in fields {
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
        add_details(&rows, &operation, &mut exprs)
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

/// Where bad rows are looked for, computes the expressions that can fail in an `EachExec`, and
/// replaces each by the column of its result.
pub(crate) fn isolate_fallible<'e>(
    binder: &mut Binder,
    rows: Relation,
    exprs: impl IntoIterator<Item = &'e mut Expr>,
) -> AttemptResult<Relation> {
    if !binder.finds_bad_rows() {
        return Ok(rows);
    }
    let mut exprs: Vec<_> = exprs.into_iter().filter(|expr| is_fallible(expr)).collect();
    let turns = exprs.iter().map(|expr| {
        let value = Expr::clone(expr).unalias();
        ("value".into(), value, Operation::Compute)
    });
    let (rows, results) = each_in_turn(binder, rows, turns.collect(), &[])?;
    for (expr, (_, result)) in exprs.iter_mut().zip(results) {
        **expr = NamePreserver::new_for_projection()
            .save(expr)
            .restore(result);
    }
    Ok(rows)
}

/// Applies a function to each named argument, and returns the results like [`each`]. An argument
/// may read an earlier result through the column at that position in `stand_ins`.
pub(crate) fn each_in_turn(
    binder: &mut Binder,
    rows: Relation,
    mut turns: Vec<(String, Expr, Operation)>,
    stand_ins: &[Column],
) -> AttemptResult<(Relation, NamedExprs)> {
    if turns.len() <= 1 {
        return match turns.pop() {
            Some((name, argument, function)) => {
                each(binder, rows, function, vec![(name, argument)])
            }
            None => Ok((rows, NamedExprs::new())),
        };
    }
    let positions: HashMap<&Column, usize> = stand_ins.iter().zip(0..).collect();
    let mut arguments = NamedExprs::new();
    let mut operations = Vec::new();
    for (name, argument, operation) in turns {
        let mut reads = Vec::new();
        argument.apply(|node| {
            reads.extend(node.try_as_col().and_then(|column| positions.get(column)));
            Ok(TreeNodeRecursion::Continue)
        })?;
        operations.push(Turn { operation, reads });
        arguments.push((name, argument));
    }
    let stand_ins = stand_ins.iter();
    arguments.extend(stand_ins.map(|column| ("result".into(), column.clone().into())));
    each(binder, rows, Operation::InTurn(operations), arguments)
}

/// Asks an operation which fields it makes of these arguments.
fn result_fields(
    code: &Code,
    rows: &Relation,
    arguments: &[(String, Expr)],
) -> AttemptResult<Fields> {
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
fn add_details(rows: &Relation, operation: &Operation, exprs: &mut Vec<Expr>) -> BadRowDetails {
    let read: HashSet<Column> = exprs
        .iter()
        .flat_map(Expr::column_refs)
        .filter_map(|column| rows.column_of(&column.clone().into()))
        .collect();
    let shown = rows
        .fields
        .iter()
        .filter(|field| read.contains(&field.column));
    let mut values = Vec::new();
    // Each turn shows those of the values that it reads.
    let most = match operation {
        Operation::InTurn(_) => usize::MAX,
        _ => BadRowDetails::MAX_SHOWN,
    };
    for field in shown.take(most) {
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
