//! Finds the user's step behind a node of an optimised plan, for the reasons that `status` gives.

use std::collections::BTreeSet;

use flumen_graph::Step;
use flumen_incremental::{Blocker, Dataflow, NodeId, NodeKind, Obstacle};

use crate::bound::{BoundPlan, WideOperator};
use crate::for_reuse::is_lower_aggregate;
use crate::graph::{FlowSteps, StepGraph, StepId};
use crate::logical::OperatorNode;
use crate::optimize::OptimizedPlan;
use crate::wide_columns::wide_columns;

/// A node that brings the rows of several segments together.
///
/// DataFusion's nodes do not say which step they came from, but Flumen's own do. So the node's step
/// lies between the `read` and a *landmark*, which is the nearest such node at or after it, and is
/// found there by the columns that it makes, or else by the kind of operator that it is.
#[derive(Clone, Debug)]
pub struct WideNode {
    obstacle: Obstacle,
    /// One for each branch after the node.
    landmarks: Vec<StepId>,
    /// How many nodes of the same kind its rows have come through.
    alike_before: usize,
    /// Its [`wide_columns`].
    columns: Vec<String>,
}

impl WideNode {
    pub(crate) fn new(plan: &OptimizedPlan, dataflow: &Dataflow, blocker: Blocker) -> Self {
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
        let upstream = |&node: &NodeId| dataflow[node].streamed_inputs().first().copied();
        let path = std::iter::successors(upstream(&blocker.node), upstream);
        let is_alike = |&node: &NodeId| {
            let kind = &dataflow[node].kind;
            !matches!(kind, NodeKind::Top { .. })
                && !is_lower_aggregate(&plan.nodes[node].plan)
                && kind.obstacle() == blocker.obstacle
        };
        Self {
            obstacle: blocker.obstacle,
            landmarks,
            columns: wide_columns(&plan.nodes[blocker.node].plan),
            alike_before: path.filter(is_alike).count(),
        }
    }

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

    /// Whether a flow takes the node's rows.
    pub fn is_in(&self, flow: &FlowSteps) -> bool {
        self.landmarks.iter().any(|step| flow.steps.contains(step))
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
        let makes_its_columns = |step: &&StepId| {
            let made = bound.map_or(&[][..], |bound| &bound.steps[**step].wide_columns);
            self.columns.iter().any(|column| made.contains(column))
        };
        if let [&only] = Vec::from_iter(candidates.iter().filter(makes_its_columns))[..] {
            return Some(only);
        }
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
