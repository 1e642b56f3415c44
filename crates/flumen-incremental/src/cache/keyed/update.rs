//! Brings a saved result up to date: finds the changed keys, and replaces their rows.

use std::collections::{BTreeMap, HashMap, HashSet};
use std::ops::RangeFrom;
use std::sync::Arc;

use flumen_base::{ContentHash, Result};
use flumen_tables::SourceId;
use flumen_tables::chunks::{
    Chunk, ChunkRead, KeyCounts, KeyFile, KeySet, KeyedRows, RowSelection,
};
use flumen_taps::{Address, StoredFile, Taps};

use super::balanced::balanced_map;
use super::changes::{InputChanges, WholeReason};
use super::inputs::KeyedInput;
use super::shrunk::ShrunkInput;
use super::unchanged::{ChunkRows, removals};
use crate::cache::keyed_state::{KeyedState, ResultChunk};
use crate::keyed::InputColumn;

/// All keys are redone if more than one in so many of the input's rows have changed.
const MAX_CHANGED_SHARE: usize = 3;
/// So few changed rows are always redone by key, which keeps the parts of other keys as they are.
const FEW_ROWS: usize = 1 << 16;
/// About what a key takes in memory, in a [`KeySet`] and while that is built.
const BYTES_PER_KEY: usize = 32;
/// A chunk of this size is not merged with others, however few rows it has.
const MAX_MERGED_BYTES: u64 = 4 << 20;

/// A keyed subplan whose inputs have been computed.
pub struct KeyedRequest<'a> {
    /// A hash of what it makes of its inputs, and of how that is saved.
    pub fingerprint: ContentHash,
    /// The pipelines below it. Its result is kept with the saved work of the first one's source.
    pub inputs: &'a [KeyedInput],
    /// For each saved column, the input's column that it still is.
    pub columns: &'a [Option<InputColumn>],
    /// Whether its result can stand for the input that it was computed from.
    pub folds: bool,
    /// About how many rows a chunk of the result should have.
    pub chunk_rows: usize,
    /// The bytes that the keys to redo may take in memory.
    pub memory: usize,
}

/// The keys that a subplan must run for.
#[derive(Debug)]
pub enum KeysToRedo {
    /// Only these, which may be none.
    Only(ChangedKeys),
    /// All of them.
    All(WholeReason),
}

/// The keys in the chunks that have come or gone. Each is in one of two sets.
#[derive(Debug)]
pub struct ChangedKeys {
    /// Those that are computed from all their input.
    pub redone: Arc<KeySet>,
    /// Those that are computed from the last result and the new chunks.
    pub folded: Arc<KeySet>,
    /// As [`InputChanges::added_places`].
    added_places: Vec<HashSet<usize>>,
}

impl ChangedKeys {
    /// How many there are, counted by their codes.
    pub fn count(&self) -> usize {
        self.redone.codes().len() + self.folded.codes().len()
    }

    /// Whether the chunk at a `place` in one of the request's inputs is new, so that all its rows
    /// are needed. Of any other, only those with the `redone` keys are.
    pub fn is_new(&self, pipeline: usize, place: usize) -> bool {
        self.added_places[pipeline].contains(&place)
    }
}

/// A result in which the rows of the changed keys have been found. No file has been written yet.
pub struct KeyedUpdate {
    /// The keys whose rows are outdated.
    pub keys: KeysToRedo,
    /// The folder for their chunks.
    pub folder: Address,
    result: KeyedResult,
    taps: Taps,
    chunk_rows: usize,
    memory: usize,
    /// The chunks of the last result, in order.
    old: Vec<OldChunk>,
    /// The chunks of its counts.
    old_counts: Vec<ChunkRead>,
}

struct OldChunk {
    /// The chunk, with this run's ids.
    saved: ResultChunk,
    /// Its rows with the changed keys.
    outdated: RowSelection,
}

struct PendingChunk {
    read: ChunkRead,
    /// None for a chunk of this run.
    number: Option<usize>,
}

/// The result of a keyed subplan in this run, to be saved once the attempt is validated.
#[derive(Clone, Debug)]
pub struct KeyedResult {
    /// The source with whose saved work it is kept.
    pub home: SourceId,
    /// Its namespace there.
    pub namespace: ContentHash,
    /// What was counted for the keys that have not been redone.
    pub kept_counters: BTreeMap<String, u64>,
    pub(crate) state: KeyedState,
}

impl KeyedUpdate {
    /// `folders` has the cache's folder for each of the request's inputs.
    pub(crate) fn start(
        taps: &Taps,
        request: &KeyedRequest<'_>,
        mut result: KeyedResult,
        folders: &[Address],
        old: Option<&KeyedState>,
    ) -> Self {
        for input in request.inputs {
            let mut chunks = input.chunks.clone();
            for input in &mut chunks {
                input.chunk.rows = None;
            }
            result.state.inputs.push(chunks);
        }
        let mut update = Self {
            keys: KeysToRedo::All(WholeReason::NothingSaved),
            folder: folders[0].clone(),
            result,
            taps: taps.clone(),
            chunk_rows: request.chunk_rows,
            memory: request.memory,
            old: Vec::new(),
            old_counts: Vec::new(),
        };
        if let Some(old) = old {
            update.keys = match update.find_changed_keys(request, folders, old) {
                Ok(keys) => KeysToRedo::Only(keys),
                Err(reason) => KeysToRedo::All(reason),
            };
        }
        update
    }

