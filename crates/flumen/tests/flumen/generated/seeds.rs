//! Which seeds a test runs.

use std::ops::Range;

/// So many seeds in a row share their tables.
pub const SEEDS_PER_DATA_SET: u64 = 50;

/// The seeds that the environment asks for, or else the `default` ones.
pub fn seeds(default: Range<u64>) -> Range<u64> {
    let Ok(seeds) = std::env::var("FLUMEN_QUERY_SEEDS") else {
        return default;
    };
    let (start, end) = seeds.split_once("..").expect("seeds are START..END");
    start.parse().unwrap()..end.parse().unwrap()
}

/// The [`seeds`], cut into the runs that share their tables.
pub fn data_sets(default: Range<u64>) -> impl Iterator<Item = Range<u64>> {
    let Range { start, end } = seeds(default);
    (start / SEEDS_PER_DATA_SET..end.div_ceil(SEEDS_PER_DATA_SET)).map(move |number| {
        let first = number * SEEDS_PER_DATA_SET;
        first.max(start)..end.min(first + SEEDS_PER_DATA_SET)
    })
}
