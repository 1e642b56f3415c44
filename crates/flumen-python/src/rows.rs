//! Handing the rows of a pipe to Python, as an Arrow stream or as columns of plain values.

use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

use arrow::array::{RecordBatch, RecordBatchReader};
use arrow::datatypes::SchemaRef;
use arrow::error::ArrowError;
use arrow::ffi_stream::FFI_ArrowArrayStream;
use flumen::{Batches, Error};
use flumen_interpreter::encode_rows;
use pyo3::prelude::*;
use pyo3::types::PyCapsule;

use crate::error::IntoPyResult;

/// The rows, unless a stream has them.
type RowsSlot = Arc<Mutex<Option<Batches>>>;

/// The result of a pipe that has run. It can be read once.
#[pyclass(frozen, name = "Rows", module = "flumen._flumen")]
pub(crate) struct NativeRows(RowsSlot);

impl NativeRows {
    pub(crate) fn new(batches: Batches) -> Self {
        Self(Arc::new(Mutex::new(Some(batches))))
    }
}

fn lock(slot: &RowsSlot) -> MutexGuard<'_, Option<Batches>> {
    slot.lock().unwrap_or_else(PoisonError::into_inner)
}

#[pymethods]
impl NativeRows {
    /// Whether no stream has the rows, or has read any.
    fn is_available(&self) -> bool {
        lock(&self.0).is_some()
    }

    #[pyo3(signature = (requested_schema = None))]
    fn __arrow_c_stream__<'py>(
        &self,
        py: Python<'py>,
        requested_schema: Option<Bound<'py, PyAny>>,
    ) -> PyResult<Bound<'py, PyCapsule>> {
        // The protocol lets a producer keep to its own schema.
        drop(requested_schema);
        let batches = lock(&self.0).take();
        let batches = batches.ok_or_else(|| Error::mistake("these rows have been read already"));
        let batches = batches.or_raise(py)?;
        let reader = ExportedRows {
            schema: Arc::clone(batches.schema()),
            batches: Some(batches),
            unread_slot: Some(Arc::clone(&self.0)),
        };
        let stream = FFI_ArrowArrayStream::new(Box::new(reader));
        PyCapsule::new_with_value(py, stream, c"arrow_array_stream")
    }

    /// The next batch for a `BodyReader`: its fields as JSON, its body and its number of rows.
    fn next_columns(&self, py: Python<'_>) -> PyResult<Option<(String, Vec<u8>, usize)>> {
        let next = py.detach(|| {
            let Some(rows) = lock(&self.0).as_mut().and_then(Iterator::next) else {
                return Ok(None);
            };
            let rows = rows?;
            let (fields, body) = encode_rows(&rows)?;
            Ok(Some((fields, body, rows.num_rows())))
        });
        next.or_raise(py)
    }
}

struct ExportedRows {
    schema: SchemaRef,
    /// Only an `Option` so that `drop` can take it.
    batches: Option<Batches>,
    /// Where the rows go back to, if the consumer turns out to want only their schema.
    unread_slot: Option<RowsSlot>,
}

impl Iterator for ExportedRows {
    type Item = Result<RecordBatch, ArrowError>;

    fn next(&mut self) -> Option<Self::Item> {
        self.unread_slot = None;
        let rows = self.batches.as_mut()?.next()?;
        Some(rows.map_err(|error| ArrowError::ExternalError(Box::new(error))))
    }
}

impl RecordBatchReader for ExportedRows {
    fn schema(&self) -> SchemaRef {
        Arc::clone(&self.schema)
    }
}

impl Drop for ExportedRows {
    fn drop(&mut self) {
        if let Some(slot) = &self.unread_slot {
            *lock(slot) = self.batches.take();
        }
    }
}
