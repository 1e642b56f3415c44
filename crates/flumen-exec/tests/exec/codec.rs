//! Every operator and function survives the codec.

use std::collections::BTreeSet;
use std::sync::Arc;

use arrow::datatypes::{DataType, Field, Schema};
use datafusion::common::DFSchema;
use datafusion::logical_expr::{Operator, ScalarUDF, col, lit};
use datafusion::physical_expr::PhysicalExprRef;
use datafusion::physical_plan::ExecutionPlanProperties;
use datafusion_proto::physical_plan::PhysicalExtensionCodec;
use flumen_base::Location;
use flumen_exec::hidden::Position;
use flumen_exec::{
    Arithmetic, ArithmeticOp, BadRowDetails, CacheTarget, CacheWriteExec, CoGroupExec,
    CoGroupInput, Codec, CommandExec, EachExec, ExecutionPlanRef, FanoutExec, FeedExec,
    FunctionKey, InputRequirement, InstrumentExec, Operation, OperatorExec, OperatorRef,
    OutlineNodeId, OutlineStageId, PartialTopNExec, PartitionExec, RequiredDistribution, ScanExec,
    SegmentRead, SegmentTask, SegmentedExec, SharedId, SortColumn, SortDirection, SortFenceExec,
    SpoolExec, SpoolInput, UnspoolExec, assign, local_paths, properties_of, scratch_of, walk,
};
use flumen_tables::{BadRowPolicy, Services, TaskId};

use crate::support::{Sandbox, column, random_batches, session};

fn node(
    operator: OperatorRef,
    input: &ExecutionPlanRef,
    exprs: Vec<PhysicalExprRef>,
) -> ExecutionPlanRef {
    OperatorExec::build(operator, vec![Arc::clone(input)], exprs, Vec::new())
}

/// A scan with a position, and with a filter whose column has another index than in the output.
fn filtered_scan(sandbox: &mut Sandbox) -> ExecutionPlanRef {
    let scan = sandbox.scan("t.csv");
    let table = &scan.operator.schema;
    let filter_schema = Arc::new(table.project(&[2]).unwrap());
    let add = Arithmetic::replacing(Operator::Plus, &DataType::Int64, &DataType::Int64).unwrap();
    let filter = add.call(vec![col("value"), lit(1i64)]).gt(lit(3i64));
    let filter_columns = DFSchema::try_from(Arc::clone(&filter_schema)).unwrap();
    let filter = session().create_physical_expr(filter, &filter_columns);

    let mut fields = table.fields().to_vec();
    fields.push(Arc::new(Field::new(
        "line",
        Position::Line.data_type(),
        false,
    )));
    let operator = ScanExec {
        schema: Arc::new(Schema::new(fields)),
        positions: vec![Position::Line],
        filter_fields: vec![2],
        filter_schema,
        ..scan.operator
    };
    node(
        Arc::new(operator),
        &assign(&scan.tasks).unwrap(),
        vec![filter.unwrap()],
    )
}

/// One plan that has every operator. It is not meant to run.
fn every_operator(sandbox: &mut Sandbox) -> ExecutionPlanRef {
    let scan = filtered_scan(sandbox);
    let key = column(&scan, "key");
    let value = column(&scan, "value");
    let by_key = InputRequirement {
        distribution: RequiredDistribution::ByKeys(vec![1]),
        order: vec![SortColumn::ascending(1)],
    };
    let each = EachExec {
        reports: sandbox.report_dir(),
        step: "cast value".into(),
        location: Location::caller(),
        operation: Operation::Cast(DataType::Float64),
        arguments: vec!["value".into()],
        appended: vec![Field::new("float", DataType::Float64, true)].into(),
        projection: Some(vec![0, 1, 2, 4]),
        bad_row_policy: BadRowPolicy::Collect,
        details: BadRowDetails::default(),
    };
    let mut plan = node(Arc::new(each), &scan, vec![Arc::clone(&value)]);
    let top = PartialTopNExec {
        count: 2,
        keys: 1,
        order: vec![SortDirection {
            descending: true,
            nulls_first: false,
        }],
    };
    plan = node(Arc::new(top), &plan, vec![Arc::clone(&key), value]);
    let cache = CacheWriteExec {
        reports: sandbox.report_dir(),
    };
    plan = OperatorExec::over(cache, plan);
    let properties = properties_of(&plan);
    let segmented = Arc::new(SegmentedExec {
        properties: properties.clone(),
    });
    let segment = SegmentTask::Read(SegmentRead {
        task: TaskId::new(0),
        splits: Vec::new(),
        cache: Some(CacheTarget {
            folder: sandbox.address("cache"),
            max_bytes: 1000,
        }),
    });
    let segments = assign(&[vec![segment]]).unwrap();
    plan = OperatorExec::build(segmented, vec![segments], Vec::new(), vec![plan]);
    plan = OperatorExec::over(SortFenceExec, plan);
    plan = node(Arc::new(PartitionExec { count: Some(5) }), &plan, vec![key]);
    let instrument = InstrumentExec {
        stage: OutlineStageId::new(1),
        operator: OutlineNodeId::new(2),
    };
    plan = OperatorExec::over(instrument, plan);

    let spool_folder = sandbox.address("spool");
    let unspool = UnspoolExec {
        folder: spool_folder.clone(),
        columns: vec![0, 1, 2, 3],
        properties: properties.clone(),
    };
    let files = assign(&[vec![SpoolInput::Spool(spool_folder.join("0.arrows"))]]).unwrap();
    let side = CoGroupInput {
        fields: Arc::new(properties.schema.project(&[0]).unwrap()),
        requirement: by_key.clone(),
    };
    let cogroup = CoGroupExec {
        reports: sandbox.report_dir(),
        step: "cogroup".into(),
        location: Location::caller(),
        buffer: "a buffer".into(),
        keys: 1,
        inputs: vec![side.clone(), side],
        schema: Arc::new(properties.schema.project(&[1, 0]).unwrap()),
    };
    let sides = vec![plan, OperatorExec::over(unspool, files)];
    plan = OperatorExec::build(Arc::new(cogroup), sides, Vec::new(), Vec::new());

    let feed = FeedExec {
        shared: SharedId::new(7),
        columns: vec![0, 1],
        properties: properties_of(&plan),
    };
    let feed = OperatorExec::build(Arc::new(feed), Vec::new(), Vec::new(), Vec::new());
    let spool = SpoolExec {
        folder: spool_folder,
        requirement: by_key,
    };
    let command = CommandExec {
        per_file: None,
        reports: sandbox.report_dir(),
        location: Location::caller(),
        program: "sort".into(),
        arguments: vec!["-r".into()],
        folder: sandbox.folder.path().into(),
        fields: feed.schema(),
        requirement: InputRequirement::default(),
    };
    let write = sandbox.write_operator("out.csv", &feed);
    let sinks: [OperatorRef; 3] = [Arc::new(spool), Arc::new(command), Arc::new(write)];
    let branches = sinks.map(|sink| node(sink, &feed, Vec::new())).into();
    OperatorExec::build(Arc::new(FanoutExec), vec![plan], Vec::new(), branches)
}

