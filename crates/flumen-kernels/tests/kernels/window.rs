//! Aggregates over frames, against a loop over each frame.

use std::ops::Range;

use flumen_kernels::{FrameBound, fold_frames, frames};
use rand::prelude::*;

/// Cuts some rows into runs of random lengths.
fn runs(random: &mut StdRng, rows: Range<usize>, longest: usize) -> Vec<Range<usize>> {
    let mut runs = Vec::new();
    let mut start = rows.start;
    while start < rows.end {
        let end = rows.end.min(start + random.random_range(1..=longest));
        runs.push(start..end);
        start = end;
    }
    runs
}

fn bound(random: &mut StdRng) -> FrameBound {
    let near = FrameBound::Rows(random.random_range(-4..5));
    let far = FrameBound::Rows(*[i64::MIN, i64::MAX].choose(random).unwrap());
    let bounds = [FrameBound::Unbounded, FrameBound::Peers, near, near, far];
    *bounds.choose(random).unwrap()
}

/// The summary of some rows is a hash that depends on their order, and its power of the base.
type PolynomialHash = (u64, u64);

fn append((a, a_power): PolynomialHash, (b, b_power): PolynomialHash) -> PolynomialHash {
    (
        a.wrapping_mul(b_power).wrapping_add(b),
        a_power.wrapping_mul(b_power),
    )
}

#[test]
fn each_frame_has_its_rows_in_order() {
    for seed in 0..300 {
        let random = &mut StdRng::seed_from_u64(seed);
        let partitions = runs(random, 0..60, 25);
        let peers = partitions
            .iter()
            .flat_map(|rows| runs(random, rows.clone(), 3));
        let peers = Vec::from_iter(peers);
        let start = bound(random);
        let end = bound(random);
        let of_row = |row| (row as u64 + 1, 61);
        let found = fold_frames(
            &frames(&partitions, &peers, start, end),
            (0, 1),
            of_row,
            append,
        );

        assert_eq!(found.len(), 60);
        for (row, found) in found.into_iter().enumerate() {
            let run_of =
                |runs: &[Range<usize>]| runs.iter().find(|run| run.contains(&row)).cloned();
            let tied = run_of(&peers).unwrap();
            let distance = |other: usize| other as i64 - row as i64;
            let is_after_start = |&other: &usize| match start {
                FrameBound::Unbounded => true,
                FrameBound::Rows(rows) => distance(other) >= rows,
                FrameBound::Peers => other >= tied.start,
            };
            let is_before_end = |&other: &usize| match end {
                FrameBound::Unbounded => true,
                FrameBound::Rows(rows) => distance(other) <= rows,
                FrameBound::Peers => other < tied.end,
            };
            let frame = run_of(&partitions)
                .unwrap()
                .filter(is_after_start)
                .filter(is_before_end);
            assert_eq!(found, frame.map(of_row).fold((0, 1), append), "seed {seed}");
        }
    }
}
