//! Optimises the logical plans that run together, and numbers their nodes.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use datafusion::common::tree_node::{TreeNode, TreeNodeRecursion};
use datafusion::execution::SessionState;
use datafusion::logical_expr::{Expr, LogicalPlan, Projection};
use flumen_base::Result;
use flumen_exec::{IntoFlumenResult, Refused, SharedId, is_optimizing, to_datafusion};
use flumen_incremental::NodeId;
use index_vec::IndexVec;

use crate::context::{PlanContext, SharedPlan};
use crate::estimate::RowEstimator;
use crate::for_reuse::arrange_for_reuse;
use crate::inlining_fence::with_inlining_fences;
use crate::join_order::with_ordered_joins;
use crate::logical::{LeafRows, LeafTable};
use crate::logical_rules::apply_logical_rules;
use crate::partial_top::with_partial_tops;

/// Some sinks and the shared subplans that they read, optimised, as one graph.
pub struct OptimizedPlan {
    /// Inputs first. Strategies refer to nodes by these ids.
    pub(crate) nodes: IndexVec<NodeId, OptimizedNode>,
    pub(crate) sinks: Vec<NodeId>,
    pub(crate) shared: BTreeMap<SharedId, SharedNode>,
}

pub(crate) struct OptimizedNode {
    /// The subplan that this node is the root of.
    pub(crate) plan: LogicalPlan,
    /// The nodes of the plan's inputs. A leaf that reads a shared subplan has that as its input.
    pub(crate) inputs: Vec<NodeId>,
    /// Whether the node only hands the rows of its input to several readers.
    pub(crate) is_shared: bool,
}

/// A shared subplan that is still to be computed.
pub(crate) struct SharedNode {
    pub(crate) node: NodeId,
    /// The columns that any reader needs, in ascending order. The subplan yields only these.
    columns: Vec<usize>,
}

impl SharedNode {
    /// Where the columns that one reader wants are among those that the subplan yields.
    pub(crate) fn positions_of(&self, wanted: &[usize]) -> Vec<usize> {
        wanted
            .iter()
            .map(|column| self.columns.partition_point(|kept| kept < column))
            .collect()
    }
}

/// Runs the logical optimiser, which pushes filters into scans and prunes unread columns. With
/// `for_reuse`, the plans are then arranged so that later runs redo less.
pub fn optimize(
    sinks: &[LogicalPlan],
    context: &PlanContext<'_>,
    session: &SessionState,
    for_reuse: bool,
) -> Result<OptimizedPlan> {
    // Readers come first, since they decide which columns a shared subplan must yield. A subplan
    // reads only those with lower ids, so the highest id has all its readers by its turn.
    let mut needed = BTreeMap::new();
    let optimize = |plan: &LogicalPlan, needed: &mut _| {
        optimize_one(plan, context, session, for_reuse, needed)
    };
    let mut optimized_sinks = Vec::new();
    for sink in sinks {
        optimized_sinks.push(optimize(sink, &mut needed)?);
    }
    let mut subplans = Vec::new();
    while let Some((id, columns)) = needed.pop_last() {
        if let SharedPlan::Pending(plan) = &context.shared[id] {
            let columns = Vec::from_iter(columns);
            let pruned = optimize(&project(plan, &columns)?, &mut needed)?;
            subplans.push((id, columns, pruned));
        }
    }

    let mut graph = OptimizedPlan {
        nodes: IndexVec::new(),
        sinks: Vec::new(),
        shared: BTreeMap::new(),
    };
    for (id, columns, plan) in subplans.into_iter().rev() {
        let inputs = vec![graph.add(&plan)];
        let node = graph.nodes.push(OptimizedNode {
            plan,
            inputs,
            is_shared: true,
        });
        graph.shared.insert(id, SharedNode { node, columns });
    }
    for sink in &optimized_sinks {
        let node = graph.add(sink);
        graph.sinks.push(node);
    }
    Ok(graph)
}

impl OptimizedPlan {
    fn add(&mut self, plan: &LogicalPlan) -> NodeId {
        let inputs = match self.shared_input(plan) {
            Some((_, shared, _)) => vec![shared.node],
            None => plan
                .inputs()
                .into_iter()
                .map(|input| self.add(input))
                .collect(),
        };
        self.nodes.push(OptimizedNode {
            plan: plan.clone(),
            inputs,
            is_shared: false,
        })
    }

    /// If `leaf` reads a shared subplan that is still to be computed: that subplan, and the columns
    /// that the leaf takes of its output.
    pub(crate) fn shared_input(
        &self,
        leaf: &LogicalPlan,
    ) -> Option<(SharedId, &SharedNode, Vec<usize>)> {
        let (leaf, columns) = LeafTable::of(leaf)?;
        let LeafRows::Shared(id) = leaf.rows else {
            return None;
        };
        let shared = self.shared.get(&id)?;
        Some((id, shared, shared.positions_of(&columns)))
    }
}

fn project(plan: &LogicalPlan, columns: &[usize]) -> Result<LogicalPlan> {
    let exprs = columns
        .iter()
        .map(|&column| Expr::from(plan.schema().qualified_field(column)));
    let projection = Projection::try_new(exprs.collect(), Arc::new(plan.clone())).into_flumen()?;
    Ok(LogicalPlan::Projection(projection))
}

/// Optimises one plan, and adds the columns that it reads of shared subplans to `needed`.
fn optimize_one(
    plan: &LogicalPlan,
    context: &PlanContext<'_>,
    session: &SessionState,
    for_reuse: bool,
    needed: &mut BTreeMap<SharedId, BTreeSet<usize>>,
) -> Result<LogicalPlan> {
    let apply_rules = |plan: &LogicalPlan| {
        with_inlining_fences(plan, |plan| apply_logical_rules(plan, session)).into_flumen()
    };
    let mut plan = apply_rules(plan)?;
    if is_optimizing(session) {
        let mut estimator = RowEstimator::new(context, session);
        if let Some(ordered) = with_ordered_joins(&plan, &mut estimator).into_flumen()? {
            // Its joins now pass on other columns.
            plan = apply_rules(&ordered)?;
        }
        if for_reuse {
            plan = arrange_for_reuse(plan, context).into_flumen()?;
        }
        plan = with_partial_tops(plan).into_flumen()?;
    }
    plan.apply_with_subqueries(|node| {
        if let Some((leaf, columns)) = LeafTable::of(node)
            && let LeafRows::Shared(id) = leaf.rows
        {
            needed.entry(id).or_default().extend(columns);
        }
        node.apply_expressions(|expr| expr.apply(fail_if_refused))
    })
    .into_flumen()?;
    Ok(plan)
}

/// A refused value is a mistake only if it is still there once unread columns have been pruned.
fn fail_if_refused(expr: &Expr) -> datafusion::common::Result<TreeNodeRecursion> {
    if let Expr::ScalarFunction(call) = expr
        && let Some(refused) = call.func.inner().downcast_ref::<Refused>()
    {
        return Err(to_datafusion(refused.error.clone()));
    }
    Ok(TreeNodeRecursion::Continue)
}
