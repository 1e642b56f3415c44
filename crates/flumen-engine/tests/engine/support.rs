//! An engine with a temporary folder, and a backend that sends each job through the codec.

use std::sync::Arc;

use arrow::array::RecordBatch;
use arrow::util::display::{ArrayFormatter, FormatOptions};
use datafusion::execution::TaskContext;
use datafusion::physical_plan::{ExecutionPlan, displayable};
use datafusion_proto::bytes::{
    physical_plan_from_bytes_with_extension_codec, physical_plan_to_bytes_with_extension_codec,
};
use flumen_engine::{Engine, Summary};
use flumen_exec::{Backend, Codec, Embedded, JobContext, Settings, fast_path};
use flumen_graph::{Flow, Pipe, Result};
use futures::future::BoxFuture;
use tempfile::TempDir;

/// Encodes and decodes each job before it runs, and so runs what a cluster's worker would get.
pub struct RoundTripBackend;

impl Backend for RoundTripBackend {
    fn run(
        &self,
        job: Arc<dyn ExecutionPlan>,
        context: Arc<TaskContext>,
    ) -> BoxFuture<'_, Result<()>> {
        let codec = Codec::new(Arc::clone(&JobContext::of(&context).unwrap().services));
        let bytes = physical_plan_to_bytes_with_extension_codec(Arc::clone(&job), &codec).unwrap();
        let decoded =
            physical_plan_from_bytes_with_extension_codec(&bytes, &context, &codec).unwrap();
        assert_eq!(outline(decoded.as_ref()), outline(job.as_ref()));
        Embedded.run(fast_path::apply(decoded).unwrap(), context)
    }
}

/// The names of a plan's nodes, indented by their depth.
fn outline(plan: &dyn ExecutionPlan) -> Vec<String> {
    let text = displayable(plan).indent(false).to_string();
    text.lines()
        .map(|line| line.split(':').next().unwrap().to_owned())
        .collect()
}

/// An engine that works in a temporary folder.
pub struct TestEngine {
    pub engine: Engine,
    pub folder: TempDir,
}

impl TestEngine {
    pub fn new() -> Self {
        Self::with(Settings {
            parallelism: 3,
            ..Settings::default()
        })
    }

    pub fn with(settings: Settings) -> Self {
        Self::on_backend(Arc::new(RoundTripBackend), settings)
    }

    pub fn on_backend(backend: Arc<dyn Backend>, settings: Settings) -> Self {
        let folder = TempDir::new().unwrap();
        let settings = Settings {
            folder: folder.path().into(),
            backend,
            ..settings
        };
        let engine = Engine::with(settings).unwrap();
        Self { engine, folder }
    }

    /// Writes a file, and returns the pipe that reads it.
    #[track_caller]
    pub fn file(&self, name: &str, content: impl AsRef<[u8]>) -> Pipe {
        self.put(name, content);
        Pipe::read(name)
    }

    pub fn put(&self, name: &str, content: impl AsRef<[u8]>) {
        std::fs::write(self.folder.path().join(name), content).unwrap();
    }

    pub fn text(&self, name: &str) -> String {
        std::fs::read_to_string(self.folder.path().join(name)).unwrap()
    }

    pub fn run(&self, pipe: &Pipe) -> Result<Summary> {
        self.engine.start().perform(pipe)?.publish()
    }

    /// The message of the error that a pipe must fail with.
    #[track_caller]
    pub fn error(&self, pipe: &Pipe) -> String {
        self.run(pipe).unwrap_err().message().to_owned()
    }

    /// The names of the fields and then each row, with spaces between values and `-` for null.
    pub fn table(&self, pipe: &Pipe) -> Result<Vec<String>> {
        let (built, batches) = self.engine.start().collect(pipe)?;
        built.publish()?;
        let schema = batches.schema();
        let names: Vec<&str> = schema
            .fields()
            .iter()
            .map(|field| &**field.name())
            .collect();
        let mut lines = vec![names.join(" ")];
        for batch in batches {
            lines.extend(lines_of(&batch?));
        }
        Ok(lines)
    }

    /// The [`table`](Self::table) without its names.
    #[track_caller]
    pub fn rows(&self, pipe: &Pipe) -> Vec<String> {
        self.table(pipe).unwrap().split_off(1)
    }

    #[track_caller]
    pub fn sorted_rows(&self, pipe: &Pipe) -> Vec<String> {
        let mut rows = self.rows(pipe);
        rows.sort();
        rows
    }

    /// The operators of each stage, as `explain` shows them.
    pub fn stages(&self, pipe: &Pipe) -> Vec<String> {
        let flow = Flow::new("flow").tail(pipe);
        let explanation = self.engine.start().explain(&flow).unwrap();
        let stages = explanation.stages.iter();
        stages.map(|stage| stage.operators.join("; ")).collect()
    }
}

fn lines_of(batch: &RecordBatch) -> Vec<String> {
    let options = FormatOptions::new().with_null("-");
    let columns: Vec<ArrayFormatter> = batch
        .columns()
        .iter()
        .map(|column| ArrayFormatter::try_new(column, &options).unwrap())
        .collect();
    let line = |row| {
        let values = columns.iter().map(|column| column.value(row).to_string());
        values.collect::<Vec<_>>().join(" ")
    };
    (0..batch.num_rows()).map(line).collect()
}
