//! Finds the `WITH` queries that must be computed only once.
//!
//! DataFusion plans a `WITH` query anew for each use. If it calls `random()` or the like, each use
//! would then see different rows.

use std::collections::{HashMap, HashSet};
use std::sync::Arc;

use datafusion::common::Result;
use datafusion::common::tree_node::TreeNodeRecursion;
use datafusion::logical_expr::{Expr, LogicalPlan, SubqueryAlias};

use crate::bind::relation::Relation;

/// The addresses of the plans that are volatile and have several uses, each with no rows yet. A
/// plan that refers to an outer row cannot be computed by itself, so it is left out.
pub(super) fn find_volatile_ctes(
    query: &LogicalPlan,
) -> Result<HashMap<*const LogicalPlan, Option<Relation>>> {
    let mut volatile = HashMap::new();
    let mut used = HashSet::new();
    query.apply_with_subqueries(|node| {
        if let LogicalPlan::SubqueryAlias(SubqueryAlias { input, .. }) = node
            && !used.insert(Arc::as_ptr(input))
            && is_volatile(input)?
            && input.all_out_ref_exprs().is_empty()
        {
            volatile.insert(Arc::as_ptr(input), None);
        }
        Ok(TreeNodeRecursion::Continue)
    })?;
    Ok(volatile)
}

fn is_volatile(plan: &LogicalPlan) -> Result<bool> {
    let search = plan.apply_with_subqueries(|node| {
        if node.expressions().iter().any(Expr::is_volatile) {
            Ok(TreeNodeRecursion::Stop)
        } else {
            Ok(TreeNodeRecursion::Continue)
        }
    })?;
    Ok(search == TreeNodeRecursion::Stop)
}
