//! The structure of one file: its columns, where its records lie, and where it can be cut.

use std::ops::Range;

use arrow::datatypes::DataType;
use serde::{Deserialize, Serialize};

use crate::dialect::Dialect;

/// What [`Scheme::inspect`](crate::Scheme::inspect) found out about a file.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Layout {
    /// The file's columns, in order. Their names must be distinct.
    pub columns: Vec<Column>,
    /// Whether each record names its own fields, as in JSON, so that a later record may add
    /// columns.
    pub keyed: bool,
    /// The text of each row of the header, as a record that repeats it would have it.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub header: Vec<String>,
    /// The file's syntax.
    pub dialect: Dialect,
    /// The range of bytes that holds the records, after decompression and conversion to UTF-8. The
    /// end is `u64::MAX` if it is not known.
    pub body: Range<u64>,
    /// The line on which the body starts, from 1.
    pub first_line: u64,
    /// Where the body may be cut into splits.
    pub split_mode: SplitMode,
    /// The number of rows, if the file states it.
    pub rows: Option<u64>,
    /// The number of rows in each row group, if the file has row groups.
    pub groups: Vec<u64>,
    /// Remarks for the user. Each is shown after the file's name and a colon.
    pub notes: Vec<String>,
}

impl Layout {
    /// The layout of a file with these columns, which one task reads from its start.
    pub fn new(columns: impl IntoIterator<Item = Column>) -> Self {
        Self {
            columns: columns.into_iter().collect(),
            keyed: false,
            header: Vec::new(),
            dialect: Dialect::default(),
            body: 0..u64::MAX,
            first_line: 1,
            split_mode: SplitMode::Never,
            rows: None,
            groups: Vec::new(),
            notes: Vec::new(),
        }
    }

    /// Whether a record is a row of the header. Files that were put end to end may each bring a
    /// byte order mark, and have their own quotes, spaces and letter case.
    pub(crate) fn repeats_header(&self, record: &[u8]) -> bool {
        let record = record.strip_prefix("\u{feff}".as_bytes()).unwrap_or(record);
        let is_repeat =
            |row: &String| significant_bytes(row.as_bytes()).eq(significant_bytes(record));
        self.header.iter().any(is_repeat)
    }
}

/// The bytes of a header's text that any repeat of it has, in lower case.
pub(crate) fn significant_bytes(header: &[u8]) -> impl Iterator<Item = u8> {
    let bytes = header.iter().filter(|byte| !matches!(byte, b'"' | b' '));
    bytes.map(u8::to_ascii_lowercase)
}

/// A column of one file.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Column {
    /// The column's name.
    pub name: String,
    /// The column's type. It is `None` if the values come as text in a [`Grid`](crate::Grid), and
    /// the type is to be inferred.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub data_type: Option<DataType>,
}

impl Column {
    /// A column whose type is inferred from its text.
    pub fn untyped(name: impl Into<String>) -> Self {
        Self {
            name: name.into(),
            data_type: None,
        }
    }

    /// A column that comes as Arrow arrays of this type.
    pub fn typed(name: impl Into<String>, data_type: DataType) -> Self {
        Self {
            name: name.into(),
            data_type: Some(data_type),
        }
    }
}

/// Where a file may be cut into splits.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum SplitMode {
    /// At any byte.
    Anywhere,
    /// At these ascending offsets inside the body, such as the starts of row groups.
    At(Vec<u64>),
    /// Nowhere: one task reads the whole file.
    Never,
}

/// The start of a record.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Boundary {
    /// The record's position in the file.
    pub offset: u64,
    /// The record's line.
    pub line: u64,
}
