//! Random tables, and a sandbox in which plans with our operators can run.

use std::sync::Arc;

use arrow::array::{ArrayRef, Int64Array, RecordBatch, StringArray};
use arrow::compute::{SortColumn, concat_batches, lexsort};
use arrow::datatypes::Schema;
use datafusion::datasource::memory::MemorySourceConfig;
use datafusion::execution::TaskContext;
use datafusion::execution::runtime_env::RuntimeEnvBuilder;
use datafusion::physical_expr::PhysicalExprRef;
use datafusion::physical_expr::expressions::col;
use datafusion::physical_plan::collect;
use datafusion::prelude::{SessionConfig, SessionContext};
use datafusion_proto::bytes::{
    physical_plan_from_bytes_with_extension_codec, physical_plan_to_bytes_with_extension_codec,
};
use flumen_exec::{
    Codec, ExecutionPlanRef, InputRequirement, Interrupt, JobContext, OperatorExec, ScanExec,
    TaskCounters, WriteExec, assign, fast_path, memory_pool,
};
use flumen_graph::{ReadOptions, Source, WriteOptions};
use flumen_tables::{
    BadRowPolicy, Catalog, OperatorId, ReportDir, Services, SourceSplit, SplitId, TaskReport,
    WriteTarget,
};
use flumen_taps::Address;
use rand::prelude::*;
use tempfile::TempDir;

pub const AMPLE_MEMORY: usize = usize::MAX / 2;
pub const PARTITIONS: usize = 3;
const BATCH_ROWS: usize = 1000;

/// Batches of `id`, `key` and `value`, with about `keys` different keys and a few nulls.
pub fn random_batches(seed: u64, rows: i64, keys: u32) -> Vec<RecordBatch> {
    let mut random = StdRng::seed_from_u64(seed);
    let mut draw = || {
        let is_present = random.random_bool(0.99);
        is_present.then(|| random.random_range(0..keys))
    };
    let mut batches = Vec::new();
    for start in (0..rows).step_by(BATCH_ROWS) {
        let ids = Int64Array::from_iter_values(start..rows.min(start + BATCH_ROWS as i64));
        // Keys vary in length, and are not all ASCII.
        let text = |key: u32| format!("k{key:é>width$}", width = key as usize % 20);
        let key: StringArray = ids.iter().map(|_| draw().map(text)).collect();
        let value: Int64Array = ids.iter().map(|_| draw().map(i64::from)).collect();
        let columns: [(_, ArrayRef, _); 3] = [
            ("id", Arc::new(ids), true),
            ("key", Arc::new(key), true),
            ("value", Arc::new(value), true),
        ];
        batches.push(RecordBatch::try_from_iter_with_nullable(columns).unwrap());
    }
    batches
}

/// A plan that yields these batches, in one partition.
pub fn in_memory(batches: &[RecordBatch]) -> ExecutionPlanRef {
    MemorySourceConfig::try_new_exec(&[batches.to_vec()], batches[0].schema(), None).unwrap()
}

pub fn column(plan: &ExecutionPlanRef, name: &str) -> PhysicalExprRef {
    col(name, &plan.schema()).unwrap()
}

/// The columns of `rows` in a fixed order of rows, for comparing results that have none.
pub fn sorted(rows: &RecordBatch) -> Vec<ArrayRef> {
    let keys = rows.columns().iter().map(|values| SortColumn {
        values: Arc::clone(values),
        options: None,
    });
    lexsort(&keys.collect::<Vec<_>>(), None).unwrap()
}

pub fn session() -> SessionContext {
    let mut config = SessionConfig::new()
        .with_target_partitions(PARTITIONS)
        .with_batch_size(BATCH_ROWS)
        .with_sort_spill_reservation_bytes(1 << 16);
    let options = config.options_mut();
    options.optimizer.enable_round_robin_repartition = false;
    options.sql_parser.map_string_types_to_utf8view = false;
    SessionContext::new_with_config(config)
}

/// A temporary folder, and the context for the jobs that use it.
pub struct Sandbox {
    pub folder: TempDir,
    pub services: Arc<Services>,
    pub counters: Arc<TaskCounters>,
    pub memory: usize,
    operators: usize,
}

/// A scan of every field of some files, before it has been given its splits.
pub struct ScanFixture {
    pub operator: ScanExec,
    /// The splits of each task.
    pub tasks: Vec<Vec<SourceSplit>>,
}

impl ScanFixture {
    pub fn plan(&self) -> ExecutionPlanRef {
        OperatorExec::over(self.operator.clone(), assign(&self.tasks).unwrap())
    }

