//! Follows the rows of a pipeline through a physical plan.
//!
//! In a pipeline each node has one input whose rows stream through it. That is its last child,
//! since a hash join holds its first.

use std::sync::Arc;

use datafusion::physical_plan::replace_children_if_necessary;
use datafusion::physical_plan::union::UnionExec;
use flumen_base::{Error, Result};
use flumen_exec::{ExecutionPlanRef, IntoFlumenResult, ScanExec, is_operator};

/// A node and those that its rows have streamed through, back to a scan or to the start of a
/// branch.
pub(super) fn streamed_path(plan: &ExecutionPlanRef) -> impl Iterator<Item = &ExecutionPlanRef> {
    std::iter::successors(Some(plan), |&node| {
        // The child of a scan is its list of splits.
        if is_operator::<ScanExec>(node) {
            None
        } else {
            node.children().pop()
        }
    })
}

/// A copy of a pipeline for each scan in it, with no union left.
pub(super) fn split_unions(plan: &ExecutionPlanRef) -> Result<Vec<ExecutionPlanRef>> {
    if is_operator::<ScanExec>(plan) {
        return Ok(vec![Arc::clone(plan)]);
    }
    let mut children: Vec<ExecutionPlanRef> = plan.children().into_iter().cloned().collect();
    if plan.is::<UnionExec>() {
        let copies = children
            .iter()
            .map(split_unions)
            .collect::<Result<Vec<_>>>()?;
        return Ok(copies.concat());
    }
    let streamed = children
        .pop()
        .ok_or_else(|| Error::internal("a pipeline has no scan"))?;
    let with_input = |input| {
        let children = [&children[..], &[input]].concat();
        replace_children_if_necessary(Arc::clone(plan), children).into_flumen()
    };
    split_unions(&streamed)?
        .into_iter()
        .map(with_input)
        .collect()
}
