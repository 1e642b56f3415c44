//! Divides a source into units: those whose pieces are saved, and those to read.
//!
//! Work is found by *lot*. That is one file, unless a source has so many small ones that a piece for each would cost
//! more than it saves.

use std::collections::{HashMap, HashSet};
use std::ops::Range;

use flumen_graph::Result;
use flumen_schemes::{Boundary, Cutting};
use flumen_taps::{Address, ContentHash};
use twox_hash::XxHash3_64;

use super::lineage::Lineage;
use super::store::{Piece, Store, identity};
use crate::digest;
use crate::exec::{Desk, SavedRows, Split};
use crate::run::Attempt;
use crate::source::{File, Files, Stretch};

const MAX_UNBUNDLED_FILES: usize = 1000;
const SMALL_FILE_BYTES: u64 = 256 << 10;
const USUAL_LOT_FILES: u64 = 64;
/// A few new files are not cut into splits, and so into parts, smaller than this for the sake of parallelism.
const MIN_SHARE_BYTES: u64 = 4 << 20;
/// A piece is saved only if it is this many times smaller than its input, or small anyway.
const MIN_SHRINKING: u64 = 4;
const SMALL_PIECE_BYTES: u64 = 16 << 10;

/// An end whose pieces are saved.
pub(super) struct End {
    pub(super) shelf: ContentHash,
    pub(super) lineage: Lineage,
    /// Where its Save or its Write reports.
    pub(super) desk: Desk,
    /// The folder that a Write's parts go to.
    pub(super) sink: Option<Address>,
}

/// A unit, as the driver knows it.
pub(super) struct Portion {
    pub(super) number: usize,
    pub(super) lot: Range<usize>,
    pub(super) splits: Vec<Split>,
    pub(super) task: usize,
    /// For each end, its piece; empty if the unit is to be read.
    pub(super) saved: Vec<Piece>,
}

impl Portion {
    pub(super) fn bytes(&self) -> u64 {
        self.splits
            .iter()
            .map(|split| split.range.end - split.range.start)
            .sum()
    }

    pub(super) fn allowance(&self) -> u64 {
        (self.bytes() / MIN_SHRINKING).max(SMALL_PIECE_BYTES)
    }
}

impl End {
    /// The key of a lot's entry, with the identities of its files. None unless `hash` knows the content of each.
    pub(super) fn label(
        &self,
        files: &Files,
        lot: &Range<usize>,
        hash: fn(&File) -> Option<ContentHash>,
    ) -> Result<Option<(ContentHash, Vec<ContentHash>)>> {
        let identities = files.files[lot.clone()]
            .iter()
            .map(|file| Some(identity(&file.listed, hash(file)?)));
        let Some(identities) = identities.collect::<Option<Result<Vec<_>>>>().transpose()? else {
            return Ok(None);
        };
        let (readings, used) = (&files.table.readings[lot.clone()], self.lineage.fields());
        let readings = readings
            .iter()
            .map(|reading| digest(&reading.essence(|field| used.has(field))));
        let (readings, place) = (
            readings.collect::<Result<Vec<_>>>()?,
            self.lineage.is_placed().then_some(lot.start),
        );
        Ok(Some((digest(&(&identities, readings, place))?, identities)))
    }
}

