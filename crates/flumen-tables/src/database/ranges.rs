//! Where a table is cut into segments.
//!
//! The cuts follow from the rows themselves, as the chunks of a backup program do. No run has to
//! remember them, and a change moves only the cuts near it. A row is a *candidate* if its hash has
//! none of the bits of [`CANDIDATE_MASK`]. A candidate starts a segment if its hash is the least
//! among its neighbours', which keeps the segments about equally long.

/// One row in 1,024 is a candidate.
pub(crate) const CANDIDATE_MASK: u64 = (1 << 10) - 1;
/// How many candidates on each side are neighbours. A segment then has some 17,000 rows.
const NEIGHBOURS: usize = 8;
/// A larger table has longer segments, so that it has at most about a thousand.
const MAX_CANDIDATES: usize = 16 << 10;

/// Given the hashes of the candidates in the table's order, the indices of those that start a
/// segment.
pub(crate) fn choose_boundaries(hashes: &[u64]) -> Vec<usize> {
    let mut candidates: Vec<usize> = (0..hashes.len()).collect();
    let mut mask = CANDIDATE_MASK;
    while candidates.len() > MAX_CANDIDATES && mask != u64::MAX {
        mask = mask << 2 | 3;
        candidates.retain(|&index| hashes[index] & mask == 0);
    }
    let least_in_middle = |window: &[usize]| {
        let middle = window[NEIGHBOURS];
        let is_least = |&other: &usize| other == middle || hashes[middle] < hashes[other];
        window.iter().all(is_least).then_some(middle)
    };
    let windows = candidates.windows(2 * NEIGHBOURS + 1);
    windows.filter_map(least_in_middle).collect()
}

/// The name of the segment at `index`.
pub(crate) fn range_name(index: usize) -> String {
    format!("range-{index:04}")
}
