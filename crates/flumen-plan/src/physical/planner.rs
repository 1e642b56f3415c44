//! Plans the sinks and shared subplans of an optimised plan, and sorts the jobs into phases.

use std::collections::{BTreeMap, HashMap};
use std::sync::Arc;

use datafusion::common::tree_node::{Transformed, TreeNode};
use datafusion::logical_expr::LogicalPlan;
use datafusion::logical_expr::utils::conjunction;
use datafusion::physical_expr::PhysicalExprRef;
use datafusion::physical_plan::replace_children_if_necessary;
use datafusion::physical_plan::sorts::sort::SortExec;
use flumen_base::{Error, Result};
use flumen_exec::{
    CacheWriteExec, ExecutionPlanRef, FanoutExec, FeedExec, IntoFlumenResult, OperatorExec,
    ScanExec, SharedId, UnspoolExec, assign, is_operator, operator_of, properties_of,
};
use flumen_incremental::{NodeId, ScanReuse, Strategy};
use flumen_tables::{OperatorId, SourceId, SourceSplit};
use flumen_taps::Address;

use super::branches::{PlacedPlan, Trunk, is_narrow};
use super::jobs::{Job, Jobs, PlannedScan, PlannedSmallSide};
use super::lower::{first_rows_of_each_partition, physical_operators};
use super::pipelines::PipelineBuilder;
use super::rules::{JoinChoice, apply_rules};
use super::spool::{read_spool, write_spool};
use crate::context::{PlanContext, SharedPlan};
use crate::inputs::BindInputs;
use crate::logical::{LeafRows, LeafTable, OperatorNode, Spooled};
use crate::optimize::OptimizedPlan;
use crate::reuse::ReusePlan;
use crate::scan::{SourceScan, survey_operator};

/// A source of so many segments has work for every task.
const MANY_SEGMENTS: usize = 1000;

/// Plans the jobs that compute the sinks of `plan`, with the strategies of `reuse`.
pub fn plan_jobs(
    plan: &OptimizedPlan,
    reuse: &ReusePlan,
    inputs: BindInputs<'_>,
    context: &mut PlanContext<'_>,
) -> Result<Jobs> {
    let mut planner = JobPlanner {
        plan,
        reuse,
        inputs,
        context,
        pipelines: PipelineBuilder::new(plan, reuse),
        trunks: BTreeMap::new(),
        small_side_phases: HashMap::new(),
        result_phases: HashMap::new(),
        jobs: Jobs::default(),
    };
    // A reader needs its trunk's properties, so trunks come first, inputs first.
    for (&id, shared) in &plan.shared {
        let placed = planner.place(plan.nodes[shared.node].inputs[0])?;
        planner.trunks.insert(
            id,
            Trunk {
                placed,
                branches: Vec::new(),
            },
        );
    }
    for &sink in &plan.sinks {
        let placed = planner.place(sink)?;
        planner
            .jobs
            .sink_inputs
            .push(properties_of(placed.plan.children()[0]));
        planner.finish(placed, reuse.strategy(sink) == Strategy::BySegment)?;
    }
    // A trunk may itself be a branch of an earlier one, so the last is finished first.
    while let Some((id, Trunk { placed, branches })) = planner.trunks.pop_last() {
        let fanout = OperatorExec::build(
            Arc::new(FanoutExec),
            vec![placed.plan],
            Vec::new(),
            branches,
        );
        let placed = PlacedPlan {
            plan: fanout,
            ..placed
        };
        let strategy = reuse.strategy(plan.shared[&id].node);
        planner.finish(placed, strategy == Strategy::BySegment)?;
    }
    Ok(planner.jobs)
}

/// Plans a job that reads every value of a source, for the evidence on its types alone.
pub fn plan_survey(
    source: SourceId,
    parallelism: usize,
    context: &mut PlanContext<'_>,
) -> Result<Jobs> {
    let operator = survey_operator(&context.catalog[source], context.scratch.report_dir());
    let scan = PlannedScan {
        source,
        step: None,
        operator,
        tasks: context.catalog.task_splits(source, parallelism)?,
        pipeline: None,
        blocked_by: Vec::new(),
    };
    let mut jobs = Jobs::default();
    let plan = add_scan(&mut jobs, scan, None)?;
    jobs.phases.push(vec![Job {
        plan,
        small_side: None,
    }]);
    Ok(jobs)
}

