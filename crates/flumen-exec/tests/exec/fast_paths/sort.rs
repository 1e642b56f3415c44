//! The sort.

use datafusion::physical_plan::sorts::sort::SortExec;
use datafusion::physical_plan::sorts::sort_preserving_merge::SortPreservingMergeExec;

use super::check::{check_query, counted};
use crate::support::{AMPLE_MEMORY, random_batches};

#[tokio::test]
async fn a_sort_that_fits_in_memory() {
    let query = "SELECT key, value, id FROM t ORDER BY value DESC, key, id";
    for (seed, keys) in [(6, 2), (7, 50), (8, 100_000)] {
        let plan = check_query(query, random_batches(seed, 5000, keys), AMPLE_MEMORY).await;
        assert_eq!(counted::<SortPreservingMergeExec>(&plan, "fallbacks"), 0);
    }
}

#[tokio::test]
async fn a_sort_of_one_partition() {
    let query = "SELECT key, value, id FROM t ORDER BY key DESC NULLS LAST, id";
    let plan = check_query(query, random_batches(9, 1000, 50), AMPLE_MEMORY).await;
    assert_eq!(counted::<SortExec>(&plan, "fallbacks"), 0);
}

#[tokio::test]
async fn a_sort_falls_back_when_memory_runs_out() {
    let query = "SELECT repeat(key, 9) AS key, id FROM t ORDER BY 1 NULLS FIRST, id";
    let plan = check_query(query, random_batches(10, 30_000, 500), 6 << 20).await;
    assert_eq!(counted::<SortPreservingMergeExec>(&plan, "fallbacks"), 1);
}

#[tokio::test]
async fn a_sort_by_expressions() {
    let query = "SELECT key, id FROM t ORDER BY id % 7 DESC, lower(key), id";
    let plan = check_query(query, random_batches(17, 5000, 50), AMPLE_MEMORY).await;
    assert_eq!(counted::<SortPreservingMergeExec>(&plan, "fallbacks"), 0);
}

#[tokio::test]
async fn a_sort_sees_whether_all_its_rows_are_in_order() {
    // The rows are in order throughout, in each partition, in each batch, and up to the last row.
    let orders = [
        ("id / 10, id", 1),
        ("id % 2000, id", 0),
        ("id % 1000, id", 0),
        ("id % 5999, id", 0),
    ];
    for (order, presorted) in orders {
        let query = format!("SELECT * FROM t ORDER BY {order}");
        let plan = check_query(&query, random_batches(18, 6000, 50), AMPLE_MEMORY).await;
        let found = counted::<SortPreservingMergeExec>(&plan, "presorted");
        assert_eq!(found, presorted, "{order}");
    }
}
