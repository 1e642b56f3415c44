//! Brings a saved result up to date: takes the changed keys out of it, and puts their new rows in.

use std::collections::{HashMap, HashSet};
use std::ops::RangeFrom;
use std::sync::Arc;

use flumen_base::{ContentHash, Result, cores, parallel_map};
use flumen_tables::SourceId;
use flumen_tables::chunks::{Chunk, ChunkRead, KeyFile, KeySet, KeyedRows, Renumbering};
use flumen_taps::{Address, StoredFile, Taps};

use super::changes::{InputChanges, WholeReason};
use super::inputs::KeyedInput;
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
    /// About how many rows a chunk of the result should have.
    pub chunk_rows: usize,
    /// The bytes that the keys to redo may take in memory.
    pub memory: usize,
}

/// The keys that a subplan must run for.
#[derive(Debug)]
pub enum KeysToRedo {
    /// Only these, which may be none.
    Only(Arc<KeySet>),
    /// All of them.
    All(WholeReason),
}

/// A result from which the rows of the changed keys have been taken.
pub struct KeyedUpdate {
    /// The keys whose rows are missing.
    pub keys: KeysToRedo,
    /// The folder for their chunks.
    pub folder: Address,
    result: KeyedResult,
    taps: Taps,
    chunk_rows: usize,
    /// The chunks so far, in order.
    chunks: Vec<PendingChunk>,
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
    /// Whether a later run may start from it. Not if the subplan has counted anything, since counts
    /// are not kept by key.
    pub is_reusable: bool,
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
            chunks: Vec::new(),
        };
        if let Some(old) = old {
            update.keys = match update.remove_changed_keys(request, folders, old) {
                Ok(keys) => KeysToRedo::Only(Arc::new(keys)),
                Err(reason) => KeysToRedo::All(reason),
            };
        }
        update
    }

    fn remove_changed_keys(
        &mut self,
        request: &KeyedRequest<'_>,
        folders: &[Address],
        old: &KeyedState,
    ) -> Result<KeySet, WholeReason> {
        let mut old_inputs = old.inputs.clone();
        for (chunks, folder) in old_inputs.iter_mut().zip(folders) {
            for input in chunks {
                input.chunk.move_to(folder);
            }
        }
        let changes = InputChanges::between(&old_inputs, request.inputs)?;
        if is_cheaper_whole(&changes.keys, request) {
            return Err(WholeReason::MostHasChanged);
        }
        let codes = parallel_map(&changes.keys, cores(), |file| file.read(&self.taps));
        let keys = KeySet::new(codes.map_err(|_| WholeReason::Damaged)?.concat());

        let mut renumberings = Vec::new();
        for (column, renumbering) in &changes.renumberings {
            let saved = request.columns.iter().enumerate();
            let holders = saved.filter(|(_, passed)| **passed == Some(*column));
            renumberings.extend(holders.map(|(index, _)| (index, renumbering)));
        }
        let kept = parallel_map(&old.chunks, cores(), |chunk| {
            self.without_keys(chunk, &renumberings, &keys)
        });
        let kept = kept.map_err(|_| WholeReason::Damaged)?;
        self.chunks = kept.into_iter().flatten().collect();
        Ok(keys)
    }

    /// An old chunk with this run's ids. If it holds any of the `keys`, a new one of its other rows.
    fn without_keys(
        &self,
        old: &ResultChunk,
        renumberings: &[(usize, &Renumbering)],
        keys: &KeySet,
    ) -> Result<Option<PendingChunk>> {
        let mut read = old.read.clone();
        read.chunk.move_to(&self.folder);
        for &(column, renumbering) in renumberings {
            read.renumber(column, renumbering);
        }
        if !read.chunk.keys.meets(&self.taps, keys)? {
            let number = Some(old.number);
            return Ok(Some(PendingChunk { read, number }));
        }
        match read.select(&self.taps, |code| !keys.contains(code))? {
            Some(rows) => self.write(&rows, read.chunk.partition).map(Some),
            None => Ok(None),
        }
    }

    fn write(&self, rows: &KeyedRows, partition: Option<ContentHash>) -> Result<PendingChunk> {
        let chunk = Chunk::write(&self.taps, &self.folder, rows, partition)?;
        Ok(PendingChunk::new(chunk))
    }

    /// The files of the old result that [`finish`](Self::finish) or its readers may need.
    pub fn reused_files(&self) -> impl Iterator<Item = &StoredFile> {
        let reused = self.chunks.iter().filter(|chunk| chunk.number.is_some());
        reused.flat_map(|chunk| chunk.read.chunk.files())
    }

    /// Adds the chunks that the subplan has written for the [`keys`](Self::keys).
    pub fn finish(mut self, written: Vec<Chunk>) -> Result<KeyedResult> {
        self.chunks
            .extend(written.into_iter().map(PendingChunk::new));
        self.merge_small_chunks()?;

        let kept = self.chunks.iter();
        let kept = kept.filter_map(|it| Some((it.read.chunk.partition, it.number?)));
        let taken: HashSet<(Option<ContentHash>, usize)> = kept.collect();
        let mut unused: HashMap<Option<ContentHash>, RangeFrom<usize>> = HashMap::new();
        for PendingChunk { read, number } in self.chunks {
            let partition = read.chunk.partition;
            let numbers = unused.entry(partition).or_insert(0..);
            let number = number.or_else(|| numbers.find(|&it| !taken.contains(&(partition, it))));
            let number = number.unwrap_or_default();
            self.result.state.chunks.push(ResultChunk { read, number });
        }
        Ok(self.result)
    }

    /// Each run adds a few small chunks, and each chunk may become a part. So small chunks of one
    /// partition are merged until at most one is left.
    fn merge_small_chunks(&mut self) -> Result<()> {
        let mut groups: Vec<Vec<PendingChunk>> = Vec::new();
        let mut open_groups: HashMap<Option<ContentHash>, usize> = HashMap::new();
        for chunk in std::mem::take(&mut self.chunks) {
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
        let merged = parallel_map(&groups, cores(), |group| {
            (group.len() > 1).then(|| self.merge(group)).transpose()
        })?;
        for (group, merged) in groups.into_iter().zip(merged) {
            self.chunks.extend(merged.map_or(group, |one| vec![one]));
        }
        Ok(())
    }

    fn is_small(&self, chunks: &[PendingChunk]) -> bool {
        let chunks = chunks.iter().map(|pending| &pending.read.chunk);
        let rows: usize = chunks.clone().map(Chunk::row_count).sum();
        let bytes: u64 = chunks.flat_map(Chunk::files).map(|file| file.size).sum();
        rows < self.chunk_rows / 2 && bytes < MAX_MERGED_BYTES
    }

    fn merge(&self, group: &[PendingChunk]) -> Result<PendingChunk> {
        let mut parts = Vec::new();
        for pending in group {
            parts.extend(pending.read.select(&self.taps, |_| true)?);
        }
        self.write(&KeyedRows::concat(parts)?, group[0].read.chunk.partition)
    }
}

impl PendingChunk {
    fn new(chunk: Chunk) -> Self {
        Self {
            read: chunk.into(),
            number: None,
        }
    }
}

fn is_cheaper_whole(changed: &[KeyFile], request: &KeyedRequest<'_>) -> bool {
    let changed: usize = changed.iter().map(|file| file.count).sum();
    let chunks = request.inputs.iter().flat_map(|input| &input.chunks);
    let all: usize = chunks.map(|input| input.chunk.row_count()).sum();
    let most = (all / MAX_CHANGED_SHARE).min(request.memory / BYTES_PER_KEY);
    changed > most.max(FEW_ROWS)
}
