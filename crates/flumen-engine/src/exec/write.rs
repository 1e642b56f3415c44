//! Writes each partition to staged files, which the driver publishes once the whole flow has succeeded.

use std::io;
use std::sync::{Arc, Mutex, PoisonError};

use arrow::array::RecordBatch;
use arrow::compute::partition;
use arrow::datatypes::SchemaRef;
use flumen_graph::{Error, Result};
use flumen_schemes::{Format, Piece, Writer, partition_folder};
use flumen_taps::{Address, Upload};
use futures::{StreamExt, TryStreamExt};
use serde::{Deserialize, Serialize};

use super::report::unique_in;
use super::task::sink;
use super::{Arrangement, Behaviour, Desk, Report, Rows, Task, WrittenFile};
use crate::Services;
use crate::error::{Ours, to_datafusion};
use crate::side_by_side::side_by_side;
use crate::types::batch;

/// Its input has the files' fields, then those of `partition_by`, then the columns of the order.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub(crate) struct Write {
    pub(crate) desk: Desk,
    /// The sink, for `explain`.
    pub(crate) shown: String,
    pub(crate) staging: Address,
    pub(crate) format: Format,
    pub(crate) fields: SchemaRef,
    /// Whether the files are fragments for the driver to join into one.
    pub(crate) fragments: bool,
    /// The rows arrive sorted by these, so one file is open at a time, however many folders there are.
    pub(crate) partition_by: Vec<String>,
    pub(crate) arrangement: Arrangement,
}

impl Behaviour for Write {
    fn describe(&self, _: &[String]) -> String {
        format!("write {}", self.shown)
    }

    fn arrangement(&self, _: usize) -> Arrangement {
        self.arrangement.clone()
    }

    fn run(self: Arc<Self>, task: Task) -> Result<Rows> {
        let input = task.input(0)?;
        Ok(sink(async move {
            let files = match self.partition_by.is_empty() && !self.fields.fields().is_empty() {
                true => vec![self.one_file(input, &task.services).await?],
                false => self.file_per_folder(input, &task.services).await?,
            };
            self.desk.leave(
                &task,
                &Report {
                    files,
                    ..Report::default()
                },
            )
        }))
    }
}

impl Write {
    /// Whether each task's files are parts of a folder, whatever rows the other tasks have.
    pub(crate) fn makes_parts(&self) -> bool {
        !self.fragments && self.arrangement.together.is_none()
    }

    async fn one_file(
        self: &Arc<Self>,
        mut input: Rows,
        services: &Arc<Services>,
    ) -> Result<WrittenFile> {
        let mut file = self.open(services, String::new())?;
        if self.arrangement.together.is_none() {
            while let Some(rows) = input.try_next().await? {
                file.write(&leading(&self.fields, &rows)?)?;
            }
            return file.finish();
        }
        // This is the only task, so the other threads have time to encode.
        let (write, services) = (Arc::clone(self), Arc::clone(services));
        let prepare = move |rows: RecordBatch| {
            let rows = leading(&write.fields, &rows)?;
            Ok((
                rows.num_rows(),
                services
                    .schemes
                    .prepare(&write.format, &write.fields, rows)?,
            ))
        };
        let mut input = side_by_side(input.map_err(to_datafusion), move |rows| {
            prepare(rows).map_err(to_datafusion)
        })
        .boxed();
        while let Some((count, rows)) = input.try_next().await.ours()? {
            file.rows += count as u64;
            file.writer.append(rows)?;
        }
        file.finish()
    }

    async fn file_per_folder(
        &self,
        mut input: Rows,
        services: &Services,
    ) -> Result<Vec<WrittenFile>> {
        let (mut files, mut open) = (Vec::new(), None::<OpenFile>);
        while let Some(rows) = input.try_next().await? {
            for (folders, rows) in self.by_folder(&rows)? {
                if let Some(done) = open.take_if(|file| file.folders != folders) {
                    files.push(done.finish()?);
                }
                match &mut open {
                    Some(file) => file,
                    closed => closed.insert(self.open(services, folders)?),
                }
                .write(&leading(&self.fields, &rows)?)?;
            }
        }
        files.extend(open.map(OpenFile::finish).transpose()?);
        Ok(files)
    }

