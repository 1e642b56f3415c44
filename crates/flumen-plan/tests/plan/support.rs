//! Binds pipes over small files, with an evaluator that runs nothing.

use std::collections::{BTreeMap, HashMap};
use std::sync::Arc;

use arrow::array::{ArrayRef, RecordBatch};
use arrow::datatypes::SchemaRef;
use datafusion::execution::SessionState;
use datafusion::logical_expr::LogicalPlan;
use flumen_exec::{CommandExec, InputRequirement, Properties, RowEstimate, Settings};
use flumen_graph::{FieldType, Pipe, Sink, Source, WriteOptions};
use flumen_plan::{
    AttemptError, AttemptResult, BindInputs, BoundPlan, BoundStep, Evaluator, Hints, PlanContext,
    Purpose, SpoolLifetime, Spooled, StepGraph, StepId, bind,
};
use flumen_tables::{Catalog, SourceId};
use flumen_taps::Address;
use tempfile::TempDir;

pub fn session() -> SessionState {
    flumen_exec::session_state(&Settings::default()).unwrap()
}

pub fn csv_sink(path: &str, partition_by: &[&str]) -> Sink {
    let options = WriteOptions {
        format: Some("csv".into()),
        partition_by: partition_by.iter().map(|&name| name.into()).collect(),
        ..WriteOptions::default()
    };
    Sink::new(path, options)
}

/// A folder of sources, and the state that a driver keeps between attempts.
pub struct Fixture {
    folder: TempDir,
    settings: Settings,
    pub catalog: Catalog,
    pub hints: Hints,
    pub evaluator: FakeEvaluator,
    pub purpose: Purpose,
}

/// A bound plan, and what its context held.
pub struct Binding {
    pub plan: BoundPlan,
    pub shared_plans: usize,
    pub reporting_operators: usize,
    pub ordered_fields: Vec<(SourceId, Vec<usize>)>,
}

impl Binding {
    pub fn last_step(&self) -> &BoundStep {
        self.plan.steps.last().unwrap()
    }

    /// The names of the fields that the action would get.
    pub fn collected_fields(&self) -> Vec<&str> {
        let schema = self.plan.flows[0].loose_ends[0].collected.as_ref().unwrap();
        schema
            .fields()
            .iter()
            .map(|field| field.name().as_str())
            .collect()
    }
}

impl Fixture {
    /// Has the files `orders.csv` and `shops.csv`.
    pub fn new() -> Self {
        let folder = tempfile::tempdir().unwrap();
        let settings = Settings {
            folder: folder.path().into(),
            parallelism: 2,
            ..Settings::default()
        };
        let fixture = Self {
            catalog: Catalog::new(settings.services.clone(), folder.path()),
            folder,
            settings,
            hints: Hints::default(),
            evaluator: FakeEvaluator::default(),
            purpose: Purpose::Rows,
        };
        fixture.write("orders.csv", "id,shop,amount\n1,north,10\n2,south,20\n");
        fixture.write("shops.csv", "shop,floor\nnorth,1\neast,2\n");
        fixture
    }

    pub fn write(&self, name: &str, content: &str) {
        std::fs::write(self.folder.path().join(name), content).unwrap();
    }

    pub fn open(&mut self, source: impl Into<Source>) -> SourceId {
        let source = source.into();
        match self.catalog.find(&source).unwrap() {
            Some(open) => open,
            None => self.catalog.open_source(&source, None).unwrap(),
        }
    }

    pub fn bind(&mut self, pipe: &Pipe) -> Binding {
        self.attempt(pipe).unwrap()
    }

    /// Why a pipe does not bind.
    pub fn error(&mut self, pipe: &Pipe) -> AttemptError {
        self.attempt(pipe).err().expect("the pipe binds")
    }

