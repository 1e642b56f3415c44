//! Where the records of a JSON file are, and what form they have.

use serde::{Deserialize, Serialize};

/// The part of a file's dialect that is particular to JSON.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub(crate) struct JsonRecords {
    /// The option `records`, as given or as detected.
    pub records: Option<String>,
    pub form: JsonRecordForm,
    /// Whether each array at the top level is a record, and not a list of records.
    pub has_bare_arrays: bool,
}

impl JsonRecords {
    /// The element of the top-level array that `records` starts with, as `[1]` does.
    pub fn position(&self) -> Option<usize> {
        self.split_position().0
    }

    /// The keys that lead on to the records, joined by dots. It is empty if there are none.
    pub fn path(&self) -> &str {
        let (_, path) = self.split_position();
        path.strip_prefix('.').unwrap_or(path)
    }

    fn split_position(&self) -> (Option<usize>, &str) {
        let records = self.records.as_deref().unwrap_or_default();
        if let Some((digits, rest)) = records
            .strip_prefix('[')
            .and_then(|rest| rest.split_once(']'))
            && let Ok(position) = digits.parse()
        {
            return (Some(position), rest);
        }
        (None, records)
    }
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub(crate) enum JsonRecordForm {
    #[default]
    Objects,
    /// The features of GeoJSON, whose properties are the fields.
    Features,
    /// Arrays with a value for each column.
    Arrays,
    /// Arrays, of which the first has the names of the columns.
    ArraysWithHeader,
}
