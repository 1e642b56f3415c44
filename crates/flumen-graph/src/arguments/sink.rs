//! The argument of `write`.

use serde::{Deserialize, Serialize};

use super::source::with_table;

/// The file or folder that a `write` step writes, and its options. A path converts to a sink with
/// the default options.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Sink {
    /// A path or a URL. A path that ends in `/` is a folder.
    pub path: String,
    /// How the rows are written.
    pub options: WriteOptions,
}

impl Sink {
    /// Creates a sink with options.
    pub fn new(path: impl Into<String>, options: WriteOptions) -> Self {
        Self {
            path: path.into(),
            options,
        }
    }

    /// The sink's name in plans, reports and messages: its path, with `#` and its table if it names
    /// one.
    pub fn name(&self) -> String {
        with_table(self.path.clone(), self.options.table.as_deref())
    }

    /// Whether the sink is a folder of part files, as it is if its path ends in `/`, or it is
    /// partitioned, or it is a Delta table.
    pub fn is_folder(&self) -> bool {
        let options = &self.options;
        self.path.ends_with('/') && options.table.is_none()
            || !options.partition_by.is_empty()
            || options.format.as_deref() == Some("delta")
    }
}

impl<P: Into<String>> From<P> for Sink {
    fn from(path: P) -> Self {
        Self::new(path, WriteOptions::default())
    }
}

/// How to write a sink.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[cfg_attr(feature = "schema", derive(schemars::JsonSchema))]
#[serde(default, deny_unknown_fields)]
pub struct WriteOptions {
    #[doc = "The format, where the extension does not say, with its compression if any: `csv`, \
             `jsonl.gz`, `sqlite`, `delta`."]
    pub format: Option<String>,
    /// The table of a database.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub table: Option<String>,
    /// The fields that identify a row of a `table`. Only the rows that differ are then written.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub key: Vec<String>,
    /// The character between the values of delimited text.
    pub delimiter: Option<String>,
    /// The name of the sheet in a workbook.
    pub sheet: Option<String>,
    #[doc = "The compression inside Parquet, Avro or Arrow: `snappy`, `zstd`, `gzip`, `lz4`, \
             `brotli` or `none`."]
    #[serde(skip_serializing_if = "Option::is_none")]
    pub codec: Option<String>,
    /// The decimal mark of delimited text: `.` or `,`.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub decimal: Option<String>,
    /// The encoding of delimited text or lines, such as `windows-1252`.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub encoding: Option<String>,
    /// Whether delimited text is for a spreadsheet: it has a byte order mark, and no formula.
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub spreadsheet: bool,
    /// Fields whose values become `key=value` folders.
    pub partition_by: Vec<String>,
    /// What becomes of a folder's parts, or a table's rows, that this run would not write again.
    pub old: Option<Old>,
}

/// What becomes of parts whose input has gone, or that were written under other parameters.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[cfg_attr(feature = "schema", derive(schemars::JsonSchema))]
#[serde(rename_all = "lowercase")]
pub enum Old {
    /// The parts stay in the folder.
    Keep,
    /// The parts are deleted.
    Drop,
}
