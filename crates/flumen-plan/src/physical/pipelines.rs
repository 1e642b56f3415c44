//! Wraps the operators of a pipeline in a `SegmentedExec`, and tells the driver about its outputs.

use std::collections::{BTreeMap, HashMap};
use std::sync::Arc;

use datafusion::physical_plan::ExecutionPlanProperties;
use datafusion::physical_plan::aggregates::AggregateExec;
use datafusion::physical_plan::union::UnionExec;
use flumen_base::{ContentHash, Error, Result, digest};
use flumen_exec::{
    CacheWriteExec, ChunkWriteExec, CommandExec, EachExec, ExecutionPlanRef, FanoutExec,
    IntoFlumenResult, KeyLogExec, OperatorExec, Properties, ScanExec, SegmentTask, SegmentedExec,
    SpoolExec, WriteExec, assign, is_operator, operator_of, properties_of,
};
use flumen_incremental::{Blocker, NodeId, Obstacle, PipelineEnd, ScanReuse};
use flumen_tables::{OperatorId, ReportDir};
use flumen_taps::Address;

use super::jobs::{
    OutputDestination, PipelineOutput, PlannedPipeline, PlannedScan, SavedOutput, SmallSideUse,
};
use super::streamed::{split_unions, streamed_path};
use crate::optimize::OptimizedPlan;
use crate::reuse::ReusePlan;

/// Ties the physical operators of pipelines back to the logical nodes that the strategies are for.
pub(super) struct PipelineBuilder<'a> {
    plan: &'a OptimizedPlan,
    reuse: &'a ReusePlan,
    /// The node at which each scan's pipeline starts, and where each output ends one.
    starts: HashMap<OperatorId, NodeId>,
    ends: HashMap<OperatorId, PipelineEnd>,
    /// The `KeyLogExec` of each join that has one.
    key_logs: HashMap<NodeId, OperatorId>,
    /// The spool of each join's small side.
    small_sides: HashMap<NodeId, Address>,
}

impl<'a> PipelineBuilder<'a> {
    pub(super) fn new(plan: &'a OptimizedPlan, reuse: &'a ReusePlan) -> Self {
        Self {
            plan,
            reuse,
            starts: HashMap::new(),
            ends: HashMap::new(),
            key_logs: HashMap::new(),
            small_sides: HashMap::new(),
        }
    }

    pub(super) fn add_start(&mut self, node: NodeId, reports: &ReportDir) {
        self.starts.insert(reports.operator, node);
    }

    pub(super) fn add_end(&mut self, end: PipelineEnd, reports: &ReportDir) {
        self.ends.insert(reports.operator, end);
    }

    pub(super) fn add_key_log(&mut self, join: NodeId, reports: &ReportDir) {
        self.key_logs.insert(join, reports.operator);
    }

    pub(super) fn add_small_side(&mut self, join: NodeId, spool: Address) {
        self.small_sides.insert(join, spool);
    }

    /// What runs `body` by segment: a `SegmentedExec` for each of its scans, which each get their
    /// [`PlannedPipeline`].
    pub(super) fn build(
        &self,
        body: &ExecutionPlanRef,
        scans: &mut BTreeMap<OperatorId, PlannedScan>,
    ) -> Result<ExecutionPlanRef> {
        let bodies = split_unions(body)?;
        let mut plans = Vec::new();
        for (index, own_body) in bodies.iter().enumerate() {
            let scan = streamed_path(own_body).find_map(operator_of::<ScanExec>);
            let scan = scan.and_then(|scan| scans.get_mut(&scan.reports.operator));
            let scan = scan.ok_or_else(|| Error::internal("a pipeline has no scan"))?;
            let partitions = own_body.output_partitioning().partition_count();
            if partitions != scan.tasks.len() {
                return Err(Error::internal("a pipeline moves rows between partitions"));
            }

            let mut outputs = Vec::new();
            let scan_node = self.starts[&scan.operator.reports.operator];
            self.add_outputs(scan_node, own_body, &[], &mut outputs)?;
            scan.pipeline = Some(PlannedPipeline {
                merge_input: (bodies.len() > 1).then_some(index),
                outputs,
            });

            let own = properties_of(own_body);
            // The inputs of a union may differ in names and nullability, so all take the union's.
            let properties = Properties {
                schema: body.schema(),
                hash_keys: None,
                ..own
            };
            let unassigned = assign(&vec![Vec::<SegmentTask>::new(); partitions])?;
            let operator = Arc::new(SegmentedExec { properties });
            plans.push(OperatorExec::build(
                operator,
                vec![unassigned],
                Vec::new(),
                vec![Arc::clone(own_body)],
            ));
        }
        if plans.len() == 1 {
            Ok(plans.remove(0))
        } else {
            UnionExec::try_new(plans).into_flumen()
        }
    }

