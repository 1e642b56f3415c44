//! Flumen's own group and sort give the rows of DataFusion's, which they fall back on when memory
//! runs out.

use std::fmt;
use std::sync::{Arc, Mutex};

use arrow::array::{Array, ArrayRef, Int64Array, RecordBatch, StringArray};
use arrow::compute::concat_batches;
use datafusion::datasource::MemTable;
use datafusion::execution::TaskContext;
use datafusion::execution::memory_pool::{
    MemoryConsumer, MemoryLimit, MemoryPool, MemoryReservation,
};
use datafusion::execution::runtime_env::RuntimeEnvBuilder;
use datafusion::physical_plan::{ExecutionPlan, collect};
use datafusion::prelude::{SessionConfig, SessionContext};
use flumen_exec::{fast_path, memory_pool};
use rand::prelude::*;

const PARTITIONS: usize = 3;
const BATCH_ROWS: usize = 1000;
const AMPLE_MEMORY: usize = usize::MAX / 2;

// Words that tell the operators apart by the names under which they reserve memory.
const OUR_GROUP: &str = "group";
const OUR_SORT: &str = "sort";
const DATAFUSION_GROUP: &str = "AggregateStream";
const DATAFUSION_SORT: &str = "ExternalSorter";

/// Notes who reserves memory. A fast path looks like DataFusion's operator in a plan, so this is
/// how a test knows which of the two ran.
#[derive(Debug)]
struct RecordingPool {
    pool: Arc<dyn MemoryPool>,
    consumers: Mutex<Vec<String>>,
}

impl RecordingPool {
    /// Whether each of these operators ran.
    fn ran<const N: usize>(&self, operators: [&str; N]) -> [bool; N] {
        let consumers = self.consumers.lock().unwrap();
        operators.map(|word| consumers.iter().any(|name| name.contains(word)))
    }
}

impl fmt::Display for RecordingPool {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}", self.pool)
    }
}

impl MemoryPool for RecordingPool {
    fn name(&self) -> &str {
        self.pool.name()
    }

    fn register(&self, consumer: &MemoryConsumer) {
        self.consumers.lock().unwrap().push(consumer.name().into());
        self.pool.register(consumer);
    }

    fn unregister(&self, consumer: &MemoryConsumer) {
        self.pool.unregister(consumer);
    }

    fn grow(&self, reservation: &MemoryReservation, bytes: usize) {
        self.pool.grow(reservation, bytes);
    }

    fn shrink(&self, reservation: &MemoryReservation, bytes: usize) {
        self.pool.shrink(reservation, bytes);
    }

    fn try_grow(
        &self,
        reservation: &MemoryReservation,
        bytes: usize,
    ) -> datafusion::common::Result<()> {
        self.pool.try_grow(reservation, bytes)
    }

    fn reserved(&self) -> usize {
        self.pool.reserved()
    }

    fn memory_limit(&self) -> MemoryLimit {
        self.pool.memory_limit()
    }
}

/// Rows of `id`, `key` and `value`, with about `keys` different keys and a few nulls.
fn random_table(seed: u64, rows: i64, keys: u32) -> MemTable {
    let mut random = StdRng::seed_from_u64(seed);
    let mut draw = || {
        let is_present = random.random_bool(0.99);
        is_present.then(|| random.random_range(0..keys))
    };
    let text_of = |key: u32| format!("{key:é>width$}", width = key as usize % 20);

    let mut batches = Vec::new();
    for start in (0..rows).step_by(BATCH_ROWS) {
        let id = Int64Array::from_iter_values(start..rows.min(start + BATCH_ROWS as i64));
        let key: StringArray = id.iter().map(|_| draw().map(text_of)).collect();
        let value: Int64Array = id.iter().map(|_| draw().map(i64::from)).collect();
        let columns: [(_, ArrayRef, _); 3] = [
            ("id", Arc::new(id), true),
            ("key", Arc::new(key), true),
            ("value", Arc::new(value), true),
        ];
        batches.push(RecordBatch::try_from_iter_with_nullable(columns).unwrap());
    }
    let partitions = batches.chunks(batches.len().div_ceil(PARTITIONS));
    MemTable::try_new(batches[0].schema(), partitions.map(<[_]>::to_vec).collect()).unwrap()
}