/// All that each of our nodes in a plan consists of, as text.
fn nodes(plan: &ExecutionPlanRef) -> Vec<String> {
    let mut nodes = Vec::new();
    for node in walk(plan) {
        if let Some(exec) = node.downcast_ref::<OperatorExec>() {
            let exprs: Vec<String> = exec.exprs().iter().map(ToString::to_string).collect();
            let partitioning = node.output_partitioning();
            let properties = properties_of(node);
            let operator = exec.operator();
            nodes.push(format!(
                "{operator:?} {exprs:?} {partitioning} {properties:?}"
            ));
        }
    }
    nodes
}

#[tokio::test]
async fn every_operator_comes_back_the_same() {
    let mut sandbox = Sandbox::new();
    sandbox.write_file("t.csv", &random_batches(1, 10, 5)).await;
    let plan = every_operator(&mut sandbox);
    let kinds: BTreeSet<&str> = walk(&plan)
        .filter(|node| node.is::<OperatorExec>())
        .map(|node| node.name())
        .collect();
    assert_eq!(kinds.len(), 15, "{kinds:?}");

    let decoded = sandbox.round_trip(&plan);
    assert_eq!(nodes(&decoded), nodes(&plan));

    // The source is found in the assignment of a scan inside a branch, and comes first.
    let paths = ["t.csv", "", "cache", "scratch", "spool", "staging"];
    let paths = paths.map(|name| sandbox.folder.path().join(name));
    assert_eq!(local_paths(&decoded).unwrap(), paths);
    assert_eq!(scratch_of(&decoded), Some(&sandbox.address("scratch")));
}

#[tokio::test]
async fn a_decoded_scan_reads_the_same_rows() {
    let mut sandbox = Sandbox::new();
    sandbox
        .write_file("t.csv", &random_batches(2, 100, 9))
        .await;
    let scan = filtered_scan(&mut sandbox);
    let rows = sandbox.run(&scan).await;
    assert!((1..100).contains(&rows.num_rows()));
    assert_eq!(sandbox.run(&sandbox.round_trip(&scan)).await, rows);
}

#[test]
fn our_functions_come_back_as_ours() {
    let services = Arc::new(Services::default());
    let codec = Codec::new(Arc::clone(&services));
    for key in [
        FunctionKey::Arithmetic(ArithmeticOp::Remainder),
        FunctionKey::Required("one row".into()),
        FunctionKey::Untyped,
    ] {
        let function: Arc<ScalarUDF> = key.clone().scalar(&services.operations).unwrap();
        let mut bytes = Vec::new();
        codec.try_encode_udf(&function, &mut bytes).unwrap();
        let decoded = codec.try_decode_udf(function.name(), &bytes).unwrap();
        assert_eq!(FunctionKey::of_scalar(&decoded), Some(key));
    }
    for key in [FunctionKey::Sum, FunctionKey::Average] {
        let function = key.clone().aggregate(&services.operations).unwrap();
        let mut bytes = Vec::new();
        codec.try_encode_udaf(&function, &mut bytes).unwrap();
        let decoded = codec.try_decode_udaf(function.name(), &bytes).unwrap();
        assert_eq!(FunctionKey::of_aggregate(&decoded), Some(key));
    }
}
