//! The strategies of an optimised plan, and their reasons in terms of the user's steps.

use std::collections::BTreeSet;

use flumen_base::{ContentHash, Error, Result};
use flumen_exec::{CommandExec, WriteExec};
use flumen_graph::Step;
use flumen_incremental::{
    Blocker, Dataflow, KeyedSubplan, NodeId, NodeKind, Obstacle, PipelineEnd, PlanFingerprint,
    ScanReuse, Strategies, Strategy,
};

use crate::bound::{BoundPlan, WideOperator};
use crate::context::PlanContext;
use crate::describe::{DescribedPlan, describe};
use crate::graph::{FlowSteps, StepGraph, StepId};
use crate::inputs::BindInputs;
use crate::logical::OperatorNode;
use crate::optimize::OptimizedPlan;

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
        let mut landmarks = Vec::new();
        // A node's readers have higher ids, so taking the lowest first visits each node once.
        let mut pending = BTreeSet::from([blocker.node]);
        while let Some(node) = pending.pop_first() {
            match OperatorNode::of(&plan.nodes[node].plan).and_then(OperatorNode::step) {
                Some(step) if !plan.nodes[node].is_shared => landmarks.push(step),
                _ => pending.extend(
                    plan.nodes
                        .indices()
                        .filter(|&reader| plan.nodes[reader].inputs.contains(&node)),
                ),
            }
        }
        let upstream = |&node: &NodeId| self.dataflow[node].streamed_inputs().first().copied();
        let path = std::iter::successors(upstream(&blocker.node), upstream);
        let is_alike = |&node: &NodeId| {
            let kind = &self.dataflow[node].kind;
            !matches!(kind, NodeKind::Top { .. }) && kind.obstacle() == blocker.obstacle
        };
        WideNode {
            obstacle: blocker.obstacle,
            landmarks,
            alike_before: path.filter(is_alike).count(),
        }
    }
}

/// A node that brings the rows of several segments together.
///
/// DataFusion's nodes do not say which step they came from, but Flumen's own do. So the node's step
/// lies between the `read` and a *landmark*, which is the nearest such node at or after it, and is
/// found there by the kind of operator that binding made of it.
#[derive(Clone, Debug)]
pub struct WideNode {
    obstacle: Obstacle,
    /// One for each branch after the node.
    landmarks: Vec<StepId>,
    /// How many nodes of the same kind its rows have come through.
    alike_before: usize,
}

impl WideNode {
    /// Why it needs all the rows of `read`, in words that follow "because". None if the node
    /// belongs to another flow.
    pub fn explain(
        &self,
        graph: &StepGraph,
        bound: Option<&BoundPlan>,
        flow: &FlowSteps,
        read: StepId,
    ) -> Option<String> {
        let step = graph.step(self.step(graph, bound, flow, read)?);
        let obstacle = match (self.obstacle, step) {
            // The user wrote neither the window nor the repartition that these are lowered to.
            (Obstacle::Window, Step::Unique(_)) => Obstacle::Regroup,
            (Obstacle::Regroup, Step::Join(_)) => Obstacle::Join,
            (obstacle, _) => obstacle,
        };
        Some(format!("`{step}` {}", obstacle.reason()))
    }

    /// What kind of operator it is, as a noun, since one query may have several.
    pub fn noun(&self) -> &'static str {
        match self.obstacle {
            Obstacle::Window => "window",
            Obstacle::Join => "join",
            _ => "group",
        }
    }

    /// Its step, which is below `read`. None if the node belongs to another flow. `bound` is
    /// missing if binding stopped at a step whose fields depend on data.
    pub fn step(
        &self,
        graph: &StepGraph,
        bound: Option<&BoundPlan>,
        flow: &FlowSteps,
        read: StepId,
    ) -> Option<StepId> {
        let landmark = *self
            .landmarks
            .iter()
            .filter(|step| flow.steps.contains(step))
            .min()?;
        let is_own = |step: &StepId| self.may_come_from(graph, bound, *step);
        let candidates: Vec<StepId> = steps_between(graph, read, landmark)
            .into_iter()
            .filter(is_own)
            .collect();
        let step = candidates.get(self.alike_before).or(candidates.last());
        Some(*step.unwrap_or(&landmark))
    }

    fn may_come_from(&self, graph: &StepGraph, bound: Option<&BoundPlan>, step: StepId) -> bool {
        let node = &graph.steps[step];
        let made = |operator| {
            bound.is_some_and(|bound| bound.steps[step].wide_operators.contains(&operator))
        };
        match self.obstacle {
            Obstacle::Volatile => node.facts.is_volatile,
            Obstacle::Unversioned if let Step::Python(python) = node.pipe.step() => {
                python.why_always_stale().is_some()
            }
            Obstacle::Unversioned => node
                .facts
                .operations
                .iter()
                .any(|op| flumen_incremental::code_hash(op).is_none()),
            Obstacle::TooLarge => made(WideOperator::Aggregate) || made(WideOperator::Limit),
            Obstacle::Window => made(WideOperator::Window),
            Obstacle::Join => made(WideOperator::Join),
            Obstacle::Sort => made(WideOperator::Sort) || made(WideOperator::Limit),
            Obstacle::Union => matches!(node.pipe.step(), Step::Merge(_) | Step::Sql { .. }),
            Obstacle::Other => matches!(node.pipe.step(), Step::Sql { .. }),
            // These are operators of Flumen's own, so the landmark is the node itself.
            Obstacle::Regroup
            | Obstacle::Command
            | Obstacle::SingleFile
            | Obstacle::Materialise => false,
        }
    }
}

/// The steps through which the rows of `first` reach `last`, both included, inputs first.
fn steps_between(graph: &StepGraph, first: StepId, last: StepId) -> BTreeSet<StepId> {
    let mut after_first = BTreeSet::from([first]);
    for (id, node) in graph.steps.iter_enumerated() {
        if node.inputs.iter().any(|input| after_first.contains(input)) {
            after_first.insert(id);
        }
    }
    let mut between = BTreeSet::new();
    let mut pending = vec![last];
    while let Some(step) = pending.pop() {
        if after_first.contains(&step) && between.insert(step) {
            pending.extend(&graph.steps[step].inputs);
        }
    }
    between
}
