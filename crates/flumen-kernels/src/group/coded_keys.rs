//! Assigns group ids to dictionary-encoded texts, looking each entry up only once.

use arrow::array::{Array, ArrayData, AsArray, Int32DictionaryArray};

use super::text_keys::TextKeys;

/// The id of a dictionary entry that no row has used yet.
const UNSEEN: usize = usize::MAX;

/// A cache of the ids that one [`TextKeys`] has given to the entries of the latest dictionary.
#[derive(Debug, Default)]
pub struct CodedKeys {
    dictionary: Option<ArrayData>,
    /// The id for each code, followed by that of null. An entry gets an id only once a row uses it,
    /// since otherwise there would be a group with no rows.
    known: Vec<usize>,
}

impl CodedKeys {
    /// Gives the result of [`TextKeys::number`] on the decoded texts.
    pub fn number(
        &mut self,
        keys: &mut TextKeys,
        texts: &Int32DictionaryArray,
        ids: &mut Vec<usize>,
    ) {
        let dictionary = texts.values().to_data();
        let entries = texts.values().as_string::<i32>();
        let null_code = entries.len();
        let is_cached = self
            .dictionary
            .as_ref()
            .is_some_and(|last| last.ptr_eq(&dictionary));
        if !is_cached {
            *self = Self {
                dictionary: Some(dictionary),
                known: vec![UNSEEN; null_code + 1],
            };
        }
        ids.clear();
        if texts.null_count() == 0 {
            let codes = texts.keys().values().iter();
            ids.extend(codes.map(|&code| self.known[code as usize]));
        } else {
            let codes = texts.keys_iter().map(|code| code.unwrap_or(null_code));
            ids.extend(codes.map(|code| self.known[code]));
        }
        if !ids.contains(&UNSEEN) {
            return;
        }
        let code = |row| texts.key(row).unwrap_or(null_code);
        let missed: Vec<usize> = (0..ids.len()).filter(|&row| ids[row] == UNSEEN).collect();
        let decoded = missed.iter().map(|&row| {
            texts
                .key(row)
                .filter(|&code| entries.is_valid(code))
                .map(|code| entries.value(code))
        });
        let mut found = Vec::new();
        keys.number(&decoded.collect(), &mut found);
        for (row, id) in missed.into_iter().zip(found) {
            ids[row] = id;
            self.known[code(row)] = id;
        }
    }
}
