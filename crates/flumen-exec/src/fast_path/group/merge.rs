//! Merges the states of any number of groups, in tables that stay in the cache and within their
//! memory.
//!
//! States go into one table until that is too large. They then go into buckets, each of which is
//! merged in the same way by itself.

use std::ops::Range;
use std::sync::Arc;

use arrow::array::RecordBatch;
use datafusion::common::Result;

use super::table::{GroupTable, Grouping};
use crate::fast_path::batches::MAX_BATCH_BYTES;
use crate::fast_path::buckets::{BUCKETS, BucketWriter, Buckets, LEVELS};
use crate::plan::column_exprs;

/// With more groups, the cache misses cost more than buckets do.
const MAX_CACHED_GROUPS: usize = 1 << 19;

/// A merge that is being given its states.
pub(super) struct StateMerge {
    grouping: Arc<Grouping>,
    level: u32,
    target: MergeTarget,
}

enum MergeTarget {
    Table(GroupTable),
    Buckets(BucketWriter),
}

impl StateMerge {
    pub(super) fn new(grouping: Arc<Grouping>) -> Result<Self> {
        Self::at_level(grouping, 0)
    }

    fn at_level(grouping: Arc<Grouping>, level: u32) -> Result<Self> {
        Ok(Self {
            target: MergeTarget::Table(GroupTable::new(Arc::clone(&grouping))?),
            grouping,
            level,
        })
    }

    pub(super) fn push(&mut self, states: &RecordBatch) -> Result<()> {
        let table = match &mut self.target {
            MergeTarget::Buckets(buckets) => return buckets.push(states),
            MergeTarget::Table(table) => table,
        };
        table.add_states(states)?;
        let groups = table.keys.count();
        let is_too_large = table.is_full(MAX_BATCH_BYTES) || groups > MAX_CACHED_GROUPS;
        if is_too_large && groups > 1 && self.level < LEVELS {
            let Grouping {
                states,
                keys,
                runtime,
                metrics,
                ..
            } = &*self.grouping;
            metrics.divisions.add(1);
            let keys = column_exprs(states, &Vec::from_iter(0..*keys));
            let spills = metrics.spills.clone();
            let mut buckets = BucketWriter::new(keys, self.level, Arc::clone(runtime), spills);
            buckets.push(&table.take_states()?)?;
            self.target = MergeTarget::Buckets(buckets);
        }
        Ok(())
    }

    /// The merged groups, in tables that are not empty and have no key in common.
    pub(super) fn finish(self) -> MergedGroups {
        MergedGroups {
            grouping: self.grouping,
            filled: Some(self.target),
            unmerged: Vec::new(),
        }
    }
}

/// The tables of a [`StateMerge`]. Each bucket is merged only when its turn comes.
pub(super) struct MergedGroups {
    grouping: Arc<Grouping>,
    /// The latest merge to have had all its states.
    filled: Option<MergeTarget>,
    /// For each level that has been reached, its buckets and which of them are still to come.
    unmerged: Vec<(Arc<Buckets>, Range<usize>)>,
}

impl MergedGroups {
    fn next_table(&mut self) -> Result<Option<GroupTable>> {
        loop {
            match self.filled.take() {
                Some(MergeTarget::Table(table)) if table.keys.count() > 0 => {
                    return Ok(Some(table));
                }
                Some(MergeTarget::Buckets(buckets)) => {
                    self.unmerged
                        .push((Arc::new(buckets.finish()?), 0..BUCKETS));
                }
                _ => {}
            }
            let Some((buckets, to_come)) = self.unmerged.last_mut() else {
                return Ok(None);
            };
            let Some(bucket) = to_come.next() else {
                self.unmerged.pop();
                continue;
            };
            let mut merge = StateMerge::at_level(Arc::clone(&self.grouping), buckets.level + 1)?;
            for states in Arc::clone(buckets).read(bucket) {
                merge.push(&states?)?;
            }
            self.filled = Some(merge.target);
        }
    }
}

impl Iterator for MergedGroups {
    type Item = Result<GroupTable>;

    fn next(&mut self) -> Option<Self::Item> {
        self.next_table().transpose()
    }
}
