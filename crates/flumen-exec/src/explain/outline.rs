//! The outline of some jobs: their operators as users see them, grouped into stages.
//!
//! `explain` shows the outline of jobs that would run, and the metrics show that of jobs that did.
//! One walk both numbers the operators and puts an [`InstrumentExec`] with that number over each,
//! so the counts that tasks send back always match the outline.

use std::collections::{BTreeSet, HashMap};
use std::sync::Arc;

use datafusion::physical_plan::projection::ProjectionExec;
use datafusion::physical_plan::sorts::sort::SortExec;
use datafusion::physical_plan::sorts::sort_preserving_merge::SortPreservingMergeExec;
use datafusion::physical_plan::{ExecutionPlanProperties, replace_children_if_necessary};
use flumen_base::Result;
use flumen_tables::OperatorId;
use flumen_taps::Address;
use index_vec::IndexVec;

use super::describe::{describe_exchange, describe_operator};
use super::stage::Stage;
use crate::counters::{OutlineNodeId, OutlineStageId};
use crate::error::IntoFlumenResult;
use crate::operators::{
    ChunkScanExec, ChunkWriteExec, CommandExec, FanoutExec, FeedExec, InstrumentExec, ScanExec,
    SegmentedExec, SpoolExec, UnspoolExec, WriteExec,
};
use crate::plan::{ExecutionPlanRef, OperatorExec, is_operator, operator_of};

#[derive(Default)]
pub(crate) struct Outline {
    /// Each node comes after its inputs.
    pub(crate) nodes: IndexVec<OutlineNodeId, OutlineNode>,
    /// How many tasks each stage has. Stages are numbered as they are met, so downstream first.
    stage_tasks: IndexVec<OutlineStageId, usize>,
    /// The node that writes each spool folder, which links a later job to an earlier one.
    spool_writers: HashMap<Address, OutlineNodeId>,
    /// The nodes that write chunks, by their name for them, likewise.
    chunk_writers: HashMap<String, Vec<OutlineNodeId>>,
}

/// One line of an outline.
pub(crate) struct OutlineNode {
    pub(crate) stage: OutlineStageId,
    text: String,
    pub(crate) role: NodeRole,
    /// The nodes whose rows this one takes.
    pub(crate) inputs: Vec<OutlineNodeId>,
}

/// What the meter needs to know of a node, to find the flow that it belongs to and its rows.
#[derive(PartialEq, Eq)]
pub(crate) enum NodeRole {
    /// Reads the source with these paths.
    Scan {
        paths: String,
        id: OperatorId,
    },
    /// Writes the sink with this path.
    Write {
        path: String,
    },
    /// Ends its stage by sending rows between partitions.
    Exchange,
    /// Passes all its rows to where no instrument counts them: a spool, a program, its branches, or
    /// the merge that it is fused with. Its rows are therefore those of its inputs.
    Forward,
    Other,
}

/// A stage that has been made of some of an outline's nodes.
pub(crate) struct OutlinedStage {
    pub(crate) id: OutlineStageId,
    pub(crate) stage: Stage,
    /// The node behind each of the stage's operators.
    pub(crate) nodes: Vec<OutlineNodeId>,
}

/// What a plan node inherits from the nodes above it.
#[derive(Clone, Copy)]
struct ParentContext {
    stage: OutlineStageId,
    /// In a branch, the fanout that feeds it.
    fanout: Option<OutlineNodeId>,
    /// Whether only projections lie between this node and a merge above it. The fast path runs such
    /// a merge and its sort as one, and an instrument between the two would prevent that.
    is_below_merge: bool,
}

impl Outline {
    /// Adds a job. Returns the job with instruments, which count under this outline's ids.
    pub(crate) fn add_job(&mut self, job: &ExecutionPlanRef) -> Result<ExecutionPlanRef> {
        let surroundings = ParentContext {
            stage: self.add_stage(job),
            fanout: None,
            is_below_merge: false,
        };
        let mut job = Arc::clone(job);
        self.add_plan(&mut job, surroundings)?;
        Ok(job)
    }

