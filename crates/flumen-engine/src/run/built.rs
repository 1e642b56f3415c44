//! What a flow has made, before anybody else can see it.

use std::collections::BTreeMap;

use arrow::array::RecordBatch;
use arrow::datatypes::SchemaRef;
use flumen_graph::{Result, Sink};
use flumen_schemes::Written;
use flumen_taps::{Address, ContentHash, Prepared, Staging, Stored, Taps};

use super::Folder;
use crate::Workload;
use crate::exec::read_spool;
use crate::plan::Spooled;
use crate::types::batch;

/// A flow that has run. Dropping it leaves every sink as it was.
pub struct Built {
    /// Its sinks and traps.
    pub sinks: Vec<Staged>,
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

/// The next content of one sink.
pub struct Staged {
    /// Where it goes.
    pub address: Address,
    /// The sink as the flow names it.
    pub sink: Sink,
    /// Its format and fields.
    pub written: Written,
    /// Its files.
    pub content: Content,
    /// The hidden folder that holds them.
    pub staging: Staging,
    /// Whether the order of its rows is part of the result.
    pub(super) is_ordered: bool,
}

/// The staged files of a sink.
pub enum Content {
    /// One file.
    File(Stored),
    /// The parts of a folder.
    Folder(Folder),
}

impl Staged {
    /// Does all that can fail before the sink is replaced. `ours` is what Flumen may have left in a file before.
    pub fn prepare(self, ours: &[ContentHash]) -> Result<Prepared> {
        match self.content {
            Content::File(file) => self.staging.prepare_file(&file, ours),
            Content::Folder(folder) => self.staging.prepare_folder(folder.manifest, &folder.staged),
        }
    }
}

impl Built {
    /// Replaces every sink. A local file that Flumen did not write is set aside as `.NAME.bak`.
    pub fn publish(self) -> Result<Summary> {
        let Self {
            sinks, mut summary, ..
        } = self;
        for prepared in sinks
            .into_iter()
            .map(|sink| sink.prepare(&[]))
            .collect::<Result<Vec<_>>>()?
        {
            summary.notes.extend(prepared.commit()?.notes);
        }
        Ok(summary)
    }
}

/// The rows of a pipe that has run, read from disk a batch at a time.
pub struct Batches {
    schema: SchemaRef,
    batches: Box<dyn Iterator<Item = Result<RecordBatch>> + Send>,
    /// Keeps the files.
    _spooled: Spooled,
}

impl Batches {
    pub(super) fn new(taps: &Taps, schema: SchemaRef, spooled: Spooled) -> Self {
        let batches = read_spool(
            taps.clone(),
            spooled.files().collect(),
            (0..schema.fields().len()).collect(),
        );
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
        Some(
            self.batches
                .next()?
                .and_then(|rows| batch(&self.schema, rows.columns().to_vec(), rows.num_rows())),
        )
    }
}
