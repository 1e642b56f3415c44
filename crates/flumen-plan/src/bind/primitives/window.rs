//! Window functions, whose ties follow the order of the rows.

use std::sync::Arc;

use datafusion::common::Column;
use datafusion::common::tree_node::TreeNode;
use datafusion::functions_window::row_number::row_number_udwf;
use datafusion::logical_expr::expr::WindowFunction;
use datafusion::logical_expr::expr_rewriter::NamePreserver;
use datafusion::logical_expr::{
    Expr, LogicalPlan, Window, WindowFrame, WindowFrameUnits, WindowFunctionDefinition, lit,
};
use flumen_exec::{FilteredAggregate, Required};

use super::aggregate::{may_give_signed_nan, unify_last_nans};
use super::computed_keys::{compute_key, may_have_no_range};
use super::each::isolate_fallible;
use super::frame::{is_whole_partition, prepare_frame, slide_without_subtracting};
use crate::bind::binder::Binder;
use crate::bind::expr::{check_expr, guard_arguments, normalize_floats, normalize_zero};
use crate::bind::relation::Relation;
use crate::bound::WideOperator;
use crate::functions::{FunctionKind, called_function};
use crate::restart::AttemptResult;

/// Adds the column of one window function, and returns it. The column is not yet a field.
pub(crate) fn window(
    binder: &mut Binder,
    mut rows: Relation,
    function: Expr,
) -> AttemptResult<(Relation, Column)> {
    let name = NamePreserver::new_for_projection().save(&function);
    let needs_unifying = may_give_signed_nan(&function);
    let mut function = function.unalias_nested().data;
    if let Expr::WindowFunction(call) = &mut function {
        prepare_frame(&rows, call)?;
    }
    let mut function = check_expr(binder, &rows, function)?.unalias_nested().data;
    if let Expr::WindowFunction(call) = &mut function {
        let order_keys = call.params.order_by.iter_mut().map(|key| &mut key.expr);
        for key in order_keys.chain(&mut call.params.partition_by) {
            normalize_zero(&rows, key)?;
            if key.exists(|node| Ok(may_have_no_range(node)))? {
                rows = compute_key(binder, rows, key)?;
            }
        }
        guard_arguments(call.params.filter.as_deref(), &mut call.params.args)?;
        slide_without_subtracting(&rows, call)?;
        rows = isolate_fallible(binder, rows, &mut call.params.args)?;
        if call.params.distinct {
            for value in &mut call.params.args {
                normalize_floats(&rows, value)?;
            }
        }
        rows = order_ties(binder, rows, call)?;
        take_filter_as_argument(call);
    }
    let (rows, column) = add_window(binder, rows, name.restore(function))?;
    let columns = rows.plan.schema().columns();
    let columns = columns.into_iter().map(Expr::from).collect();
    Ok((unify_last_nans(rows, columns, &[needs_unifying])?, column))
}

/// Adds the column of a call that has been checked, and returns it.
fn add_window(
    binder: &mut Binder,
    mut rows: Relation,
    function: Expr,
) -> AttemptResult<(Relation, Column)> {
    binder.record(WideOperator::Window);
    rows.plan = LogicalPlan::Window(Window::try_new(vec![function], Arc::new(rows.plan))?);
    rows.order = rows.order.after_repartition();
    let schema = rows.plan.schema();
    let column = Column::from(schema.qualified_field(schema.fields().len() - 1));
    Ok((rows, column))
}

/// Puts a call's `FILTER` into the form that every backend can run.
fn take_filter_as_argument(call: &mut WindowFunction) {
    if let WindowFunctionDefinition::AggregateUDF(function) = &mut call.fun
        && let Some(condition) = call.params.filter.take()
    {
        *function = Arc::new(FilteredAggregate::of(Arc::clone(function)));
        call.params.args.push(*condition);
    }
}

/// Adds a hidden column of each row's number in its group, from 1, and returns it.
pub(crate) fn number_rows(
    binder: &mut Binder,
    rows: Relation,
    keys: Vec<Expr>,
) -> AttemptResult<(Relation, Expr)> {
    let mut row_number = WindowFunction::new(row_number_udwf(), Vec::new());
    row_number.params.partition_by = keys;
    let name = binder.hidden_names.labelled("row_number");
    let (rows, number) = window(binder, rows, Expr::from(row_number).alias(name))?;
    Ok((rows, number.into()))
}

/// Has tied rows come to a call in the order of the rows, if their order can change its value.
fn order_ties(
    binder: &mut Binder,
    rows: Relation,
    call: &mut WindowFunction,
) -> AttemptResult<Relation> {
    let function = called_function(call.fun.name());
    let params = &mut call.params;
    let frame = &params.window_frame;
    let counts_rows = frame.units == WindowFrameUnits::Rows;
    let is_order_sensitive = if function.kind == FunctionKind::Window {
        function.is_tie_sensitive
    } else {
        function.is_order_sensitive || counts_rows && !is_whole_partition(frame)
    };
    if !is_order_sensitive {
        return Ok(rows);
    }
    if counts_rows {
        rows.break_ties(&mut params.order_by);
        return Ok(rows);
    }
    // Any other frame takes in all the rows that tie, so its keys must stay as they are. Numbering
    // the rows beneath it leaves them sorted as it needs them, and its argument reads the number so
    // that the optimiser keeps the numbering.
    let mut row_number = WindowFunction::new(row_number_udwf(), Vec::new());
    row_number.params.partition_by = params.partition_by.clone();
    row_number.params.order_by = params.order_by.clone();
    row_number.params.window_frame = WindowFrame::new(Some(true));
    rows.break_ties(&mut row_number.params.order_by);
    let name = binder.hidden_names.labelled("row_number");
    // A second check could respell the keys, and the rows would then be sorted again for the call.
    let (rows, number) = add_window(binder, rows, Expr::from(row_number).alias(name))?;
    if let Some(value) = params.args.first_mut() {
        let is_numbered = Expr::from(number).gt(lit(0u64));
        *value = Required::expr(value.clone(), is_numbered, "a row has no number");
    }
    Ok(rows)
}