pub(super) fn add_scan(
    jobs: &mut Jobs,
    scan: PlannedScan,
    filter: Option<PhysicalExprRef>,
) -> Result<ExecutionPlanRef> {
    let operator: ScanExec = scan.operator.clone();
    let unassigned = assign(&vec![Vec::<SourceSplit>::new(); scan.tasks.len()])?;
    jobs.scans.insert(operator.reports.operator, scan);
    Ok(OperatorExec::build(
        Arc::new(operator),
        vec![unassigned],
        Vec::from_iter(filter),
        Vec::new(),
    ))
}

/// The same node over other inputs, which have the columns that it reads.
pub(super) fn with_inputs(node: &LogicalPlan, inputs: Vec<LogicalPlan>) -> Result<LogicalPlan> {
    let mut inputs = inputs.into_iter();
    let replace = |old| Ok(Transformed::yes(inputs.next().unwrap_or(old)));
    Ok(node.clone().map_children(replace).into_flumen()?.data)
}

/// The methods for the nodes whose work is saved are in `saved_work`.
pub(super) struct JobPlanner<'a, 'c> {
    pub(super) plan: &'a OptimizedPlan,
    pub(super) reuse: &'a ReusePlan,
    pub(super) inputs: BindInputs<'a>,
    pub(super) context: &'a mut PlanContext<'c>,
    pub(super) pipelines: PipelineBuilder<'a>,
    trunks: BTreeMap<SharedId, Trunk>,
    /// The phase that writes each small side's spool.
    pub(super) small_side_phases: HashMap<Address, usize>,
    /// For each scan of a keyed subplan's result, the phase after which that is computed.
    pub(super) result_phases: HashMap<OperatorId, usize>,
    pub(super) jobs: Jobs,
}

impl JobPlanner<'_, '_> {
    /// The finished physical plan of the subplan at `root`.
    fn place(&mut self, root: NodeId) -> Result<PlacedPlan> {
        let logical = self.resolve(root)?;
        let placed = self.cut(physical_operators(&logical, self.inputs.session)?, false)?;
        let is_pipeline = self.reuse.strategy(root) == Strategy::BySegment;
        Ok(PlacedPlan {
            plan: self.apply_rules(placed.plan, is_pipeline)?,
            ..placed
        })
    }

    /// Makes a sink or a fanout a branch of its trunk, or else a job.
    pub(super) fn finish(&mut self, placed: PlacedPlan, is_pipeline: bool) -> Result<()> {
        if let Some(trunk) = placed.branch_of {
            return self.add_branch(trunk, placed.plan);
        }
        let plan = if is_pipeline {
            self.pipelines.build(&placed.plan, &mut self.jobs.scans)?
        } else {
            placed.plan
        };
        self.add_job(placed.phase, plan, None);
        Ok(())
    }

    pub(super) fn add_job(
        &mut self,
        phase: usize,
        plan: ExecutionPlanRef,
        small_side: Option<PlannedSmallSide>,
    ) {
        if self.jobs.phases.len() <= phase {
            self.jobs.phases.resize_with(phase + 1, Vec::new);
        }
        self.jobs.phases[phase].push(Job { plan, small_side });
    }

    fn add_branch(&mut self, trunk: SharedId, branch: ExecutionPlanRef) -> Result<()> {
        let trunk = self
            .trunks
            .get_mut(&trunk)
            .ok_or_else(|| Error::internal("a branch has no trunk"))?;
        trunk.branches.push(branch);
        Ok(())
    }

    pub(super) fn apply_rules(
        &self,
        plan: ExecutionPlanRef,
        is_pipeline: bool,
    ) -> Result<ExecutionPlanRef> {
        let joins = if is_pipeline {
            JoinChoice::HoldSpooledSide
        } else {
            JoinChoice::ByEstimate
        };
        let session = self.inputs.session;
        apply_rules(plan, session, joins, self.inputs.hints.force_spillable).into_flumen()
    }

    // From logical nodes to physical operators.

