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
    /// The keys that lead to the records, joined by dots. It is empty for the top level.
    pub fn path(&self) -> &str {
        let path = self.records.as_deref().unwrap_or_default();
        path.strip_prefix('.').unwrap_or(path)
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
