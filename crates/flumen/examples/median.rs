//! A custom Aggregator: the exact median of whole numbers, from a histogram that merges.

use std::collections::BTreeMap;

use flumen::prelude::*;
use serde::{Deserialize, Serialize};

#[derive(Serialize, Deserialize)]
struct Request {
    page: String,
    millis: i64,
}

#[derive(Deserialize)]
struct Timing {
    millis: i64,
}

struct Median;

impl Fold for Median {
    type Row = Timing;
    /// How often each value was seen.
    type State = BTreeMap<i64, u64>;
    type Value = Option<f64>;

    fn partial(&self, seen: &mut Self::State, row: Timing) {
        *seen.entry(row.millis).or_default() += 1;
    }

    fn merge(&self, seen: &mut Self::State, other: Self::State) {
        for (value, times) in other {
            *seen.entry(value).or_default() += times;
        }
    }

    fn finish(&self, seen: Self::State) -> Option<f64> {
        // The value at this position, from 0, if all the values were sorted.
        let nth = |rank: u64| {
            let mut passed = 0;
            seen.iter().find_map(|(&value, times)| {
                passed += times;
                (passed > rank).then_some(value as f64)
            })
        };
        let count: u64 = seen.values().sum();
        // With an odd count, these two are the same value.
        let lower = nth(count.checked_sub(1)? / 2)?;
        let upper = nth(count / 2)?;
        Some(lower.midpoint(upper))
    }

    fn heap_bytes(&self, seen: &Self::State) -> usize {
        // An estimate of a tree's entries, which the engine counts against its memory limit.
        seen.len() * 32
    }
}

/// Each page, with the median of its timings.
pub fn medians() -> Pipe {
    let requests = [
        ("/home", 12),
        ("/cart", 40),
        ("/home", 950),
        ("/cart", 30),
        ("/home", 11),
    ];
    let requests = Pipe::from_rows(requests.map(|(page, millis)| Request {
        page: page.into(),
        millis,
    }));
    requests.group_by(["page"]).every("median", Median).into()
}

fn main() -> flumen::Result<()> {
    for (page, median) in medians().collect::<(String, f64)>(&Engine::new()?)? {
        println!("{page}: {median} ms");
    }
    Ok(())
}
