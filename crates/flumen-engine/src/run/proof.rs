//! Checks the tasks' guesses against their reports. Until they hold, nothing is believed, errors included.

use std::collections::{BTreeSet, HashMap, HashSet};
use std::sync::Arc;

use arrow::datatypes::Schema;
use flumen_graph::{Error, ErrorKind, Result};
use flumen_taps::ContentHash;

use super::attempt::Watched;
use super::{Attempt, Outcome, Setback};
use crate::exec::{
    Fault, OnBad, Operator, OperatorExec, Origin, Plan, Report, Scan, Split, SplitReport, assign,
};

/// What the reports of one scan show.
#[derive(Default)]
struct Verdict {
    /// A split did not start where the one before it ended.
    miscut: bool,
    /// A value did not fit its guessed type, so rows are missing.
    misfit: bool,
    /// The first bad row that stopped a task.
    fault: Option<Fault>,
}

impl Attempt<'_> {
    /// Decides what a wave of jobs that has `ended` comes to.
    pub(super) fn review(&mut self, wave: &[Plan], ended: Result<()>) -> Outcome<()> {
        if let Err(error) = &ended
            && !matches!(error.kind(), ErrorKind::Data | ErrorKind::Operation)
        {
            return Err(Setback::Crashed(error.clone()));
        }
        let mut desks = HashSet::new();
        wave.iter().for_each(|job| find_desks(job, &mut desks));
        for watched in self
            .watched
            .iter_mut()
            .filter(|watched| desks.contains(&watched.desk.id))
        {
            watched.reports = self
                .reuse
                .with_saved(&watched.desk, watched.desk.collect(&self.services.taps)?);
        }
        let scans: Vec<usize> = (0..self.scans.len())
            .filter(|&scan| desks.contains(&self.scans[scan].scan.desk.id))
            .collect();
        self.prove(&scans)?;
        // A step that stops starves those below it, so the highest has the cause.
        let stopped = self
            .watched
            .iter()
            .filter(|watched| watched.on_bad == OnBad::Stop);
        match stopped
            .flat_map(|watched| &watched.reports)
            .find_map(|report| report.first_bad.as_ref())
        {
            Some(fault) => Err(self.blame(fault).into()),
            None => ended.map_err(Setback::Crashed),
        }
    }

    /// Reads every value of a source, for the evidence alone.
    pub(crate) fn survey(&mut self, source: usize) -> Outcome<()> {
        while !self.catalog.sources[source].surveyed {
            let all: Vec<usize> =
                (0..self.catalog.sources[source].table.schema.fields().len()).collect();
            let scan = Scan {
                checked: all.clone(),
                tallied: all,
                ..self.bare_scan(source, OnBad::Skip)
            };
            let job = self.plan_scan(source, usize::MAX, scan, None)?;
            let job = self.with_reuse(&job)?;
            self.submit(&[job])?;
            match self.prove(&[self.scans.len() - 1]) {
                Err(Setback::Again) => {}
                proven => self.catalog.sources[source].surveyed = proven.map(|()| true)?,
            }
        }
        Ok(())
    }

    fn prove(&mut self, scans: &[usize]) -> Outcome<()> {
        let mut verdicts = Vec::new();
        for &scan in scans {
            let reports = self.reports_of(scan)?;
            let reports = self.reuse.with_saved(&self.scans[scan].scan.desk, reports);
            verdicts.push(self.judge(scan, &reports)?);
            let planned = &self.scans[scan];
            self.watched.push(Watched {
                step: planned.step,
                desk: planned.scan.desk.clone(),
                on_bad: planned.scan.on_bad,
                reports,
            });
        }
        if verdicts.iter().any(|verdict| verdict.miscut) {
            return Err(Setback::Again);
        }
        if let Some(fault) = verdicts.iter().find_map(|verdict| verdict.fault.as_ref()) {
            return Err(self.blame(fault).into());
        }
        let mut changed = false;
        for source in scans
            .iter()
            .map(|&scan| self.scans[scan].source)
            .collect::<BTreeSet<_>>()
        {
            let ordered = self.ordered_fields(source);
            changed |= self.catalog.sources[source].reconsider(&ordered)?;
        }
        match (changed, verdicts.iter().any(|verdict| verdict.misfit)) {
            (true, _) => Err(Setback::Again),
            (false, true) => Err(Error::internal(
                "a value did not fit its type, yet the type stays as it is",
            )
            .into()),
            (false, false) => Ok(()),
        }
    }

    /// A failed job or a join with an empty side may leave a scan unfinished. It is then run again for its reports.
    fn reports_of(&mut self, scan: usize) -> Result<Vec<Report>> {
        let reports = self.scans[scan].scan.desk.collect(&self.services.taps)?;
        if reports.len() == self.scans[scan].reports {
            return Ok(reports);
        }
        let (desk, planned) = (self.desk(), &self.scans[scan]);
        let Scan {
            fields,
            filter_fields,
            checked,
            ..
        } = &planned.scan;
        let checked = fields
            .iter()
            .chain(filter_fields)
            .chain(checked)
            .copied()
            .collect::<BTreeSet<_>>()
            .into_iter()
            .collect();
        let (schema, fields, positions) = (Arc::new(Schema::empty()), Vec::new(), Vec::new());
        self.submit(&[OperatorExec::over(
            Scan {
                desk: desk.clone(),
                schema,
                fields,
                positions,
                checked,
                ..planned.scan.clone()
            },
            assign(&planned.tasks)?,
        )?])?;
        self.reuse.disown(&planned.scan.desk);
        desk.collect(&self.services.taps)
    }

    /// Follows each file's splits from its start, and takes in the evidence of those files whose splits join up.
    fn judge(&mut self, scan: usize, reports: &[Report]) -> Result<Verdict> {
        let planned = &self.scans[scan];
        let reported = reports.iter().flat_map(|report| &report.splits);
        self.catalog.bytes_read += reported.clone().map(|split| split.bytes_read).sum::<u64>();
        let reported: HashMap<u32, &SplitReport> =
            reported.map(|split| (split.id, split)).collect();
        let mut splits: Vec<&Split> = planned
            .tasks
            .iter()
            .flatten()
            .chain(&planned.reused)
            .collect();
        splits.sort_by_key(|split| split.id);
        let mut verdict = Verdict::default();
        'files: for splits in splits.chunk_by(|a, b| a.index == b.index) {
            let place = splits[0].index as usize;
            let file = &mut self.catalog.sources[planned.source].files[place];
            let (mut end, mut line, mut findings) = (None, file.profile.first_line(), Vec::new());
            for split in splits {
                let SplitReport { outcome, .. } = reported
                    .get(&split.id)
                    .ok_or_else(|| Error::internal("a split has no report"))?;
                if end
                    .replace(outcome.end)
                    .is_some_and(|end| end != outcome.start)
                {
                    if std::mem::replace(&mut file.misleading, true) && split.first_line.is_some() {
                        return Err(Error::io(format!(
                            "`{}` changed while it was read",
                            file.shown
                        )));
                    }
                    verdict.miscut = true;
                    continue 'files;
                }
                self.proven.insert(
                    split.id,
                    (
                        planned.source,
                        place,
                        if split.first_line.is_some() { 0 } else { line },
                    ),
                );
                if let Some(bad) = &outcome.fault {
                    let origin = Some(Origin {
                        split: split.id,
                        line: bad.line,
                    });
                    verdict.fault.get_or_insert_with(|| Fault {
                        origin,
                        error: bad.error.clone(),
                        record: bad.record.clone(),
                    });
                    continue 'files;
                }
                line += outcome.lines;
                verdict.misfit |= outcome.misfit;
                findings.push(outcome.findings.clone());
            }
            file.profile.absorb(&findings);
            let blocks: Option<Vec<_>> = splits
                .iter()
                .map(|split| reported[&split.id].blocks.as_ref())
                .collect();
            if let Some(hash) =
                blocks.map(|blocks| ContentHash::of_blocks(blocks.into_iter().flatten()))
            {
                file.unsteady |= file.hash.replace(hash).is_some_and(|known| known != hash);
                self.catalog.contents.insert(&file.listed, hash);
            }
        }
        Ok(verdict)
    }

    /// The file and the true line of a bad row.
    pub(super) fn locate(&self, fault: &Fault) -> Option<(usize, &str, u64)> {
        let origin = fault.origin?;
        let (source, file, lines_before) = *self.proven.get(&origin.split)?;
        Some((
            source,
            &self.catalog.sources[source].files[file].shown,
            lines_before + origin.line,
        ))
    }

    /// The error with which a bad row fails its flow.
    pub(super) fn blame(&self, fault: &Fault) -> Error {
        let error = match self.locate(fault) {
            Some((_, file, line)) => fault
                .error
                .clone()
                .context(format_args!("{file}, line {line}")),
            None => fault.error.clone(),
        };
        if error.hint().is_some() {
            error
        } else {
            error.with_hint("a `trap` below this step would set such rows aside")
        }
    }
}

fn find_desks(plan: &Plan, desks: &mut HashSet<usize>) {
    if let Some(exec) = plan.downcast_ref::<OperatorExec>() {
        desks.extend(match exec.operator() {
            Operator::Scan(scan) => Some(scan.desk.id),
            Operator::Each(each) => Some(each.desk.id),
            Operator::CoGroup(cogroup) => Some(cogroup.desk.id),
            _ => None,
        });
        exec.branches()
            .iter()
            .for_each(|branch| find_desks(branch, desks));
    }
    plan.children()
        .into_iter()
        .for_each(|input| find_desks(input, desks));
}