    /// The subplan at `node`, in which all that DataFusion cannot plan by itself has been planned:
    /// the leaves, and the nodes that have a strategy.
    pub(super) fn resolve(&mut self, node: NodeId) -> Result<LogicalPlan> {
        if let Some(subplan) = self.reuse.keyed_subplan(node) {
            return self.plan_keyed(subplan);
        }
        let logical = &self.plan.nodes[node].plan;
        if let Some(leaf) = self.plan_leaf(node)? {
            return Ok(OperatorNode::planned(leaf, Arc::clone(logical.schema())));
        }
        let inputs = match self.reuse.small_side(node) {
            Some(small) => self.plan_join_inputs(node, small)?,
            None => {
                let inputs = self.plan.nodes[node].inputs.iter();
                let inputs = inputs.map(|&input| self.resolve_input(input));
                inputs.collect::<Result<_>>()?
            }
        };
        let resolved = with_inputs(logical, inputs)?;

        if let Some(reports) = OperatorNode::of(logical).and_then(|node| node.operator()?.reports())
        {
            self.pipelines.add_end(node.into(), reports);
        }
        match self.reuse.strategy(node) {
            Strategy::Mergeable => self.plan_mergeable(node, &resolved),
            Strategy::BySegment | Strategy::ByKey | Strategy::Whole => Ok(resolved),
        }
    }

    /// As [`resolve`](Self::resolve), for a consumer that may be outside the node's pipeline.
    pub(super) fn resolve_input(&mut self, node: NodeId) -> Result<LogicalPlan> {
        let resolved = self.resolve(node)?;
        match self.reuse.saves_rows(node) {
            Some(_) => self.plan_saved_rows(node, &resolved),
            None => Ok(resolved),
        }
    }

    fn plan_leaf(&mut self, node: NodeId) -> Result<Option<ExecutionPlanRef>> {
        let logical = &self.plan.nodes[node].plan;
        if let Some(scan) = SourceScan::of(logical, self.context)? {
            return self.plan_scan(node, &scan).map(Some);
        }
        if let Some((shared, _, columns)) = self.plan.shared_input(logical) {
            let properties = properties_of(&self.trunks[&shared].placed.plan).project(&columns);
            let feed = Arc::new(FeedExec {
                shared,
                columns,
                properties,
            });
            return Ok(Some(OperatorExec::build(
                feed,
                Vec::new(),
                Vec::new(),
                Vec::new(),
            )));
        }
        let Some((leaf, columns)) = LeafTable::of(logical) else {
            return Ok(None);
        };
        match &leaf.rows {
            LeafRows::Spooled(spooled) => read_spool(spooled, columns).map(Some),
            LeafRows::Shared(id)
                if let SharedPlan::Spooled(spooled) = &self.context.shared[*id] =>
            {
                read_spool(spooled, columns).map(Some)
            }
            _ => Err(Error::internal("a leaf was not planned")),
        }
    }

    fn plan_scan(&mut self, node: NodeId, scan: &SourceScan<'_>) -> Result<ExecutionPlanRef> {
        let reports = self.context.scratch.report_dir();
        self.pipelines.add_start(node, &reports);
        let operator = scan.operator(&self.context.catalog[scan.source], reports)?;
        let filter = match conjunction(scan.node.filters.iter().cloned()) {
            Some(filter) => {
                let schema = scan.qualified_filter_schema()?;
                Some(
                    self.inputs
                        .session
                        .create_physical_expr(filter, &schema)
                        .into_flumen()?,
                )
            }
            None => None,
        };
        let blockers = match self.reuse.scan_reuse(node) {
            Some(ScanReuse::Blocked(blockers)) => &blockers[..],
            _ => &[],
        };
        let blocked_by = blockers
            .iter()
            .map(|&blocker| self.reuse.locate(self.plan, blocker));
        let parallelism = self.inputs.settings.parallelism;
        // A pipeline needs only the number of its tasks, and most of its splits are never read.
        let fills_tasks = self.context.catalog[scan.source].segment_count() >= MANY_SEGMENTS;
        let tasks = if fills_tasks && self.reuse.strategy(node) == Strategy::BySegment {
            vec![Vec::new(); parallelism]
        } else {
            self.context.catalog.task_splits(scan.source, parallelism)?
        };
        let planned = PlannedScan {
            source: scan.source,
            step: Some(scan.step),
            operator,
            tasks,
            pipeline: None,
            blocked_by: blocked_by.collect(),
        };
        add_scan(&mut self.jobs, planned, filter)
    }

