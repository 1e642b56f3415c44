//! The walk over a whole plan, and what a remote backend finds out with it.

use std::path::PathBuf;

use flumen_base::Result;
use flumen_taps::Address;

use super::aliases::ExecutionPlanRef;
use super::node::OperatorExec;
use super::operator::LocalPaths;

/// Every node of a plan: first a node, then all of each input in turn, then all of each branch.
///
/// DataFusion's own walks miss the branches, which are not a node's children.
pub fn walk(plan: &ExecutionPlanRef) -> impl Iterator<Item = &ExecutionPlanRef> {
    let mut stack = vec![plan];
    std::iter::from_fn(move || {
        let node = stack.pop()?;
        if let Some(exec) = node.downcast_ref::<OperatorExec>() {
            stack.extend(exec.branches().iter().rev());
        }
        stack.extend(node.children().into_iter().rev());
        Some(node)
    })
}

fn operator_nodes(plan: &ExecutionPlanRef) -> impl Iterator<Item = &OperatorExec> {
    walk(plan).filter_map(|node| node.downcast_ref())
}

/// The local files and folders that a plan's tasks use, sources first. Some are yet to be made.
pub fn local_paths(plan: &ExecutionPlanRef) -> Result<Vec<PathBuf>> {
    let mut paths = LocalPaths::default();
    for exec in operator_nodes(plan) {
        if let Some(reports) = exec.operator().reports() {
            paths.add_address(&reports.folder);
        }
        exec.operator().add_local_paths(exec.inputs(), &mut paths)?;
    }
    Ok(paths.into_vec())
}

/// The scratch folder in which a plan's tasks write their reports.
pub fn scratch_of(plan: &ExecutionPlanRef) -> Option<&Address> {
    let reports = operator_nodes(plan).find_map(|exec| exec.operator().reports())?;
    Some(&reports.folder)
}
