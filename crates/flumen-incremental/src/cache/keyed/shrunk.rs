//! Hands a change on from one result to the subplan that reads it.
//!
//! Keys in no order take a few rows from every chunk of a result. Were all the keys of those chunks
//! taken to have changed, the next subplan would be redone in full. But where only row-wise steps
//! lie between the two, a chunk that has only lost rows gives what it gave before, less some rows.
//! Only their keys have changed.

use std::collections::HashMap;
use std::ops::Range;

use flumen_base::{ContentHash, Result};
use flumen_tables::chunks::KeyFile;
use flumen_taps::Taps;

use super::inputs::KeyedInput;
use crate::cache::keyed_state::InputChunk;

/// The keys that a pipeline has made of one chunk of a result, before and after that lost rows.
pub(super) struct ShrunkInput {
    /// The places among the pipeline's old chunks.
    pub(super) old: Range<usize>,
    /// The places among its new ones.
    pub(super) new: Range<usize>,
    before: Vec<KeyFile>,
    after: Vec<KeyFile>,
}

impl ShrunkInput {
    /// All such pairs of a pipeline, which had the `old` chunks.
    pub(super) fn find(old: &[InputChunk], new: &KeyedInput) -> Vec<Self> {
        if !new.fingerprint.is_row_wise() {
            return Vec::new();
        }
        let old_units = units(old).filter_map(|unit| Some((old[unit.start].upstream?.now, unit)));
        let mut old_units: HashMap<ContentHash, Range<usize>> = old_units.collect();
        let keys = |chunks: &[InputChunk]| chunks.iter().map(|it| it.chunk.keys.clone()).collect();
        let pair = |unit: Range<usize>| {
            let earlier = old_units.remove(&new.chunks[unit.start].upstream?.before?)?;
            Some(Self {
                before: keys(&old[earlier.clone()]),
                after: keys(&new.chunks[unit.clone()]),
                old: earlier,
                new: unit,
            })
        };
        units(&new.chunks).filter_map(pair).collect()
    }

    /// About how many rows it has lost.
    pub(super) fn lost_rows(&self) -> usize {
        let count = |files: &[KeyFile]| files.iter().map(|file| file.count).sum::<usize>();
        count(&self.before).abs_diff(count(&self.after))
    }

    /// The codes of those rows.
    pub(super) fn lost_codes(&self, taps: &Taps) -> Result<Vec<i64>> {
        let read = |files: &[KeyFile]| -> Result<Vec<i64>> {
            let codes = files.iter().map(|file| file.read(taps));
            Ok(codes.collect::<Result<Vec<_>>>()?.concat())
        };
        let mut lost = read(&self.before)?;
        let mut kept = read(&self.after)?.into_iter().peekable();
        lost.retain(|code| kept.next_if_eq(code).is_none());
        // Some are left over if the rows have come in another order, which only adds work.
        lost.extend(kept);
        Ok(lost)
    }
}

/// The places of each unit's chunks.
fn units(chunks: &[InputChunk]) -> impl Iterator<Item = Range<usize>> {
    let mut start = 0;
    chunks.chunk_by(|a, b| a.task == b.task).map(move |unit| {
        start += unit.len();
        start - unit.len()..start
    })
}
