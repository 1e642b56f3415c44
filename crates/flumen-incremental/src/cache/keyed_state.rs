//! What the index holds of a keyed subplan.

use flumen_base::ContentHash;
use flumen_tables::TaskId;
use flumen_tables::chunks::{Chunk, ChunkRead};
use flumen_taps::StoredFile;
use serde::{Deserialize, Serialize};

/// A result, with the input that it is the result of.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub(crate) struct KeyedState {
    /// The chunks of each pipeline below the subplan. Only their keys are kept.
    pub(super) inputs: Vec<Vec<InputChunk>>,
    pub(super) chunks: Vec<ResultChunk>,
    /// What a Buffer has counted for each key, as [`KeyCounts`](flumen_tables::chunks::KeyCounts).
    pub(super) counts: Vec<ChunkRead>,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub(super) struct ResultChunk {
    pub(super) read: ChunkRead,
    /// The number in the names of the parts that are made of it: the lowest that was free in its
    /// partition. It never changes, so neither do those names.
    pub(super) number: usize,
}

/// A chunk of one work unit.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct InputChunk {
    /// The chunk.
    pub chunk: Chunk,
    /// The unit that it is from.
    pub task: TaskId,
    pub(super) segments: IdRange,
    pub(super) splits: IdRange,
    /// Set if the unit is a chunk of another result.
    pub(super) upstream: Option<UpstreamChunk>,
}

/// Hashes of a chunk of a result, with its ids.
#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
pub(super) struct UpstreamChunk {
    pub(super) now: ContentHash,
    /// What it was before it last lost rows, if it has.
    pub(super) before: Option<ContentHash>,
}

/// The ids that a unit's segments or splits have in one run.
#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
pub(super) struct IdRange {
    /// The first, as that run numbers them.
    pub(super) first: i64,
    pub(super) count: i64,
    /// How much higher they are than in the unit's saved rows.
    pub(super) shift: i64,
}

impl KeyedState {
    /// The result's chunks.
    pub(super) fn results(&self) -> impl Iterator<Item = &ChunkRead> {
        self.chunks.iter().map(|chunk| &chunk.read)
    }

    /// The files of the result.
    pub(super) fn result_files(&self) -> impl Iterator<Item = &StoredFile> {
        self.results()
            .chain(&self.counts)
            .flat_map(ChunkRead::files)
    }

    /// The files of the inputs' keys, which are needed once more when their segments have gone.
    pub(super) fn key_files(&self) -> impl Iterator<Item = &StoredFile> {
        let chunks = self.inputs.iter().flatten();
        chunks.map(|input| &input.chunk.keys.stored)
    }
}
