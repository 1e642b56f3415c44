//! The chunks that the pipelines below a keyed subplan have made or reused.

use std::collections::BTreeMap;

use flumen_base::{ContentHash, Error, Result, digest};
use flumen_tables::chunks::ChunkRead;
use flumen_tables::{SourceId, SplitLocation, TaskId, TaskReport};

use crate::cache::keyed_state::{IdRange, InputChunk, UpstreamChunk};
use crate::cache::unit::{IdShifts, WorkUnit};
use crate::fingerprint::PlanFingerprint;

/// What one pipeline gives to a keyed subplan.
#[derive(Debug)]
pub struct KeyedInput {
    /// The source that it scans.
    pub source: SourceId,
    /// Which of the operator's inputs it is. Under a union, one input has several pipelines.
    pub input: usize,
    /// What it computes.
    pub fingerprint: PlanFingerprint,
    /// A hash of its fingerprint and of the layout of its rows. The rows of its small sides are not
    /// in it, since a change to those shows in the chunks.
    pub identity: ContentHash,
    /// Its chunks, in input order.
    pub chunks: Vec<InputChunk>,
}

impl KeyedInput {
    /// The chunks that these `units` give through the output at `index`, which has these `reports`.
    pub fn chunks_of(
        units: &[WorkUnit],
        index: usize,
        mut reports: BTreeMap<TaskId, TaskReport>,
    ) -> Result<Vec<InputChunk>> {
        let mut chunks = Vec::new();
        for unit in units {
            let Some(report) = reports.remove(&unit.task) else {
                return Err(Error::internal("a work unit has reported no chunks"));
            };
            let shifts = match unit.entries.get(index) {
                Some(entry) => unit.shifts(entry),
                None => IdShifts::default(),
            };
            let range = |first: u32, shift| IdRange {
                first: first.into(),
                count: unit.split_count() as i64,
                shift,
            };
            let upstream = upstream_chunk(unit)?;
            chunks.extend(report.chunks.into_iter().map(|chunk| InputChunk {
                chunk,
                task: unit.task,
                segments: range(unit.first_segment().raw(), shifts.segments),
                splits: range(unit.first_split().raw(), shifts.splits),
                upstream,
            }));
        }
        Ok(chunks)
    }

    /// How to read one of its chunks with this run's ids.
    pub fn read(&self, chunk: &InputChunk) -> ChunkRead {
        let shifts = IdShifts {
            segments: chunk.segments.shift,
            splits: chunk.splits.shift,
        };
        ChunkRead {
            renumberings: shifts.renumberings(&self.fingerprint),
            ..chunk.chunk.clone().into()
        }
    }

    /// Whether its rows say where they stood, so that their order can show in the result.
    pub(super) fn has_ids(&self) -> bool {
        !self.fingerprint.segment_id_columns().is_empty()
            || !self.fingerprint.split_id_columns().is_empty()
    }
}

fn upstream_chunk(unit: &WorkUnit) -> Result<Option<UpstreamChunk>> {
    let [split] = unit.listed_splits() else {
        return Ok(None);
    };
    let SplitLocation::Chunk(read) = &split.location else {
        return Ok(None);
    };
    let with_ids = |content: ContentHash| digest(&(content, &read.renumberings));
    Ok(Some(UpstreamChunk {
        now: with_ids(read.content())?,
        before: read.shrunk_from.map(with_ids).transpose()?,
    }))
}
