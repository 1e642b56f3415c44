//! Compares a query's rows with and without fast paths, and tells which way those took.

use std::sync::Arc;

use arrow::array::RecordBatch;
use datafusion::datasource::MemTable;
use datafusion::physical_plan::ExecutionPlan;
use flumen_exec::{ExecutionPlanRef, FunctionKey, fast_path, walk};
use flumen_graph::Operations;

use crate::support::{PARTITIONS, Sandbox, session};

/// The sum of a fast path's counter over the executed nodes of type `T`. Only a fast path registers
/// these counters, so this panics unless one ran.
pub fn counted<T: ExecutionPlan>(plan: &ExecutionPlanRef, counter: &str) -> usize {
    let counts: Vec<usize> = walk(plan)
        .filter(|node| node.is::<T>())
        .filter_map(|node| Some(node.metrics()?.sum_by_name(counter)?.as_usize()))
        .collect();
    assert!(!counts.is_empty(), "no fast path ran");
    counts.iter().sum()
}

/// Runs a query with its fast paths in `memory` bytes, and compares the rows, in order, with those
/// of DataFusion alone. Returns the plan that ran with fast paths.
pub async fn check_query(
    query: &str,
    batches: Vec<RecordBatch>,
    memory: usize,
) -> ExecutionPlanRef {
    let partitions = batches.chunks(batches.len().div_ceil(PARTITIONS));
    let table = MemTable::try_new(batches[0].schema(), partitions.map(Vec::from).collect());
    let session = session();
    session
        .register_table("t", Arc::new(table.unwrap()))
        .unwrap();
    for function in [FunctionKey::Sum, FunctionKey::Average] {
        let function = function.aggregate(&Operations::default()).unwrap();
        session.register_udaf(Arc::unwrap_or_clone(function));
    }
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
    assert!(expected.num_rows() > 0, "{query}");
    sandbox.memory = memory;
    assert!(sandbox.run(&fast).await == expected, "{query}");
    fast
}
