//! Remembers why a task first failed.
//!
//! On its way up, an error is wrapped by operators, and reduced to text by Ballista's shuffle
//! writer. It is therefore recorded where it arises, while its kind is still known.

use std::sync::{Arc, OnceLock};

use ballista_core::serde::protobuf::FailedTask;
use flumen_base::Error;

pub(super) enum TaskFailure {
    /// Another worker did not deliver a shuffle block.
    Fetch(FailedTask),
    /// The task's own plan failed.
    Execution(Error),
}

/// A slot for a task's first failure. Clones share the slot.
#[derive(Clone, Default)]
pub(super) struct FirstFailure(Arc<OnceLock<TaskFailure>>);

impl FirstFailure {
    /// Records a failure, unless there has been one before, of which this may be just the echo.
    pub(super) fn record(&self, failure: TaskFailure) {
        let _ = self.0.set(failure);
    }

    pub(super) fn get(&self) -> Option<&TaskFailure> {
        self.0.get()
    }
}
