//! Window functions, whose ties follow the order of the rows.

use std::sync::Arc;

use datafusion::common::Column;
use datafusion::functions_window::row_number::row_number_udwf;
use datafusion::logical_expr::expr::WindowFunction;
use datafusion::logical_expr::expr_rewriter::NamePreserver;
use datafusion::logical_expr::{
    Expr, LogicalPlan, Window, WindowFrame, WindowFrameBound, WindowFrameUnits,
};

use super::each::isolate_fallible;
use crate::bind::binder::Binder;
use crate::bind::expr::{check_expr, normalize_zero};
use crate::bind::relation::Relation;
use crate::bound::WideOperator;
use crate::functions::called_function;
use crate::restart::AttemptResult;

/// Adds the column of one window function, and returns it. The column is not yet a field.
pub(crate) fn window(
    binder: &mut Binder,
    mut rows: Relation,
    function: Expr,
) -> AttemptResult<(Relation, Column)> {
    let name = NamePreserver::new_for_projection().save(&function);
    let mut function = check_expr(binder, &rows, function)?.unalias_nested().data;
    if let Expr::WindowFunction(call) = &mut function {
        let order_keys = call.params.order_by.iter_mut().map(|key| &mut key.expr);
        for key in order_keys.chain(&mut call.params.partition_by) {
            normalize_zero(&rows, key)?;
        }
        if needs_total_order(call) {
            rows.break_ties(&mut call.params.order_by);
        }
        rows = isolate_fallible(binder, rows, &mut call.params.args)?;
    }
    binder.record(WideOperator::Window);
    rows.plan = LogicalPlan::Window(Window::try_new(
        vec![name.restore(function)],
        Arc::new(rows.plan),
    )?);
    rows.order = rows.order.after_repartition();
    let schema = rows.plan.schema();
    let column = Column::from(schema.qualified_field(schema.fields().len() - 1));
    Ok((rows, column))
}

/// Adds a hidden column of each row's number in its group, from 1, and returns it.
pub(crate) fn number_rows(
    binder: &mut Binder,
    rows: Relation,
    keys: Vec<Expr>,
) -> AttemptResult<(Relation, Expr)> {
    let mut row_number = WindowFunction::new(row_number_udwf(), Vec::new());
    row_number.params.partition_by = keys;
    row_number.params.window_frame = WindowFrame::new(Some(true));
    let name = binder.hidden_names.labelled("row_number");
    let (rows, number) = window(binder, rows, Expr::from(row_number).alias(name))?;
    Ok((rows, number.into()))
}

/// Whether the order of tied rows can change a call's value. Ties are broken only then, since for
/// `rank` or a `RANGE` frame they are part of the meaning.
fn needs_total_order(call: &WindowFunction) -> bool {
    let function = called_function(call.fun.name());
    let frame = &call.params.window_frame;
    let bounds = [&frame.start_bound, &frame.end_bound];
    let is_whole_partition = bounds.iter().all(|bound| bound.is_unbounded());
    if frame.units == WindowFrameUnits::Rows && (!is_whole_partition || function.is_order_sensitive)
    {
        return true;
    }
    // A range with an offset is measured along a single key, so no other can be added.
    let has_offset = bounds
        .iter()
        .any(|bound| !bound.is_unbounded() && **bound != WindowFrameBound::CurrentRow);
    function.is_tie_sensitive && !has_offset
}
