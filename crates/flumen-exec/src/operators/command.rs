//! Streams a partition through a program, and keeps what the program prints.

use std::io::{self, Write as _};
use std::path::PathBuf;
use std::process::Stdio;
use std::sync::Arc;

use arrow::datatypes::SchemaRef;
use flumen_base::{ContentHash, Error, Location, Result};
use flumen_graph::WriteOptions;
use flumen_schemes::WriteMode;
use flumen_tables::{ReportDir, SharedWriter, TaskReport, WrittenFile, unique_in};
use futures::TryStreamExt;
use serde::{Deserialize, Serialize};
use tokio::io::{AsyncRead, AsyncReadExt, AsyncWriteExt};
use tokio::process::{Child, ChildStdin, Command};

use crate::plan::{
    BatchStream, ExecutionPlanRef, InputRequirement, LocalPaths, OperatorTask, PhysicalOperator,
    leading_columns, sink_stream,
};

/// How much of the end of its standard error a program's failure shows.
const MAX_STDERR_BYTES: usize = 4096;
const PIPE_BUFFER_BYTES: usize = 64 << 10;

/// Runs a program in each task, with the task's rows as CSV on its standard input. Its standard
/// output goes to a file, which the task reports and a later job scans.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct CommandExec {
    /// Where the tasks report their files.
    pub reports: ReportDir,
    /// Where the step was written.
    pub location: Location,
    /// A name to look for on the `PATH`, or, if it has a slash, a path from `folder`.
    pub program: String,
    /// The program's arguments.
    pub arguments: Vec<String>,
    /// The program's working directory.
    pub folder: PathBuf,
    /// The input's leading columns, which are those that the program gets.
    pub fields: SchemaRef,
    /// How the rows must be partitioned and sorted.
    pub requirement: InputRequirement,
    /// Set if the program runs once for each segment: a hash of the files that its arguments name,
    /// on which what it prints may depend too.
    pub per_file: Option<ContentHash>,
}

impl PhysicalOperator for CommandExec {
    fn name(&self) -> &'static str {
        "CommandExec"
    }

    fn describe(&self, _: &[String]) -> String {
        format!("command {}", self.program)
    }

    fn requirement(&self, _: usize) -> InputRequirement {
        self.requirement.clone()
    }

    fn execute(self: Arc<Self>, task: OperatorTask) -> Result<BatchStream> {
        Ok(sink_stream(async move { self.run(&task).await }))
    }

    fn reports(&self) -> Option<&ReportDir> {
        Some(&self.reports)
    }

    fn add_local_paths(&self, _: &[ExecutionPlanRef], paths: &mut LocalPaths) -> Result<()> {
        paths.add_path(self.folder.clone());
        Ok(())
    }
}

impl CommandExec {
    async fn run(&self, task: &OperatorTask) -> Result<()> {
        let mut child = self.spawn()?;
        let (Some(stdin), Some(stdout), Some(stderr)) =
            (child.stdin.take(), child.stdout.take(), child.stderr.take())
        else {
            return Err(Error::internal("a program was started without pipes"));
        };
        let output_address = unique_in(task.cache_folder().unwrap_or(&self.reports.folder));
        let mut output = task.services().taps.create(&output_address)?;
        let mut stderr_tail = Vec::new();
        let keep_tail = |bytes: &[u8]| {
            stderr_tail.extend_from_slice(bytes);
            stderr_tail.drain(..stderr_tail.len().saturating_sub(MAX_STDERR_BYTES));
            Ok(())
        };
        // All three pipes are served at once, since the program may block on any that is full.
        futures::try_join!(
            self.write_input(task, stdin),
            read_pipe(stdout, |bytes| output.write_all(bytes)),
            read_pipe(stderr, keep_tail)
        )?;
        let status = child.wait().await?;
        if !status.success() {
            let stderr_tail = String::from_utf8_lossy(&stderr_tail);
            return Err(self.failure(format!("ended with {status}\n{stderr_tail}").trim_end()));
        }
        let file = WrittenFile {
            stored: output.finish()?,
            rows: 0,
            folders: String::new(),
        };
        let report = TaskReport {
            files: vec![file],
            ..TaskReport::default()
        };
        task.write_report(&self.reports, &report)
    }

    fn spawn(&self) -> Result<Child> {
        let program = if self.program.contains('/') {
            self.folder.join(&self.program)
        } else {
            PathBuf::from(&self.program)
        };
        Command::new(program)
            .args(&self.arguments)
            .current_dir(&self.folder)
            .stdin(Stdio::piped())
            .stdout(Stdio::piped())
            .stderr(Stdio::piped())
            .kill_on_drop(true)
            .spawn()
            .map_err(|why| self.failure(&format!("cannot be started: {why}")))
    }

    fn failure(&self, how: &str) -> Error {
        Error::operation(format!("the program `{}` {how}", self.program)).at(&self.location)
    }

    async fn write_input(&self, task: &OperatorTask, mut stdin: ChildStdin) -> Result<()> {
        let schemes = &task.services().schemes;
        let format = schemes.format("rows.csv", &WriteOptions::default())?;
        // A scheme writes to a blocking output, so each batch is encoded into memory first.
        let text = SharedWriter::new(Vec::new());
        let fields = Arc::clone(&self.fields);
        let mut writer =
            schemes.writer(&format, fields, WriteMode::Whole, Box::new(text.clone()))?;
        let mut input = task.input(0)?;
        while let Some(rows) = input.try_next().await? {
            writer.write(&leading_columns(&self.fields, &rows)?)?;
            write_pipe(&mut stdin, &text.replace(Vec::new())?).await?;
        }
        writer.finish()?;
        write_pipe(&mut stdin, &text.replace(Vec::new())?).await
    }
}

/// A program may stop reading early. Only its exit status says whether that is a failure.
async fn write_pipe(stdin: &mut ChildStdin, bytes: &[u8]) -> Result<()> {
    match stdin.write_all(bytes).await {
        Err(error) if error.kind() != io::ErrorKind::BrokenPipe => Err(error.into()),
        _ => Ok(()),
    }
}

async fn read_pipe(
    mut pipe: impl AsyncRead + Unpin,
    mut consume: impl FnMut(&[u8]) -> io::Result<()>,
) -> Result<()> {
    let mut buffer = vec![0; PIPE_BUFFER_BYTES];
    loop {
        match pipe.read(&mut buffer).await? {
            0 => return Ok(()),
            length => consume(&buffer[..length])?,
        }
    }
}