    fn add_stage(&mut self, top: &ExecutionPlanRef) -> OutlineStageId {
        let tasks = top.output_partitioning().partition_count();
        self.stage_tasks.push(tasks)
    }

    /// Adds a plan, and replaces it with its instrumented form. Returns the nodes whose rows the
    /// plan yields: its top node, or the nearest below if that has no line of its own.
    fn add_plan(
        &mut self,
        plan: &mut ExecutionPlanRef,
        surroundings: ParentContext,
    ) -> Result<Vec<OutlineNodeId>> {
        match describe_exchange(plan) {
            Some(text) => Ok(vec![self.add_exchange(plan, text, surroundings)?]),
            None => self.add_operator(plan, surroundings),
        }
    }

    fn add_plans(
        &mut self,
        plans: &mut [ExecutionPlanRef],
        surroundings: ParentContext,
    ) -> Result<Vec<OutlineNodeId>> {
        let mut nodes = Vec::new();
        for plan in plans {
            nodes.extend(self.add_plan(plan, surroundings)?);
        }
        Ok(nodes)
    }

    /// An exchange is shown as the last operator of the stage below it.
    fn add_exchange(
        &mut self,
        plan: &mut ExecutionPlanRef,
        text: String,
        surroundings: ParentContext,
    ) -> Result<OutlineNodeId> {
        let mut children: Vec<_> = plan.children().into_iter().cloned().collect();
        let is_merge = plan.is::<SortPreservingMergeExec>();
        let below = ParentContext {
            stage: self.add_stage(&children[0]),
            is_below_merge: is_merge && plan.fetch().is_none(),
            ..surroundings
        };
        let inputs = self.add_plans(&mut children, below)?;
        let node = self.nodes.push(OutlineNode {
            stage: below.stage,
            text,
            role: NodeRole::Exchange,
            inputs,
        });
        *plan = replace_children_if_necessary(Arc::clone(plan), children).into_flumen()?;
        // The other exchanges work on Tokio tasks of their own, where an instrument cannot see.
        if is_merge {
            instrument(plan, surroundings.stage, node);
        }
        Ok(node)
    }

    fn add_operator(
        &mut self,
        plan: &mut ExecutionPlanRef,
        surroundings: ParentContext,
    ) -> Result<Vec<OutlineNodeId>> {
        let mut children: Vec<_> = plan.children().into_iter().cloned().collect();
        let mut branches = match plan.downcast_ref::<OperatorExec>() {
            Some(exec) => exec.branches().to_vec(),
            None => Vec::new(),
        };
        let below = ParentContext {
            is_below_merge: surroundings.is_below_merge && plan.is::<ProjectionExec>(),
            ..surroundings
        };
        // The child of an operator that reads files is only its list of them, and is not shown.
        let inputs = if let Some(scan) = operator_of::<ScanExec>(plan) {
            self.writers_of_chunks(&scan.name)
        } else if let Some(scan) = operator_of::<ChunkScanExec>(plan) {
            self.writers_of_chunks(&scan.name)
        } else if let Some(unspool) = operator_of::<UnspoolExec>(plan) {
            Vec::from_iter(self.spool_writers.get(&unspool.folder).copied())
        } else if is_operator::<FeedExec>(plan) {
            Vec::from_iter(surroundings.fanout)
        } else if is_operator::<SegmentedExec>(plan) {
            self.add_plans(&mut branches, below)?
        } else {
            self.add_plans(&mut children, below)?
        };
        let Some(text) = describe_operator(plan) else {
            *plan = replace_children_if_necessary(Arc::clone(plan), children).into_flumen()?;
            return Ok(inputs);
        };

        let is_fused =
            surroundings.is_below_merge && (plan.is::<ProjectionExec>() || plan.is::<SortExec>());
        let role = if is_fused {
            NodeRole::Forward
        } else {
            NodeRole::of(plan)
        };
        let node = self.nodes.push(OutlineNode {
            stage: surroundings.stage,
            text,
            role,
            inputs,
        });
        if let Some(spool) = operator_of::<SpoolExec>(plan) {
            self.spool_writers.insert(spool.folder.clone(), node);
        } else if let Some(write) = operator_of::<ChunkWriteExec>(plan) {
            let writers = self.chunk_writers.entry(write.name.clone()).or_default();
            writers.push(node);
        } else if is_operator::<FanoutExec>(plan) {
            let in_branch = ParentContext {
                fanout: Some(node),
                ..below
            };
            self.add_plans(&mut branches, in_branch)?;
        }

        *plan = match plan.downcast_ref::<OperatorExec>() {
            Some(exec) => exec.with_equivalent_plans(children, branches),
            None => replace_children_if_necessary(Arc::clone(plan), children).into_flumen()?,
        };
        if !is_fused {
            instrument(plan, surroundings.stage, node);
        }
        Ok(vec![node])
    }

