//! Saves rows as chunks: the input of an operator that is redone by key, or its result.

use std::mem::take;
use std::sync::Arc;

use arrow::array::RecordBatch;
use arrow::compute::{filter_record_batch, partition};
use flumen_base::{ContentHash, Result};
use flumen_kernels::size_of_columns;
use flumen_tables::chunks::{Chunk, KeyedRows, SharedKeys, key_codes};
use flumen_tables::{ReportDir, RowHash, TaskReport};
use flumen_taps::{Address, Taps};
use futures::TryStreamExt;
use serde::{Deserialize, Serialize};

use crate::plan::{
    BatchStream, ExecutionPlanRef, InputRequirement, LocalPaths, OperatorTask, PhysicalOperator,
    SortColumn, evaluate, sink_stream,
};

/// A chunk is held in memory whole, so one of long rows ends early.
const MAX_CHUNK_BYTES: usize = 16 << 20;

/// Writes each task's rows as chunks, and reports them. The node's expressions are the keys.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct ChunkWriteExec {
    /// Where the tasks report their chunks.
    pub reports: ReportDir,
    /// What `explain` calls the rows, here and where they are read.
    pub name: String,
    /// The columns to save.
    pub columns: Vec<usize>,
    /// The columns by which a sink partitions the rows. No chunk mixes partitions, so that a change
    /// to one leaves the parts of the others alone.
    pub partition_by: Vec<usize>,
    /// A chunk ends once it has so many rows.
    pub chunk_rows: usize,
    /// Where the files go. By default that is the cache of the present segment, or else the
    /// scratch folder.
    pub folder: Option<Address>,
    /// If set, rows with other keys are left out.
    pub only_keys: Option<SharedKeys>,
}

impl PhysicalOperator for ChunkWriteExec {
    fn name(&self) -> &'static str {
        "ChunkWriteExec"
    }

    fn describe(&self, keys: &[String]) -> String {
        format!("save as {}, by {}", self.name, keys.join(", "))
    }

    fn requirement(&self, _: usize) -> InputRequirement {
        let order = self.partition_by.iter().copied();
        InputRequirement {
            order: order.map(SortColumn::ascending).collect(),
            ..InputRequirement::default()
        }
    }

    fn execute(self: Arc<Self>, task: OperatorTask) -> Result<BatchStream> {
        Ok(sink_stream(async move {
            let report = TaskReport {
                chunks: self.write_chunks(&task).await?,
                ..TaskReport::default()
            };
            task.write_report(&self.reports, &report)
        }))
    }

    fn reports(&self) -> Option<&ReportDir> {
        Some(&self.reports)
    }

    fn add_local_paths(&self, _: &[ExecutionPlanRef], paths: &mut LocalPaths) -> Result<()> {
        if let Some(folder) = &self.folder {
            paths.add_address(folder);
        }
        Ok(())
    }
}

impl ChunkWriteExec {
    async fn write_chunks(&self, task: &OperatorTask) -> Result<Vec<Chunk>> {
        let taps = &task.services().taps;
        let only_keys = self.only_keys.as_ref().map(|keys| keys.load(taps));
        let only_keys = only_keys.transpose()?;
        let folder = self.folder.as_ref().or(task.cache_folder());
        let mut cutter = ChunkCutter {
            taps,
            folder: folder.unwrap_or(&self.reports.folder),
            chunk_rows: self.chunk_rows,
            partition: None,
            pending: Vec::new(),
            pending_rows: 0,
            pending_bytes: 0,
            chunks: Vec::new(),
        };
        let mut input = task.input(0)?;
        while let Some(mut rows) = input.try_next().await? {
            let mut codes = key_codes(&evaluate(&task.exprs, &rows)?, rows.num_rows())?;
            if let Some(keys) = &only_keys {
                let is_wanted = Vec::from_iter(codes.iter().map(|&code| keys.contains(code)));
                rows = filter_record_batch(&rows, &is_wanted.into())?;
                codes.retain(|&code| keys.contains(code));
            }
            self.add_by_partition(&rows, codes, &mut cutter)?;
        }
        cutter.end_chunk()?;
        Ok(cutter.chunks)
    }

    fn add_by_partition(
        &self,
        rows: &RecordBatch,
        codes: Vec<i64>,
        cutter: &mut ChunkCutter<'_>,
    ) -> Result<()> {
        let saved = rows.project(&self.columns)?;
        if codes.is_empty() {
            return Ok(());
        }
        if self.partition_by.is_empty() {
            return cutter.add(&saved, codes, None);
        }
        let values = rows.project(&self.partition_by)?;
        for run in partition(values.columns())?.ranges() {
            let mut hash = RowHash::new(false);
            hash.add(&values.slice(run.start, 1), 0)?;
            let of_run = saved.slice(run.start, run.len());
            cutter.add(&of_run, codes[run].to_vec(), Some(hash.finish()))?;
        }
        Ok(())
    }
}

/// Gathers batches until they make a chunk.
struct ChunkCutter<'a> {
    taps: &'a Taps,
    folder: &'a Address,
    chunk_rows: usize,
    /// The partition of the pending rows.
    partition: Option<ContentHash>,
    pending: Vec<KeyedRows>,
    pending_rows: usize,
    pending_bytes: usize,
    chunks: Vec<Chunk>,
}

impl ChunkCutter<'_> {
    fn add(
        &mut self,
        rows: &RecordBatch,
        codes: Vec<i64>,
        partition: Option<ContentHash>,
    ) -> Result<()> {
        if partition != self.partition {
            self.end_chunk()?;
            self.partition = partition;
        }
        self.pending_bytes += size_of_columns(rows.columns())?;
        self.pending_rows += codes.len();
        self.pending.push(KeyedRows {
            columns: rows.columns().to_vec(),
            codes,
        });
        if self.pending_rows >= self.chunk_rows || self.pending_bytes >= MAX_CHUNK_BYTES {
            self.end_chunk()?;
        }
        Ok(())
    }

    fn end_chunk(&mut self) -> Result<()> {
        if !self.pending.is_empty() {
            let rows = KeyedRows::concat(take(&mut self.pending))?;
            let chunk = Chunk::write(self.taps, self.folder, &rows, self.partition)?;
            self.chunks.push(chunk);
        }
        self.pending_rows = 0;
        self.pending_bytes = 0;
        Ok(())
    }
}
