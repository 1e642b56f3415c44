//! The worker's side of a sink: encoding rows into staged files.

use std::sync::Arc;

use arrow::array::RecordBatch;
use flumen_base::Result;
use flumen_schemes::{EncodedRows, RowWriter, WriteMode};
use flumen_taps::Upload;

use crate::io::{SharedWriter, unique_in};
use crate::report::WrittenFile;
use crate::services::Services;
use crate::write_target::WriteTarget;

impl WriteTarget {
    /// Starts a file that belongs in these `key=value` folders.
    pub fn open(&self, services: &Services, folders: String) -> Result<FileWriter> {
        let upload = services.taps.create(&unique_in(&self.staging))?;
        let (upload, piece) = if self.fragments {
            (upload, WriteMode::Fragment)
        } else {
            (upload.durable(), WriteMode::Whole)
        };
        let upload = SharedWriter::new(upload);
        let fields = Arc::clone(&self.fields);
        let writer =
            services
                .schemes
                .writer(&self.format, fields, piece, Box::new(upload.clone()))?;
        Ok(FileWriter {
            writer,
            upload,
            rows: 0,
            folders,
        })
    }
}

/// A staged file that is being written.
pub struct FileWriter {
    writer: Box<dyn RowWriter>,
    upload: SharedWriter<Upload>,
    rows: u64,
    folders: String,
}

impl FileWriter {
    /// The `key=value` folders that the file belongs in.
    pub fn folders(&self) -> &str {
        &self.folders
    }

    /// Encodes and writes some rows.
    pub fn write(&mut self, rows: &RecordBatch) -> Result<()> {
        self.rows += rows.num_rows() as u64;
        self.writer.write(rows)
    }

    /// Writes `count` rows that another thread has encoded.
    pub fn append(&mut self, rows: EncodedRows, count: usize) -> Result<()> {
        self.rows += count as u64;
        self.writer.append(rows)
    }

    /// Completes the file.
    pub fn finish(self) -> Result<WrittenFile> {
        self.writer.finish()?;
        Ok(WrittenFile {
            stored: self.upload.take()?.finish()?,
            rows: self.rows,
            folders: self.folders,
        })
    }
}
