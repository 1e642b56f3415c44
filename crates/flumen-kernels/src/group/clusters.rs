//! Brings the rows of each group together, by a counting sort.

use std::ops::Range;

/// An order of some rows in which those of each group are adjacent. Groups ascend, and the rows of
/// a group keep their order.
#[derive(Clone, Debug)]
pub struct Clusters {
    /// The rows, in that order.
    pub order: Vec<u32>,
    /// Where each group starts in `order`, and then where the last one ends.
    pub starts: Vec<u32>,
}

impl Clusters {
    /// Orders rows by their groups, which are all less than `count`. There must be fewer than 2³²
    /// rows.
    pub fn new(groups: impl Iterator<Item = usize> + Clone, count: usize) -> Self {
        // Each group's entry is one place late. It first counts the group's rows, then is where its
        // next row goes, and so ends as the start of the next group.
        let mut starts = vec![0_u32; count + 1];
        let next = &mut starts[1..];
        for group in groups.clone() {
            next[group] += 1;
        }
        let mut rows = 0;
        for entry in next.iter_mut() {
            rows += std::mem::replace(entry, rows);
        }
        let mut order = vec![0; rows as usize];
        for (group, row) in groups.zip(0..) {
            order[next[group] as usize] = row;
            next[group] += 1;
        }
        Self { order, starts }
    }

    /// Where each group lies in the order.
    pub fn ranges(starts: &[u32]) -> impl Iterator<Item = Range<usize>> {
        let bounds = starts.array_windows();
        bounds.map(|&[start, end]| start as usize..end as usize)
    }
}