    fn find_changed_keys(
        &mut self,
        request: &KeyedRequest<'_>,
        folders: &[Address],
        old: &KeyedState,
    ) -> Result<ChangedKeys, WholeReason> {
        let mut old_inputs = old.inputs.clone();
        for (chunks, folder) in old_inputs.iter_mut().zip(folders) {
            for input in chunks {
                input.chunk.move_to(folder);
            }
        }
        let changes = InputChanges::between(&old_inputs, request.inputs)?;
        if is_cheaper_whole(&changes, request) {
            return Err(WholeReason::MostHasChanged);
        }
        let read_codes = |files: &[KeyFile]| {
            let codes = balanced_map(files, |file| file.read(&self.taps));
            codes
                .map(|it| it.concat())
                .map_err(|_| WholeReason::Damaged)
        };
        let mut gone = read_codes(&changes.gone)?;
        let lost = balanced_map(&changes.shrunk, |input| input.lost_codes(&self.taps));
        gone.extend(lost.map_err(|_| WholeReason::Damaged)?.concat());
        let all = Arc::new(KeySet::new(
            [&gone[..], &read_codes(&changes.added)?].concat(),
        ));

        let find_outdated = |chunk: &ResultChunk| {
            let mut saved = chunk.clone();
            saved.read.move_to(&self.folder);
            for (column, renumbering) in &changes.renumberings {
                let columns = request.columns.iter().enumerate();
                for (index, _) in columns.filter(|(_, passed)| **passed == Some(*column)) {
                    saved.read.renumber(index, renumbering);
                }
            }
            let outdated = saved.read.rows_with(&self.taps, &all)?;
            Ok(OldChunk { saved, outdated })
        };
        let found = balanced_map(&old.chunks, find_outdated);
        self.old = found.map_err(|_| WholeReason::Damaged)?;

        self.old_counts = old.counts.clone();
        for counts in &mut self.old_counts {
            counts.move_to(&self.folder);
        }

        let none = Arc::new(KeySet::new(Vec::new()));
        let (redone, folded) = if !request.folds {
            (all, none)
        } else if gone.is_empty() {
            (none, all)
        } else {
            let redone = KeySet::new(gone);
            let others = all.codes().iter().filter(|&&code| !redone.contains(code));
            let folded = KeySet::new(others.copied().collect());
            (Arc::new(redone), Arc::new(folded))
        };
        Ok(ChangedKeys {
            redone,
            folded,
            added_places: changes.added_places,
        })
    }

    /// The chunks of the last result that have any of the changed keys.
    pub fn outdated_chunks(&self) -> impl Iterator<Item = &ChunkRead> {
        let outdated = self.old.iter().filter(|old| !old.outdated.is_empty());
        outdated.map(|old| &old.saved.read)
    }

    /// The files of the last result, which the subplan, [`finish`](Self::finish) or the readers of
    /// the new one may need.
    pub fn reused_files(&self) -> impl Iterator<Item = &StoredFile> {
        let results = self.old.iter().map(|old| &old.saved.read);
        results.chain(&self.old_counts).flat_map(ChunkRead::files)
    }

    /// Replaces the outdated rows by the chunks that the subplan has written for the
    /// [`keys`](Self::keys), and likewise what it has `counted` for them.
    pub fn finish(mut self, written: Vec<Chunk>, counted: Vec<Chunk>) -> Result<KeyedResult> {
        self.replace_counts(counted)?;
        let chunks = self.merge_small_chunks(self.replace_outdated(written)?)?;

        let kept = chunks.iter();
        let kept = kept.filter_map(|it| Some((it.read.chunk.partition, it.number?)));
        let taken: HashSet<(Option<ContentHash>, usize)> = kept.collect();
        let mut unused: HashMap<Option<ContentHash>, RangeFrom<usize>> = HashMap::new();
        for PendingChunk { read, number } in chunks {
            let partition = read.chunk.partition;
            let numbers = unused.entry(partition).or_insert(0..);
            let number = number.or_else(|| numbers.find(|&it| !taken.contains(&(partition, it))));
            let number = number.unwrap_or_default();
            self.result.state.chunks.push(ResultChunk { read, number });
        }
        Ok(self.result)
    }

