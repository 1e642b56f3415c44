//! Keeps a copy of a segment's partial results for later runs, and reads it back.

use std::io::BufReader;
use std::sync::Arc;

use arrow::array::RecordBatch;
use arrow::ipc::reader::StreamReader;
use arrow::ipc::writer::StreamWriter;
use datafusion::physical_expr::PhysicalExprRef;
use flumen_base::Result;
use flumen_kernels::size_of_columns;
use flumen_tables::chunks::Renumbering;
use flumen_tables::{
    ReportDir, SequentialReader, TaskReport, WrittenFile, open_verified, record_batch, unique_in,
};
use flumen_taps::{Address, StoredFile, Taps, Upload};
use futures::{StreamExt, TryStreamExt, stream};
use serde::{Deserialize, Serialize};

use crate::context::CacheTarget;
use crate::plan::{
    BatchStream, ExecutionPlanRef, OperatorTask, PhysicalOperator, Properties, properties_of,
};

/// Passes its rows on, and in the branch of a [`SegmentedExec`](crate::SegmentedExec) also writes
/// them to a file.
///
/// A task reports only if it has cached all its rows. Rows that are too large or cannot be written
/// are no reason for a flow to fail: the next run just does that work again.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct CacheWriteExec {
    /// Where the tasks report their files.
    pub reports: ReportDir,
}

impl PhysicalOperator for CacheWriteExec {
    fn name(&self) -> &'static str {
        "CacheWriteExec"
    }

    fn describe(&self, _: &[String]) -> String {
        "save for later runs".into()
    }

    fn properties(&self, inputs: &[ExecutionPlanRef], _: &[PhysicalExprRef]) -> Properties {
        properties_of(&inputs[0])
    }

    fn execute(self: Arc<Self>, task: OperatorTask) -> Result<BatchStream> {
        let segment = task.job().segment.as_ref();
        let start = CacheWriteTask {
            input: task.input(0)?,
            file: segment
                .and_then(|segment| segment.cache.clone())
                .map(CacheFileWriter::new),
            cache: self,
            task,
        };
        let batches = stream::try_unfold(start, |mut state| async move {
            let next = state.next().await?;
            Ok(next.map(|rows| (rows, state)))
        });
        Ok(batches.boxed())
    }

    fn reports(&self) -> Option<&ReportDir> {
        Some(&self.reports)
    }
}

/// One task of a [`CacheWriteExec`].
struct CacheWriteTask {
    cache: Arc<CacheWriteExec>,
    task: OperatorTask,
    input: BatchStream,
    /// `None` once the task has given up on caching.
    file: Option<CacheFileWriter>,
}

impl CacheWriteTask {
    async fn next(&mut self) -> Result<Option<RecordBatch>> {
        let next = self.input.try_next().await?;
        let Some(file) = self.file.take() else {
            return Ok(next);
        };
        if let Some(rows) = &next {
            self.file = file.write(rows, &self.task.services().taps);
        } else if let Ok(file) = file.finish() {
            let report = TaskReport {
                files: Vec::from_iter(file),
                ..TaskReport::default()
            };
            self.task.write_report(&self.cache.reports, &report)?;
        }
        Ok(next)
    }
}

struct CacheFileWriter {
    /// `None` until there are rows, so that a segment with none needs no file.
    writer: Option<StreamWriter<Upload>>,
    folder: Address,
    rows: u64,
    bytes_left: u64,
}

impl CacheFileWriter {
    fn new(target: CacheTarget) -> Self {
        Self {
            writer: None,
            folder: target.folder,
            rows: 0,
            bytes_left: target.max_bytes,
        }
    }

    /// Returns `None`, and abandons the file, if it would be too large or cannot be written.
    fn write(mut self, rows: &RecordBatch, taps: &Taps) -> Option<Self> {
        let bytes = size_of_columns(rows.columns()).ok()?;
        self.bytes_left = self.bytes_left.checked_sub(bytes as u64)?;
        let writer = match &mut self.writer {
            Some(writer) => writer,
            None => {
                let upload = taps.create(&unique_in(&self.folder)).ok()?;
                let writer = StreamWriter::try_new(upload, &rows.schema()).ok()?;
                self.writer.insert(writer)
            }
        };
        writer.write(rows).ok()?;
        self.rows += rows.num_rows() as u64;
        Some(self)
    }

    fn finish(self) -> Result<Option<WrittenFile>> {
        let Some(writer) = self.writer else {
            return Ok(None);
        };
        Ok(Some(WrittenFile {
            stored: writer.into_inner()?.finish()?,
            rows: self.rows,
            folders: String::new(),
        }))
    }
}

/// Rows that a [`CacheWriteExec`] wrote in an earlier run.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct CachedRows {
    /// The file, which is checked against its hash before it is used.
    pub stored: StoredFile,
    /// The renumbering of each hidden column whose ids of segments or splits are not this run's.
    pub renumberings: Vec<(usize, Renumbering)>,
}

impl CachedRows {
    pub(super) fn read(self, taps: &Taps) -> Result<BatchStream> {
        let bytes = SequentialReader::new(open_verified(taps, &self.stored)?);
        let reader = StreamReader::try_new(BufReader::new(bytes), None)?;
        Ok(stream::iter(reader.map(move |rows| self.renumbered(&rows?))).boxed())
    }

    fn renumbered(&self, rows: &RecordBatch) -> Result<RecordBatch> {
        let mut columns = rows.columns().to_vec();
        for (column, renumbering) in &self.renumberings {
            columns[*column] = renumbering.apply(&columns[*column]);
        }
        record_batch(rows.schema_ref(), columns, rows.num_rows())
    }
}
