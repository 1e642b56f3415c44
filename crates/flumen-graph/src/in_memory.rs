//! The data of the two steps that hold rows themselves: rows from memory, and `persist`.
//!
//! Steps are compared by their serialised form. These two serialise to their address, so that each
//! equals only its own clones and no rows need be compared.

use std::any::Any;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

use arrow::array::RecordBatch;
use arrow::datatypes::SchemaRef;
use serde::{Serialize, Serializer};

use crate::Result;

/// The schema and batches of [`Pipe::from_rows`](crate::Pipe::from_rows), or the error from
/// converting the rows, which is reported when the pipe is bound.
#[derive(Clone, Debug)]
pub struct MemoryRows(pub Arc<Result<(SchemaRef, Vec<RecordBatch>)>>);

/// The place where an engine caches the rows of a [persisted](crate::Pipe::persist) pipe. The cache
/// is dropped with the last pipe that uses it.
#[derive(Clone, Debug, Default)]
pub struct PersistCache(Arc<Mutex<Option<Arc<dyn Any + Send + Sync>>>>);

impl PersistCache {
    /// Locks the engine's cache, which is `None` until an action has filled it.
    pub fn slot(&self) -> MutexGuard<'_, Option<Arc<dyn Any + Send + Sync>>> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

impl Serialize for MemoryRows {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        Arc::as_ptr(&self.0).addr().serialize(serializer)
    }
}

impl Serialize for PersistCache {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        Arc::as_ptr(&self.0).addr().serialize(serializer)
    }
}