    fn replace_counts(&mut self, counted: Vec<Chunk>) -> Result<()> {
        let taps = &self.taps;
        let mut kept = Vec::new();
        if let KeysToRedo::Only(keys) = &self.keys {
            for old in &self.old_counts {
                let outdated = old.rows_with(taps, &keys.redone)?.map(|row| row as u32);
                kept.extend(old.without(taps, &self.folder, &outdated)?);
            }
        }
        for counts in &kept {
            let rows = counts.keyed_rows(taps, &counts.all_rows(taps)?)?;
            KeyCounts::add_up(&rows, &mut self.result.kept_counters);
        }
        // Tasks write their counts to the scratch folder.
        for counts in counted.into_iter().map(ChunkRead::from) {
            let rows = counts.keyed_rows(taps, &counts.all_rows(taps)?)?;
            kept.push(Chunk::write(taps, &self.folder, &rows, None)?.into());
        }
        let kept = kept
            .into_iter()
            .map(|read| PendingChunk { read, number: None });
        let merged = self.merge_small_chunks(kept.collect())?;
        self.result.state.counts = merged.into_iter().map(|it| it.read).collect();
        Ok(())
    }

    fn replace_outdated(&self, written: Vec<Chunk>) -> Result<Vec<PendingChunk>> {
        let written = Vec::from_iter(written.into_iter().map(ChunkRead::from));
        let old = Vec::from_iter(self.old.iter().map(|old| ChunkRows {
            read: &old.saved.read,
            rows: old.outdated.clone(),
        }));
        let new = Vec::from_iter(written.iter().map(|read| ChunkRows {
            read,
            rows: RowSelection::All(read.row_count()),
        }));
        let removed = removals(&self.taps, &old, &new, self.memory)?;

        let old = self
            .old
            .iter()
            .map(|old| (&old.saved.read, Some(old.saved.number)));
        let all = old.chain(written.iter().map(|read| (read, None)));
        let all = Vec::from_iter(all.zip(removed.old.iter().chain(&removed.new)));
        let kept = balanced_map(&all, |&((read, number), rows)| {
            let rest = read.without(&self.taps, &self.folder, rows)?;
            Ok(rest.map(|read| PendingChunk { read, number }))
        })?;
        Ok(kept.into_iter().flatten().collect())
    }

    /// Each run adds a few small chunks, and each chunk may become a part. So small chunks of one
    /// partition are merged until at most one is left.
    fn merge_small_chunks(&self, chunks: Vec<PendingChunk>) -> Result<Vec<PendingChunk>> {
        let mut groups: Vec<Vec<PendingChunk>> = Vec::new();
        let mut open_groups: HashMap<Option<ContentHash>, usize> = HashMap::new();
        for chunk in chunks {
            if !self.is_small(std::slice::from_ref(&chunk)) {
                groups.push(vec![chunk]);
                continue;
            }
            let partition = chunk.read.chunk.partition;
            match open_groups.get(&partition) {
                Some(&open) if self.is_small(&groups[open]) => groups[open].push(chunk),
                _ => {
                    open_groups.insert(partition, groups.len());
                    groups.push(vec![chunk]);
                }
            }
        }
        let merged = balanced_map(&groups, |group| {
            (group.len() > 1).then(|| self.merge(group)).transpose()
        })?;
        let both = groups.into_iter().zip(merged);
        let chunks = both.flat_map(|(group, merged)| merged.map_or(group, |one| vec![one]));
        Ok(chunks.collect())
    }

    fn is_small(&self, chunks: &[PendingChunk]) -> bool {
        let chunks = chunks.iter().map(|pending| &pending.read);
        let rows: usize = chunks.clone().map(ChunkRead::row_count).sum();
        let bytes: u64 = chunks
            .flat_map(ChunkRead::files)
            .map(|file| file.size)
            .sum();
        rows < self.chunk_rows / 2 && bytes < MAX_MERGED_BYTES
    }

    fn merge(&self, group: &[PendingChunk]) -> Result<PendingChunk> {
        let mut parts = Vec::new();
        for PendingChunk { read, .. } in group {
            parts.push(read.keyed_rows(&self.taps, &read.all_rows(&self.taps)?)?);
        }
        let partition = group[0].read.chunk.partition;
        let chunk = Chunk::write(
            &self.taps,
            &self.folder,
            &KeyedRows::concat(parts)?,
            partition,
        )?;
        Ok(PendingChunk {
            read: chunk.into(),
            number: None,
        })
    }
}

fn is_cheaper_whole(changes: &InputChanges, request: &KeyedRequest<'_>) -> bool {
    let count = |files: &[KeyFile]| files.iter().map(|file| file.count).sum::<usize>();
    let lost: usize = changes.shrunk.iter().map(ShrunkInput::lost_rows).sum();
    let gone = count(&changes.gone) + lost;
    let changed = gone + count(&changes.added);
    // Folding needs none of the old input, so it pays however much has been added.
    let redone = if request.folds { gone } else { changed };
    let chunks = request.inputs.iter().flat_map(|input| &input.chunks);
    let all: usize = chunks.map(|input| input.chunk.row_count()).sum();
    let is_too_much = redone > all / MAX_CHANGED_SHARE || changed > request.memory / BYTES_PER_KEY;
    is_too_much && changed > FEW_ROWS
}
