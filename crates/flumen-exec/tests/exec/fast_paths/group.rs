//! The hash aggregate.

use datafusion::physical_plan::aggregates::AggregateExec;

use super::check::{check_query, counted};
use crate::support::{AMPLE_MEMORY, random_batches};

const KEYS: [&str; 4] = [
    "key",
    "value",
    "key, value % 3, id % 2 = 0",
    "to_date(value % 9), value / 4.0, (value - 5)::decimal(20, 2), left(key, 3)",
];
const AGGREGATES: &str = "
    count(*), min(value), min(-id), max(to_date(value)), avg(id),
    max(value::decimal(12, 2)) FILTER (WHERE id % 3 = 0), sum(id) FILTER (WHERE value > 2),
    count(DISTINCT value % 5), count(DISTINCT key) FILTER (WHERE value % 2 = 0), sum(DISTINCT id % 4),
    array_agg(key ORDER BY value DESC, id) FILTER (WHERE id % 4 > 0),
    last_value(key ORDER BY value DESC, id)";

fn group_by(keys: &str, aggregates: &str) -> String {
    format!("SELECT {keys}, {aggregates} FROM t GROUP BY {keys} ORDER BY {keys}")
}

#[tokio::test]
async fn a_group_that_fits_in_memory() {
    for (seed, keys) in (0..).zip(KEYS) {
        for distinct in [7, 2000] {
            let rows = random_batches(seed, 3000, distinct);
            let plan = check_query(&group_by(keys, AGGREGATES), rows, AMPLE_MEMORY).await;
            assert_eq!(counted::<AggregateExec>(&plan, "divisions"), 0);
            assert_eq!(counted::<AggregateExec>(&plan, "ungrouped_rows"), 0);
        }
    }
}

#[tokio::test]
async fn a_group_spills_when_memory_runs_out() {
    let query = group_by(KEYS[2], AGGREGATES);
    let plan = check_query(&query, random_batches(4, 12_000, 5000), 2 << 20).await;
    assert!(counted::<AggregateExec>(&plan, "spills") > 0);
}

#[tokio::test]
async fn a_partial_group_gives_up_when_each_row_has_its_own_key() {
    let aggregates = "
        max(value), count(DISTINCT value), array_agg(value ORDER BY id),
        first_value(value ORDER BY id)";
    let rows = random_batches(5, 310_000, 90_000_000);
    let plan = check_query(&group_by("key", aggregates), rows, AMPLE_MEMORY).await;
    assert!(counted::<AggregateExec>(&plan, "ungrouped_rows") > 0);
}

#[tokio::test]
async fn the_distinct_values_of_one_group_spill() {
    let query = "SELECT count(DISTINCT key), count(DISTINCT value), sum(id) FROM t";
    let plan = check_query(query, random_batches(6, 60_000, 40_000), 1 << 20).await;
    assert!(counted::<AggregateExec>(&plan, "spills") > 0);
}

#[tokio::test]
async fn a_distinct_count_of_no_rows_is_zero() {
    let query = "SELECT count(DISTINCT key), count(DISTINCT value), sum(id) FROM t WHERE id < 0";
    check_query(query, random_batches(7, 3000, 40), AMPLE_MEMORY).await;
}