    fn by_folder(&self, rows: &RecordBatch) -> Result<Vec<(String, RecordBatch)>> {
        let keys = &rows.columns()[self.fields.fields().len()..][..self.partition_by.len()];
        if keys.is_empty() {
            return Ok(vec![(String::new(), rows.clone())]);
        }
        let runs = partition(keys)?.ranges().into_iter().map(|run| {
            let folders = self
                .partition_by
                .iter()
                .zip(keys)
                .map(|(field, values)| Ok(partition_folder(field, values, run.start)? + "/"));
            Ok((
                folders.collect::<Result<_>>()?,
                rows.slice(run.start, run.len()),
            ))
        });
        runs.collect()
    }

    pub(crate) fn open(&self, services: &Services, folders: String) -> Result<OpenFile> {
        let upload = services.taps.create(&unique_in(&self.staging))?;
        let (upload, piece) = if self.fragments {
            (upload, Piece::Fragment)
        } else {
            (upload.lasting(), Piece::Whole)
        };
        let upload = Lent::new(upload);
        let writer = services.schemes.writer(
            &self.format,
            Arc::clone(&self.fields),
            piece,
            Box::new(upload.clone()),
        )?;
        Ok(OpenFile {
            writer,
            upload,
            rows: 0,
            folders,
        })
    }
}

pub(crate) struct OpenFile {
    writer: Box<dyn Writer>,
    upload: Lent<Upload>,
    rows: u64,
    folders: String,
}

impl OpenFile {
    pub(crate) fn write(&mut self, rows: &RecordBatch) -> Result<()> {
        self.rows += rows.num_rows() as u64;
        self.writer.write(rows)
    }

    pub(crate) fn finish(self) -> Result<WrittenFile> {
        self.writer.finish()?;
        Ok(WrittenFile {
            stored: self.upload.take()?.finish()?,
            rows: self.rows,
            folders: self.folders,
        })
    }
}

/// The first columns of `rows`, under the names of `fields`.
pub(super) fn leading(fields: &SchemaRef, rows: &RecordBatch) -> Result<RecordBatch> {
    batch(
        fields,
        rows.columns()[..fields.fields().len()].to_vec(),
        rows.num_rows(),
    )
}

/// An output that a scheme's writer owns, and that we can take back.
pub(super) struct Lent<W>(Arc<Mutex<Option<W>>>);

impl<W> Lent<W> {
    pub(super) fn new(output: W) -> Self {
        Self(Arc::new(Mutex::new(Some(output))))
    }

    pub(super) fn replace(&self, output: W) -> Result<W> {
        self.with(|lent| std::mem::replace(lent, output))
    }

    fn take(&self) -> Result<W> {
        self.0
            .lock()
            .unwrap_or_else(PoisonError::into_inner)
            .take()
            .ok_or_else(Self::gone)
    }

    fn with<T>(&self, action: impl FnOnce(&mut W) -> T) -> Result<T> {
        self.0
            .lock()
            .unwrap_or_else(PoisonError::into_inner)
            .as_mut()
            .map(action)
            .ok_or_else(Self::gone)
    }

    fn gone() -> Error {
        Error::operation("a scheme wrote to a file after finishing it")
    }
}

impl<W> Clone for Lent<W> {
    fn clone(&self) -> Self {
        Self(Arc::clone(&self.0))
    }
}

impl<W: io::Write> io::Write for Lent<W> {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        self.with(|output| output.write(bytes))?
    }

    fn flush(&mut self) -> io::Result<()> {
        self.with(io::Write::flush)?
    }
}
