//! What an operation can tell the engine beside its results.

use std::collections::BTreeMap;
use std::fmt::Display;

use crate::Error;

/// Counters and bad rows of one call of an operation.
#[derive(Debug, Default)]
pub struct Context {
    counters: BTreeMap<String, u64>,
    rejected: BTreeMap<usize, Error>,
    unwanted: Vec<usize>,
}

impl Context {
    /// For the engine: a context in which nothing reads the results at these positions.
    pub fn without(unwanted: Vec<usize>) -> Self {
        Self {
            unwanted,
            ..Self::default()
        }
    }

    /// Adds to a named counter of the flow. A task counts once, however often it runs.
    pub fn count(&mut self, counter: &str, amount: u64) {
        match self.counters.get_mut(counter) {
            Some(total) => *total += amount,
            None => drop(self.counters.insert(counter.into(), amount)),
        }
    }

    /// Makes a bad row of the one at this position in the batch. Whatever is returned for it is left out.
    pub fn reject(&mut self, row: usize, why: impl Display) {
        self.reject_with(row, Error::data(why));
    }

    /// As [`reject`](Self::reject), with an error that may carry a hint.
    pub fn reject_with(&mut self, row: usize, error: Error) {
        self.rejected.entry(row).or_insert(error);
    }

    /// Whether anything reads the result at this position. If not, any column of its type and length will do.
    pub fn wants(&self, result: usize) -> bool {
        !self.unwanted.contains(&result)
    }

    /// For the engine: the rows rejected since the last call.
    pub fn take_rejected(&mut self) -> BTreeMap<usize, Error> {
        std::mem::take(&mut self.rejected)
    }

    /// For the engine: the counters.
    pub fn counters(&self) -> &BTreeMap<String, u64> {
        &self.counters
    }
}
