//! Works out which rows are in each row's frame.

use std::ops::Range;

/// Where a frame starts, or the last row that it holds.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum FrameBound {
    /// The edge of the row's partition.
    Unbounded,
    /// So many rows after the row, or before it if negative.
    Rows(i64),
    /// The edge of the row's peers, which are the rows that tie with it.
    Peers,
}

/// The frame of each row, which may be empty. Neither the starts nor the ends ever go back.
///
/// `partitions` and `peers` each cover all the rows, of which there are fewer than 2³². `peers` may
/// be empty if no bound needs them.
pub fn frames(
    partitions: &[Range<usize>],
    peers: &[Range<usize>],
    start: FrameBound,
    end: FrameBound,
) -> Vec<Range<u32>> {
    let mut frames = Vec::with_capacity(partitions.last().map_or(0, |last| last.end));
    let mut peers = peers.iter();
    let mut tied = &(0..0);
    for partition in partitions {
        for row in partition.clone() {
            if row >= tied.end {
                tied = peers.next().unwrap_or(partition);
            }
            let shifted = |row: usize, rows: i64| {
                let row = (row as i64).saturating_add(rows);
                row.clamp(partition.start as i64, partition.end as i64) as usize
            };
            let first = match start {
                FrameBound::Unbounded => partition.start,
                FrameBound::Rows(rows) => shifted(row, rows),
                FrameBound::Peers => tied.start,
            };
            let after = match end {
                FrameBound::Unbounded => partition.end,
                FrameBound::Rows(rows) => shifted(row + 1, rows),
                FrameBound::Peers => tied.end,
            };
            frames.push(first as u32..after.max(first) as u32);
        }
    }
    frames
}