    fn attempt(&mut self, pipe: &Pipe) -> AttemptResult<Binding> {
        let flow = flumen_graph::Flow::new("test").tail(pipe);
        let graph = StepGraph::new(&[&flow], self.purpose, &self.settings.services.operations)?;
        let sources: HashMap<StepId, SourceId> = graph
            .reads()
            .map(|(step, source)| (step, self.open(source.clone())))
            .collect();
        let inputs = BindInputs {
            settings: &self.settings,
            services: &self.settings.services,
            session: &session(),
            hints: &self.hints,
            sources: &sources,
        };
        let scratch = Address::parse("scratch", self.folder.path())?;
        let mut context = PlanContext::new(&mut self.catalog, scratch);
        let plan = bind(&graph, inputs, &mut context, &mut self.evaluator)?;
        assert!(
            !self.folder.path().join("scratch").exists(),
            "binding wrote a file"
        );
        let ordered = context.ordered_fields.keys();
        Ok(Binding {
            plan,
            shared_plans: context.shared.len(),
            reporting_operators: context.reporting_operators.len(),
            ordered_fields: ordered
                .map(|&source| (source, context.ordered_fields_of(source)))
                .collect(),
        })
    }
}

/// Records what it is asked, and answers with what the test has given it.
#[derive(Default)]
pub struct FakeEvaluator {
    pub calls: Vec<String>,
    /// The first column of any plan. Without it, the evaluator needs data.
    pub column: Option<ArrayRef>,
    /// What any program prints. Without it, the evaluator needs data.
    pub printed: Option<SourceId>,
}

fn spooled(context: &mut PlanContext<'_>, schema: SchemaRef) -> Arc<Spooled> {
    Arc::new(Spooled {
        folder: context.scratch.spool_folder(),
        properties: Properties {
            schema,
            partitions: 1,
            hash_keys: None,
            estimate: RowEstimate::whole(0.0),
        },
        scratch: None,
    })
}

impl Evaluator for FakeEvaluator {
    fn spool(
        &mut self,
        context: &mut PlanContext<'_>,
        step: StepId,
        plan: LogicalPlan,
        lifetime: SpoolLifetime,
    ) -> AttemptResult<Arc<Spooled>> {
        self.calls
            .push(format!("step {}: spool, {lifetime:?}", step.index()));
        Ok(spooled(context, Arc::clone(plan.schema().inner())))
    }

    fn first_column(
        &mut self,
        _: &mut PlanContext<'_>,
        step: StepId,
        _: LogicalPlan,
        _: InputRequirement,
    ) -> AttemptResult<Vec<ArrayRef>> {
        self.calls
            .push(format!("step {}: first column", step.index()));
        Ok(vec![self.column.clone().ok_or(AttemptError::NeedsData)?])
    }

    fn spool_batches(
        &mut self,
        context: &mut PlanContext<'_>,
        step: StepId,
        schema: SchemaRef,
        partitions: Vec<Vec<RecordBatch>>,
    ) -> AttemptResult<Arc<Spooled>> {
        let rows: Vec<usize> = partitions
            .iter()
            .map(|batches| batches.iter().map(RecordBatch::num_rows).sum())
            .collect();
        self.calls
            .push(format!("step {}: spool {rows:?} rows", step.index()));
        Ok(spooled(context, schema))
    }

    fn run_command(
        &mut self,
        _: &mut PlanContext<'_>,
        step: StepId,
        command: CommandExec,
        _: LogicalPlan,
        _: &BTreeMap<String, FieldType>,
    ) -> AttemptResult<SourceId> {
        self.calls
            .push(format!("step {}: run {}", step.index(), command.program));
        self.printed.ok_or(AttemptError::NeedsData)
    }

    fn first_rows(
        &mut self,
        _: &mut PlanContext<'_>,
        _: StepId,
        _: LogicalPlan,
        _: usize,
    ) -> AttemptResult<Vec<RecordBatch>> {
        Err(AttemptError::NeedsData)
    }

    fn call_function(
        &mut self,
        _: &mut PlanContext<'_>,
        _: StepId,
        _: &flumen_interpreter::PythonCall,
        _: Option<flumen_plan::FunctionInput>,
    ) -> AttemptResult<Arc<Spooled>> {
        Err(AttemptError::NeedsData)
    }
}
