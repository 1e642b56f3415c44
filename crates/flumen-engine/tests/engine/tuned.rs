//! Tuned operators give the rows of their plain twins.

use std::sync::Arc;

use arrow::array::{ArrayRef, AsArray, Int64Array, RecordBatch, StringArray};
use arrow::compute::concat_batches;
use datafusion::datasource::MemTable;
use datafusion::execution::runtime_env::RuntimeEnvBuilder;
use datafusion::physical_plan::collect;
use datafusion::prelude::{SessionConfig, SessionContext};
use rand::prelude::*;

/// Three partitions of `rows` rows in all, with about `keys` different keys.
fn table(seed: u64, rows: i64, keys: u32) -> MemTable {
    let random = &mut StdRng::seed_from_u64(seed);
    let batch = |start: i64| {
        let ids = Int64Array::from_iter_values(start..rows.min(start + 1000));
        let mut maybe = || {
            random
                .random_bool(0.99)
                .then(|| random.random_range(0..keys))
        };
        let key: StringArray = ids
            .iter()
            .map(|_| maybe().map(|key| format!("{key:é>width$}", width = key as usize % 20)))
            .collect();
        let value: Int64Array = ids.iter().map(|_| maybe().map(i64::from)).collect();
        let columns: [(_, ArrayRef, _); 3] = [
            ("id", Arc::new(ids), true),
            ("key", Arc::new(key), true),
            ("value", Arc::new(value), true),
        ];
        RecordBatch::try_from_iter_with_nullable(columns).unwrap()
    };
    let batches: Vec<_> = (0..rows).step_by(1000).map(batch).collect();
    MemTable::try_new(
        batches[0].schema(),
        batches
            .chunks(batches.len().div_ceil(3))
            .map(<[_]>::to_vec)
            .collect(),
    )
    .unwrap()
}

async fn check(query: &str, table: MemTable, memory: usize) {
    let mut config = SessionConfig::new()
        .with_target_partitions(3)
        .with_batch_size(1000)
        .with_sort_spill_reservation_bytes(1 << 16);
    config
        .options_mut()
        .optimizer
        .enable_round_robin_repartition = false;
    let session = SessionContext::new_with_config(config);
    session.register_table("t", Arc::new(table)).unwrap();
    let plan = || async {
        session
            .sql(query)
            .await
            .unwrap()
            .create_physical_plan()
            .await
            .unwrap()
    };
    let (plain, twin) = (plan().await, plan().await);
    let tuned = flumen_engine::tune(Arc::clone(&twin)).unwrap();
    assert!(!Arc::ptr_eq(&tuned, &twin));

    let runtime = RuntimeEnvBuilder::new()
        .with_memory_pool(flumen_engine::memory_pool(memory, 3))
        .build_arc()
        .unwrap();
    let bounded = datafusion::execution::TaskContext::from(&session).with_runtime(runtime);
    let whole = |batches: Vec<RecordBatch>| concat_batches(&twin.schema(), &batches).unwrap();
    let found = whole(collect(tuned, Arc::new(bounded)).await.unwrap());
    assert!(
        found
            .column(0)
            .as_string::<i32>()
            .iter()
            .any(|key| key.is_none())
    );
    assert!(
        found == whole(collect(plain, session.task_ctx()).await.unwrap()),
        "{query}"
    );
}

#[tokio::test]
async fn groups_with_few_keys_with_little_memory_and_with_a_key_for_each_row() {
    let query = "SELECT key, count(*), min(value), max(value::decimal(12, 2)) FILTER (WHERE id % 3 = 0), min(-id), sum(id) FILTER (WHERE value > 2) FROM t GROUP BY key ORDER BY key";
    check(query, table(1, 5000, 7), usize::MAX / 2).await;
    check(query, table(2, 30_000, 20_000), 2 << 20).await;
    check(
        "SELECT key, max(value) FROM t GROUP BY key ORDER BY key",
        table(3, 310_000, 9_000_000),
        usize::MAX / 2,
    )
    .await;
}

#[tokio::test]
async fn sorts_that_fit_and_sorts_that_turn_out_not_to() {
    check(
        "SELECT key, value, id FROM t ORDER BY value DESC, key, id",
        table(4, 5000, 50),
        usize::MAX / 2,
    )
    .await;
    check(
        "SELECT repeat(key, 9) AS key, id FROM t ORDER BY 1 NULLS FIRST, id",
        table(5, 30_000, 500),
        6 << 20,
    )
    .await;
}
