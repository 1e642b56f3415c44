//! Tells the tasks of a phase what to read: splits, or the results that earlier runs have saved.
//!
//! This happens just before the phase runs, and not when it is planned, because what is saved
//! depends on the rows of small sides, which earlier phases compute.

use std::collections::{BTreeMap, HashMap};
use std::path::PathBuf;
use std::sync::Arc;

use datafusion::physical_plan::replace_children_if_necessary;
use flumen_base::{ContentHash, Error, Result, cores, digest, parallel_map};
use flumen_exec::{
    CacheTarget, CacheWriteExec, CachedRows, ColumnShift, ExecutionPlanRef, IntoFlumenResult,
    OperatorExec, ScanExec, SegmentRead, SegmentTask, SegmentedExec, Settings, SpoolExec,
    SpoolInput, UnspoolExec, assign, is_operator, operator_of, read_spool, walk,
};
use flumen_incremental::{Cache, CachedOutput, PipelineRun, ScheduleRequest, WorkUnit};
use flumen_plan::{Job, OutputDestination, PlannedPipeline, PlannedScan, Spooled, StepId};
use flumen_tables::{
    Catalog, OperatorId, PartInput, RowHash, SourceId, SourceSplit, SplitId, TaskId,
};
use flumen_taps::{Address, Taps};

use super::reports::Reports;
use super::reuse_log::ReuseLog;

/// The scans of some jobs that have not been assigned yet.
pub(super) type PlannedScans = BTreeMap<OperatorId, PlannedScan>;

/// Jobs that are ready to run.
pub(super) struct AssignedPhase {
    pub(super) plans: Vec<ExecutionPlanRef>,
    pub(super) scans: Vec<AssignedScan>,
}

/// A scan whose splits are known, as validation needs it.
pub(super) struct AssignedScan {
    pub(super) source: SourceId,
    pub(super) step: Option<StepId>,
    pub(super) operator: ScanExec,
    /// The splits that each partition reads.
    pub(super) to_read: Vec<Vec<SourceSplit>>,
    /// How many reports that gives: one for each partition, or in a pipeline one for each unit.
    pub(super) expected_reports: usize,
    /// The splits that no task reads, because their reports come from the cache.
    pub(super) reused: Vec<SourceSplit>,
}

impl AssignedScan {
    pub(super) fn id(&self) -> OperatorId {
        self.operator.reports.operator
    }

    pub(super) fn bytes_to_read(&self) -> u64 {
        self.to_read.iter().flatten().map(SourceSplit::bytes).sum()
    }
}

/// Assigns the phases of one attempt, in turn.
pub(super) struct Assigner {
    parallelism: usize,
    project_folder: PathBuf,
    /// Whether tasks may write their results to the cache.
    saves: bool,
    next_split: SplitId,
    next_unit: TaskId,
    /// A hash of the rows in each small side's spool.
    small_sides: HashMap<Address, ContentHash>,
    /// For each spool that a pipeline writes, what each of its partitions consists of: a file for
    /// each unit, in place of the one file that its reader was planned with.
    unit_spools: HashMap<Address, Vec<Vec<SpoolInput>>>,
    /// The segment behind each unit's parts, by the operator that writes them.
    part_inputs: HashMap<(OperatorId, TaskId), PartInput>,
    pub(super) log: ReuseLog,
}

/// What assigning one phase reads and adds to.
struct PhaseState<'a> {
    planned: &'a mut PlannedScans,
    catalog: &'a Catalog,
    cache: &'a mut Cache,
    reports: &'a mut Reports,
    assigned: Vec<AssignedScan>,
}

impl Assigner {
    pub(super) fn new(settings: &Settings, saves: bool) -> Self {
        Self {
            parallelism: settings.parallelism,
            project_folder: settings.folder.clone(),
            saves,
            next_split: SplitId::new(0),
            next_unit: TaskId::new(0),
            small_sides: HashMap::new(),
            unit_spools: HashMap::new(),
            part_inputs: HashMap::new(),
            log: ReuseLog::default(),
        }
    }

    pub(super) fn assign(
        &mut self,
        jobs: &[Job],
        planned: &mut PlannedScans,
        catalog: &Catalog,
        cache: &mut Cache,
        reports: &mut Reports,
    ) -> Result<AssignedPhase> {
        let mut state = PhaseState {
            planned,
            catalog,
            cache,
            reports,
            assigned: Vec::new(),
        };
        let plans = jobs
            .iter()
            .map(|job| self.assign_node(&job.plan, &mut state))
            .collect::<Result<_>>()?;
        Ok(AssignedPhase {
            plans,
            scans: state.assigned,
        })
    }

    /// Notes the rows of a small side that has just been computed.
    pub(super) fn hash_small_side(&mut self, side: &Spooled, taps: &Taps) -> Result<()> {
        let hashes = parallel_map(&Vec::from_iter(side.files()), cores(), |file| {
            let mut hash = RowHash::new(false);
            for rows in read_spool(taps.clone(), vec![file.clone()], side.all_columns()) {
                hash.add(&rows?, 0)?;
            }
            Ok(hash)
        })?;
        let hash = hashes.into_iter().fold(RowHash::new(false), RowHash::merge);
        self.small_sides.insert(side.folder.clone(), hash.finish());
        Ok(())
    }

