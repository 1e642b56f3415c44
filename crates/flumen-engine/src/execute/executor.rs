//! Takes logical plans through planning, execution and validation.

use std::collections::HashSet;

use datafusion::logical_expr::LogicalPlan;
use flumen_base::{Error, ErrorKind, Result};
use flumen_exec::{ExecutionPlanRef, IntoFlumenResult};
use flumen_graph::Flow;
use flumen_incremental::{Cache, OnChange, WorkUnit};
use flumen_plan::{
    AttemptError, AttemptResult, BindInputs, FlowSteps, Job, Jobs, PlanContext, PlannedKeyed,
    RestartCause, ReusePlan, StepGraph, StepId, WideNode, optimize, plan_jobs, plan_survey,
    rewrite_for_reuse,
};
use flumen_tables::{ReportDir, SourceId, SourceSplit, TaskFiles, open_verified};

use super::assign::{AssignedPhase, AssignedScan, Assigner, PlannedScans};
use super::keyed::KeyedRun;
use super::reports::Reports;
use super::reuse_log::ReadReuse;
use super::submitter::JobSubmitter;
use super::validate::{collect_scan_reports, validate_scans};
use crate::learner::Learner;

/// How far an attempt goes.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum AttemptKind {
    /// It binds and may plan, but runs no step.
    Check,
    /// It also finds out what would be reused, for which it runs the small sides of joins, and may
    /// read the keys of the files that have changed.
    Estimate,
    /// It runs the steps whose fields depend on data, and plans the rest as a first run would.
    Explain,
    /// It runs everything, and saves work.
    Build,
}

impl AttemptKind {
    /// Whether the steps whose fields depend on data are run.
    pub(super) fn may_run(self) -> bool {
        matches!(self, Self::Explain | Self::Build)
    }
}

/// Executes the plans of one attempt: first any that the binder needs, and then those of the sinks.
pub(crate) struct Executor<'a> {
    pub(crate) graph: &'a StepGraph,
    pub(crate) inputs: BindInputs<'a>,
    pub(crate) reports: Reports,
    pub(super) kind: AttemptKind,
    pub(super) cache: &'a mut Cache,
    pub(super) assigner: Assigner,
    /// The jobs that have been planned, for `explain`.
    planned_phases: Vec<Vec<ExecutionPlanRef>>,
    /// For `explain`: what each wide node of those jobs does when one input file changes.
    pub(crate) on_change: Vec<(StepId, WideNode, OnChange)>,
    /// This comes last, so that the plans are dropped before their files are removed.
    pub(crate) submitter: JobSubmitter<'a>,
}

impl<'a> Executor<'a> {
    pub(crate) fn new(
        graph: &'a StepGraph,
        inputs: BindInputs<'a>,
        kind: AttemptKind,
        cache: &'a mut Cache,
        submitter: JobSubmitter<'a>,
    ) -> Self {
        Self {
            graph,
            inputs,
            reports: Reports::new(inputs.services.taps.clone()),
            kind,
            cache,
            assigner: Assigner::new(inputs.settings, kind == AttemptKind::Build),
            planned_phases: Vec::new(),
            on_change: Vec::new(),
            submitter,
        }
    }

    /// Optimises sinks, chooses a strategy for each node, and makes jobs of them. This runs
    /// nothing.
    pub(crate) fn plan(
        &mut self,
        sinks: &[LogicalPlan],
        context: &mut PlanContext<'_>,
    ) -> Result<Jobs> {
        let mut sinks = sinks.to_vec();
        let saves_work = self.cache.is_enabled()
            && matches!(self.kind, AttemptKind::Build | AttemptKind::Estimate);
        if saves_work {
            for sink in &mut sinks {
                *sink = rewrite_for_reuse(sink.clone(), self.graph, context).into_flumen()?;
            }
        }
        // To name a failing row, each step must be computed where it stands.
        let arranges_for_reuse = saves_work && !self.inputs.hints.track_origins;
        let plan = optimize(&sinks, context, self.inputs.session, arranges_for_reuse)?;
        let reuse = match self.kind {
            AttemptKind::Build | AttemptKind::Estimate => ReusePlan::choose(
                &plan,
                self.graph,
                self.inputs,
                context,
                self.cache.is_enabled(),
            )?,
            AttemptKind::Check | AttemptKind::Explain => ReusePlan::whole(),
        };
        let jobs = plan_jobs(&plan, &reuse, self.inputs, context)?;
        for scan in jobs.scans.values() {
            self.assigner.log.add_scan(scan);
            self.submitter.expect_rows_of(&context.catalog[scan.source]);
        }
        if self.kind == AttemptKind::Explain {
            let plans = |phase: &Vec<Job>| phase.iter().map(|job| job.plan.clone()).collect();
            self.planned_phases.extend(jobs.phases.iter().map(plans));
            let reuse = ReusePlan::choose(&plan, self.graph, self.inputs, context, true)?;
            self.on_change.extend(reuse.on_change(&plan));
        }
        Ok(jobs)
    }

