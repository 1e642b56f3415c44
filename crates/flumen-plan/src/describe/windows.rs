//! What a window computes, and which rows it keeps apart.

use datafusion::logical_expr::expr::WindowFunction;
use datafusion::logical_expr::{
    Expr, Window, WindowFrameBound, WindowFrameUnits, WindowFunctionDefinition,
};
use flumen_base::{Result, digest};
use flumen_incremental::WindowNode;

use super::recipes::{Recipes, directions, without_alias};

/// The calls of a window, unless one of its expressions is something else.
fn calls(window: &Window) -> Option<Vec<&WindowFunction>> {
    let calls = window
        .window_expr
        .iter()
        .map(|expr| match without_alias(expr) {
            Expr::WindowFunction(call) => Some(&**call),
            _ => None,
        });
    calls.collect()
}

/// What all the calls of a window are partitioned by.
pub(super) fn window_keys(window: &Window) -> Vec<&Expr> {
    let calls = calls(window).unwrap_or_default();
    let Some(first) = calls.first() else {
        return Vec::new();
    };
    let is_common = |key: &&Expr| calls.iter().all(|it| it.params.partition_by.contains(key));
    first.params.partition_by.iter().filter(is_common).collect()
}

pub(super) fn describe_window(
    window: &Window,
    recipes: &mut Recipes<'_>,
) -> Result<Option<WindowNode>> {
    let Some(calls) = calls(window) else {
        return Ok(None);
    };
    let schema = window.input.schema();
    let mut shapes = Vec::new();
    let mut order = Vec::new();
    let mut arguments = Vec::new();
    for call in &calls {
        let params = &call.params;
        let function = match &call.fun {
            WindowFunctionDefinition::AggregateUDF(function) => recipes.aggregate(function)?,
            WindowFunctionDefinition::WindowUDF(function) => digest(&function.name())?,
        };
        let frame = &params.window_frame;
        let bounds = [&frame.start_bound, &frame.end_bound];
        shapes.push((
            function,
            format!("{:?} {bounds:?} {:?}", frame.units, params.null_treatment),
            (params.args.len(), params.partition_by.len()),
            (params.filter.is_some(), params.distinct),
            directions(&params.order_by),
        ));
        arguments.extend(&params.args);
        arguments.extend(&params.partition_by);
        arguments.extend(params.filter.as_deref());

        let order_keys = params.order_by.iter().map(|key| &key.expr);
        let is_offset = |bound: &WindowFrameBound| {
            !bound.is_unbounded() && *bound != WindowFrameBound::CurrentRow
        };
        if frame.units == WindowFrameUnits::Range && bounds.into_iter().any(is_offset) {
            arguments.extend(order_keys);
        } else {
            order.extend(order_keys);
        }
    }
    Ok(Some(WindowNode {
        recipe: digest(&shapes)?,
        keys: recipes.expressions(window_keys(window), schema),
        order: recipes.expressions(order, schema),
        arguments: recipes.expressions(arguments, schema),
        results: calls.len(),
        is_top: false,
    }))
}