    /// The one segment that a task's parts came from, if there is one.
    pub(super) fn part_input(&self, sink: OperatorId, task: TaskId) -> Option<PartInput> {
        self.part_inputs.get(&(sink, task)).copied()
    }

    fn assign_node(
        &mut self,
        plan: &ExecutionPlanRef,
        state: &mut PhaseState<'_>,
    ) -> Result<ExecutionPlanRef> {
        if let Some(segmented) = plan.downcast_ref::<OperatorExec>()
            && is_operator::<SegmentedExec>(plan)
        {
            return self.assign_pipeline(segmented, state);
        }
        let children = if let Some(scan) = operator_of::<ScanExec>(plan) {
            vec![self.assign_scan(take_scan(state.planned, Some(scan))?, state)?]
        } else if let Some(unspool) = operator_of::<UnspoolExec>(plan)
            && let Some(partitions) = self.unit_spools.get(&unspool.folder)
        {
            vec![assign(partitions)?]
        } else {
            plan.children()
                .into_iter()
                .map(|child| self.assign_node(child, state))
                .collect::<Result<_>>()?
        };
        replace_children_if_necessary(Arc::clone(plan), children).into_flumen()
    }

    /// The assignment of a scan that reads its whole source.
    fn assign_scan(
        &mut self,
        scan: PlannedScan,
        state: &mut PhaseState<'_>,
    ) -> Result<ExecutionPlanRef> {
        let mut to_read = scan.tasks;
        for split in to_read.iter_mut().flatten() {
            split.id = self.next_split;
            self.next_split += 1;
        }
        let assignment = assign(&to_read)?;
        state.assigned.push(AssignedScan {
            source: scan.source,
            step: scan.step,
            operator: scan.operator,
            expected_reports: to_read.len(),
            to_read,
            reused: Vec::new(),
        });
        Ok(assignment)
    }

    fn assign_pipeline(
        &mut self,
        segmented: &OperatorExec,
        state: &mut PhaseState<'_>,
    ) -> Result<ExecutionPlanRef> {
        let body = &segmented.branches()[0];
        let mut scan = take_scan(state.planned, walk(body).find_map(operator_of::<ScanExec>))?;
        let pipeline = scan
            .pipeline
            .take()
            .ok_or_else(|| Error::internal("a pipeline was not planned"))?;
        let outputs = self.cached_outputs(&scan, &pipeline, state)?;
        let units = self.schedule(&scan, &pipeline, &outputs, state)?;
        let run = PipelineRun {
            source: scan.source,
            outputs,
            units,
        };

        let cache_folder = if self.saves && !run.outputs.is_empty() {
            state.cache.results_folder(scan.source)
        } else {
            None
        };
        let mut tasks = vec![Vec::new(); scan.tasks.len()];
        for unit in &run.units {
            if unit.is_cached() {
                state.reports.add_saved(unit, &run.outputs);
            } else {
                tasks[unit.partition].push(read_task(unit, cache_folder.as_ref()));
            }
        }
        self.route_outputs(&pipeline, &run, &mut tasks);

        let body = if cache_folder.is_some() {
            Arc::clone(body)
        } else {
            without_cache_writes(body)?
        };
        let assigned = assigned_by_unit(scan, &run.units);
        if !run.outputs.is_empty() {
            self.log
                .add_run(assigned.id(), assigned.step, run, state.catalog);
        }
        state.assigned.push(assigned);
        Ok(segmented.with_equivalent_plans(vec![assign(&tasks)?], vec![body]))
    }

    /// The outputs of a pipeline with their cache keys, or none if its results are not saved.
    fn cached_outputs(
        &mut self,
        scan: &PlannedScan,
        pipeline: &PlannedPipeline,
        state: &PhaseState<'_>,
    ) -> Result<Vec<CachedOutput>> {
        let mut outputs = Vec::new();
        let mut is_too_large = false;
        for output in &pipeline.outputs {
            let Some(saved) = &output.saved else { continue };
            let small_sides: Vec<ContentHash> = saved
                .small_sides
                .iter()
                .map(|spool| self.small_sides[spool])
                .collect();
            let parts_folder = match &output.destination {
                OutputDestination::Parts { path, .. } => {
                    Some(Address::parse(path, &self.project_folder)?)
                }
                _ => None,
            };
            let cached = CachedOutput {
                namespace: digest(&(saved.fingerprint.hash(), small_sides, saved.layout))?,
                fingerprint: saved.fingerprint.clone(),
                reports: saved.reports.clone(),
                parts_folder,
            };
            self.log.add_namespace(scan, cached.namespace);
            if state
                .cache
                .is_too_large(state.catalog, scan.source, &cached)
            {
                self.log.add_blocker(scan, saved.if_too_large.clone());
                is_too_large = true;
            }
            outputs.push(cached);
        }
        // One output that needs every segment read is enough to make the others' entries useless.
        Ok(if is_too_large { Vec::new() } else { outputs })
    }