    /// The scan with no splits of its own, for the branch of a `SegmentedExec`.
    pub fn unassigned_plan(&self) -> ExecutionPlanRef {
        OperatorExec::over(
            self.operator.clone(),
            assign::<SourceSplit>(&[vec![]]).unwrap(),
        )
    }
}

impl Sandbox {
    pub fn new() -> Self {
        Self {
            folder: TempDir::new().unwrap(),
            services: Arc::default(),
            counters: Arc::default(),
            memory: AMPLE_MEMORY,
            operators: 0,
        }
    }

    pub fn address(&self, name: &str) -> Address {
        Address::parse(name, self.folder.path()).unwrap()
    }

    /// The report folder for one more operator.
    pub fn report_dir(&mut self) -> ReportDir {
        self.operators += 1;
        ReportDir {
            folder: self.address("scratch"),
            operator: OperatorId::new(self.operators),
        }
    }

    pub fn reports(&self, reports: &ReportDir) -> Vec<TaskReport> {
        let by_task = reports.collect(&self.services.taps).unwrap();
        by_task.into_values().collect()
    }

    /// Writes all the columns of `input`, in the format that `name` implies.
    pub fn write_operator(&mut self, name: &str, input: &ExecutionPlanRef) -> WriteExec {
        let format = self.services.schemes.format(name, &WriteOptions::default());
        WriteExec {
            reports: self.report_dir(),
            target: WriteTarget {
                name: name.into(),
                staging: self.address("staging"),
                format: format.unwrap(),
                fields: input.schema(),
                fragments: false,
                partition_by: Vec::new(),
            },
            requirement: InputRequirement::default(),
        }
    }

    pub async fn write_file(&mut self, name: &str, batches: &[RecordBatch]) {
        let input = in_memory(batches);
        let write = self.write_operator(name, &input);
        let reports = write.reports.clone();
        self.run(&OperatorExec::over(write, input)).await;
        let staged = &self.reports(&reports)[0].files[0].stored.address;
        std::fs::rename(staged.local_path().unwrap(), self.folder.path().join(name)).unwrap();
    }

    pub fn scan(&mut self, paths: &str) -> ScanFixture {
        let mut catalog = Catalog::new(Services::clone(&self.services), self.folder.path());
        let source = Source::new([paths], ReadOptions::default());
        let id = catalog.open_source(&source, None).unwrap();
        let mut tasks = catalog.task_splits(id, PARTITIONS).unwrap();
        for (number, split) in tasks.iter_mut().flatten().enumerate() {
            split.id = SplitId::new(number);
        }
        let schema = Arc::clone(&catalog[id].schema().arrow);
        let operator = ScanExec {
            reports: self.report_dir(),
            name: paths.into(),
            fields: (0..schema.fields().len()).collect(),
            schema,
            positions: Vec::new(),
            checked: Vec::new(),
            counted: Vec::new(),
            filter_fields: Vec::new(),
            filter_schema: Arc::new(Schema::empty()),
            only_keys: None,
            bound: None,
            bad_row_policy: BadRowPolicy::Fail,
            estimated_rows: 1000,
        };
        ScanFixture { operator, tasks }
    }

    pub fn context(&self) -> Arc<TaskContext> {
        let job = JobContext::new(
            Arc::clone(&self.services),
            Interrupt::default(),
            Arc::clone(&self.counters),
        );
        let runtime = RuntimeEnvBuilder::new()
            .with_memory_pool(memory_pool(self.memory, PARTITIONS))
            .build_arc()
            .unwrap();
        let session = session();
        let context = TaskContext::from(&session)
            .with_session_config(job.attach(session.copied_config()))
            .with_runtime(runtime);
        Arc::new(context)
    }

    /// All the rows of a plan.
    pub async fn run(&self, plan: &ExecutionPlanRef) -> RecordBatch {
        let batches = collect(Arc::clone(plan), self.context()).await.unwrap();
        for batch in &batches {
            assert_eq!(batch.schema(), plan.schema());
        }
        concat_batches(&plan.schema(), &batches).unwrap()
    }

    /// The plan as a worker would get it.
    pub fn round_trip(&self, plan: &ExecutionPlanRef) -> ExecutionPlanRef {
        let codec = Codec::new(Arc::clone(&self.services));
        let bytes = physical_plan_to_bytes_with_extension_codec(Arc::clone(plan), &codec).unwrap();
        let decoded =
            physical_plan_from_bytes_with_extension_codec(&bytes, &self.context(), &codec);
        if fast_path::uses_fast_path(plan) {
            fast_path::apply(decoded.unwrap()).unwrap()
        } else {
            decoded.unwrap()
        }
    }
}
