//! A table of texts in which a reader looks up keys for an aggregation.
//!
//! An aggregation needs only the id of each text key. Finding that in the reader, where the text
//! still lies in the block or in a Parquet dictionary, saves building a string array.

use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

use arrow::array::{ArrayRef, Int32DictionaryArray, StringArray, UInt64Array};

use super::coded_keys::CodedKeys;
use super::text_keys::{TextKeys, TextSpan};
use crate::cell::TextCell;

/// A table of group keys that a reader and its caller share.
#[derive(Clone, Debug, Default)]
pub struct SharedGroupKeys(Arc<Mutex<NumberedKeys>>);

/// The contents of a [`SharedGroupKeys`]. The caller may empty it between two batches.
#[derive(Debug, Default)]
pub struct NumberedKeys {
    /// The texts that have been given ids.
    pub texts: TextKeys,
    /// Set by the caller to get text again in the following batches, and no more ids.
    pub is_given_up: bool,
    codes: CodedKeys,
}

impl NumberedKeys {
    /// Takes out the texts, in the order of their ids. New ids start from 0 again.
    pub fn take(&mut self) -> StringArray {
        self.codes = CodedKeys::default();
        std::mem::take(&mut self.texts).into_array()
    }
}

impl SharedGroupKeys {
    /// Locks the table.
    pub fn lock(&self) -> MutexGuard<'_, NumberedKeys> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner)
    }

    /// The id of each cell's text, or `None` if the caller has given up.
    pub fn of_cells(&self, bytes: &[u8], cells: &[TextCell]) -> Option<ArrayRef> {
        let span = |cell: &TextCell| {
            TextSpan::new(cell.start() as u32, cell.len() as u32, !cell.is_null())
        };
        self.ids(|keys, ids| {
            keys.texts
                .number_spans(bytes, cells.len(), |rows| cells[rows].iter().map(span), ids)
        })
    }

    /// The id of each dictionary-encoded text, or `None` if the caller has given up.
    pub fn of_codes(&self, codes: &Int32DictionaryArray) -> Option<ArrayRef> {
        self.ids(|keys, ids| keys.codes.number(&mut keys.texts, codes, ids))
    }

    fn ids(&self, assign: impl FnOnce(&mut NumberedKeys, &mut Vec<usize>)) -> Option<ArrayRef> {
        let mut keys = self.lock();
        if keys.is_given_up {
            return None;
        }
        let mut ids = Vec::new();
        assign(&mut keys, &mut ids);
        let ids: Vec<u64> = ids.into_iter().map(|id| id as u64).collect();
        Some(Arc::new(UInt64Array::from(ids)))
    }
}