impl Attempt<'_> {
    /// The units of a source in input order, numbered, and dealt to `tasks` tasks. `bundles` allows lots of several files.
    pub(super) fn divide(
        &mut self,
        source: usize,
        ends: &[End],
        bundles: bool,
        tasks: usize,
    ) -> Result<Vec<Portion>> {
        let lots = lots(&self.catalog.sources[source].files, bundles);
        let parts = ends
            .iter()
            .map(|end| self.intact_parts(source, end))
            .collect::<Result<Vec<_>>>()?;
        let (mut portions, mut stretches) = (Vec::new(), Vec::new());
        for lot in &lots {
            let saved = self.saved_portions(source, lot, ends, &parts)?;
            stretches.extend(self.rest_of(source, lot, &saved));
            portions.extend(saved);
        }
        portions
            .iter_mut()
            .enumerate()
            .for_each(|(place, portion)| portion.task = place % tasks);

        let shares = self.shares_for(source, &stretches);
        let cut = self.catalog.cut(source, &stretches, shares)?;
        let busy: Vec<usize> = cut
            .chunk_by(|a, b| a.0 == b.0)
            .map(|splits| splits[0].0)
            .collect();
        let lot_of =
            |split: &Split| &lots[lots.partition_point(|lot| lot.end <= split.index as usize)];
        for unit in cut.chunk_by(|(_, a), (_, b)| a.index != b.index && lot_of(a) == lot_of(b)) {
            let task =
                busy.partition_point(|share| *share < unit[0].0) * tasks / busy.len().max(tasks);
            let (lot, splits) = (
                lot_of(&unit[0].1).clone(),
                unit.iter().map(|(_, split)| split.clone()).collect(),
            );
            portions.push(Portion {
                number: 0,
                lot,
                splits,
                task,
                saved: Vec::new(),
            });
        }

        portions.sort_by_key(|portion| (portion.lot.start, portion.splits[0].range.start));
        for portion in &mut portions {
            portion.number = self.reuse.units;
            self.reuse.units += 1;
            for split in &mut portion.splits {
                split.id = self.splits;
                self.splits += 1;
            }
        }
        Ok(portions)
    }

    /// As many as a clean run would give these bytes, or more if they are enough to keep more tasks busy.
    fn shares_for(&self, source: usize, stretches: &[Stretch]) -> usize {
        let (files, parallelism) = (
            &self.catalog.sources[source].files,
            self.engine.settings().parallelism,
        );
        let all: u64 = files
            .iter()
            .map(|file| file.profile.body())
            .map(|body| body.end - body.start)
            .sum();
        let wanted: u64 = stretches
            .iter()
            .map(|rest| files[rest.file].profile.body().end - rest.start.offset)
            .sum();
        ((wanted / (all / parallelism as u64).clamp(1, MIN_SHARE_BYTES)) as usize)
            .clamp(1, parallelism)
    }

    /// The units from the start of a lot for which every end has a piece that can be used.
    fn saved_portions(
        &self,
        source: usize,
        lot: &Range<usize>,
        ends: &[End],
        parts: &[HashMap<ContentHash, Address>],
    ) -> Result<Vec<Portion>> {
        let files = &self.catalog.sources[source];
        let Some(store) = files
            .store
            .as_ref()
            .filter(|store| !ends.is_empty() && !store.shelves.is_empty())
        else {
            return Ok(Vec::new());
        };
        let mut shelved = Vec::new();
        for (end, parts) in ends.iter().zip(parts) {
            let labels = [
                end.label(files, lot, |file| file.hash)?,
                end.label(files, lot, |file| file.grown_from)?,
            ];
            let entry = labels
                .iter()
                .flatten()
                .find_map(|(key, _)| store.shelves.get(&end.shelf)?.entries.get(key));
            let pieces = entry.into_iter().flat_map(|entry| &entry.pieces);
            shelved.push(
                pieces
                    .map_while(|piece| self.usable(piece, end, store, parts))
                    .collect::<Vec<_>>()
                    .into_iter(),
            );
        }
        let next = || {
            let saved: Vec<Piece> = shelved
                .iter_mut()
                .map(Iterator::next)
                .collect::<Option<_>>()?;
            let splits = lot.clone().zip(&saved[0].splits);
            let splits = splits.map(|(file, (range, line))| {
                self.catalog.split(source, file, range.clone(), *line)
            });
            let portion = Portion {
                number: 0,
                lot: lot.clone(),
                splits: splits.collect(),
                task: 0,
                saved,
            };
            portion
                .saved
                .iter()
                .all(|piece| piece.splits == portion.saved[0].splits)
                .then_some(portion)
        };
        let portions: Vec<Portion> = std::iter::from_fn(next).collect();
        let profile = &files.files[lot.end - 1].profile;
        let is_whole = portions
            .last()
            .and_then(|last| last.splits.last())
            .is_some_and(|last| last.range.end == profile.body().end);
        Ok(if is_whole || profile.cutting() == Cutting::Anywhere {
            portions
        } else {
            Vec::new()
        })
    }

    /// A piece with the present addresses of its files, unless one is lost. Tasks check saved rows as they read them.
    fn usable(
        &self,
        piece: &Piece,
        end: &End,
        store: &Store,
        parts: &HashMap<ContentHash, Address>,
    ) -> Option<Piece> {
        let mut piece = piece.clone();
        for report in &mut piece.reports {
            if let Some(bad_rows) = &mut report.all_bad {
                *bad_rows = store.locate(bad_rows);
                SavedRows::open(&self.services.taps, bad_rows).ok()?;
            }
            for file in &mut report.files {
                file.stored.address = match end.sink {
                    Some(_) => parts.get(&file.stored.hash)?.clone(),
                    None => store.locate(&file.stored).address,
                };
            }
        }
        Some(piece)
    }

    /// Those parts of an end's pieces that are still in its folder, as they were written.
    fn intact_parts(&mut self, source: usize, end: &End) -> Result<HashMap<ContentHash, Address>> {
        let shelf = self.catalog.sources[source]
            .store
            .as_ref()
            .and_then(|store| store.shelves.get(&end.shelf));
        let (Some(sink), Some(shelf), taps) = (&end.sink, shelf, &self.services.taps) else {
            return Ok(HashMap::new());
        };
        let pieces = shelf.entries.values().flat_map(|entry| &entry.pieces);
        let wanted: HashSet<ContentHash> = pieces
            .flat_map(Piece::results)
            .map(|part| part.hash)
            .collect();
        let listed = taps
            .manifest(sink)?
            .unwrap_or_default()
            .parts
            .into_iter()
            .filter(|part| wanted.contains(&part.hash));
        let addresses: HashSet<Address> = listed.map(|part| sink.join(&part.name)).collect();
        let mut files = taps.parts(sink)?;
        files.retain(|file| addresses.contains(&file.address));
        self.catalog.contents.read(&files)?;
        Ok(files
            .into_iter()
            .filter_map(|file| Some((self.catalog.contents.get(&file)?, file.address)))
            .collect())
    }

    /// What is left to read of a lot.
    fn rest_of(&self, source: usize, lot: &Range<usize>, saved: &[Portion]) -> Vec<Stretch> {
        let whole = |file| Stretch {
            may_cut: lot.len() == 1,
            ..self.catalog.whole(source, file)
        };
        let Some(last) = saved.last().and_then(|last| last.splits.last()) else {
            return lot.clone().map(whole).collect();
        };
        let (mut rest, end) = (
            whole(lot.end - 1),
            self.catalog.sources[source].files[lot.end - 1]
                .profile
                .body()
                .end,
        );
        for split in saved
            .iter()
            .flat_map(|portion| &portion.saved[0].reports[0].splits)
        {
            rest.start = Boundary {
                offset: split.outcome.end,
                line: rest.start.line + split.outcome.lines,
            };
        }
        Vec::from_iter((last.range.end < end && rest.start.offset < end).then_some(rest))
    }
}

/// A lot ends after a file whose name says so, so that a new file changes one lot and not all that follow.
fn lots(files: &[File], bundles: bool) -> Vec<Range<usize>> {
    let is_small = |file: &File| {
        bundles && files.len() > MAX_UNBUNDLED_FILES && file.listed.size < SMALL_FILE_BYTES
    };
    let ends_lot =
        |file: &File| XxHash3_64::oneshot(file.shown.as_bytes()).is_multiple_of(USUAL_LOT_FILES);
    let lots = files.chunk_by(|a, b| is_small(a) && is_small(b) && !ends_lot(a));
    lots.scan(0, |start, lot| {
        Some(std::mem::replace(start, *start + lot.len())..*start)
    })
    .collect()
}
