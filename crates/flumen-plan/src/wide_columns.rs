//! Tells a window or an aggregate from the others of a flow by the columns that it makes, whose
//! names the optimiser keeps.

use std::collections::HashSet;
use std::sync::Arc;

use datafusion::logical_expr::LogicalPlan;

/// The names of the columns that a window appends, or of an aggregate's calls. An aggregate with no
/// calls has one name, made of those of its keys. Any other node has none.
pub(crate) fn wide_columns(node: &LogicalPlan) -> Vec<String> {
    let names = node.schema().fields().iter().map(|it| it.name().clone());
    match node {
        LogicalPlan::Window(window) => names.skip(window.input.schema().fields().len()).collect(),
        LogicalPlan::Aggregate(aggregate) => match aggregate.aggr_expr.len() {
            0 => vec![Vec::from_iter(names).join(",")],
            calls => names.rev().take(calls).collect(),
        },
        _ => Vec::new(),
    }
}

/// The [`wide_columns`] of all the nodes that a step has put between its `inputs` and its `rows`.
pub(crate) fn wide_columns_of_step(rows: &LogicalPlan, inputs: &[&LogicalPlan]) -> Vec<String> {
    // A filter has the very schema of its input, and no node that makes columns does.
    let is_input = |node: &LogicalPlan| {
        inputs
            .iter()
            .any(|it| Arc::ptr_eq(it.schema(), node.schema()))
    };
    let mut columns = Vec::new();
    let mut seen = HashSet::new();
    let mut pending = vec![rows];
    while let Some(node) = pending.pop() {
        if !is_input(node) && seen.insert(std::ptr::from_ref(node)) {
            columns.extend(wide_columns(node));
            pending.extend(node.inputs());
        }
    }
    columns
}
