//! Which tables a query's rows stem from, as opposed to those that it only looks values up in.

use datafusion::logical_expr::{JoinType, LogicalPlan};

use super::tables::find_table;
use crate::bind::relation::Relation;
use crate::restart::AttemptResult;

/// The positions of the tables that are in no subquery of an expression, and not on the right of a
/// join that only yields rows which the left side has.
pub(super) fn own_tables(
    plan: &LogicalPlan,
    tables: &[(String, Relation)],
) -> AttemptResult<Vec<usize>> {
    let mut own = Vec::new();
    let mut pending = vec![plan];
    while let Some(node) = pending.pop() {
        match node {
            LogicalPlan::TableScan(scan) => own.push(find_table(tables, &scan.table_name)?),
            LogicalPlan::Join(join) => match join.join_type {
                JoinType::Right | JoinType::Full => pending.extend([&*join.left, &*join.right]),
                JoinType::RightSemi | JoinType::RightAnti | JoinType::RightMark => {
                    pending.push(&join.right);
                }
                _ => pending.push(&join.left),
            },
            _ => pending.extend(node.inputs()),
        }
    }
    Ok(own)
}