    /// Runs jobs, phase by phase.
    pub(crate) fn run(&mut self, jobs: Jobs, context: &mut PlanContext<'_>) -> AttemptResult<()> {
        let mut scans = jobs.scans;
        for (index, phase) in jobs.phases.iter().enumerate() {
            self.run_phase(phase, &mut scans, context)?;
            for planned in jobs.keyed.iter().filter(|it| it.after_phase == index) {
                self.run_keyed(planned, context)?;
            }
        }
        Ok(())
    }

    /// A scan trusts its files, so those that come from the cache are checked beforehand.
    fn check_printed_files<'s>(
        &self,
        source: SourceId,
        splits: impl Iterator<Item = &'s SourceSplit>,
    ) -> AttemptResult<()> {
        let taps = &self.inputs.services.taps;
        let files = splits.filter_map(|split| self.assigner.derived.printed_file(source, split));
        let files = files.filter(|file| open_verified(taps, file).is_err());
        let damaged = Vec::from_iter(files.map(|file| file.address.clone()));
        if damaged.is_empty() {
            Ok(())
        } else {
            Err(RestartCause::DamagedCache(damaged).into())
        }
    }

    /// Finds the keys that a subplan must run for, and the units that must be read again for those.
    pub(super) fn start_keyed<'p>(
        &mut self,
        planned: &'p PlannedKeyed,
        context: &mut PlanContext<'_>,
    ) -> Result<KeyedRun<'p>> {
        let feeds = self.assigner.feeds_of(planned);
        let run = KeyedRun::start(
            planned,
            &feeds,
            &self.reports,
            self.cache,
            &mut context.scratch,
            &self.inputs.services.taps,
            self.inputs.settings.memory,
        )?;
        let log = &mut self.assigner.log;
        for reread in &run.rereads {
            let bytes = reread.units().map(WorkUnit::bytes).sum();
            log.add_reread(reread.feed.scan().operator, &planned.step, bytes);
        }
        if let Some(read) = run.read {
            log.add_keyed_work(read, run.work());
        }
        Ok(run)
    }

    fn run_keyed(
        &mut self,
        planned: &PlannedKeyed,
        context: &mut PlanContext<'_>,
    ) -> AttemptResult<()> {
        let mut run = self.start_keyed(planned, context)?;
        for file in run.saved_files() {
            self.assigner.log.add_replay(file.clone());
        }

        let rereads = run.rereads.iter().map(|reread| reread.job(context.catalog));
        let rereads = rereads.collect::<Result<Vec<_>>>()?;
        for reread in &run.rereads {
            let splits = reread.units().flat_map(WorkUnit::listed_splits);
            self.check_printed_files(reread.feed.run.source, splits)?;
        }
        self.unless_damaged(self.submit(&rereads, &[]))?;
        for reread in &run.rereads {
            context
                .catalog
                .count_bytes(reread.check(&self.inputs.services.taps)?);
        }
        let job = run.job()?;
        self.unless_damaged(self.submit(job.as_slice(), &[]))?;
        self.reports.collect_operators(job.as_slice(), context)?;

        let read = run.read;
        let result = run.finish(&mut self.reports);
        let result = self.unless_damaged(result)?;
        self.assigner
            .add_result(planned, read, result, context.catalog);
        Ok(())
    }

    /// Converts the result of a job that has no guesses to validate. A failure becomes a restart if
    /// the job may have read damaged saved work.
    fn unless_damaged<T>(&self, ended: Result<T>) -> AttemptResult<T> {
        ended.or_else(|error| {
            self.check_replays(&error)?;
            Err(job_failure(error))
        })
    }

    /// Restarts if `error` may be due to saved work that is missing or damaged.
    fn check_replays(&self, error: &Error) -> AttemptResult<()> {
        if error.kind() == ErrorKind::Cancelled {
            return Ok(());
        }
        let taps = &self.inputs.services.taps;
        let damaged = self.assigner.log.damaged_replays(taps);
        if damaged.is_empty() {
            Ok(())
        } else {
            Err(RestartCause::DamagedCache(damaged).into())
        }
    }

    /// Runs jobs that stop after their first rows. If the last phase `has_enough` rows, it is not
    /// validated, since that would finish its scans.
    pub(super) fn run_start(
        &mut self,
        mut jobs: Jobs,
        context: &mut PlanContext<'_>,
        has_enough: impl FnOnce() -> bool,
    ) -> AttemptResult<()> {
        let last = jobs.phases.pop().unwrap_or_default();
        for phase in &jobs.phases {
            self.run_phase(phase, &mut jobs.scans, context)?;
        }
        let phase = self.assign(&last, &mut jobs.scans, context)?;
        let ended = self.submit(&phase.plans, &phase.scans);
        if ended.is_ok() && has_enough() {
            return Ok(());
        }
        self.validate(&phase, ended, context)
    }

    pub(super) fn run_phase(
        &mut self,
        jobs: &[Job],
        scans: &mut PlannedScans,
        context: &mut PlanContext<'_>,
    ) -> AttemptResult<()> {
        let phase = self.assign(jobs, scans, context)?;
        self.run_assigned(&phase, context)?;
        for side in jobs.iter().filter_map(|job| job.small_side.as_ref()) {
            self.assigner
                .keys
                .add_small_side(side, &self.inputs.services.taps)?;
        }
        Ok(())
    }

    pub(super) fn run_assigned(
        &mut self,
        phase: &AssignedPhase,
        context: &mut PlanContext<'_>,
    ) -> AttemptResult<()> {
        for scan in &phase.scans {
            self.check_printed_files(scan.source, scan.to_read.iter().flatten())?;
        }
        let ended = self.submit(&phase.plans, &phase.scans);
        self.validate(phase, ended, context)
    }

    /// Tells each task what to read, and takes the reports of saved work out of the cache.
    pub(super) fn assign(
        &mut self,
        jobs: &[Job],
        scans: &mut PlannedScans,
        context: &PlanContext<'_>,
    ) -> Result<AssignedPhase> {
        self.assigner
            .assign(jobs, scans, context.catalog, self.cache, &mut self.reports)
    }

    fn submit(&self, plans: &[ExecutionPlanRef], scans: &[AssignedScan]) -> Result<()> {
        let scan_bytes = scans
            .iter()
            .map(|scan| (scan.id(), scan.bytes_to_read()))
            .collect();
        self.submitter.run(
            plans,
            scan_bytes,
            self.inputs.session,
            self.inputs.hints.force_spillable,
        )
    }

    /// Checks the reports of a phase that has `ended`, and returns a restart if a guessed record
    /// boundary or type was wrong.
    ///
    /// The guesses are checked before any failure is believed, because a task that started inside a
    /// quoted value reads nonsense, and may well fail on it.
    fn validate(
        &mut self,
        phase: &AssignedPhase,
        ended: Result<()>,
        context: &mut PlanContext<'_>,
    ) -> AttemptResult<()> {
        if let Err(error) = &ended {
            self.check_replays(error)?;
            if !matches!(error.kind(), ErrorKind::Data | ErrorKind::Operation) {
                return Err(job_failure(error.clone()));
            }
        }
        self.reports.collect_operators(&phase.plans, context)?;
        for scan in &phase.scans {
            let rerun = |plan| self.submit(&[plan], &[]);
            let (reports, was_complete) =
                collect_scan_reports(scan, &self.inputs.services.taps, context, rerun)?;
            if !was_complete {
                self.assigner.log.forget_run(scan.id());
            }
            self.reports
                .add_scan(scan.id(), scan.step, scan.operator.bad_row_policy, reports);
        }
        validate_scans(&phase.scans, &mut self.reports, context)?;
        if let Some((key, fields)) = self.reports.wider_fields(context) {
            return Err(RestartCause::FunctionFields(key, fields).into());
        }
        match self.reports.first_stopping_row(context) {
            Some(error) => Err(error.into()),
            None => ended.map_err(job_failure),
        }
    }

    /// Reads every value of a source, so that its types are no longer a guess.
    pub(crate) fn survey(
        &mut self,
        source: SourceId,
        context: &mut PlanContext<'_>,
    ) -> AttemptResult<()> {
        // A survey guesses boundaries and types like any scan. It restarts here and not from the
        // top, because the source may be a program's output, which another attempt would not get
        // again.
        let mut learner = Learner::default();
        loop {
            let jobs = plan_survey(source, self.inputs.settings.parallelism, context)?;
            match self.run(jobs, context) {
                Ok(()) => break,
                Err(AttemptError::Restart(cause)) => {
                    learner.learn(cause, context.catalog, self.cache)?
                }
                Err(error) => return Err(error),
            }
        }
        context.catalog[source].mark_surveyed();
        Ok(())
    }

    /// Saves the work of an attempt that has been validated.
    pub(crate) fn save_work(&mut self, flows: &[&Flow], context: &PlanContext<'_>) -> Result<()> {
        let log = &self.assigner.log;
        log.record(self.cache, context.catalog, &self.reports)?;
        let sources: HashSet<SourceId> = self.inputs.sources.values().copied().collect();
        for source in sources {
            log.commit(source, flows, self.graph, self.cache, context.catalog)?;
        }
        Ok(())
    }

    /// The files of a sink's tasks in input order, be they new or reused.
    pub(crate) fn files_written(&self, sink: &ReportDir) -> Result<Vec<TaskFiles>> {
        let reports = self.reports.read(sink)?.into_iter();
        let files =
            reports.map(|(task, it)| self.assigner.task_files(sink.operator, task, it.files));
        Ok(files.collect())
    }

    pub(crate) fn reuse_of(&self, read: StepId, flow: &FlowSteps) -> ReadReuse {
        self.assigner.log.of_read(read, flow)
    }

    pub(crate) fn planned_phases(&self) -> &[Vec<ExecutionPlanRef>] {
        &self.planned_phases
    }
}

/// A job that failed on a value or for memory gets another attempt, with a plan that can name the
/// row or can spill.
fn job_failure(error: Error) -> AttemptError {
    match error.kind() {
        ErrorKind::Data => RestartCause::ExpressionFailed(error).into(),
        ErrorKind::Memory => RestartCause::OutOfMemory(error).into(),
        _ => error.into(),
    }
}
