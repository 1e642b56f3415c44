//! Turns the strands of a job into [`Piecewise`] operators that read only what is not saved.
//!
//! Each keeps the partitions of what it replaces, so that the rest of the job stands as it was planned.

use std::collections::HashSet;
use std::sync::Arc;

use datafusion::physical_plan::coalesce_partitions::CoalescePartitionsExec;
use datafusion::physical_plan::sorts::sort::SortExec;
use datafusion::physical_plan::union::UnionExec;
use datafusion::physical_plan::{ExecutionPlanProperties, replace_children_if_necessary};
use flumen_graph::{Error, Result};
use flumen_taps::Address;

use super::lots::{End, Portion};
use super::shelve::Ran;
use super::store::Piece;
use super::strands::{
    broadcast_join, ends, is_fanout, is_partial, is_reduced, makes_parts, scan_of, strands,
    streamed, streaming, with_ends,
};
use super::{Finding, walk};
use crate::error::Ours;
use crate::exec::{
    Arrangement, Errand, Operator, OperatorExec, Piecewise, Plan, Position, Report, Save,
    SavedRows, Shape, Spool, Stash, Unit, Unspool, assign, read_spool,
};
use crate::plan::Spooled;
use crate::run::{Attempt, Outcome, RowHash};
use crate::side_by_side::in_parallel;

