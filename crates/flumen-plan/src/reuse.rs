//! The strategies of an optimised plan.

use std::collections::BTreeSet;

use flumen_base::{ContentHash, Error, Result};
use flumen_exec::{CommandExec, WriteExec};
use flumen_incremental::{
    Blocker, Dataflow, KeyedSubplan, NodeId, NodeKind, OnChange, PipelineEnd, PlanFingerprint,
    ScanReuse, Strategies, Strategy,
};

use crate::context::PlanContext;
use crate::describe::{DescribedPlan, describe};
use crate::graph::{StepGraph, StepId};
use crate::inputs::BindInputs;
use crate::logical::{LeafRows, LeafTable, OperatorNode};
use crate::optimize::OptimizedPlan;
use crate::wide_node::WideNode;

/// How each node of an [`OptimizedPlan`] is computed after a change.
pub struct ReusePlan {
    dataflow: Dataflow,
    strategies: Strategies,
}

impl ReusePlan {
    /// Chooses the strategies. `has_cache` says whether the run saves work.
    pub fn choose(
        plan: &OptimizedPlan,
        graph: &StepGraph,
        inputs: BindInputs<'_>,
        context: &PlanContext<'_>,
        has_cache: bool,
    ) -> Result<Self> {
        let operator = |sink: NodeId| OperatorNode::of(&plan.nodes[sink].plan)?.operator();
        let writes_parts = |&sink: &NodeId| {
            let write = operator(sink).and_then(|operator| operator.downcast_ref());
            write.is_some_and(WriteExec::makes_parts)
        };
        let per_file = plan.sinks.iter().find_map(|&sink| {
            let command: &CommandExec = operator(sink)?.downcast_ref()?;
            command.per_file.map(|_| (sink, &command.location))
        });
        if !has_cache && !plan.sinks.iter().any(writes_parts) && per_file.is_none() {
            return Ok(Self::whole());
        }
        let DescribedPlan {
            mut dataflow,
            fallbacks,
        } = describe(plan, graph, inputs, context)?;
        let mut strategies = Strategies::choose(&dataflow, has_cache);
        for (join, kind) in fallbacks {
            if strategies.of(join) != Strategy::ByKey {
                dataflow[join].kind = kind;
                strategies = Strategies::choose(&dataflow, has_cache);
            }
        }

        let reads_files = dataflow
            .iter()
            .any(|it| matches!(it.kind, NodeKind::Scan(_)));
        if let Some((sink, location)) = per_file
            && reads_files
            && strategies.of(sink) == Strategy::Whole
        {
            let error = Error::mistake("the rows no longer come file by file, as `per_file` needs");
            let hint = "move the steps that sort, group or join large sides to below the command";
            return Err(error.with_hint(hint).at(location));
        }
        Ok(Self {
            dataflow,
            strategies,
        })
    }

    /// Every node is computed whole.
    pub fn whole() -> Self {
        let dataflow = Dataflow::new();
        Self {
            strategies: Strategies::choose(&dataflow, false),
            dataflow,
        }
    }

    pub(crate) fn strategy(&self, node: NodeId) -> Strategy {
        if node < self.dataflow.len() {
            self.strategies.of(node)
        } else {
            Strategy::Whole
        }
    }

    /// The small side of a join that runs by segment.
    pub(crate) fn small_side(&self, join: NodeId) -> Option<NodeId> {
        match self.strategy(join) {
            Strategy::BySegment => self.dataflow[join].small_side(),
            Strategy::Mergeable | Strategy::ByKey | Strategy::Whole => None,
        }
    }

    pub(crate) fn scan_reuse(&self, scan: NodeId) -> Option<&ScanReuse> {
        self.strategies.reuse(scan)
    }

    pub(crate) fn fingerprint(&self, scan: NodeId, output: PipelineEnd) -> Result<PlanFingerprint> {
        PlanFingerprint::new(&self.dataflow, &self.strategies, scan, output)
    }

    pub(crate) fn keyed_subplan(&self, root: NodeId) -> Option<&KeyedSubplan> {
        self.strategies.keyed_subplan(root)
    }

    pub(crate) fn keyed_fingerprint(&self, subplan: &KeyedSubplan) -> Result<ContentHash> {
        subplan.fingerprint(&self.dataflow)
    }

    pub(crate) fn saves_rows(&self, node: NodeId) -> Option<Blocker> {
        self.strategies.saves_rows(node)
    }

    pub(crate) fn logs_keys(&self, join: NodeId) -> bool {
        self.strategies.logs_keys(join)
    }

    /// The names of the sources that the small side of a join reads.
    pub(crate) fn sources_of_small_side(&self, join: NodeId) -> BTreeSet<String> {
        let mut sources = BTreeSet::new();
        let mut pending = BTreeSet::from_iter(self.dataflow[join].small_side());
        while let Some(node) = pending.pop_last() {
            if let NodeKind::Scan(scan) = &self.dataflow[node].kind {
                sources.insert(scan.source.clone());
            }
            pending.extend(&self.dataflow[node].inputs);
        }
        sources
    }

    /// The operator of a keyed subplan, with what is needed to find its step.
    pub(crate) fn locate_keyed(&self, plan: &OptimizedPlan, subplan: &KeyedSubplan) -> WideNode {
        let node = subplan.operator();
        let obstacle = self.dataflow[node].kind.obstacle();
        self.locate(plan, Blocker { node, obstacle })
    }

    /// A node that is in the way of reuse, with what is needed to find its step.
    pub(crate) fn locate(&self, plan: &OptimizedPlan, blocker: Blocker) -> WideNode {
        WideNode::new(plan, &self.dataflow, blocker)
    }

    /// What a change to one segment costs at each wide node over a source that has several. Each
    /// comes with the `read` step of that source.
    pub fn on_change(&self, plan: &OptimizedPlan) -> Vec<(StepId, WideNode, OnChange)> {
        let costs = self.strategies.on_change(&self.dataflow).into_iter();
        let located = costs.filter_map(|(blocker, cost)| {
            let read = self.divisible_read(plan, blocker.node)?;
            Some((read, self.locate(plan, blocker), cost))
        });
        located.collect()
    }

    /// The first `read` step above a node whose source changes in part.
    fn divisible_read(&self, plan: &OptimizedPlan, node: NodeId) -> Option<StepId> {
        let mut pending = BTreeSet::from([node]);
        let mut first = None;
        while let Some(node) = pending.pop_last() {
            if matches!(&self.dataflow[node].kind, NodeKind::Scan(scan) if scan.changes_in_part)
                && let Some((leaf, _)) = LeafTable::of(&plan.nodes[node].plan)
                && let LeafRows::Source { step, .. } = leaf.rows
            {
                first = Some(step);
            }
            pending.extend(&self.dataflow[node].inputs);
        }
        first
    }
}