    fn writers_of_chunks(&self, name: &str) -> Vec<OutlineNodeId> {
        self.chunk_writers.get(name).cloned().unwrap_or_default()
    }

    /// These nodes, and all whose rows reach them.
    pub(crate) fn with_upstream(&self, ends: Vec<OutlineNodeId>) -> BTreeSet<OutlineNodeId> {
        let mut found = BTreeSet::new();
        let mut stack = ends;
        while let Some(node) = stack.pop() {
            if found.insert(node) {
                stack.extend(&self.nodes[node].inputs);
            }
        }
        found
    }

    /// Groups some nodes into stages, upstream first, which are numbered from 1 among themselves.
    /// The nodes must ascend, and must include their own inputs.
    pub(crate) fn stages(
        &self,
        nodes: impl IntoIterator<Item = OutlineNodeId>,
    ) -> Vec<OutlinedStage> {
        let mut by_stage: HashMap<OutlineStageId, Vec<OutlineNodeId>> = HashMap::new();
        for node in nodes {
            let stage = self.nodes[node].stage;
            by_stage.entry(stage).or_default().push(node);
        }
        let mut by_stage = Vec::from_iter(by_stage);
        by_stage.sort_by_key(|(_, nodes)| nodes.last().copied());
        let numbers = by_stage.iter().map(|(id, _)| *id).zip(1..).collect();
        by_stage
            .into_iter()
            .map(|(id, nodes)| OutlinedStage {
                id,
                stage: self.stage(id, &nodes, &numbers),
                nodes,
            })
            .collect()
    }

    /// `numbers` has the number that users see for each stage.
    fn stage(
        &self,
        id: OutlineStageId,
        nodes: &[OutlineNodeId],
        numbers: &HashMap<OutlineStageId, usize>,
    ) -> Stage {
        let nodes = nodes.iter().map(|&node| &self.nodes[node]);
        let depends_on: BTreeSet<usize> = nodes
            .clone()
            .flat_map(|node| &node.inputs)
            .map(|&input| self.nodes[input].stage)
            .filter(|&stage| stage != id)
            .map(|stage| numbers[&stage])
            .collect();
        Stage {
            id: numbers[&id],
            tasks: self.stage_tasks[id],
            operators: nodes.clone().map(|node| node.text.clone()).collect(),
            depends_on: depends_on.into_iter().collect(),
            is_wide: nodes.clone().any(|node| node.role == NodeRole::Exchange),
        }
    }
}

fn instrument(plan: &mut ExecutionPlanRef, stage: OutlineStageId, operator: OutlineNodeId) {
    *plan = OperatorExec::over(InstrumentExec { stage, operator }, Arc::clone(plan));
}

impl NodeRole {
    fn of(plan: &ExecutionPlanRef) -> Self {
        if let Some(scan) = operator_of::<ScanExec>(plan) {
            Self::Scan {
                paths: scan.name.clone(),
                id: scan.reports.operator,
            }
        } else if let Some(write) = operator_of::<WriteExec>(plan) {
            Self::Write {
                path: write.target.name.clone(),
            }
        } else if is_operator::<SpoolExec>(plan)
            || is_operator::<ChunkWriteExec>(plan)
            || is_operator::<FanoutExec>(plan)
            || is_operator::<CommandExec>(plan)
        {
            Self::Forward
        } else {
            Self::Other
        }
    }
}
