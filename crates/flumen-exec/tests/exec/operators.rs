//! The operators that run other plans, or that pass rows through files.

use std::sync::Arc;

use arrow::array::{AsArray, RecordBatch};
use arrow::compute::concat_batches;
use arrow::datatypes::{DataType, Field, Schema, UInt32Type};
use datafusion::common::DFSchema;
use datafusion::logical_expr::{Operator, col, lit};
use flumen_base::Location;
use flumen_exec::hidden::Position;
use flumen_exec::{
    Arithmetic, BadRowDetails, CacheTarget, CacheWriteExec, CachedRows, CommandExec, EachExec,
    ExecutionPlanRef, FanoutExec, FeedExec, InputRequirement, Operation, OperatorExec, SegmentRead,
    SegmentTask, SegmentedExec, SharedId, SpoolExec, SpoolInput, UnspoolExec, assign,
    properties_of,
};
use flumen_tables::chunks::Renumbering;
use flumen_tables::{BadRowPolicy, TaskId};

use crate::support::{Sandbox, column, in_memory, random_batches, session};

fn feed(input: &ExecutionPlanRef, columns: Vec<usize>) -> ExecutionPlanRef {
    let feed = FeedExec {
        shared: SharedId::new(0),
        properties: properties_of(input).project(&columns),
        columns,
    };
    OperatorExec::build(Arc::new(feed), Vec::new(), Vec::new(), Vec::new())
}

#[tokio::test]
async fn a_fanout_feeds_a_spool_and_a_program() {
    let mut sandbox = Sandbox::new();
    let batches = random_batches(1, 2500, 10);
    let input = in_memory(&batches);
    let spool = SpoolExec {
        folder: sandbox.address("spool"),
        requirement: InputRequirement::default(),
    };
    let command = CommandExec {
        per_file: None,
        reports: sandbox.report_dir(),
        location: Location::caller(),
        program: "cat".into(),
        arguments: Vec::new(),
        folder: sandbox.folder.path().into(),
        fields: Arc::new(input.schema().project(&[0]).unwrap()),
        requirement: InputRequirement::default(),
    };
    let branches = vec![
        OperatorExec::over(spool.clone(), feed(&input, vec![2, 1])),
        OperatorExec::over(command.clone(), feed(&input, vec![0])),
    ];
    let inputs = vec![Arc::clone(&input)];
    let fanout = OperatorExec::build(Arc::new(FanoutExec), inputs, Vec::new(), branches);
    sandbox.run(&fanout).await;

    let printed = &sandbox.reports(&command.reports)[0].files[0].stored.address;
    let printed = std::fs::read_to_string(printed.local_path().unwrap()).unwrap();
    let ids: String = (0..2500).map(|id| format!("{id}\n")).collect();
    assert_eq!(printed, format!("id\n{ids}"));

    let file = SpoolInput::Spool(SpoolExec::file(&spool.folder, TaskId::new(0)));
    let unspool = UnspoolExec {
        folder: spool.folder,
        columns: vec![1],
        properties: properties_of(&input).project(&[1]),
    };
    let keys = OperatorExec::over(unspool, assign(&[vec![file]]).unwrap());
    let all = concat_batches(&input.schema(), &batches).unwrap();
    assert_eq!(sandbox.run(&keys).await, all.project(&[1]).unwrap());
}

#[tokio::test]
async fn segments_are_cached_apart_and_replayed_under_new_ids() {
    let mut sandbox = Sandbox::new();
    sandbox.write_file("a.csv", &random_batches(2, 10, 5)).await;
    sandbox.write_file("b.csv", &random_batches(3, 20, 5)).await;
    let mut scan = sandbox.scan("*.csv");
    let file_column = Field::new("file", Position::File.data_type(), false);
    scan.operator.schema = Arc::new(Schema::new(vec![file_column]));
    scan.operator.fields.clear();
    scan.operator.positions = vec![Position::File];
    let cache = CacheWriteExec {
        reports: sandbox.report_dir(),
    };
    let branch = OperatorExec::over(cache.clone(), scan.unassigned_plan());
    let segmented = |segments: Vec<SegmentTask>| {
        let operator = Arc::new(SegmentedExec {
            properties: properties_of(&branch),
        });
        let inputs = vec![assign(&[segments]).unwrap()];
        OperatorExec::build(operator, inputs, Vec::new(), vec![Arc::clone(&branch)])
    };
    let read = |file: usize, max_bytes| {
        let mut splits = scan.tasks.concat();
        splits.retain(|split| split.segment == file);
        SegmentTask::Read(SegmentRead {
            task: TaskId::new(10 + file),
            splits,
            cache: Some(CacheTarget {
                folder: sandbox.address("cache"),
                max_bytes,
            }),
        })
    };
    let files = |rows: RecordBatch| {
        rows.column(0)
            .as_primitive::<UInt32Type>()
            .values()
            .to_vec()
    };

    // The first segment's rows are too large to cache, so its task leaves no report.
    let rows = sandbox
        .run(&segmented(vec![read(0, 1), read(1, 1000)]))
        .await;
    assert_eq!(files(rows), [vec![0; 10], vec![1; 20]].concat());
    let reports = cache.reports.collect(&sandbox.services.taps).unwrap();
    assert_eq!(Vec::from_iter(reports.keys().copied()), [TaskId::new(11)]);
    assert_eq!(sandbox.reports(&scan.operator.reports).len(), 2);

    let replay = SegmentTask::Replay(CachedRows {
        stored: reports[&TaskId::new(11)].files[0].stored.clone(),
        renumberings: vec![(0, Renumbering::by(4))],
    });
    assert_eq!(files(sandbox.run(&segmented(vec![replay])).await), [5; 20]);
}

#[tokio::test]
async fn an_each_sets_aside_exactly_the_rows_that_fail() {
    let mut sandbox = Sandbox::new();
    let input = in_memory(&random_batches(4, 2500, 10));
    let arithmetic =
        |operator| Arithmetic::replacing(operator, &DataType::Int64, &DataType::Int64).unwrap();
    let divisor = arithmetic(Operator::Modulo).call(vec![col("id"), lit(700i64)]);
    let quotient = arithmetic(Operator::Divide).call(vec![lit(1i64), divisor]);
    let schema = DFSchema::try_from(input.schema()).unwrap();
    let quotient = session().create_physical_expr(quotient, &schema).unwrap();
    let each = EachExec {
        reports: sandbox.report_dir(),
        step: "derive".into(),
        location: Location::caller(),
        operation: Operation::Compute,
        arguments: vec!["quotient".into()],
        appended: vec![Field::new("quotient", DataType::Float64, true)].into(),
        projection: Some(vec![3, 0]),
        bad_row_policy: BadRowPolicy::Collect,
        details: BadRowDetails {
            values: vec!["id".into()],
            record: Some(vec!["id".into()]),
        },
    };
    let exprs = vec![quotient, column(&input, "id"), column(&input, "id")];
    let plan = OperatorExec::build(Arc::new(each.clone()), vec![input], exprs, Vec::new());
    assert_eq!(sandbox.run(&plan).await.num_rows(), 2496);

    let report = sandbox.reports(&each.reports).remove(0);
    assert_eq!(report.rows, 2500);
    assert_eq!(report.bad_rows, 4);
    let first = report.first_bad.unwrap();
    assert_eq!(
        first.error.message(),
        "division by zero in `derive`, where `id` is 0"
    );
    assert_eq!(first.record, r#"{"id":0}"#);
}
