//! The hash join.

use datafusion::physical_plan::joins::HashJoinExec;

use super::check::{check_query, counted};
use crate::support::{AMPLE_MEMORY, random_batches};

/// Checks a join in ample memory and in too little. Its result is summed up, so that only the join
/// needs much memory.
async fn check_join(seed: u64, joined: &str) {
    let query =
        format!("SELECT count(*), count(a), count(b), sum(a * b), sum(a + 1) FROM ({joined})");
    for (memory, spills) in [(AMPLE_MEMORY, false), (1 << 20, true)] {
        let plan = check_query(&query, random_batches(seed, 30_000, 20_000), memory).await;
        let found = counted::<HashJoinExec>(&plan, "spills");
        assert_eq!(found > 0, spills, "{joined}");
    }
}

#[tokio::test]
async fn joins_that_yield_pairs() {
    for (seed, kind) in (0..).zip(["INNER", "LEFT", "RIGHT", "FULL"]) {
        let pairs = "SELECT l.id AS a, r.id AS b FROM t l";
        let on = "l.key = r.key AND l.id % 3 <> r.id % 3";
        check_join(seed, &format!("{pairs} {kind} JOIN t r ON {on}")).await;
    }
}

#[tokio::test]
async fn joins_that_filter() {
    for (seed, test) in (4..).zip(["EXISTS", "NOT EXISTS"]) {
        let matches = "SELECT 1 FROM t r WHERE r.key = l.key AND r.id > l.id";
        let rows = format!("SELECT id AS a, value AS b FROM t l WHERE {test} ({matches})");
        check_join(seed, &rows).await;
    }
}

#[tokio::test]
async fn a_join_whose_nulls_match() {
    let pairs = "SELECT l.id AS a, r.id AS b FROM t l JOIN t r";
    check_join(6, &format!("{pairs} ON l.key IS NOT DISTINCT FROM r.key")).await;
}
