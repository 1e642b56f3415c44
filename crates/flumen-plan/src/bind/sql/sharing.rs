//! Computes the rows that a query reads several times only once.
//!
//! How often a table or a `WITH` query is read shows only once the whole query is bound. So each
//! becomes a shared subplan at first, and those that turn out to have one reader are put back in
//! its place, where filters can reach them.

use std::collections::BTreeMap;
use std::sync::Arc;

use datafusion::common::Result;
use datafusion::common::tree_node::{Transformed, TreeNode, TreeNodeRecursion};
use datafusion::logical_expr::{Expr, LogicalPlan, Projection, SubqueryAlias};
use flumen_exec::SharedId;

use crate::context::{PlanContext, SharedPlan};
use crate::logical::{LeafRows, LeafTable};

/// A longer chain is shared. That also ends each search through a chain of `WITH` queries, and keeps
/// the optimiser from merging all their expressions into one.
const MAX_REPEATED_NODES: usize = 32;

/// The shared subplans that one query has made, in ascending order.
#[derive(Default)]
pub(super) struct QueryShares(Vec<SharedId>);

impl QueryShares {
    /// A plan with the same columns, which may be used any number of times. One that refers to an
    /// outer row cannot be computed by itself, so it stays as it is.
    pub(super) fn share(
        &mut self,
        context: &mut PlanContext,
        plan: LogicalPlan,
    ) -> Result<LogicalPlan> {
        if !plan.all_out_ref_exprs().is_empty() {
            return Ok(plan);
        }
        let schema = Arc::clone(plan.schema().inner());
        let id = context.shared.push(SharedPlan::Pending(plan));
        self.0.push(id);
        let leaf = LeafTable::plan(schema, LeafRows::Shared(id))?;
        let columns = leaf.schema().columns().into_iter();
        let exprs = columns.map(|column| Expr::from(column.clone()).alias(column.name));
        Projection::try_new(exprs.collect(), Arc::new(leaf)).map(LogicalPlan::Projection)
    }

    /// Puts each subplan that has one reader in that reader's place.
    pub(super) fn inline_unshared(
        self,
        context: &mut PlanContext,
        query: LogicalPlan,
    ) -> Result<LogicalPlan> {
        // A subplan reads only those with lower ids, so the highest has all its readers counted.
        let mut readers = BTreeMap::new();
        count_readers(&query, &mut readers)?;
        for id in self.0.iter().rev() {
            if let SharedPlan::Pending(plan) = &context.shared[*id]
                && readers.contains_key(id)
            {
                count_readers(plan, &mut readers)?;
            }
        }
        let mut unshared = BTreeMap::new();
        for id in self.0 {
            if let SharedPlan::Pending(plan) = &mut context.shared[id]
                && let Some(&count) = readers.get(&id)
            {
                *plan = inline(plan.clone(), &unshared)?;
                if count == 1 {
                    unshared.insert(id, Arc::new(plan.clone()));
                }
            }
        }
        inline(query, &unshared)
    }
}

/// Whether a plan only filters and projects one leaf, and gives the same rows each time. Computing
/// it again, with each reader's own filter, is then cheaper than keeping its rows.
pub(super) fn is_cheap_to_repeat(mut plan: &LogicalPlan) -> bool {
    for _ in 0..MAX_REPEATED_NODES {
        let search = plan.apply_expressions(|expr| {
            Ok(if expr.is_volatile() {
                TreeNodeRecursion::Stop
            } else {
                TreeNodeRecursion::Continue
            })
        });
        if !matches!(search, Ok(TreeNodeRecursion::Continue)) {
            return false;
        }
        plan = match plan {
            LogicalPlan::Projection(node) => &node.input,
            LogicalPlan::Filter(node) => &node.input,
            LogicalPlan::TableScan(_) | LogicalPlan::Values(_) | LogicalPlan::EmptyRelation(_) => {
                return true;
            }
            _ => return false,
        };
    }
    false
}

fn shared_id(node: &LogicalPlan) -> Option<SharedId> {
    match LeafTable::of(node)?.0.rows {
        LeafRows::Shared(id) => Some(id),
        _ => None,
    }
}

fn count_readers(plan: &LogicalPlan, readers: &mut BTreeMap<SharedId, usize>) -> Result<()> {
    plan.apply(|node| {
        if let Some(id) = shared_id(node) {
            *readers.entry(id).or_default() += 1;
        }
        Ok(TreeNodeRecursion::Continue)
    })?;
    Ok(())
}

fn inline(
    plan: LogicalPlan,
    unshared: &BTreeMap<SharedId, Arc<LogicalPlan>>,
) -> Result<LogicalPlan> {
    let inlined = plan.transform_up(|node| {
        if let LogicalPlan::TableScan(scan) = &node
            && let Some(subplan) = shared_id(&node).and_then(|id| unshared.get(&id))
        {
            let alias = SubqueryAlias::try_new(Arc::clone(subplan), scan.table_name.clone())?;
            return Ok(Transformed::yes(LogicalPlan::SubqueryAlias(alias)));
        }
        Ok(Transformed::no(node))
    })?;
    Ok(inlined.data)
}
