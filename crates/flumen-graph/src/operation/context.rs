//! What an operation can tell the engine besides its results.

use std::collections::BTreeMap;
use std::fmt::Display;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};

use crate::Error;

/// An operation's link to the engine: for rejecting bad rows, adding to counters, and skipping
/// results that nothing reads.
#[derive(Debug, Default)]
pub struct Context {
    counters: BTreeMap<String, u64>,
    rejected: BTreeMap<usize, Error>,
    unused_results: Vec<usize>,
    cancelled: Arc<AtomicBool>,
}

impl Context {
    /// Creates a context in which the results at these positions are unused. Only engines call
    /// this.
    pub fn with_unused_results(unused_results: Vec<usize>) -> Self {
        Self {
            unused_results,
            ..Self::default()
        }
    }

    /// Adds to a named counter of the flow. A task that is retried counts only once.
    pub fn count(&mut self, counter: &str, amount: u64) {
        match self.counters.get_mut(counter) {
            Some(total) => *total += amount,
            None => {
                self.counters.insert(counter.into(), amount);
            }
        }
    }

    /// Marks the row at this position in the batch as a bad row. The engine discards whatever the
    /// operation returns for that row.
    pub fn reject(&mut self, row: usize, reason: impl Display) {
        self.reject_with(row, Error::data(reason));
    }

    /// Like [`reject`](Self::reject), with an error that may carry a hint. A row keeps its first
    /// error.
    pub fn reject_with(&mut self, row: usize, error: Error) {
        self.rejected.entry(row).or_insert(error);
    }

    /// Whether a later step reads the result at this position. If not, the operation may return any
    /// column of the right type and length, such as nulls.
    pub fn wants(&self, result: usize) -> bool {
        !self.unused_results.contains(&result)
    }

    /// Whether the job has ended while the operation was at work, so that nothing will read its
    /// results. Only an operation that the engine runs on a thread of its own is told.
    pub fn is_cancelled(&self) -> bool {
        self.cancelled.load(Ordering::Relaxed)
    }

    /// The flag behind [`is_cancelled`](Self::is_cancelled). Only engines call this.
    pub fn cancel_flag(&self) -> Arc<AtomicBool> {
        Arc::clone(&self.cancelled)
    }

    /// Takes the rows that were rejected since the last call, by position. Only engines call this.
    pub fn take_rejected(&mut self) -> BTreeMap<usize, Error> {
        std::mem::take(&mut self.rejected)
    }

    /// The totals of the counters so far.
    pub fn counters(&self) -> &BTreeMap<String, u64> {
        &self.counters
    }
}