    /// Adds the output at the top of `plan`, or those of its branches. `upstream` are the nodes
    /// that its rows have come through, from the scan on.
    fn add_outputs<'p>(
        &self,
        scan: NodeId,
        plan: &'p ExecutionPlanRef,
        upstream: &[&'p ExecutionPlanRef],
        outputs: &mut Vec<PipelineOutput>,
    ) -> Result<()> {
        let mut own: Vec<&ExecutionPlanRef> = streamed_path(plan).collect();
        own.reverse();
        let path = [upstream, &own].concat();
        if is_operator::<FanoutExec>(plan)
            && let Some(fanout) = plan.downcast_ref::<OperatorExec>()
        {
            return fanout
                .branches()
                .iter()
                .try_for_each(|branch| self.add_outputs(scan, branch, &path, outputs));
        }
        let is_saved = self.reuse.scan_reuse(scan) == Some(&ScanReuse::Saved);
        let saved = if is_saved {
            Some(self.saved_output(scan, &path)?)
        } else {
            None
        };
        outputs.push(PipelineOutput {
            destination: destination(plan),
            saved,
        });
        Ok(())
    }

    fn saved_output(&self, scan: NodeId, path: &[&ExecutionPlanRef]) -> Result<SavedOutput> {
        let operators = path
            .iter()
            .filter_map(|node| node.downcast_ref::<OperatorExec>());
        let reports: Vec<ReportDir> = operators
            .filter_map(|node| node.operator().reports().cloned())
            .collect();
        let output = reports
            .last()
            .and_then(|reports| self.ends.get(&reports.operator));
        let output = *output.ok_or_else(|| Error::internal("a saved pipeline has no output"))?;
        let fingerprint = self.reuse.fingerprint(scan, output)?;
        let small_side = |join: &NodeId| {
            let key_log = self.key_logs.get(join);
            SmallSideUse {
                spool: self.small_sides[join].clone(),
                sources: self.reuse.sources_of_small_side(*join),
                key_log: reports.iter().position(|it| Some(&it.operator) == key_log),
            }
        };
        let needs_all_rows = match output.keyed_input {
            None => self.reuse.saves_rows(output.node),
            Some(_) => None,
        };
        let if_too_large = needs_all_rows.unwrap_or(Blocker {
            node: output.node,
            obstacle: Obstacle::TooLarge,
        });
        Ok(SavedOutput {
            small_sides: fingerprint.joins().iter().map(small_side).collect(),
            keeps_order: needs_all_rows.is_some(),
            fingerprint,
            layout: layout(path)?,
            reports,
            if_too_large: self.reuse.locate(self.plan, if_too_large),
        })
    }
}

fn destination(output: &ExecutionPlanRef) -> OutputDestination {
    if let Some(spool) = operator_of::<SpoolExec>(output) {
        return OutputDestination::Spool(spool.folder.clone());
    }
    if let Some(write) = operator_of::<ChunkWriteExec>(output) {
        return OutputDestination::Chunks(write.reports.operator);
    }
    if let Some(command) = operator_of::<CommandExec>(output)
        && command.per_file.is_some()
    {
        return OutputDestination::Program(command.reports.operator);
    }
    match operator_of::<WriteExec>(output) {
        Some(write) if write.makes_parts() => OutputDestination::Parts {
            operator: write.reports.operator,
            path: write.target.name.clone(),
        },
        Some(_) => OutputDestination::Fragments,
        None => OutputDestination::Parent,
    }
}

/// Hashes what DataFusion's physical planner has chosen on a path, where the logical plan leaves it
/// a choice that shows in what is saved.
fn layout(path: &[&ExecutionPlanRef]) -> Result<ContentHash> {
    let mut choices = Vec::new();
    for node in path {
        if let Some(each) = operator_of::<EachExec>(node) {
            // An operation may skip the results that nothing reads, and so find no fault with them.
            let width = node.children()[0].schema().fields().len();
            let is_read = |column| {
                each.projection
                    .as_ref()
                    .is_none_or(|kept| kept.contains(&column))
            };
            choices.push(digest(
                &(width..width + each.appended.len())
                    .map(is_read)
                    .collect::<Vec<_>>(),
            )?);
        } else if let Some(aggregate) = node.downcast_ref::<AggregateExec>() {
            // An ordered aggregate may be computed backwards, which reverses its states.
            choices.push(digest(
                &aggregate
                    .aggr_expr()
                    .iter()
                    .map(|call| call.is_reversed())
                    .collect::<Vec<_>>(),
            )?);
        } else if is_operator::<CacheWriteExec>(node) || is_operator::<ChunkWriteExec>(node) {
            let saved = node.children()[0].schema();
            let types = saved.fields().iter().map(|field| field.data_type());
            choices.push(digest(&(node.name(), Vec::from_iter(types)))?);
        } else if is_operator::<KeyLogExec>(node) {
            choices.push(digest(&node.name())?);
        }
    }
    digest(&choices)
}
