//! Each workaround against the real behaviour of DataFusion that it depends on. When one of these
//! fails after an upgrade, the wording has changed, or the workaround is no longer needed.

use std::collections::BTreeMap;
use std::fmt;
use std::sync::{Arc, Mutex};

use datafusion::common::{DataFusionError, Result, ScalarValue};
use datafusion::datasource::MemTable;
use datafusion::execution::TaskContext;
use datafusion::execution::memory_pool::{MemoryConsumer, MemoryPool, MemoryReservation};
use datafusion::execution::runtime_env::RuntimeEnvBuilder;
use datafusion::physical_expr::expressions::Column;
use datafusion::physical_expr::window::StandardWindowExpr;
use datafusion::physical_plan::filter::FilterExec;
use datafusion::physical_plan::joins::SortMergeJoinExec;
use datafusion::physical_plan::windows::{BoundedWindowAggExec, WindowAggExec, WindowUDFExpr};
use datafusion::physical_plan::{WindowExpr, collect};
use datafusion::prelude::SessionContext;
use flumen_base::{Error, ErrorKind};
use flumen_exec::hidden::{HiddenNames, plain_names};
use flumen_exec::workarounds::{
    ConsumerKind, displays_as_hidden, has_filter, ignores_nulls, is_reversed, plain_signature,
    short_name, unknown_function, with_plain_values, without_column_indices,
};
use flumen_exec::{ExecutionPlanRef, FunctionKey, from_datafusion, walk};
use flumen_graph::Operations;

use crate::support::{random_batches, session};

/// A session with our `sum`, and a table `t` of two partitions.
fn session_with_table() -> SessionContext {
    let session = session();
    let sum = FunctionKey::Sum.aggregate(&Operations::default()).unwrap();
    session.register_udaf(Arc::unwrap_or_clone(sum));
    let batches = random_batches(1, 4000, 10);
    let table = MemTable::try_new(
        batches[0].schema(),
        batches.chunks(2).map(Vec::from).collect(),
    );
    session
        .register_table("t", Arc::new(table.unwrap()))
        .unwrap();
    session
}

async fn plan(session: &SessionContext, query: &str) -> Result<ExecutionPlanRef> {
    session.sql(query).await?.create_physical_plan().await
}

async fn raw_error(query: &str) -> DataFusionError {
    plan(&session_with_table(), query).await.unwrap_err()
}

async fn error(query: &str) -> Error {
    from_datafusion(raw_error(query).await)
}

#[tokio::test]
async fn a_call_that_matches_no_signature_names_only_its_function() {
    let mut wordings = String::new();
    for (query, function) in [
        ("SELECT abs(key) FROM t", "abs"),
        ("SELECT upper(key, key) FROM t", "upper"),
        ("SELECT strpos(key) FROM t", "strpos"),
        ("SELECT lpad(key) FROM t", "lpad"),
        ("SELECT round(key, key, key) FROM t", "round"),
        ("SELECT coalesce() FROM t", "coalesce"),
    ] {
        let error = error(query).await;
        wordings += error.message();
        let plain = plain_signature(error);
        assert_eq!(
            plain.message(),
            format!("`{function}` cannot take arguments of that number or those types"),
        );
        assert_eq!(plain.kind(), ErrorKind::Mistake);
    }
    for words in [
        "No function matches",
        "failed to match any signature",
        "coercion failed",
    ] {
        assert!(wordings.contains(words), "`{words}` is not in: {wordings}");
    }
}

#[tokio::test]
async fn the_refusal_of_one_of_our_functions_is_cut_out_again() {
    let wrapped = error("SELECT sum(key) FROM t").await;
    let refusal = "`sum` takes numbers, not text";
    assert_ne!(wrapped.message(), refusal);
    assert_eq!(plain_signature(wrapped).message(), refusal);
}

