//! The columns of an aggregate that a rewrite puts below one of the user's.

use datafusion::logical_expr::LogicalPlan;

/// What the names of its keys start with, before their numbers.
pub(super) const LOWER_KEY: &str = "key ";
/// Likewise for its other columns.
pub(super) const LOWER_VALUE: &str = "value ";

/// Whether a node is such an aggregate, which belongs to the same step as the next.
pub(crate) fn is_lower_aggregate(node: &LogicalPlan) -> bool {
    let first = node.schema().fields().first();
    let is_own = |name: &str| {
        [LOWER_KEY, LOWER_VALUE]
            .iter()
            .any(|it| name.strip_prefix(it) == Some("1"))
    };
    matches!(node, LogicalPlan::Aggregate(_)) && first.is_some_and(|it| is_own(it.name()))
}
