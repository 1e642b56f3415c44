//! The rows of spools that stay in memory, where the tasks run in the program's own process.
//!
//! Rows that a program hands over, and those that an action gives back, then cross with no copy.

use std::collections::HashMap;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

use arrow::array::RecordBatch;
use flumen_base::Result;
use flumen_kernels::size_of_columns;
use flumen_taps::Address;

/// The held rows of one attempt. A worker of a cluster has none, and so uses only files.
#[derive(Clone, Default)]
pub struct HeldRows(Arc<Mutex<HeldSpools>>);

#[derive(Default)]
struct HeldSpools {
    /// By the file that each stands for.
    files: HashMap<Address, HeldFile>,
    /// For each spool whose writers are to hold their rows, how many more bytes they may.
    room: HashMap<Address, usize>,
}

/// What is in memory of one task's rows.
#[derive(Clone)]
pub(crate) struct HeldFile {
    pub(crate) batches: Vec<RecordBatch>,
    /// Whether further rows follow in the file. Otherwise there is no file.
    pub(crate) has_rest: bool,
}

impl HeldRows {
    /// Has these batches stand for a spool's file.
    pub fn hold(&self, file: Address, batches: Vec<RecordBatch>) {
        let has_rest = false;
        self.insert(file, HeldFile { batches, has_rest });
    }

    /// Lets the writers of the spool in `folder` hold so many bytes among them.
    pub fn make_room(&self, folder: Address, bytes: usize) {
        self.lock().room.insert(folder, bytes);
    }

    /// Takes the room for a batch of the spool in `folder`, if there is enough.
    pub(crate) fn reserve(&self, folder: &Address, rows: &RecordBatch) -> Result<bool> {
        let mut spools = self.lock();
        let Some(room) = spools.room.get_mut(folder) else {
            return Ok(false);
        };
        let bytes = size_of_columns(rows.columns())?;
        let fits = bytes <= *room;
        *room = room.saturating_sub(bytes);
        Ok(fits)
    }

    pub(crate) fn insert(&self, file: Address, held: HeldFile) {
        self.lock().files.insert(file, held);
    }

    pub(crate) fn get(&self, file: &Address) -> Option<HeldFile> {
        self.lock().files.get(file).cloned()
    }

    pub(crate) fn take(&self, file: &Address) -> Option<HeldFile> {
        self.lock().files.remove(file)
    }

    fn lock(&self) -> MutexGuard<'_, HeldSpools> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner)
    }
}
