//! Windows, over sorted rows and in place.

use datafusion::physical_plan::sorts::sort_preserving_merge::SortPreservingMergeExec;
use datafusion::physical_plan::windows::{BoundedWindowAggExec, WindowAggExec};

use super::check::{check_query, counted};
use crate::support::{AMPLE_MEMORY, random_batches};

const FUNCTIONS: &str = "
    row_number() OVER total, lag(value) OVER total, lead(key, 2, 'none') OVER total,
    lag(value, -3) OVER total, lag(value) IGNORE NULLS OVER total, ntile(3) OVER total,
    rank() OVER tied, dense_rank() OVER tied, percent_rank() OVER tied";
const AGGREGATES: [&str; 13] = [
    "count(*)",
    "count(value)",
    "sum(value)",
    "avg(value::decimal(9, 2))",
    "sum(value / 4.0)",
    "avg(value * 0.5)",
    "min(key)",
    "max(value)",
    "sum(value) FILTER (WHERE id % 2 = 0)",
    "first_value(value)",
    "last_value(key)",
    "first_value(value) IGNORE NULLS",
    "last_value(value) IGNORE NULLS",
];
const FRAMES: [&str; 6] = [
    "ROWS UNBOUNDED PRECEDING",
    "ROWS BETWEEN 3 PRECEDING AND 1 FOLLOWING",
    "ROWS BETWEEN 5 PRECEDING AND 2 PRECEDING",
    "ROWS BETWEEN 1 FOLLOWING AND UNBOUNDED FOLLOWING",
    "ROWS BETWEEN UNBOUNDED PRECEDING AND UNBOUNDED FOLLOWING",
    "GROUPS BETWEEN 1 PRECEDING AND CURRENT ROW",
];

/// Each way to partition, and whether it can be computed in place.
const PARTITIONS: [(&str, bool); 3] = [
    ("PARTITION BY key", true),
    ("PARTITION BY value % 3, id % 2", true),
    ("", false),
];

/// Checks calls over the windows `total` and `tied`, both in place and over sorted rows.
async fn check_calls(seed: u64, calls: &str, partition: &str, is_in_place: bool) {
    let windows = format!(
        "SELECT id, {calls} FROM t WINDOW total AS ({partition} ORDER BY value % 5 DESC, id),
            tied AS ({partition} ORDER BY value % 5 DESC)"
    );
    let rows = random_batches(seed, 2100, 40);
    let plan = check_query(
        &format!("{windows} ORDER BY id"),
        rows.clone(),
        AMPLE_MEMORY,
    )
    .await;
    if is_in_place {
        assert_eq!(
            counted::<SortPreservingMergeExec>(&plan, "presorted"),
            1,
            "{windows}"
        );
        // A sort with a limit has no fast path, so the windows below it are over sorted rows.
        check_query(
            &format!("{windows} ORDER BY id LIMIT 9999"),
            rows,
            AMPLE_MEMORY,
        )
        .await;
    }
}

#[tokio::test]
async fn ranks_and_offsets() {
    for (seed, (partition, is_in_place)) in (0..).zip(PARTITIONS) {
        check_calls(seed, FUNCTIONS, partition, is_in_place).await;
    }
}

#[tokio::test]
async fn aggregates_over_frames() {
    for (seed, frame) in (0..).zip(FRAMES) {
        let (partition, is_in_place) = PARTITIONS[seed as usize % PARTITIONS.len()];
        let over = format!("OVER ({partition} ORDER BY value % 5 DESC, id {frame})");
        let calls = AGGREGATES.map(|call| format!("{call} {over}"));
        let named = (0..)
            .zip(calls)
            .map(|(index, call)| format!("{call} AS c{index}"));
        check_calls(
            seed,
            &Vec::from_iter(named).join(", "),
            partition,
            is_in_place,
        )
        .await;
    }
}

#[tokio::test]
async fn frames_that_end_with_the_peers() {
    let calls = "sum(value) OVER tied, max(key) OVER tied, count(*) OVER (PARTITION BY key)";
    check_calls(6, calls, "PARTITION BY key", true).await;
}

#[tokio::test]
async fn windows_that_share_a_sort_in_reverse() {
    let calls =
        "lag(value) OVER total, lag(value, 2) OVER (PARTITION BY key ORDER BY value % 5, id DESC)";
    check_calls(7, calls, "PARTITION BY key", true).await;
}

#[tokio::test]
async fn windows_with_different_partitions() {
    let calls = "lag(id) OVER total, sum(id) OVER (PARTITION BY value)";
    check_calls(8, calls, "PARTITION BY key", true).await;
}

#[tokio::test]
async fn windows_in_place_fall_back_when_memory_runs_out() {
    let query = "
        SELECT id, sum(value) OVER (PARTITION BY long), length(long)
        FROM (SELECT *, repeat(key, 9) AS long FROM t) ORDER BY id";
    let plan = check_query(query, random_batches(9, 30_000, 500), 6 << 20).await;
    assert!(counted::<SortPreservingMergeExec>(&plan, "fallbacks") > 0);
}

#[tokio::test]
async fn a_partition_that_is_larger_than_memory() {
    let rows = random_batches(10, 30_000, 500);
    let query = |call| format!("SELECT id, key, {call} FROM t ORDER BY id LIMIT 99");
    let plan = check_query(&query("sum(value) OVER ()"), rows.clone(), 1 << 20).await;
    assert!(counted::<WindowAggExec>(&plan, "spills") > 0);
    let plan = check_query(&query("sum(value) OVER (ORDER BY id)"), rows, 2 << 20).await;
    assert_eq!(counted::<BoundedWindowAggExec>(&plan, "fallbacks"), 1);
}
