//! The groups of segments by which entries are looked up.
//!
//! A group is one segment, unless a source has so many small ones that an entry for each would cost
//! more than it saves.

use std::ops::Range;

use flumen_base::{ContentHash, Result};
use flumen_tables::{SegmentId, TableSource};
use twox_hash::XxHash3_64;

const MAX_UNGROUPED_SEGMENTS: usize = 1000;
const SMALL_SEGMENT_BYTES: u64 = 256 << 10;
const MEAN_GROUP_BYTES: u64 = 4 << 20;
/// To open a segment costs about as much as to read so many bytes.
const MIN_COUNTED_BYTES: u64 = 16 << 10;

/// The groups of a source, as ranges of segments. A group ends after a segment whose name hashes to
/// say so. A new segment thus changes one group, and not all that follow.
pub(super) fn groups(source: &dyn TableSource, may_group: bool) -> Vec<Range<usize>> {
    let is_grouping = may_group && source.segment_count() > MAX_UNGROUPED_SEGMENTS;
    let mut groups: Vec<Range<usize>> = Vec::new();
    let mut is_open = false;
    for (index, segment) in source.segments().enumerate() {
        let is_small = is_grouping && segment.size < SMALL_SEGMENT_BYTES;
        match groups.last_mut() {
            Some(group) if is_open && is_small => group.end += 1,
            _ => groups.push(index..index + 1),
        }
        let hash = XxHash3_64::oneshot(segment.name.as_bytes());
        is_open = is_small && hash % MEAN_GROUP_BYTES >= segment.size.max(MIN_COUNTED_BYTES);
    }
    groups
}

/// The fingerprint of a group, if `fingerprint` knows that of each segment. A group of one has that
/// segment's.
pub(super) fn group_fingerprint(
    group: &Range<usize>,
    fingerprint: impl Fn(SegmentId) -> Result<Option<ContentHash>>,
) -> Result<Option<ContentHash>> {
    let each = group
        .clone()
        .map(|index| fingerprint(SegmentId::new(index)));
    let each: Option<Vec<ContentHash>> = each.collect::<Result<_>>()?;
    Ok(each.map(|each| match each[..] {
        [only] => only,
        _ => ContentHash::of_hashes(each),
    }))
}
