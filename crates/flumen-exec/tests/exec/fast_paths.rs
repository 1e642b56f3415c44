//! Each fast path gives the rows of its reference, and is really taken.

use std::sync::Arc;

use arrow::array::RecordBatch;
use datafusion::datasource::MemTable;
use datafusion::functions_aggregate::count::count_udaf;
use datafusion::functions_aggregate::min_max::min_udaf;
use datafusion::physical_expr::aggregate::AggregateExprBuilder;
use datafusion::physical_plan::aggregates::{AggregateExec, AggregateMode, PhysicalGroupBy};
use datafusion::physical_plan::coalesce_partitions::CoalescePartitionsExec;
use datafusion::physical_plan::projection::ProjectionExec;
use datafusion::physical_plan::sorts::sort::SortExec;
use datafusion::physical_plan::sorts::sort_preserving_merge::SortPreservingMergeExec;
use datafusion::physical_plan::{ExecutionPlan, PhysicalExpr};
use flumen_exec::{
    ExecutionPlanRef, Meter, OperatorExec, Properties, SegmentRead, SegmentTask, SegmentedExec,
    assign, fast_path, properties_of, walk,
};
use flumen_graph::{Flow, Pipe};
use flumen_tables::{SourceSplit, TaskId};

use crate::support::{AMPLE_MEMORY, PARTITIONS, Sandbox, column, random_batches, session, sorted};

const GROUP_QUERY: &str = "
    SELECT key, count(*), min(value), min(-id), max(to_date(value)),
        max(value::decimal(12, 2)) FILTER (WHERE id % 3 = 0), sum(id) FILTER (WHERE value > 2)
    FROM t GROUP BY key ORDER BY key";

/// The sum of a fast path's counter over the executed nodes of type `T`. Only a fast path registers
/// these counters, so this panics unless one ran.
fn counted<T: ExecutionPlan>(plan: &ExecutionPlanRef, counter: &str) -> usize {
    let counts: Vec<usize> = walk(plan)
        .filter(|node| node.is::<T>())
        .filter_map(|node| Some(node.metrics()?.sum_by_name(counter)?.as_usize()))
        .collect();
    assert!(!counts.is_empty(), "no fast path ran");
    counts.iter().sum()
}

/// Runs a query with its fast paths in `memory` bytes, and compares the rows, in order, with those
/// of DataFusion alone. Returns the plan that ran with fast paths.
async fn check_query(query: &str, batches: Vec<RecordBatch>, memory: usize) -> ExecutionPlanRef {
    let partitions = batches.chunks(batches.len().div_ceil(PARTITIONS));
    let table = MemTable::try_new(batches[0].schema(), partitions.map(Vec::from).collect());
    let session = session();
    session
        .register_table("t", Arc::new(table.unwrap()))
        .unwrap();
    let plan = async || {
        let frame = session.sql(query).await.unwrap();
        frame.create_physical_plan().await.unwrap()
    };
    let reference = plan().await;
    let fast = fast_path::apply(plan().await).unwrap();
    assert!(fast_path::uses_fast_path(&fast));
    assert!(!fast_path::uses_fast_path(&reference));

    let mut sandbox = Sandbox::new();
    let expected = sandbox.run(&reference).await;
    assert!(expected.column(0).null_count() > 0);
    sandbox.memory = memory;
    assert!(sandbox.run(&fast).await == expected, "{query}");
    fast
}

#[tokio::test]
async fn a_group_that_fits_in_memory() {
    for (seed, keys) in [(1, 7), (2, 300), (3, 20_000)] {
        let plan = check_query(GROUP_QUERY, random_batches(seed, 5000, keys), AMPLE_MEMORY).await;
        assert_eq!(counted::<AggregateExec>(&plan, "fallbacks"), 0);
        assert_eq!(counted::<AggregateExec>(&plan, "ungrouped_rows"), 0);
    }
}