    // From one tree to branches, pipelines and phases.

    /// Moves the narrow operators above each shared subplan into a branch of it, and the operators
    /// below each `CacheWriteExec` into a pipeline. `in_pipeline` is true below one.
    pub(super) fn cut(&mut self, plan: ExecutionPlanRef, in_pipeline: bool) -> Result<PlacedPlan> {
        if let Some(feed) = operator_of::<FeedExec>(&plan) {
            let phase = self.trunks[&feed.shared].placed.phase;
            return Ok(PlacedPlan {
                branch_of: Some(feed.shared),
                phase,
                plan,
            });
        }
        if let Some(unspool) = operator_of::<UnspoolExec>(&plan) {
            let phase = self
                .small_side_phases
                .get(&unspool.folder)
                .map_or(0, |phase| phase + 1);
            return Ok(PlacedPlan {
                plan,
                branch_of: None,
                phase,
            });
        }
        if let Some(scan) = operator_of::<ScanExec>(&plan) {
            let computed = self.result_phases.get(&scan.reports.operator);
            return Ok(PlacedPlan {
                phase: computed.map_or(0, |phase| phase + 1),
                branch_of: None,
                plan,
            });
        }
        let ends_pipeline = is_operator::<CacheWriteExec>(&plan);
        let in_pipeline = in_pipeline || ends_pipeline;
        let mut inputs = Vec::new();
        for input in plan.children() {
            inputs.push(self.cut(Arc::clone(input), in_pipeline)?);
        }
        let placed = match inputs[..] {
            [
                PlacedPlan {
                    branch_of: Some(trunk),
                    phase,
                    ..
                },
            ] if in_pipeline || is_narrow(&plan) => PlacedPlan {
                plan,
                branch_of: Some(trunk),
                phase,
            },
            _ => self.end_branches_below(plan, inputs)?,
        };
        if !ends_pipeline {
            return Ok(placed);
        }
        // Saved rows replace exactly what the `CacheWriteExec` yields, so nothing may follow it in
        // its branch or its pipeline.
        if placed.branch_of.is_some() {
            return self.end_branch(placed);
        }
        let body = self.apply_rules(placed.plan, true)?;
        Ok(PlacedPlan {
            plan: self.pipelines.build(&body, &mut self.jobs.scans)?,
            ..placed
        })
    }

    /// A node that cannot be in a branch, over inputs that each read their branch's spool.
    fn end_branches_below(
        &mut self,
        plan: ExecutionPlanRef,
        inputs: Vec<PlacedPlan>,
    ) -> Result<PlacedPlan> {
        let mut phase = 0;
        let mut children = Vec::new();
        for mut input in inputs {
            // A branch of which only the first few rows are wanted spools no more than those.
            if let Some(sort) = plan.downcast_ref::<SortExec>()
                && sort.fetch().is_some()
                && input.branch_of.is_some()
                && !self.inputs.hints.force_spillable
            {
                input.plan = first_rows_of_each_partition(sort, input.plan);
            }
            let input = self.end_branch(input)?;
            phase = phase.max(input.phase);
            children.push(input.plan);
        }
        let plan = replace_children_if_necessary(plan, children).into_flumen()?;
        Ok(PlacedPlan {
            plan,
            branch_of: None,
            phase,
        })
    }

    /// Ends a branch in a spool, and returns what reads that. Any other plan comes back as it is.
    pub(super) fn end_branch(&mut self, placed: PlacedPlan) -> Result<PlacedPlan> {
        let Some(trunk) = placed.branch_of else {
            return Ok(placed);
        };
        let spooled = Spooled {
            folder: self.context.scratch.spool_folder(),
            properties: properties_of(&placed.plan),
            scratch: None,
        };
        let branch = self.apply_rules(write_spool(&spooled.folder, placed.plan), false)?;
        self.add_branch(trunk, branch)?;
        let plan = read_spool(&spooled, spooled.all_columns())?;
        Ok(PlacedPlan {
            plan,
            branch_of: None,
            phase: placed.phase + 1,
        })
    }
}
