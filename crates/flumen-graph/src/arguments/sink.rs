//! The argument of `write`.

use serde::{Deserialize, Serialize};

/// The file or folder that a `write` step writes, and its options. A path converts to a sink with
/// the default options.
#[derive(Clone, Debug, PartialEq, Eq, Serialize)]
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

    /// Whether the sink is a folder of part files, as it is if its path ends in `/` or it is
    /// partitioned.
    pub fn is_folder(&self) -> bool {
        self.path.ends_with('/') || !self.options.partition_by.is_empty()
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
             `jsonl.gz`."]
    pub format: Option<String>,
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
    /// What becomes of a folder's parts that this run would not write again.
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
