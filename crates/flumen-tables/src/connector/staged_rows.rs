//! The rows of a sink, which wait in temporary files until its table takes them.

use std::io::BufReader;
use std::sync::Arc;

use arrow::array::RecordBatch;
use arrow::datatypes::{Field, Schema, SchemaRef};
use arrow::ipc::reader::StreamReader;
use flumen_base::Result;
use flumen_schemes::{widen, widen_array};
use flumen_taps::{StoredFile, Taps};

use super::interface::ConnectorContext;
use crate::batch::record_batch;
use crate::io::SequentialReader;
use crate::scratch::Scratch;
use crate::sink::{SinkDefinition, TaskFiles};
use crate::write_target::WriteTarget;

const READ_BYTES: usize = 1 << 20;

/// The rows that tasks write for a sink. Dropping this removes them.
pub struct StagedRows {
    taps: Taps,
    target: WriteTarget,
    schema: SchemaRef,
    files: Vec<StoredFile>,
    rows: u64,
    _scratch: Scratch,
}

impl StagedRows {
    /// An empty place for the rows of a sink.
    pub fn new(definition: &SinkDefinition, context: &ConnectorContext) -> Result<Self> {
        let scratch = context.scratch()?;
        let fields = definition.fields.fields().iter();
        let fields = fields.map(|field| Field::new(field.name(), widen(field.data_type()), true));
        Ok(Self {
            taps: context.taps.clone(),
            target: WriteTarget {
                // A fragment of an Arrow file is a stream of batches.
                fragments: true,
                ..definition.target(scratch.folder())
            },
            schema: Arc::new(Schema::new(fields.collect::<Vec<_>>())),
            files: Vec::new(),
            rows: 0,
            _scratch: scratch,
        })
    }

    /// What [`TableSink::target`](crate::TableSink::target) returns.
    pub fn target(&self) -> &WriteTarget {
        &self.target
    }

    /// Takes what [`TableSink::stage`](crate::TableSink::stage) is given.
    pub fn add(&mut self, tasks: Vec<TaskFiles>) {
        let files = tasks.into_iter().flat_map(|task| task.files);
        for file in files.filter(|file| file.rows > 0) {
            self.rows += file.rows;
            self.files.push(file.stored);
        }
    }

    /// The fields, in the few types that readers return: every int has 64 bits, and so on.
    pub fn schema(&self) -> &SchemaRef {
        &self.schema
    }

    /// How many rows there are.
    pub fn rows(&self) -> u64 {
        self.rows
    }

    /// Calls `each` with every batch, in order.
    pub fn for_each(&self, mut each: impl FnMut(RecordBatch) -> Result<()>) -> Result<()> {
        for file in &self.files {
            let bytes = SequentialReader::new(self.taps.open_stored(file)?);
            for rows in StreamReader::try_new(BufReader::with_capacity(READ_BYTES, bytes), None)? {
                let rows = rows?;
                let columns = rows.columns().iter().zip(self.schema.fields());
                let columns = columns.map(|(column, field)| widen_array(column, field.data_type()));
                let columns = columns.collect::<Result<_>>()?;
                each(record_batch(&self.schema, columns, rows.num_rows())?)?;
            }
        }
        Ok(())
    }
}
