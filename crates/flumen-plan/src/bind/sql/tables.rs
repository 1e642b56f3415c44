//! How a query's plan uses its tables. A table is known by its position among the step's inputs.

use datafusion::common::TableReference;
use datafusion::common::tree_node::TreeNodeRecursion;
use datafusion::logical_expr::LogicalPlan;
use flumen_graph::find_name;

use crate::bind::relation::Relation;
use crate::restart::AttemptResult;

pub(super) fn find_table(
    tables: &[(String, Relation)],
    name: &TableReference,
) -> AttemptResult<usize> {
    let known = tables.iter().map(|(name, _)| name.as_str());
    Ok(find_name("table", &name.to_string(), known)?)
}

/// How often a plan and its subqueries scan each table.
pub(super) fn count_scans(
    plan: &LogicalPlan,
    tables: &[(String, Relation)],
) -> AttemptResult<Vec<usize>> {
    let mut scans = vec![0; tables.len()];
    plan.apply_with_subqueries(|node| {
        if let LogicalPlan::TableScan(scan) = node {
            scans[find_table(tables, &scan.table_name)?] += 1;
        }
        Ok(TreeNodeRecursion::Continue)
    })?;
    Ok(scans)
}

/// The tables from which some path leads to the result without passing an aggregate. A path may
/// lead through a subquery, and `DISTINCT` is no aggregate.
pub(super) fn unaggregated_tables(
    plan: &LogicalPlan,
    tables: &[(String, Relation)],
) -> AttemptResult<Vec<usize>> {
    let mut reached = Vec::new();
    plan.apply_with_subqueries(|node| {
        match node {
            LogicalPlan::Aggregate(_) => return Ok(TreeNodeRecursion::Jump),
            LogicalPlan::TableScan(scan) => reached.push(find_table(tables, &scan.table_name)?),
            _ => {}
        }
        Ok(TreeNodeRecursion::Continue)
    })?;
    Ok(reached)
}
