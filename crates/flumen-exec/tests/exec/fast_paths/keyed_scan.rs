//! A group whose keys are looked up by the scan below it.

use std::sync::Arc;

use datafusion::functions_aggregate::count::count_udaf;
use datafusion::functions_aggregate::min_max::min_udaf;
use datafusion::physical_expr::aggregate::AggregateExprBuilder;
use datafusion::physical_plan::PhysicalExpr;
use datafusion::physical_plan::aggregates::{AggregateExec, AggregateMode, PhysicalGroupBy};
use datafusion::physical_plan::coalesce_partitions::CoalescePartitionsExec;
use datafusion::physical_plan::projection::ProjectionExec;
use flumen_exec::{
    ExecutionPlanRef, Meter, OperatorExec, Properties, SegmentRead, SegmentTask, SegmentedExec,
    assign, fast_path, properties_of, walk,
};
use flumen_graph::{Flow, Pipe};
use flumen_tables::{SourceSplit, TaskId};

use super::check::counted;
use crate::support::{Sandbox, column, random_batches, sorted};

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
