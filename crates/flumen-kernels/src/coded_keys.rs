//! Numbers texts that come as codes into a dictionary, looking each entry up once.

use arrow::array::{Array, ArrayData, AsArray, Int32DictionaryArray};

use crate::TextKeys;

const UNSEEN: usize = usize::MAX;

/// The numbers that one [`TextKeys`] has given to the entries of the last dictionary.
#[derive(Debug, Default)]
pub struct CodedKeys {
    dictionary: Option<ArrayData>,
    /// By code, and then that of null. An entry gets none until a row has it, or it would make a group of no rows.
    known: Vec<usize>,
}

impl CodedKeys {
    /// Does as [`TextKeys::number`] would with the texts spelled out.
    pub fn number(
        &mut self,
        keys: &mut TextKeys,
        texts: &Int32DictionaryArray,
        numbers: &mut Vec<usize>,
    ) {
        let (dictionary, entries) = (texts.values().to_data(), texts.values().as_string::<i32>());
        let null = entries.len();
        if !self
            .dictionary
            .as_ref()
            .is_some_and(|last| last.ptr_eq(&dictionary))
        {
            *self = Self {
                dictionary: Some(dictionary),
                known: vec![UNSEEN; null + 1],
            };
        }
        numbers.clear();
        match texts.null_count() {
            0 => numbers.extend(
                texts
                    .keys()
                    .values()
                    .iter()
                    .map(|&code| self.known[code as usize]),
            ),
            _ => numbers.extend(
                texts
                    .keys_iter()
                    .map(|code| self.known[code.unwrap_or(null)]),
            ),
        }
        if !numbers.contains(&UNSEEN) {
            return;
        }
        let code = |row| texts.key(row).unwrap_or(null);
        let missed: Vec<usize> = (0..numbers.len())
            .filter(|&row| numbers[row] == UNSEEN)
            .collect();
        let spelled = missed.iter().map(|&row| {
            texts
                .key(row)
                .filter(|&code| entries.is_valid(code))
                .map(|code| entries.value(code))
        });
        let mut found = Vec::new();
        keys.number(&spelled.collect(), &mut found);
        for (row, number) in missed.into_iter().zip(found) {
            (numbers[row], self.known[code(row)]) = (number, number);
        }
    }
}