#[tokio::test]
async fn a_group_falls_back_when_memory_runs_out() {
    let plan = check_query(GROUP_QUERY, random_batches(4, 30_000, 20_000), 2 << 20).await;
    assert!(counted::<AggregateExec>(&plan, "fallbacks") > 0);
}

#[tokio::test]
async fn a_partial_group_gives_up_when_each_row_has_its_own_key() {
    let query = "SELECT key, max(value) FROM t GROUP BY key ORDER BY key";
    let plan = check_query(query, random_batches(5, 310_000, 9_000_000), AMPLE_MEMORY).await;
    assert!(counted::<AggregateExec>(&plan, "ungrouped_rows") > 0);
}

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

/// The partial step of `SELECT key, count(counted), min(value) GROUP BY key`, over a projection
/// that moves the scan's columns about.
fn partial_group(scan: ExecutionPlanRef, counted: &str) -> AggregateExec {
    let columns = ["value", "id", "key"].map(|name| (column(&scan, name), name.to_owned()));
    let input: ExecutionPlanRef = Arc::new(ProjectionExec::try_new(columns, scan).unwrap());
    let call = |function, argument: &str| {
        let call = AggregateExprBuilder::new(function, vec![column(&input, argument)])
            .schema(input.schema())
            .alias(format!("of_{argument}"));
        Arc::new(call.build().unwrap())
    };
    let calls = vec![call(count_udaf(), counted), call(min_udaf(), "value")];
    let keys = PhysicalGroupBy::new_single(vec![(column(&input, "key"), "key".into())]);
    let schema = input.schema();
    let filters: Vec<Option<Arc<dyn PhysicalExpr>>> = vec![None, None];
    AggregateExec::try_new(AggregateMode::Partial, keys, calls, filters, input, schema).unwrap()
}

/// The whole of that query.
fn group(scan: ExecutionPlanRef, counted: &str) -> ExecutionPlanRef {
    let partial = partial_group(scan, counted);
    let group = AggregateExec::try_new(
        AggregateMode::Final,
        partial.group_expr().as_final(),
        partial.aggr_expr().to_vec(),
        partial.filter_expr().to_vec(),
        Arc::new(CoalescePartitionsExec::new(Arc::new(partial.clone()))),
        partial.input_schema(),
    );
    Arc::new(group.unwrap())
}

#[tokio::test]
async fn a_scan_looks_up_the_keys_of_a_group() {
    for name in ["t.csv", "t.parquet"] {
        let mut sandbox = Sandbox::new();
        sandbox
            .write_file(name, &random_batches(11, 5000, 40))
            .await;
        let scan = sandbox.scan(name);
        let expected = sorted(&sandbox.run(&group(scan.plan(), "id")).await);

        let fast = fast_path::apply(group(scan.plan(), "id")).unwrap();
        for plan in [sandbox.round_trip(&fast), fast] {
            assert_eq!(sorted(&sandbox.run(&plan).await), expected);
            assert_eq!(
                counted::<AggregateExec>(&plan, "keys_from_scan"),
                5000,
                "{name}"
            );
        }
    }
}

/// The group empties the shared table of keys many times, so a number must never outlive its batch.
#[tokio::test]
async fn a_scan_looks_up_keys_while_memory_keeps_running_out() {
    let mut sandbox = Sandbox::new();
    sandbox
        .write_file("t.csv", &random_batches(12, 80_000, 20_000))
        .await;
    let scan = sandbox.scan("t.csv");
    let expected = sorted(&sandbox.run(&group(scan.plan(), "id")).await);

    sandbox.memory = 2 << 20;
    let partial = fast_path::apply(Arc::new(partial_group(scan.plan(), "id"))).unwrap();
    assert!(sandbox.run(&partial).await.num_rows() > expected[0].len());
    let fast = fast_path::apply(group(scan.plan(), "id")).unwrap();
    assert!(sorted(&sandbox.run(&fast).await) == expected);
    assert_eq!(counted::<AggregateExec>(&fast, "keys_from_scan"), 80_000);
}

