//! A `WITH` query is planned anew for each use, so one that calls `random()` or the like must be shared instead.

use std::collections::{HashMap, HashSet};
use std::sync::Arc;

use datafusion::common::Result;
use datafusion::common::tree_node::TreeNodeRecursion;
use datafusion::logical_expr::{Expr, LogicalPlan, SubqueryAlias};

use super::Relation;

/// The definitions that draw values and have several uses, each with its rows once they are bound.
#[derive(Default)]
pub(super) struct Draws(HashMap<*const LogicalPlan, Option<Relation>>);

impl Draws {
    pub(super) fn of(query: &LogicalPlan) -> Result<Self> {
        let (mut draws, mut used) = (Self::default(), HashSet::new());
        query.apply_with_subqueries(|node| {
            if let LogicalPlan::SubqueryAlias(SubqueryAlias { input, .. }) = node
                && !used.insert(Arc::as_ptr(input))
                && is_drawn(input)?
                && input.all_out_ref_exprs().is_empty()
            {
                draws.0.insert(Arc::as_ptr(input), None);
            }
            Ok(TreeNodeRecursion::Continue)
        })?;
        Ok(draws)
    }

    /// The place for the rows of a definition, if it is one of these. All its uses point at one plan.
    pub(super) fn rows_of(&mut self, alias: &SubqueryAlias) -> Option<&mut Option<Relation>> {
        self.0.get_mut(&Arc::as_ptr(&alias.input))
    }
}

fn is_drawn(plan: &LogicalPlan) -> Result<bool> {
    let draws = |node: &LogicalPlan| node.expressions().iter().any(Expr::is_volatile);
    let search = plan.apply_with_subqueries(|node| {
        Ok(if draws(node) {
            TreeNodeRecursion::Stop
        } else {
            TreeNodeRecursion::Continue
        })
    })?;
    Ok(search == TreeNodeRecursion::Stop)
}
