//! The partial step of `top`, against a sort of each group.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use arrow::array::{AsArray, RecordBatch};
use arrow::datatypes::Int64Type;
use flumen_exec::{OperatorExec, PartialTopNExec, SortDirection};

use crate::support::{AMPLE_MEMORY, Sandbox, column, in_memory, random_batches};

/// The ids of the rows with the `count` highest values of each key. Nulls are lowest, and the
/// earlier of two equal rows is higher.
fn best_ids(batches: &[RecordBatch], count: usize) -> BTreeSet<i64> {
    let mut groups: BTreeMap<_, Vec<_>> = BTreeMap::new();
    for rows in batches {
        let ids = rows.column(0).as_primitive::<Int64Type>().values();
        let values = rows.column(2).as_primitive::<Int64Type>();
        for ((key, value), id) in rows
            .column(1)
            .as_string::<i32>()
            .iter()
            .zip(values)
            .zip(ids)
        {
            groups.entry(key).or_default().push((value, -id));
        }
    }
    let best = groups.into_values().flat_map(|mut rows| {
        rows.sort();
        rows.into_iter().rev().take(count).map(|(_, id)| -id)
    });
    best.collect()
}

#[tokio::test]
async fn the_best_rows_get_through_in_their_order() {
    let cases = [
        (1, 5, AMPLE_MEMORY),
        (3, 300, AMPLE_MEMORY),
        (2, 9000, AMPLE_MEMORY),
        (2, 3000, 1 << 19),
    ];
    for (seed, (count, keys, memory)) in (0..).zip(cases) {
        let batches = random_batches(seed, 25_000, keys);
        let input = in_memory(&batches);
        let descending = SortDirection {
            descending: true,
            nulls_first: false,
        };
        let top = PartialTopNExec {
            count,
            keys: 1,
            order: vec![descending],
        };
        let exprs = vec![column(&input, "key"), column(&input, "value")];
        let plan = OperatorExec::build(Arc::new(top), vec![input], exprs, Vec::new());
        let mut sandbox = Sandbox::new();
        sandbox.memory = memory;
        let found = sandbox.run(&plan).await;
        let found = found.column(0).as_primitive::<Int64Type>().values();
        assert!(found.is_sorted());

        let found = BTreeSet::from_iter(found.iter().copied());
        let best = best_ids(&batches, count);
        assert!(found.is_superset(&best), "seed {seed}");
        assert_eq!(
            found.len() == best.len(),
            memory == AMPLE_MEMORY,
            "seed {seed}"
        );
    }
}
