//! Finds out what jobs would reuse, for `status`. Nothing is saved.
//!
//! Of their work it does only what decides that: the small sides of joins, whose rows are a part of
//! the cache key, and the keys of changed files, if other files may be read again for those.

use std::collections::HashSet;

use flumen_exec::{
    ChunkWriteExec, EachExec, FanoutExec, Operation, ScanExec, SpoolExec, UnspoolExec, is_operator,
    operator_of, walk,
};
use flumen_plan::{AttemptError, AttemptResult, Jobs, PlanContext, PlannedKeyed, PlannedScan};

use super::assign::{AssignedPhase, AssignedScan};
use super::executor::Executor;
use super::keyed::KeyedFeed;
use super::reuse_log::{KeyedWork, KeysRedone};

/// With more than this to read, an estimate does without the keys, and gives the least that is
/// read.
const MAX_READ_FOR_KEYS: u64 = 1 << 30;

impl Executor<'_> {
    pub(crate) fn look_up(
        &mut self,
        jobs: Jobs,
        context: &mut PlanContext<'_>,
    ) -> AttemptResult<()> {
        let mut scans = jobs.scans;
        let is_result = |scan: &PlannedScan| jobs.keyed.iter().any(|it| it.table == scan.source);
        let mut result_scans = Vec::new();
        for (&operator, scan) in &scans {
            result_scans.extend(is_result(scan).then_some(operator));
        }
        let mut unwritten_spools = HashSet::new();
        let mut assigned = Vec::new();
        for job in jobs.phases.iter().flatten() {
            let mut scanned = walk(&job.plan).filter_map(operator_of::<ScanExec>);
            let needs_result = scanned.any(|scan| result_scans.contains(&scan.reports.operator));
            let mut read = walk(&job.plan).filter_map(operator_of::<UnspoolExec>);
            let is_ready = read.all(|spool| !unwritten_spools.contains(&spool.folder));
            let alone = std::slice::from_ref(job);
            if is_ready && !needs_result && job.small_side.is_some() {
                self.run_phase(alone, &mut scans, context)?;
                continue;
            }
            if is_ready {
                let phase = self.assign(alone, &mut scans, context)?;
                assigned.extend((!needs_result).then_some(phase));
            }
            let written = walk(&job.plan).filter_map(operator_of::<SpoolExec>);
            unwritten_spools.extend(written.map(|spool| &spool.folder));
        }
        for planned in &jobs.keyed {
            self.look_up_keyed(planned, &assigned, context)?;
        }
        Ok(())
    }

    /// `assigned` has each job that is ready to run, by itself.
    fn look_up_keyed(
        &mut self,
        planned: &PlannedKeyed,
        assigned: &[AssignedPhase],
        context: &mut PlanContext<'_>,
    ) -> AttemptResult<()> {
        let feeds = self.assigner.feeds_of(planned).concat();
        let rereads = feeds.iter().any(KeyedFeed::may_reread);
        if rereads && let Some(jobs) = input_jobs(planned, assigned) {
            match jobs
                .iter()
                .try_for_each(|job| self.run_assigned(job, context))
            {
                Ok(()) => return Ok(self.start_keyed(planned, context).map(drop)?),
                // It is for the run to report a bad row.
                Err(AttemptError::Failed(_)) => {}
                Err(restart) => return Err(restart),
            }
        }
        if let Some(read) = feeds.iter().find_map(|feed| feed.read) {
            let work = KeyedWork {
                node: planned.step.clone(),
                keys: KeysRedone::ToBeFound,
                rereads,
                only_folds: false,
            };
            self.assigner.log.add_keyed_work(read, work);
        }
        Ok(())
    }
}

/// The jobs that save a subplan's inputs, if all are ready, do nothing else, and are cheap.
fn input_jobs<'a>(
    planned: &PlannedKeyed,
    assigned: &'a [AssignedPhase],
) -> Option<Vec<&'a AssignedPhase>> {
    let job_of = |writer: &ChunkWriteExec| {
        assigned.iter().find(|job| {
            let mut writers = job
                .plans
                .iter()
                .flat_map(walk)
                .filter_map(operator_of::<ChunkWriteExec>);
            writers.any(|found| found.name == writer.name)
        })
    };
    let jobs: Vec<&AssignedPhase> = planned
        .input_writers
        .iter()
        .map(job_of)
        .collect::<Option<_>>()?;
    let mut nodes = jobs.iter().flat_map(|job| &job.plans).flat_map(walk);
    let does_more = nodes.any(|node| {
        let each = operator_of::<EachExec>(node);
        is_operator::<FanoutExec>(node)
            || each.is_some_and(|it| matches!(it.operation, Operation::Python(_)))
    });
    let scans = jobs.iter().flat_map(|job| &job.scans);
    let bytes: u64 = scans.map(AssignedScan::bytes_to_read).sum();
    (!does_more && bytes <= MAX_READ_FOR_KEYS).then_some(jobs)
}