async fn plan(session: &SessionContext, query: &str) -> Arc<dyn ExecutionPlan> {
    let frame = session.sql(query).await.unwrap();
    frame.create_physical_plan().await.unwrap()
}

async fn execute(plan: Arc<dyn ExecutionPlan>, context: TaskContext) -> RecordBatch {
    let schema = plan.schema();
    concat_batches(&schema, &collect(plan, Arc::new(context)).await.unwrap()).unwrap()
}

/// Checks that a query over `t` gives the same rows with the fast paths, in so much memory, as
/// without them. Returns the pool that the fast paths ran with.
async fn compare(query: &str, t: MemTable, memory: usize) -> Arc<RecordingPool> {
    let config = SessionConfig::new()
        .with_target_partitions(PARTITIONS)
        .with_batch_size(BATCH_ROWS)
        .with_sort_spill_reservation_bytes(1 << 16)
        .with_round_robin_repartition(false);
    let session = SessionContext::new_with_config(config);
    session.register_table("t", Arc::new(t)).unwrap();
    let expected = execute(plan(&session, query).await, TaskContext::from(&session)).await;
    assert!(expected.column(0).null_count() > 0, "no key is null");

    let pool = Arc::new(RecordingPool {
        pool: memory_pool(memory, PARTITIONS),
        consumers: Mutex::default(),
    });
    let runtime = RuntimeEnvBuilder::new().with_memory_pool(pool.clone());
    let context = TaskContext::from(&session).with_runtime(runtime.build_arc().unwrap());
    let found = execute(
        fast_path::apply(plan(&session, query).await).unwrap(),
        context,
    )
    .await;
    assert!(found == expected, "{query}");
    pool
}

const AGGREGATES: &str = "
    SELECT key, count(*), min(value), max(value::decimal(12, 2)) FILTER (WHERE id % 3 = 0),
        min(-id), sum(id) FILTER (WHERE value > 2)
    FROM t GROUP BY key ORDER BY key";

#[tokio::test]
async fn a_group_with_few_keys() {
    let pool = compare(AGGREGATES, random_table(1, 5000, 7), AMPLE_MEMORY).await;
    assert_eq!(pool.ran([OUR_GROUP, DATAFUSION_GROUP]), [true, false]);
}

#[tokio::test]
async fn a_group_that_runs_out_of_memory() {
    let pool = compare(AGGREGATES, random_table(2, 30_000, 20_000), 2 << 20).await;
    assert_eq!(pool.ran([OUR_GROUP, DATAFUSION_GROUP]), [true, true]);
}

/// Each partition has just enough rows for its partial group to give up, and pass them on.
#[tokio::test]
async fn a_group_with_a_key_for_each_row() {
    let query = "SELECT key, max(value) FROM t GROUP BY key ORDER BY key";
    let pool = compare(query, random_table(3, 310_000, 9_000_000), AMPLE_MEMORY).await;
    assert_eq!(pool.ran([OUR_GROUP, DATAFUSION_GROUP]), [true, false]);
}

#[tokio::test]
async fn a_sort_that_fits() {
    let query = "SELECT key, value, id FROM t ORDER BY value DESC, key, id";
    let pool = compare(query, random_table(4, 5000, 50), AMPLE_MEMORY).await;
    assert_eq!(pool.ran([OUR_SORT, DATAFUSION_SORT]), [true, false]);
}

#[tokio::test]
async fn a_sort_that_turns_out_not_to_fit() {
    let query = "SELECT repeat(key, 9) AS key, id FROM t ORDER BY 1 NULLS FIRST, id";
    let pool = compare(query, random_table(5, 30_000, 500), 6 << 20).await;
    assert_eq!(pool.ran([OUR_SORT, DATAFUSION_SORT]), [true, true]);
}
