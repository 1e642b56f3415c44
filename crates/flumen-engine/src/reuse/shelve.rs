//! Puts the pieces of an attempt whose guesses all held on their shelves, and drops those that nothing needs.

use std::collections::{BTreeMap, HashMap};

use flumen_graph::{Result, Step};
use flumen_taps::{ContentHash, Stored};

use super::growth::MIN_BYTES;
use super::lots::{End, Portion};
use super::store::{Entry, Piece, SavedFile, identity};
use crate::Seen;
use crate::bind::Graph;
use crate::exec::{Desk, Report, SavedRows, unique_in};
use crate::run::{Attempt, copy};
use crate::source::{Catalog, File, source_key};

/// An end whose pieces cover less than one in so many of the source's bytes is not worth running piecewise.
const MIN_COVER: u64 = 4;

/// A strand that has run piecewise.
pub(super) struct Ran {
    /// The desk of its scan.
    pub(super) scan: usize,
    pub(super) source: usize,
    pub(super) ends: Vec<End>,
    pub(super) portions: Vec<Portion>,
}

impl Attempt<'_> {
    /// Saves the attempt's work. `names` are those of the graph's flows.
    pub(crate) fn shelve(&mut self, graph: &Graph, names: &[&str]) -> Result<()> {
        if self.catalog.saved_work.is_none() {
            return Ok(());
        }
        for ran in std::mem::take(&mut self.reuse.ran) {
            ran.ends
                .iter()
                .enumerate()
                .try_for_each(|(place, end)| self.shelve_end(&ran, place, end))?;
        }
        let mut sources = BTreeMap::new();
        for node in &graph.nodes {
            if let Step::Read(source) = node.pipe.step() {
                sources.insert(self.catalog.source(source)?, source_key(source)?);
            }
        }
        for (source, key) in sources {
            let readers = self
                .catalog
                .saved_work
                .as_ref()
                .and_then(|work| work.readers.get(&key));
            let files = &mut self.catalog.sources[source];
            let Some(store) = files.store.as_mut() else {
                continue;
            };
            store.is_dirty |= !store.shelves.is_empty();
            for shelf in store.shelves.values_mut() {
                let is_reader =
                    |owner: &String| readers.is_some_and(|readers| readers.contains(owner));
                shelf
                    .owners
                    .retain(|owner| is_reader(owner) && !names.contains(&&**owner));
            }
            for (_, step, shelf) in self
                .reuse
                .needed
                .iter()
                .filter(|(needed, ..)| *needed == source)
            {
                let owners = names
                    .iter()
                    .zip(&graph.flows)
                    .filter(|(_, flow)| flow.nodes.contains(step));
                store.shelves.entry(*shelf).and_modify(|shelf| {
                    shelf
                        .owners
                        .extend(owners.map(|(name, _)| name.to_string()))
                });
            }
            store.shelves.retain(|_, shelf| !shelf.owners.is_empty());
            if store.is_dirty {
                let saved = files
                    .files
                    .iter()
                    .filter_map(|file| Some(saved_file(file, file.steady_hash()?)));
                store.save(&self.services.taps, &saved.collect::<Result<Vec<_>>>()?)?;
            }
        }
        Ok(())
    }

    fn shelve_end(&mut self, ran: &Ran, place: usize, end: &End) -> Result<()> {
        let desks = end.lineage.desks.iter().chain([&end.desk]);
        let mut reports = desks
            .map(|desk| self.new_reports(desk))
            .collect::<Result<Vec<_>>>()?;
        let (files, mut entries, mut uncovered) =
            (&self.catalog.sources[ran.source], BTreeMap::new(), 0);
        for units in ran.portions.chunk_by(|a, b| a.lot == b.lot) {
            let Some((key, identities)) = end.label(files, &units[0].lot, File::steady_hash)?
            else {
                continue;
            };
            // A log that grows a little at a time would otherwise come to have thousands of pieces.
            let new_bytes: u64 = units
                .iter()
                .filter(|unit| unit.saved.is_empty())
                .map(Portion::bytes)
                .sum();
            let takes_new = units[0].saved.is_empty() || new_bytes >= MIN_BYTES;
            let pieces = units.iter().map_while(|unit| match unit.saved.get(place) {
                Some(piece) => Some(piece.clone()),
                None => self
                    .piece(ran.source, unit, &mut reports)
                    .filter(|_| takes_new),
            });
            let pieces: Vec<Piece> = pieces.collect();
            uncovered += units[pieces.len()..]
                .iter()
                .map(Portion::bytes)
                .sum::<u64>();
            if !pieces.is_empty() {
                entries.insert(
                    key,
                    Entry {
                        files: identities,
                        pieces,
                    },
                );
            }
        }
        let size = files.size();
        let gives_up = size.saturating_sub(uncovered) < size / MIN_COVER && end.sink.is_none();
        if let Some(store) = &mut self.catalog.sources[ran.source].store {
            let shelf = store.shelves.entry(end.shelf).or_default();
            (shelf.entries, shelf.given_up_at) = if gives_up {
                (BTreeMap::new(), Some(size))
            } else {
                (entries, None)
            };
        }
        Ok(())
    }

    /// Whether an end's pieces were too large to save. It gets another try once its source has doubled.
    pub(super) fn has_given_up(&self, source: usize, end: &End) -> bool {
        let files = &self.catalog.sources[source];
        let shelf = files
            .store
            .as_ref()
            .and_then(|store| store.shelves.get(&end.shelf));
        shelf
            .and_then(|shelf| shelf.given_up_at)
            .is_some_and(|size| files.size() < 2 * size)
    }

    /// The reports that this attempt's tasks left at a desk, by unit.
    fn new_reports(&self, desk: &Desk) -> Result<HashMap<usize, Report>> {
        let reports = match self
            .watched
            .iter()
            .find(|watched| watched.desk.id == desk.id)
        {
            Some(watched) => watched.reports.clone(),
            None => desk.collect(&self.services.taps)?,
        };
        Ok(reports
            .into_iter()
            .map(|report| (report.task, report))
            .collect())
    }

    /// What a unit has just made, unless some of it could not be kept.
    fn piece(
        &self,
        source: usize,
        unit: &Portion,
        reports: &mut [HashMap<usize, Report>],
    ) -> Option<Piece> {
        let folder = &self.catalog.sources[source].store.as_ref()?.folder;
        let mut reports: Vec<Report> = reports
            .iter_mut()
            .map(|desk| desk.remove(&unit.number))
            .collect::<Option<_>>()?;
        let mut allowance = unit.allowance();
        for report in &mut reports {
            report.files.retain(|file| file.rows > 0);
            report
                .splits
                .iter_mut()
                .for_each(|split| (split.bytes_read, split.blocks) = (0, None));
            if let Some(bad_rows) = &mut report.all_bad {
                allowance = allowance.checked_sub(bad_rows.size)?;
                *bad_rows = copy(&self.services.taps, bad_rows, &unique_in(folder)).ok()?;
            }
        }
        let splits = unit
            .splits
            .iter()
            .map(|split| (split.range.clone(), split.first_line))
            .collect();
        Some(Piece {
            splits,
            first_file: unit.splits[0].index,
            first_split: unit.splits[0].id,
            reports,
        })
    }

    /// After a failure, drops the pieces whose saved rows cannot be read. Returns whether there were any.
    pub(crate) fn discard_damaged(&mut self) -> bool {
        let is_damaged = |stored: &Stored| SavedRows::open(&self.services.taps, stored).is_err();
        let mut damaged = std::mem::take(&mut self.reuse.replayed);
        damaged.retain(|(.., stored)| is_damaged(stored));
        for (source, shelf, stored) in &damaged {
            let store = self.catalog.sources[*source].store.as_mut();
            let Some(shelf) = store.and_then(|store| store.shelves.get_mut(shelf)) else {
                continue;
            };
            let is_it = |result: &Stored| result.address.name() == stored.address.name();
            shelf
                .entries
                .retain(|_, entry| !entry.pieces.iter().flat_map(Piece::results).any(is_it));
        }
        !damaged.is_empty()
    }
}

impl Catalog {
    /// Removes the rows that were saved for a build that has failed. What stays is removed by the next.
    pub(crate) fn sweep_stores(&self) {
        for store in self
            .sources
            .iter()
            .flat_map(|files| &files.store)
            .filter(|store| store.is_dirty)
        {
            let _ = store.sweep(&self.engine.settings().services.taps);
        }
    }
}

fn saved_file(file: &File, hash: ContentHash) -> Result<SavedFile> {
    let seen = Seen::new(&file.shown, &file.listed, hash);
    Ok(SavedFile {
        seen,
        identity: identity(&file.listed, hash)?,
        profile: file.profile.clone(),
    })
}
