//! What a flow has made, before anybody else can see it.

use std::collections::BTreeMap;

use arrow::array::RecordBatch;
use arrow::datatypes::SchemaRef;
use flumen_base::Result;
use flumen_exec::{HeldRows, take_spool};
use flumen_plan::Spooled;
use flumen_tables::{SinkDefinition, StagedTable, record_batch};
use flumen_taps::Taps;

use crate::workload::Workload;

/// A flow that has run. Dropping it leaves every sink as it was.
pub struct Built {
    /// Its sinks and traps.
    pub sinks: Vec<StagedSink>,
    /// What it did.
    pub summary: Summary,
    /// What it read, and what it reused.
    pub workload: Workload,
}

/// What a flow did.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Summary {
    /// The rows that it wrote, to all its sinks.
    pub rows_written: u64,
    /// The bad rows that its traps caught.
    pub rows_trapped: u64,
    /// What its operations counted.
    pub counters: BTreeMap<String, u64>,
    /// What the user should know, such as that a title was skipped.
    pub notes: Vec<String>,
}

/// A sink or a trap, with its next content.
pub struct StagedSink {
    /// Where it is, and how it is written.
    pub definition: SinkDefinition,
    /// The content.
    pub table: Box<dyn StagedTable>,
}

impl Built {
    /// Replaces every sink. A local file that Flumen did not write is set aside as `.NAME.bak`.
    pub fn publish(self) -> Result<Summary> {
        let Self {
            sinks, mut summary, ..
        } = self;
        let prepared = sinks.into_iter().map(|sink| sink.table.prepare(&[]));
        for table in prepared.collect::<Result<Vec<_>>>()? {
            summary.notes.extend(table.commit()?.notes);
        }
        Ok(summary)
    }
}

/// The rows of a pipe that has run, a batch at a time.
pub struct Batches {
    schema: SchemaRef,
    batches: Box<dyn Iterator<Item = Result<RecordBatch>> + Send>,
    /// Keeps the files.
    _spooled: Spooled,
}

impl Batches {
    /// The leading columns of a spool. No file is opened before the first batch is asked for.
    pub(super) fn new(taps: &Taps, held: HeldRows, schema: SchemaRef, spooled: Spooled) -> Self {
        let columns = (0..schema.fields().len()).collect();
        let batches = take_spool(taps.clone(), held, spooled.files().collect(), columns);
        Self {
            schema,
            batches: Box::new(batches),
            _spooled: spooled,
        }
    }

    /// The fields of every batch.
    pub fn schema(&self) -> &SchemaRef {
        &self.schema
    }
}

impl Iterator for Batches {
    type Item = Result<RecordBatch>;

    fn next(&mut self) -> Option<Self::Item> {
        let rows = self.batches.next()?;
        Some(
            rows.and_then(|rows| {
                record_batch(&self.schema, rows.columns().to_vec(), rows.num_rows())
            }),
        )
    }
}