#[tokio::test]
async fn a_scan_yields_texts_when_an_aggregate_reads_the_key() {
    let mut sandbox = Sandbox::new();
    sandbox
        .write_file("t.csv", &random_batches(13, 2000, 40))
        .await;
    let scan = sandbox.scan("t.csv");
    let expected = sorted(&sandbox.run(&group(scan.plan(), "key")).await);

    let fast = fast_path::apply(group(scan.plan(), "key")).unwrap();
    assert_eq!(sorted(&sandbox.run(&fast).await), expected);
    assert_eq!(counted::<AggregateExec>(&fast, "keys_from_scan"), 0);
}

#[tokio::test]
async fn a_scan_that_looks_up_keys_is_still_measured() {
    let mut sandbox = Sandbox::new();
    sandbox
        .write_file("t.csv", &random_batches(14, 5000, 40))
        .await;
    let scan = sandbox.scan("t.csv");
    let bytes: u64 = scan.tasks.iter().flatten().map(SourceSplit::bytes).sum();

    let flow = Flow::new("totals").tail(&Pipe::read("t.csv"));
    let meter = Meter::start();
    let attempt = meter.start_attempt(&[&flow]);
    sandbox.counters = attempt.counters();
    let job = fast_path::apply(group(scan.plan(), "id")).unwrap();
    let scan_bytes = [(scan.operator.reports.operator, bytes)];
    let job = attempt.instrument(&[job], scan_bytes).unwrap().remove(0);
    sandbox.run(&job).await;
    assert_eq!(counted::<AggregateExec>(&job, "keys_from_scan"), 5000);

    let progress = meter.progress(&flow).unwrap();
    assert_eq!(progress.rows, 5000);
    assert_eq!(progress.bytes_read, bytes);
    assert_eq!(progress.bytes_to_read, bytes);
    let stages = meter.metrics(&flow).stages;
    assert_eq!(
        stages[0].stage.operators,
        [
            "scan t.csv [id, key, value]",
            "partial group by key: count, min",
            "gather"
        ]
    );
    assert_eq!(stages[0].operators[0].rows, 5000);
    assert!(!stages[0].operators[0].busy.unwrap().is_zero());
    assert_eq!(
        stages[1].stage.operators,
        ["final group by key: count, min"]
    );
    assert_eq!(stages[1].operators[0].rows, 41);
}

#[tokio::test]
async fn a_group_starts_afresh_for_each_segment() {
    let mut sandbox = Sandbox::new();
    sandbox
        .write_file("a.csv", &random_batches(15, 2000, 10))
        .await;
    sandbox
        .write_file("b.csv", &random_batches(16, 3000, 20))
        .await;
    let scan = sandbox.scan("*.csv");
    let splits = scan.tasks.concat();
    let segments = splits.chunk_by(|a, b| a.segment == b.segment).enumerate();
    let segments = segments.map(|(number, splits)| {
        SegmentTask::Read(SegmentRead {
            task: TaskId::new(number),
            splits: splits.to_vec(),
            cache: None,
        })
    });
    let assignment = assign(&[segments.collect()]).unwrap();
    let segmented = |branch: ExecutionPlanRef| {
        let properties = Properties {
            partitions: 1,
            ..properties_of(&branch)
        };
        let operator = Arc::new(SegmentedExec { properties });
        OperatorExec::build(
            operator,
            vec![Arc::clone(&assignment)],
            vec![],
            vec![branch],
        )
    };
    let branch = || Arc::new(partial_group(scan.unassigned_plan(), "id"));
    let expected = sorted(&sandbox.run(&segmented(branch())).await);
    // Each file has its keys and the null key.
    assert_eq!(expected[0].len(), 11 + 21);

    let fast = segmented(fast_path::apply(branch()).unwrap());
    let decoded = sandbox.round_trip(&fast);
    assert!(walk(&decoded).any(fast_path::uses_fast_path));
    for plan in [fast, decoded] {
        assert_eq!(sorted(&sandbox.run(&plan).await), expected);
    }
}