#[tokio::test]
async fn a_type_that_is_refused_only_while_running_is_still_a_mistake() {
    let session = session_with_table();
    for (call, message) in [
        ("to_date([id])", "`to_date` cannot take (list)"),
        (
            "to_date(key, [id])",
            "the formats of `to_date` must be text, not list",
        ),
        ("union_tag([id])", "`union_tag` takes a union, not list"),
        (
            "union_extract([id], 'a')",
            "`union_extract` takes a union, not list",
        ),
        (
            "reverse({'a': id})",
            "a struct is given where it cannot be used",
        ),
    ] {
        let query = format!("SELECT {call} FROM t");
        let rows = async { collect(plan(&session, &query).await?, session.task_ctx()).await };
        let error = from_datafusion(rows.await.unwrap_err());
        assert_eq!(
            (error.kind(), error.message()),
            (ErrorKind::Mistake, message)
        );
    }
}

#[tokio::test]
async fn other_errors_are_not_taken_for_these() {
    let unknown_field = error("SELECT vaule FROM t").await;
    assert_eq!(plain_signature(unknown_field.clone()), unknown_field);
    assert_eq!(unknown_function(&unknown_field), None);
}

#[tokio::test]
async fn an_unknown_function_is_named() {
    let error = error("SELECT uper(key) FROM t").await;
    assert_eq!(unknown_function(&error), Some("uper"));
}

#[tokio::test]
async fn a_message_is_cut_to_its_first_sentence() {
    let raw = raw_error("SELECT uper(key) FROM t").await;
    assert!(
        raw.to_string()
            .contains("Invalid function 'uper'.\nDid you mean")
    );
    assert_eq!(from_datafusion(raw).message(), "invalid function 'uper'");
}

#[tokio::test]
async fn a_node_is_named_by_the_start_of_its_line() {
    let session = session_with_table();
    let setting = "SET datafusion.optimizer.prefer_hash_join = false";
    session.sql(setting).await.unwrap();
    let query = "SELECT * FROM t JOIN t AS u USING (id)";
    let plan = plan(&session, query).await.unwrap();
    let join = walk(&plan).find(|node| node.is::<SortMergeJoinExec>());
    assert_eq!(short_name(join.unwrap().as_ref()), "sortmergejoin");
}

#[test]
fn intervals_are_displayed_as_rust_values() {
    let interval = ScalarValue::new_interval_mdn(0, -2, 1_500_000_000).to_string();
    assert_eq!(
        with_plain_values(&format!("day + {interval}")),
        "day + interval '-2 days 1.5 seconds'"
    );
}

#[tokio::test]
async fn columns_are_displayed_with_their_indices() {
    let query = "SELECT * FROM t WHERE value > id AND key = '@1'";
    let plan = plan(&session_with_table(), query).await.unwrap();
    let filter = walk(&plan).find_map(|node| node.downcast_ref::<FilterExec>());
    let displayed = filter.unwrap().predicate().to_string();
    assert!(displayed.contains("value@2"), "{displayed}");
    assert_eq!(
        without_column_indices(&displayed),
        "value > id AND key = @1"
    );
}

#[test]
fn a_hidden_column_is_displayed_by_its_name() {
    let mut names = HiddenNames::default();
    let unlabelled = Column::new(&names.fresh(), 3);
    let labelled = Column::new(&names.labelled("total"), 4);
    assert!(displays_as_hidden(&unlabelled));
    assert!(!displays_as_hidden(&labelled));
    assert!(!displays_as_hidden(&Column::new("price", 0)));
    let displayed = without_column_indices(&format!("{unlabelled} < {labelled}"));
    assert_eq!(plain_names(&displayed), "#1 < total");
}

/// Grants everything, and notes the kind of each consumer by its name without the partition.
#[derive(Debug, Default)]
struct RecordingPool(Mutex<BTreeMap<String, ConsumerKind>>);

impl MemoryPool for RecordingPool {
    fn name(&self) -> &str {
        "recording"
    }