    fn schedule(
        &mut self,
        scan: &PlannedScan,
        pipeline: &PlannedPipeline,
        outputs: &[CachedOutput],
        state: &PhaseState<'_>,
    ) -> Result<Vec<WorkUnit>> {
        let mut destinations = pipeline.outputs.iter().map(|output| &output.destination);
        let request = ScheduleRequest {
            source: scan.source,
            outputs,
            may_group: !destinations.any(|to| matches!(to, OutputDestination::Parts { .. })),
            partitions: scan.tasks.len(),
            parallelism: self.parallelism,
            first_task: self.next_unit,
            first_split: self.next_split,
        };
        let units = state.cache.schedule(state.catalog, &request)?;
        self.next_unit += units.len();
        self.next_split += units.iter().map(|unit| unit.splits.len()).sum::<usize>();
        Ok(units)
    }

    /// Sees that each output's reader gets the results of every unit, new or saved.
    fn route_outputs(
        &mut self,
        pipeline: &PlannedPipeline,
        run: &PipelineRun,
        tasks: &mut [Vec<SegmentTask>],
    ) {
        for (index, output) in pipeline.outputs.iter().enumerate() {
            match &output.destination {
                OutputDestination::Parent => {
                    for unit in &run.units {
                        tasks[unit.partition]
                            .extend(self.saved_rows(run, unit, index).map(SegmentTask::Replay));
                    }
                }
                OutputDestination::Spool(folder) => {
                    let mut partitions = vec![Vec::new(); tasks.len()];
                    for unit in &run.units {
                        partitions[unit.partition].extend(if unit.is_cached() {
                            self.saved_rows(run, unit, index).map(SpoolInput::Cached)
                        } else {
                            Some(SpoolInput::Spool(SpoolExec::file(folder, unit.task)))
                        });
                    }
                    // Each input of a union adds its own partitions.
                    self.unit_spools
                        .entry(folder.clone())
                        .or_default()
                        .extend(partitions);
                }
                // A saved part stays in its folder, and the sink learns of it from the saved
                // report.
                OutputDestination::Parts { operator, .. } => {
                    for unit in &run.units {
                        let input = PartInput {
                            merge_input: pipeline.merge_input,
                            source: run.source,
                            segment: unit.splits[0].segment,
                        };
                        self.part_inputs.insert((*operator, unit.task), input);
                    }
                }
                OutputDestination::Fragments => {}
            }
        }
    }

    /// The rows that a unit has in the cache for the output at `index`, if it has any.
    fn saved_rows(
        &mut self,
        run: &PipelineRun,
        unit: &WorkUnit,
        index: usize,
    ) -> Option<CachedRows> {
        let replay = unit.replay(unit.entries.get(index)?, &run.outputs[index])?;
        self.log.add_replay(replay.file.clone());
        let shifts = replay
            .shifts
            .into_iter()
            .map(|(column, shift)| ColumnShift { column, shift });
        Some(CachedRows {
            stored: replay.file,
            shifts: shifts.collect(),
        })
    }
}

fn take_scan(planned: &mut PlannedScans, scan: Option<&ScanExec>) -> Result<PlannedScan> {
    let planned = scan.and_then(|scan| planned.remove(&scan.reports.operator));
    planned.ok_or_else(|| Error::internal("a scan was not planned"))
}

fn read_task(unit: &WorkUnit, cache_folder: Option<&Address>) -> SegmentTask {
    SegmentTask::Read(SegmentRead {
        task: unit.task,
        splits: unit.splits.clone(),
        cache: cache_folder.map(|folder| CacheTarget {
            folder: folder.clone(),
            max_bytes: unit.max_saved_bytes(),
        }),
    })
}

fn assigned_by_unit(scan: PlannedScan, units: &[WorkUnit]) -> AssignedScan {
    let mut assigned = AssignedScan {
        source: scan.source,
        step: scan.step,
        operator: scan.operator,
        to_read: vec![Vec::new(); scan.tasks.len()],
        expected_reports: 0,
        reused: Vec::new(),
    };
    for unit in units {
        if unit.is_cached() {
            assigned.reused.extend_from_slice(&unit.splits);
        } else {
            assigned.to_read[unit.partition].extend_from_slice(&unit.splits);
            assigned.expected_reports += 1;
        }
    }
    assigned
}

/// The body of a pipeline that saves nothing, so that its metrics do not say that it does.
fn without_cache_writes(plan: &ExecutionPlanRef) -> Result<ExecutionPlanRef> {
    let mut children = plan
        .children()
        .into_iter()
        .map(without_cache_writes)
        .collect::<Result<Vec<_>>>()?;
    if is_operator::<CacheWriteExec>(plan) {
        return Ok(children.remove(0));
    }
    match plan.downcast_ref::<OperatorExec>() {
        Some(node) => {
            let branches = node
                .branches()
                .iter()
                .map(without_cache_writes)
                .collect::<Result<_>>()?;
            Ok(node.with_equivalent_plans(children, branches))
        }
        None => replace_children_if_necessary(Arc::clone(plan), children).into_flumen(),
    }
}
