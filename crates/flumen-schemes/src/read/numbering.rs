//! Numbers the texts of a field as they are read, for a reader that would only look them up.

use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

use arrow::array::{ArrayRef, Int32DictionaryArray, StringArray, UInt64Array};
use flumen_kernels::{CodedKeys, TextCell, TextKeys, TextSpan};

/// A table of keys that a [`Reader`](super::Reader) and its caller share.
#[derive(Clone, Debug, Default)]
pub struct Numbering(Arc<Mutex<Keys>>);

/// What a [`Numbering`] holds. The caller may empty it between two batches.
#[derive(Debug, Default)]
pub struct Keys {
    /// The texts that have been numbered.
    pub texts: TextKeys,
    /// Whether the caller now wants the texts themselves.
    pub is_given_up: bool,
    codes: CodedKeys,
}

impl Keys {
    /// The texts by their numbers, which then start from 0 again.
    pub fn take(&mut self) -> StringArray {
        self.codes = CodedKeys::default();
        std::mem::take(&mut self.texts).into_array()
    }
}

impl Numbering {
    /// Its keys.
    pub fn lock(&self) -> MutexGuard<'_, Keys> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner)
    }

    pub(super) fn of_cells(&self, bytes: &[u8], cells: &[TextCell]) -> Option<ArrayRef> {
        let span = |cell: &TextCell| {
            TextSpan::new(cell.start() as u32, cell.len() as u32, !cell.is_null())
        };
        self.numbers(|keys, numbers| {
            keys.texts.number_spans(
                bytes,
                cells.len(),
                |rows| cells[rows].iter().map(span),
                numbers,
            )
        })
    }

    pub(super) fn of_codes(&self, codes: &Int32DictionaryArray) -> Option<ArrayRef> {
        self.numbers(|keys, numbers| keys.codes.number(&mut keys.texts, codes, numbers))
    }

    fn numbers(&self, number: impl FnOnce(&mut Keys, &mut Vec<usize>)) -> Option<ArrayRef> {
        let (mut keys, mut numbers) = (
            Some(self.lock()).filter(|keys| !keys.is_given_up)?,
            Vec::new(),
        );
        number(&mut keys, &mut numbers);
        Some(Arc::new(UInt64Array::from(
            numbers
                .into_iter()
                .map(|number| number as u64)
                .collect::<Vec<_>>(),
        )))
    }
}
