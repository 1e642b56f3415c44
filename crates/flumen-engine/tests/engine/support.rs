use std::sync::Arc;

use arrow::util::display::{ArrayFormatter, FormatOptions};
use datafusion::execution::TaskContext;
use datafusion::physical_plan::{ExecutionPlan, displayable};
use datafusion_proto::bytes::{
    physical_plan_from_bytes_with_extension_codec, physical_plan_to_bytes_with_extension_codec,
};
use flumen_engine::{Backend, Codec, Embedded, Engine, Settings, Summary, tune};
use flumen_graph::{Pipe, Result};
use futures::future::BoxFuture;
use tempfile::TempDir;

/// Runs what a worker would get.
struct RoundTrip;

impl Backend for RoundTrip {
    fn run(
        &self,
        job: Arc<dyn ExecutionPlan>,
        context: Arc<TaskContext>,
    ) -> BoxFuture<'_, Result<()>> {
        let codec = Codec::new(context.session_config().get_extension().unwrap());
        let bytes = physical_plan_to_bytes_with_extension_codec(Arc::clone(&job), &codec).unwrap();
        let decoded =
            physical_plan_from_bytes_with_extension_codec(&bytes, &context, &codec).unwrap();
        let outline = |plan: &dyn ExecutionPlan| {
            let text = displayable(plan).indent(false).to_string();
            text.lines()
                .map(|line| line.split(':').next().unwrap().to_owned())
                .collect::<Vec<_>>()
        };
        assert_eq!(outline(decoded.as_ref()), outline(job.as_ref()));
        Embedded.run(tune(decoded).unwrap(), context)
    }
}

/// An engine with a folder of its own.
pub struct Bench {
    pub engine: Engine,
    pub folder: TempDir,
}

impl Bench {
    pub fn new() -> Self {
        Self::with(Settings {
            parallelism: 3,
            ..Settings::default()
        })
    }

    pub fn with(settings: Settings) -> Self {
        let folder = TempDir::new().unwrap();
        let engine = Engine::with(Settings {
            folder: folder.path().into(),
            backend: Arc::new(RoundTrip),
            ..settings
        })
        .unwrap();
        Self { engine, folder }
    }

    /// Writes a file, and returns the pipe that reads it.
    #[track_caller]
    pub fn file(&self, name: &str, content: impl AsRef<[u8]>) -> Pipe {
        std::fs::write(self.folder.path().join(name), content).unwrap();
        Pipe::read(name)
    }

    pub fn text(&self, name: &str) -> String {
        std::fs::read_to_string(self.folder.path().join(name)).unwrap()
    }

    pub fn run(&self, pipe: &Pipe) -> Result<Summary> {
        self.engine.start().perform(pipe)?.publish()
    }

    /// The names of the fields and then each row, with spaces between values and `-` for null.
    pub fn table(&self, pipe: &Pipe) -> Result<Vec<String>> {
        let (built, batches) = self.engine.start().collect(pipe)?;
        built.publish()?;
        let mut lines = vec![
            batches
                .schema()
                .fields()
                .iter()
                .map(|field| field.name().as_str())
                .collect::<Vec<_>>()
                .join(" "),
        ];
        let options = FormatOptions::new().with_null("-");
        for batch in batches {
            let batch = batch?;
            let columns = batch
                .columns()
                .iter()
                .map(|column| ArrayFormatter::try_new(column, &options).unwrap())
                .collect::<Vec<_>>();
            let row = |row| {
                columns
                    .iter()
                    .map(|column| column.value(row).to_string())
                    .collect::<Vec<_>>()
                    .join(" ")
            };
            lines.extend((0..batch.num_rows()).map(row));
        }
        Ok(lines)
    }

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

    pub fn stages(&self, pipe: &Pipe) -> Vec<String> {
        let flow = flumen_graph::Flow::new("flow").tail(pipe);
        self.engine
            .start()
            .explain(&flow)
            .unwrap()
            .stages
            .iter()
            .map(|stage| stage.operators.join("; "))
            .collect()
    }
}