impl Attempt<'_> {
    /// A planned job, ready to run: each scan has its splits, but for those whose work is saved. It may first run the small sides of its joins.
    pub(crate) fn with_reuse(&mut self, job: &Plan) -> Outcome<Plan> {
        let job = self.redirected(job)?;
        self.rewritten(&job)
    }

    /// Has a plan read a file for each unit in place of the spools that were written piecewise.
    fn redirected(&self, plan: &Plan) -> Result<Plan> {
        let inputs = match OperatorExec::operator_of(plan) {
            Some(Operator::Unspool(unspool)) => match self.reuse.relays.get(&unspool.folder) {
                Some(tasks) if !tasks.is_empty() => vec![assign(tasks)?],
                _ => return Ok(Arc::clone(plan)),
            },
            _ => plan
                .children()
                .into_iter()
                .map(|input| self.redirected(input))
                .collect::<Result<_>>()?,
        };
        replace_children_if_necessary(Arc::clone(plan), inputs).ours()
    }

    fn rewritten(&mut self, plan: &Plan) -> Outcome<Plan> {
        if let Some(Operator::Scan(_)) = OperatorExec::operator_of(plan) {
            return Ok(streaming(
                plan,
                assign(&self.scans[self.planned(plan)?].tasks)?,
            )?);
        }
        let mut plan = Arc::clone(plan);
        if self.gains_by_pieces(&plan) {
            plan = self.with_sides_spooled(&plan)?;
            if let Some(piecewise) = self.piecewise(&plan)? {
                return Ok(piecewise);
            }
        }
        let inputs = plan
            .children()
            .into_iter()
            .map(|input| self.rewritten(input))
            .collect::<Outcome<_>>()?;
        Ok(replace_children_if_necessary(plan, inputs)?)
    }

    /// A folder's parts never span input files. Otherwise pieces help only if no end needs every file read anyway.
    fn gains_by_pieces(&self, top: &Plan) -> bool {
        if !(is_partial(top) || makes_parts(top) || is_fanout(top)) {
            return false;
        }
        let is_separable = |end: &&Plan| match OperatorExec::operator_of(end) {
            Some(Operator::Spool(spool)) => self.reuse.relays.contains_key(&spool.folder),
            Some(Operator::Write(_)) => true,
            _ => Arc::ptr_eq(end, top),
        };
        let reads_files = |strand: &Plan| {
            let files = self
                .planned(strand)
                .map(|scan| &self.catalog.sources[self.scans[scan].source]);
            files.is_ok_and(|files| !files.patterns.is_empty() && !files.files.is_empty())
        };
        let ends = ends(top);
        let could_save =
            self.catalog.saved_work.is_some() && ends.iter().all(|end| is_reduced(end));
        (could_save || ends.iter().any(|end| makes_parts(end)))
            && ends.iter().all(is_separable)
            && strands(top).is_some_and(|strands| strands.iter().all(reads_files))
    }

    /// The place of a strand's scan among the attempt's.
    fn planned(&self, strand: &Plan) -> Result<usize> {
        let place = scan_of(strand).and_then(|scan| {
            self.scans
                .iter()
                .position(|planned| planned.scan.desk.id == scan.desk.id)
        });
        place.ok_or_else(|| Error::internal("a scan was not planned"))
    }

    /// Computes the small side of each join now: every unit needs it, and its rows are part of each piece's key.
    fn with_sides_spooled(&mut self, plan: &Plan) -> Outcome<Plan> {
        let inputs = match broadcast_join(plan) {
            Some(join) => vec![
                self.spooled_side(join.left())?,
                self.with_sides_spooled(join.right())?,
            ],
            None => plan
                .children()
                .into_iter()
                .map(|input| self.with_sides_spooled(input))
                .collect::<Outcome<_>>()?,
        };
        Ok(replace_children_if_necessary(Arc::clone(plan), inputs)?)
    }

    fn spooled_side(&mut self, side: &Plan) -> Outcome<Plan> {
        // Its partitions are written and hashed side by side, and gathered only as they are read back.
        let is_gathered = side.is::<CoalescePartitionsExec>() && side.fetch().is_none();
        let side = streamed(side).filter(|_| is_gathered).unwrap_or(side);
        let spooled = Spooled {
            folder: self.spool_folder(),
            shape: Shape::of(side),
            _scratch: None,
        };
        let spool = Spool {
            folder: spooled.folder.clone(),
            arrangement: Arrangement::default(),
        };
        self.run_wave(&[OperatorExec::over(spool, Arc::clone(side))?])?;
        walk(side, &mut |operator| {
            let Operator::Scan(scan) = operator else {
                return;
            };
            for planned in self
                .scans
                .iter()
                .filter(|planned| planned.scan.desk.id == scan.desk.id)
            {
                self.reuse
                    .findings
                    .entry(planned.step)
                    .or_insert(Finding::Kept { bytes: 0 });
            }
        });
        let (columns, files) = (
            Vec::from_iter(0..side.schema().fields().len()),
            Vec::from_iter(spooled.files()),
        );
        let taps = &self.services.taps;
        let hashes = in_parallel(&files, |file| {
            let mut hash = RowHash::new(false);
            read_spool(taps.clone(), vec![file.clone()], columns.clone())
                .try_for_each(|rows| hash.add(&rows?, 0))?;
            Ok(hash)
        })?;
        let hash = hashes.into_iter().fold(RowHash::new(false), RowHash::join);
        self.reuse
            .sides
            .insert(spooled.folder.clone(), hash.finish());
        let unspool = Unspool {
            folder: spooled.folder,
            shape: Shape {
                keys: None,
                ..spooled.shape
            },
            columns,
        };
        Ok(OperatorExec::over(unspool, assign(&[files])?)?)
    }

    /// None if, on a closer look, there is nothing to gain.
    fn piecewise(&mut self, top: &Plan) -> Result<Option<Plan>> {
        let strands = strands(top).unwrap_or_default();
        let saved_ends = strands
            .iter()
            .map(|strand| self.saved_ends(strand))
            .collect::<Result<Vec<_>>>()?;
        if strands.is_empty()
            || saved_ends.iter().all(Vec::is_empty) && !ends(top).into_iter().any(makes_parts)
        {
            return Ok(None);
        }
        let mut plans = Vec::new();
        for (strand, ends) in strands.iter().zip(saved_ends) {
            plans.push(self.run_by_unit(strand, ends, Shape::of(top))?);
        }
        let plan = if plans.len() == 1 {
            plans.remove(0)
        } else {
            UnionExec::try_new(plans).ours()?
        };
        // The first rows of each piece are not yet the first of each partition.
        Ok(Some(if top.is::<SortExec>() {
            streaming(top, plan)?
        } else {
            plan
        }))
    }

    /// The ends of a strand, if the pieces of every one can be saved.
    fn saved_ends(&mut self, strand: &Plan) -> Result<Vec<End>> {
        let planned = &self.scans[self.planned(strand)?];
        let (source, step, plans) = (planned.source, planned.step, ends(strand));
        let is_saved = |end: &&Plan| is_reduced(end) || makes_parts(end);
        if self.catalog.sources[source].store.is_none() || !plans.iter().all(is_saved) {
            return Ok(Vec::new());
        }
        let mut ends = Vec::new();
        for (plan, lineage) in plans.into_iter().zip(self.lineages(strand, None)) {
            let Some((shelf, lineage)) =
                lineage.and_then(|lineage| Some((lineage.key()?, lineage)))
            else {
                return Ok(Vec::new());
            };
            let (desk, sink) = match OperatorExec::operator_of(plan) {
                Some(Operator::Write(write)) => (
                    write.desk.clone(),
                    Some(Address::parse(
                        &write.shown,
                        &self.engine.settings().folder,
                    )?),
                ),
                _ => (self.desk(), None),
            };
            ends.push(End {
                shelf,
                lineage,
                desk,
                sink,
            });
        }
        self.reuse
            .needed
            .extend(ends.iter().map(|end| (source, step, end.shelf)));
        if ends.iter().any(|end| self.has_given_up(source, end)) {
            self.reuse.findings.insert(step, Finding::TooLarge);
            ends.clear();
        }
        Ok(ends)
    }

    /// What replaces a strand. `saved_ends` are all its ends, or none.
    fn run_by_unit(&mut self, strand: &Plan, saved_ends: Vec<End>, shape: Shape) -> Result<Plan> {
        let (scan, tasks) = (
            self.planned(strand)?,
            strand.output_partitioning().partition_count(),
        );
        let (source, step, ends) = (self.scans[scan].source, self.scans[scan].step, ends(strand));
        let portions = self.divide(
            source,
            &saved_ends,
            !ends.iter().any(|end| makes_parts(end)),
            tasks,
        )?;
        self.expect_splits(scan, &portions, tasks);

        let mut errands = vec![Vec::new(); tasks];
        for portion in &portions {
            if portion.saved.is_empty() {
                let unit = Unit {
                    number: portion.number,
                    splits: portion.splits.clone(),
                    allowance: portion.allowance(),
                };
                errands[portion.task].push(Errand::Read(unit));
            } else {
                self.take_reports(portion, &saved_ends);
            }
        }
        for (place, end) in ends.iter().enumerate() {
            let mut stashes = vec![Vec::new(); tasks];
            let operator = OperatorExec::operator_of(end);
            for portion in &portions {
                match (operator, portion.saved.get(place)) {
                    (Some(Operator::Write(_)), _) => {}
                    (Some(Operator::Spool(spool)), None) => stashes[portion.task]
                        .push(Stash::Spool(Spool::file(&spool.folder, portion.number))),
                    (Some(Operator::Spool(_)), Some(piece)) => stashes[portion.task].extend(
                        self.replay(source, portion, &saved_ends[place], piece)
                            .map(Stash::Saved),
                    ),
                    (_, Some(piece)) => errands[portion.task].extend(
                        self.replay(source, portion, &saved_ends[place], piece)
                            .map(Errand::Replay),
                    ),
                    (_, None) => {}
                }
            }
            match operator {
                Some(Operator::Spool(spool)) => self
                    .reuse
                    .relays
                    .entry(spool.folder.clone())
                    .or_default()
                    .extend(stashes),
                Some(Operator::Write(write)) if write.makes_parts() => {
                    let strands = self.reuse.writes.entry(write.desk.id).or_default();
                    self.reuse.inputs.extend(
                        portions
                            .iter()
                            .map(|unit| (unit.number, (*strands, source, unit.lot.start))),
                    );
                    *strands += 1;
                }
                _ => {}
            }
        }

        let body = self.saving(strand, source, &saved_ends)?;
        if !saved_ends.is_empty() {
            self.reuse.findings.insert(
                step,
                Finding::Kept {
                    bytes: self.bytes_saved(source, &portions),
                },
            );
            self.reuse.ran.push(Ran {
                scan: self.scans[scan].scan.desk.id,
                source,
                ends: saved_ends,
                portions,
            });
        }
        let piecewise = Piecewise {
            shape: Shape {
                partitions: tasks,
                keys: None,
                ..shape
            },
        };
        OperatorExec::build(piecewise, vec![assign(&errands)?], Vec::new(), vec![body])
    }

    /// Tells the proof which splits a scan now has.
    fn expect_splits(&mut self, scan: usize, portions: &[Portion], tasks: usize) {
        let planned = &mut self.scans[scan];
        (planned.tasks, planned.reports) = (vec![Vec::new(); tasks], 0);
        for portion in portions {
            let splits = if portion.saved.is_empty() {
                &mut planned.tasks[portion.task]
            } else {
                &mut planned.reused
            };
            splits.extend(portion.splits.iter().cloned());
            planned.reports += usize::from(portion.saved.is_empty());
        }
    }

    /// Leaves the reports of a saved unit at their desks, as if it had just run.
    fn take_reports(&mut self, portion: &Portion, ends: &[End]) {
        let mut served = HashSet::new();
        for (end, piece) in ends.iter().zip(&portion.saved) {
            let shift = portion.splits[0].id.wrapping_sub(piece.first_split);
            let reports = end
                .lineage
                .desks
                .iter()
                .chain([&end.desk])
                .zip(&piece.reports);
            for (desk, report) in reports.filter(|(desk, _)| served.insert(desk.id)) {
                let mut report = Report {
                    task: portion.number,
                    split_shift: shift,
                    ..report.clone()
                };
                report.first_bad = report.first_bad.map(|fault| fault.shifted(shift));
                report
                    .splits
                    .iter_mut()
                    .for_each(|split| split.id = split.id.wrapping_add(shift));
                self.reuse.reports.entry(desk.id).or_default().push(report);
            }
        }
    }

    /// The saved rows of a piece, if it has any.
    fn replay(
        &mut self,
        source: usize,
        portion: &Portion,
        end: &End,
        piece: &Piece,
    ) -> Option<SavedRows> {
        let (stored, first) = (piece.results().next()?.clone(), &portion.splits[0]);
        let moves = [
            (Position::File, first.index, piece.first_file),
            (Position::Split, first.id, piece.first_split),
        ];
        let shifts = moves.into_iter().flat_map(|(position, now, then)| {
            end.lineage
                .columns_of(position)
                .map(move |column| (column, now.wrapping_sub(then)))
        });
        self.reuse
            .replayed
            .push((source, end.shelf, stored.clone()));
        Some(SavedRows {
            stored,
            shifts: shifts.collect(),
        })
    }

    /// The plan for a unit: the strand, with a Save at each end that makes rows.
    fn saving(&mut self, strand: &Plan, source: usize, ends: &[End]) -> Result<Plan> {
        let store = self.catalog.sources[source]
            .store
            .as_mut()
            .filter(|_| !ends.is_empty() && !self.reuse.forecasts);
        let folder = store.map(|store| {
            store.is_dirty = true;
            store.folder.clone()
        });
        let mut ends = ends.iter();
        with_ends(strand, &mut |plan| {
            let Some((end, folder)) = ends
                .next()
                .filter(|end| end.sink.is_none())
                .zip(folder.clone())
            else {
                return Ok(Arc::clone(plan));
            };
            let save = Save {
                desk: end.desk.clone(),
                folder,
            };
            match (OperatorExec::operator_of(plan), streamed(plan)) {
                (Some(Operator::Spool(_)), Some(rows)) => {
                    streaming(plan, OperatorExec::over(save, Arc::clone(rows))?)
                }
                _ => OperatorExec::over(save, Arc::clone(plan)),
            }
        })
    }

    /// The bytes of a source that no unit reads.
    fn bytes_saved(&self, source: usize, portions: &[Portion]) -> u64 {
        let files = &self.catalog.sources[source].files;
        let lots = portions
            .chunk_by(|a, b| a.lot == b.lot)
            .filter(|units| !units[0].saved.is_empty())
            .map(|units| {
                let size: u64 = files[units[0].lot.clone()]
                    .iter()
                    .map(|file| file.listed.size)
                    .sum();
                size.saturating_sub(
                    units
                        .iter()
                        .filter(|unit| unit.saved.is_empty())
                        .map(Portion::bytes)
                        .sum(),
                )
            });
        lots.sum()
    }
}