    fn register(&self, consumer: &MemoryConsumer) {
        let name = consumer.name().split('[').next().unwrap();
        let kind = ConsumerKind::of(consumer.name());
        self.0.lock().unwrap().insert(name.into(), kind);
    }

    fn grow(&self, _: &MemoryReservation, _: usize) {}

    fn shrink(&self, _: &MemoryReservation, _: usize) {}

    fn try_grow(&self, _: &MemoryReservation, _: usize) -> Result<()> {
        Ok(())
    }

    fn reserved(&self) -> usize {
        0
    }
}

impl fmt::Display for RecordingPool {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(self.name())
    }
}

#[tokio::test]
async fn the_merges_of_a_sort_are_told_by_their_consumers_names() {
    let session = session_with_table();
    let sort = plan(&session, "SELECT * FROM t ORDER BY key")
        .await
        .unwrap();
    let pool = Arc::new(RecordingPool::default());
    let runtime = RuntimeEnvBuilder::new().with_memory_pool(pool.clone());
    let context = TaskContext::from(&session).with_runtime(runtime.build_arc().unwrap());
    collect(sort, Arc::new(context)).await.unwrap();

    let expected = [
        ("ExternalSorter", ConsumerKind::Other),
        ("ExternalSorterMerge", ConsumerKind::RunMerge),
        ("SortPreservingMergeExec", ConsumerKind::PartitionMerge),
    ];
    let expected = BTreeMap::from(expected.map(|(name, kind)| (name.to_owned(), kind)));
    assert_eq!(*pool.0.lock().unwrap(), expected);
}

/// The calls of all the window operators in a query's plan.
async fn window_calls(query: &str) -> Vec<Arc<dyn WindowExpr>> {
    let plan = plan(&session_with_table(), query).await.unwrap();
    let mut calls = Vec::new();
    for node in walk(&plan) {
        if let Some(window) = node.downcast_ref::<BoundedWindowAggExec>() {
            calls.extend_from_slice(window.window_expr());
        } else if let Some(window) = node.downcast_ref::<WindowAggExec>() {
            calls.extend_from_slice(window.window_expr());
        }
    }
    calls
}

/// How many of a query's window functions have a property.
async fn count_window_functions(query: &str, property: fn(&WindowUDFExpr) -> bool) -> usize {
    let has_property = |call: &&Arc<dyn WindowExpr>| {
        let standard: &StandardWindowExpr = call.as_any().downcast_ref().unwrap();
        let function = standard.get_standard_func_expr().as_any();
        property(function.downcast_ref().unwrap())
    };
    let calls = window_calls(query).await;
    calls.iter().filter(has_property).count()
}

#[tokio::test]
async fn a_window_function_that_shares_the_opposite_sort_is_reversed() {
    let query = "SELECT lag(key) OVER (ORDER BY key), lag(key) OVER (ORDER BY key DESC) FROM t";
    assert_eq!(count_window_functions(query, is_reversed).await, 1);
    let query = "SELECT lag(key) OVER (ORDER BY key) FROM t";
    assert_eq!(count_window_functions(query, is_reversed).await, 0);
}

#[tokio::test]
async fn ignore_nulls_is_seen_on_a_window_function() {
    let query =
        "SELECT lag(key) IGNORE NULLS OVER (ORDER BY key), lead(key) OVER (ORDER BY key) FROM t";
    assert_eq!(count_window_functions(query, ignores_nulls).await, 1);
}

#[tokio::test]
async fn a_filter_is_seen_on_an_aggregate_over_a_window() {
    let query = "SELECT count(key) FILTER (WHERE key > 'a') OVER (), count(key) OVER () FROM t";
    let calls = window_calls(query).await;
    let filters: Vec<bool> = calls.iter().map(|call| has_filter(call.as_ref())).collect();
    assert_eq!(filters, [true, false]);
}
