//! A scan right below a group by text passes on the numbers of the keys, and never copies them.
//!
//! Each test compares that with a group by `key || ''`, which is no field of the scan.

use std::fmt;
use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};

use arrow::array::RecordBatch;
use datafusion::common::Result as DataFusionResult;
use datafusion::common::tree_node::{Transformed, TreeNode, TreeNodeRecursion};
use datafusion::execution::{SendableRecordBatchStream, TaskContext};
use datafusion::physical_plan::stream::RecordBatchStreamAdapter;
use datafusion::physical_plan::{
    DisplayAs, DisplayFormatType, ExecutionPlan, PhysicalExpr, PlanProperties,
    replace_children_if_necessary,
};
use flumen_engine::{Backend, Embedded, Settings};
use flumen_graph::{Pipe, Result};
use futures::TryStreamExt;
use futures::future::BoxFuture;

use crate::support::TestEngine;

/// Runs jobs as they are, but for a [`ScanSpyExec`] around each scan.
#[derive(Default)]
struct ScanSpyBackend {
    /// The rows that left a scan with no column of plain text.
    numbered_rows: Arc<AtomicUsize>,
}

impl Backend for ScanSpyBackend {
    fn run(
        &self,
        job: Arc<dyn ExecutionPlan>,
        context: Arc<TaskContext>,
    ) -> BoxFuture<'_, Result<()>> {
        let watched = job.transform_up(|node| {
            if !node.name().contains("Scan") {
                return Ok(Transformed::no(node));
            }
            Ok(Transformed::yes(Arc::new(ScanSpyExec {
                scan: node,
                numbered_rows: Arc::clone(&self.numbered_rows),
            })))
        });
        Embedded.run(watched.unwrap().data, context)
    }
}

/// Looks at a scan's batches. It downcasts to the scan, so that the group above still finds that.
#[derive(Debug)]
struct ScanSpyExec {
    scan: Arc<dyn ExecutionPlan>,
    numbered_rows: Arc<AtomicUsize>,
}

impl DisplayAs for ScanSpyExec {
    fn fmt_as(&self, format: DisplayFormatType, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.scan.fmt_as(format, f)
    }
}

impl ExecutionPlan for ScanSpyExec {
    fn name(&self) -> &str {
        self.scan.name()
    }

    fn downcast_delegate(&self) -> Option<&dyn ExecutionPlan> {
        Some(self.scan.as_ref())
    }

    fn properties(&self) -> &Arc<PlanProperties> {
        self.scan.properties()
    }

    fn children(&self) -> Vec<&Arc<dyn ExecutionPlan>> {
        self.scan.children()
    }

    fn with_new_children(
        self: Arc<Self>,
        inputs: Vec<Arc<dyn ExecutionPlan>>,
    ) -> DataFusionResult<Arc<dyn ExecutionPlan>> {
        Ok(Arc::new(Self {
            scan: replace_children_if_necessary(Arc::clone(&self.scan), inputs)?,
            numbered_rows: Arc::clone(&self.numbered_rows),
        }))
    }

    fn apply_expressions(
        &self,
        visit: &mut dyn FnMut(&Arc<dyn PhysicalExpr>) -> DataFusionResult<TreeNodeRecursion>,
    ) -> DataFusionResult<TreeNodeRecursion> {
        self.scan.apply_expressions(visit)
    }

    fn execute(
        &self,
        partition: usize,
        context: Arc<TaskContext>,
    ) -> DataFusionResult<SendableRecordBatchStream> {
        let numbered_rows = Arc::clone(&self.numbered_rows);
        let count = move |batch: &RecordBatch| {
            let mut columns = batch.columns().iter();
            if !columns.any(|column| column.data_type().is_string()) {
                numbered_rows.fetch_add(batch.num_rows(), Ordering::Relaxed);
            }
        };
        let batches = self.scan.execute(partition, context)?;
        let schema = batches.schema();
        let counted = batches.inspect_ok(count);
        Ok(Box::pin(RecordBatchStreamAdapter::new(schema, counted)))
    }
}

/// The first `FEW_KEYS_UNTIL` rows have few keys, and nearly each of the others has its own.
const FEW_KEYS_UNTIL: usize = 9000;

fn csv(rows: usize) -> String {
    let line = |id: usize| {
        let key = match id % 101 {
            0 => String::new(),
            1 => "\"\"".to_owned(),
            2 => format!("\"a \"\"long\"\" key, é, of many bytes {}\"", id % 7),
            _ if id < FEW_KEYS_UNTIL => format!("k{}", id % 50),
            _ => format!("k{id}"),
        };
        format!("{key},{id}\n")
    };
    format!("key,id\n{}", (0..rows).map(line).collect::<String>())
}

/// Groups so many rows of a file both ways, and returns for how many the scan numbered the keys.
fn numbered_rows(file: &str, rows: usize, condition: &str, memory: usize) -> usize {
    let backend = Arc::new(ScanSpyBackend::default());
    let settings = Settings {
        parallelism: 1,
        memory,
        ..Settings::default()
    };
    let engine = TestEngine::on_backend(backend.clone(), settings);
    engine.put("t.csv", csv(rows));
    if file != "t.csv" {
        engine.run(&Pipe::read("t.csv").write(file)).unwrap();
    }
    let group_by = |key: &str| {
        let query = format!(
            "SELECT {key} AS k, count(*), max(id) FROM '{file}' WHERE {condition} GROUP BY 1"
        );
        engine.rows(&Pipe::query(query.as_str(), []))
    };

    let expected = group_by("key || ''");
    assert_eq!(backend.numbered_rows.load(Ordering::Relaxed), 0);
    assert!(group_by("key") == expected, "{file} where {condition}");
    backend.numbered_rows.load(Ordering::Relaxed)
}

#[test]
fn few_keys_are_all_numbered_in_text_and_in_parquet() {
    for file in ["t.csv", "t.parquet"] {
        let all = numbered_rows(file, FEW_KEYS_UNTIL, "true", 1 << 30);
        assert_eq!(all, FEW_KEYS_UNTIL, "{file}");
        let even = numbered_rows(file, FEW_KEYS_UNTIL, "id % 2 = 0", 1 << 30);
        assert_eq!(even, FEW_KEYS_UNTIL / 2, "{file}");
    }
}

#[test]
fn the_scan_goes_back_to_text_once_the_group_gives_up() {
    let numbered = numbered_rows("t.csv", 150_000, "true", 1 << 30);
    assert!((1..150_000).contains(&numbered), "{numbered}");
}

#[test]
fn the_numbers_start_again_when_memory_runs_out() {
    assert_eq!(numbered_rows("t.csv", 90_000, "true", 16 << 20), 90_000);
}
