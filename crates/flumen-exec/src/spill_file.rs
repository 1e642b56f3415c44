//! A temporary file of batches, which are read back in any order.

use std::fs::File;
use std::io::{BufReader, Read, Seek, SeekFrom, Write};
use std::ops::Range;
use std::sync::Arc;

use arrow::array::RecordBatch;
use arrow::ipc::reader::StreamReader;
use arrow::ipc::writer::StreamWriter;
use datafusion::common::{Result, internal_datafusion_err};
use datafusion::execution::runtime_env::RuntimeEnv;
use datafusion::execution::{SpillFile, SpillWriter};

/// Where a batch lies in its file.
#[derive(Clone, Debug)]
pub(crate) struct SpilledBatch(Range<u64>);

/// Appends batches to a file, each as an Arrow IPC stream of its own.
pub(crate) struct BatchWriter {
    file: BatchFile,
    writer: Box<dyn SpillWriter>,
    length: u64,
}

/// The file, which is deleted once its last clone is dropped.
#[derive(Clone)]
pub(crate) struct BatchFile(Arc<dyn SpillFile>);

impl BatchWriter {
    /// The writer in `slot`, which gets a new file if it has none.
    pub(crate) fn get_or_create<'a>(
        slot: &'a mut Option<Self>,
        runtime: &RuntimeEnv,
    ) -> Result<&'a mut Self> {
        if let Some(writer) = slot {
            return Ok(writer);
        }
        let file = runtime.disk_manager.create_tmp_file("spilling rows")?;
        Ok(slot.insert(Self {
            writer: file.open_writer()?,
            file: BatchFile(file),
            length: 0,
        }))
    }

    pub(crate) fn append(&mut self, rows: &RecordBatch) -> Result<SpilledBatch> {
        let mut stream = StreamWriter::try_new(Vec::new(), rows.schema_ref())?;
        stream.write(rows)?;
        let bytes = stream.into_inner()?;
        self.writer.write_all(&bytes)?;
        let start = self.length;
        self.length += bytes.len() as u64;
        Ok(SpilledBatch(start..self.length))
    }

    pub(crate) fn finish(mut self) -> Result<BatchFile> {
        self.writer.finish()?;
        Ok(self.file)
    }
}

impl BatchFile {
    pub(crate) fn read(&self, SpilledBatch(bytes): &SpilledBatch) -> Result<RecordBatch> {
        let unreadable = || internal_datafusion_err!("spilled rows cannot be read back");
        let mut file = File::open(self.0.path().ok_or_else(unreadable)?)?;
        file.seek(SeekFrom::Start(bytes.start))?;
        let stream = BufReader::new(file.take(bytes.end - bytes.start));
        let rows = StreamReader::try_new(stream, None)?.next();
        Ok(rows.ok_or_else(unreadable)??)
    }
}
