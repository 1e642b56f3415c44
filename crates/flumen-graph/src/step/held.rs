//! Steps that hold rows, and so are equal only to themselves.

use std::any::Any;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

use arrow::array::RecordBatch;
use arrow::datatypes::SchemaRef;
use serde::{Serialize, Serializer};

use crate::Result;

/// Rows from the program's memory, or why they could not become Arrow batches.
#[derive(Clone, Debug)]
pub struct Memory(pub Arc<Result<(SchemaRef, Vec<RecordBatch>)>>);

/// Where an engine keeps the rows of a persisted pipe. They go when the last pipe that uses them does.
#[derive(Clone, Debug, Default)]
pub struct Kept(Arc<Mutex<Option<Arc<dyn Any + Send + Sync>>>>);

impl Kept {
    /// What the engine left here, if an action has run.
    pub fn slot(&self) -> MutexGuard<'_, Option<Arc<dyn Any + Send + Sync>>> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

impl Serialize for Memory {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        Arc::as_ptr(&self.0).addr().serialize(serializer)
    }
}

impl Serialize for Kept {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        Arc::as_ptr(&self.0).addr().serialize(serializer)
    }
}
