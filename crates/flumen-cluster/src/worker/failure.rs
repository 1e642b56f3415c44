//! Remembers why a task first failed.
//!
//! On its way up, an error is wrapped by operators, and reduced to text by Ballista's shuffle
//! writer. It is therefore recorded where it arises, while its kind is still known.

use std::sync::{Arc, Mutex};

use ballista_core::error::BallistaError;
use flumen_base::Error;

use crate::process::lock;

pub(super) enum TaskFailure {
    /// Another worker did not deliver a shuffle block.
    Fetch(BallistaError),
    /// The task's own plan failed.
    Execution(Error),
}

/// A slot for a task's first failure. Clones share the slot.
#[derive(Clone, Default)]
pub(super) struct FirstFailure(Arc<Mutex<Option<TaskFailure>>>);

impl FirstFailure {
    /// Records a failure, unless there has been one before, of which this may be just the echo.
    pub(super) fn record(&self, failure: TaskFailure) {
        lock(&self.0).get_or_insert(failure);
    }

    pub(super) fn take(&self) -> Option<TaskFailure> {
        lock(&self.0).take()
    }
}
