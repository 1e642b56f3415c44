//! Streams a partition through a program, and keeps what it prints.

use std::io::{self, Write as _};
use std::path::PathBuf;
use std::process::Stdio;
use std::sync::Arc;

use arrow::datatypes::SchemaRef;
use flumen_graph::{Error, Location, Result, WriteOptions};
use flumen_schemes::Piece;
use futures::TryStreamExt;
use serde::{Deserialize, Serialize};
use tokio::io::{AsyncRead, AsyncReadExt, AsyncWriteExt};
use tokio::process::ChildStdin;

use super::report::unique_in;
use super::task::sink;
use super::write::{Lent, leading};
use super::{Arrangement, Behaviour, Desk, Report, Rows, Task, WrittenFile};

/// How much of the end of its standard error a failure shows.
const COMPLAINT_BYTES: usize = 4096;

#[derive(Clone, Debug, Serialize, Deserialize)]
pub(crate) struct Command {
    pub(crate) desk: Desk,
    pub(crate) location: Location,
    pub(crate) program: String,
    pub(crate) arguments: Vec<String>,
    /// Where it runs.
    pub(crate) folder: PathBuf,
    /// The input's leading columns, as the program gets them.
    pub(crate) fields: SchemaRef,
    pub(crate) arrangement: Arrangement,
}

impl Behaviour for Command {
    fn describe(&self, _: &[String]) -> String {
        format!("command {}", self.program)
    }

    fn arrangement(&self, _: usize) -> Arrangement {
        self.arrangement.clone()
    }

    fn run(self: Arc<Self>, task: Task) -> Result<Rows> {
        Ok(sink(async move { self.converse(&task).await }))
    }
}

impl Command {
    async fn converse(&self, task: &Task) -> Result<()> {
        let failed = |how: String| {
            Error::operation(format!("the program `{}` {how}", self.program)).at(&self.location)
        };
        let program = if self.program.contains('/') {
            self.folder.join(&self.program)
        } else {
            self.program.clone().into()
        };
        let mut child = tokio::process::Command::new(program)
            .args(&self.arguments)
            .current_dir(&self.folder)
            .stdin(Stdio::piped())
            .stdout(Stdio::piped())
            .stderr(Stdio::piped())
            .kill_on_drop(true)
            .spawn()
            .map_err(|why| failed(format!("cannot be started: {why}")))?;
        let (Some(stdin), Some(stdout), Some(stderr)) =
            (child.stdin.take(), child.stdout.take(), child.stderr.take())
        else {
            return Err(Error::internal("a program was started without pipes"));
        };
        let (mut printed, mut complaint) = (
            task.services.taps.create(&unique_in(&self.desk.folder))?,
            Vec::new(),
        );
        let keep_end = |bytes: &[u8]| {
            complaint.extend_from_slice(bytes);
            complaint.drain(..complaint.len().saturating_sub(COMPLAINT_BYTES));
            Ok(())
        };
        futures::try_join!(
            self.feed(task, stdin),
            listen(stdout, |bytes| printed.write_all(bytes)),
            listen(stderr, keep_end)
        )?;
        let status = child.wait().await?;
        if !status.success() {
            return Err(failed(
                format!(
                    "ended with {status}\n{}",
                    String::from_utf8_lossy(&complaint)
                )
                .trim_end()
                .into(),
            ));
        }
        let file = WrittenFile {
            stored: printed.finish()?,
            rows: 0,
            folders: String::new(),
        };
        self.desk.leave(
            task,
            &Report {
                files: vec![file],
                ..Report::default()
            },
        )
    }

    async fn feed(&self, task: &Task, mut stdin: ChildStdin) -> Result<()> {
        let (schemes, text) = (&task.services.schemes, Lent::new(Vec::new()));
        let format = schemes.format("rows.csv", &WriteOptions::default())?;
        let mut writer = Some(schemes.writer(
            &format,
            Arc::clone(&self.fields),
            Piece::Whole,
            Box::new(text.clone()),
        )?);
        let mut input = task.input(0)?;
        while let Some(mut open) = writer.take() {
            if let Some(rows) = input.try_next().await? {
                open.write(&leading(&self.fields, &rows)?)?;
                writer = Some(open);
            } else {
                open.finish()?;
            }
            // A program may stop reading early. Its status says whether that is a failure.
            match stdin.write_all(&text.replace(Vec::new())?).await {
                Err(error) if error.kind() != io::ErrorKind::BrokenPipe => return Err(error.into()),
                _ => {}
            }
        }
        Ok(())
    }
}

async fn listen(
    mut pipe: impl AsyncRead + Unpin,
    mut take: impl FnMut(&[u8]) -> io::Result<()>,
) -> Result<()> {
    let mut buffer = vec![0; 64 << 10];
    loop {
        match pipe.read(&mut buffer).await? {
            0 => return Ok(()),
            length => take(&buffer[..length])?,
        }
    }
}
