//! Aggregates each row's frame in constant time a row on average, by the "two stacks" algorithm.
//!
//! Nothing is subtracted as rows leave a frame, which would not work for a minimum, and would let a
//! huge float spoil all later sums. A frame's summary is instead merged from that of its older rows
//! and that of its newer ones.

use std::ops::Range;

/// The summary of each of the [`frames`](crate::frames). `merge` takes the summary of some rows and
/// that of the rows after them, and must be associative. `empty` is the summary of no rows.
pub fn fold_frames<T: Copy>(
    frames: &[Range<u32>],
    empty: T,
    of_row: impl Fn(usize) -> T,
    mut merge: impl FnMut(T, T) -> T,
) -> Vec<T> {
    // For each row before `newer_rows`, going back, the summary from that row up to them.
    let mut older = Vec::new();
    let mut newer_rows = 0..0;
    let mut newer = empty;
    let summary = |frame: &Range<u32>| {
        let start = frame.start as usize;
        if start >= newer_rows.end {
            newer_rows = start..start;
            newer = empty;
        }
        while newer_rows.end < frame.end as usize {
            newer = merge(newer, of_row(newer_rows.end));
            newer_rows.end += 1;
        }
        if start > newer_rows.start {
            older.clear();
            let mut suffix = empty;
            for row in (start..newer_rows.end).rev() {
                suffix = merge(of_row(row), suffix);
                older.push(suffix);
            }
            newer_rows.start = newer_rows.end;
            newer = empty;
        }
        match newer_rows.start - start {
            0 => newer,
            older_rows => merge(older[older_rows - 1], newer),
        }
    };
    frames.iter().map(summary).collect()
}
