//! The options of `read` and `write`.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};

use crate::FieldType;

/// How to read a source. Whatever is left unset is worked out from the files.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[cfg_attr(feature = "schema", derive(schemars::JsonSchema))]
#[serde(default, deny_unknown_fields)]
pub struct ReadOptions {
    /// The format, where the extension does not say: `csv`, `tsv`, `jsonl`, `json`, `parquet`, `arrow`, `xlsx`, `fixed`, `lines`.
    pub format: Option<String>,
    /// Names for the fields of a file with no header.
    pub fields: Option<Vec<String>>,
    /// Types for fields, in place of guessing them.
    pub types: BTreeMap<String, FieldType>,
    /// The character between values.
    pub delimiter: Option<String>,
    /// The character around values; empty for none.
    pub quote: Option<String>,
    /// The character that escapes a quote inside a quoted value, in place of doubling it.
    pub escape: Option<String>,
    /// The character that starts a line to leave out.
    pub comment: Option<String>,
    /// Rows to leave out above the header.
    pub skip: Option<usize>,
    /// Rows to leave out at the end.
    pub footer: Option<usize>,
    /// The encoding of the text, such as `windows-1252`.
    pub encoding: Option<String>,
    /// Values that mean null, beside the empty one.
    pub nulls: Vec<String>,
    /// The decimal mark: `.` or `,`.
    pub decimal: Option<String>,
    /// The mark between thousands.
    pub thousands: Option<String>,
    /// How dates are spelled, such as `%d/%m/%Y`.
    pub date_format: Option<String>,
    /// The name of the sheet in a workbook.
    pub sheet: Option<String>,
    /// The width of each field of the `fixed` format, in characters.
    pub widths: Option<Vec<usize>>,
    /// Whether a path that matches no file is fine.
    pub optional: bool,
    /// Leaves out files younger than this, such as `5m`.
    pub settle: Option<String>,
    /// What to do when files each have a field that another lacks.
    pub missing: Missing,
    /// Adds the file's name as a field of this name.
    pub file_field: Option<String>,
    /// Adds the file's path as a field of this name.
    pub path_field: Option<String>,
    /// Adds the row's line as a field of this name.
    pub line_field: Option<String>,
}

/// What to do with fields that may have been renamed between files or pipes.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[cfg_attr(feature = "schema", derive(schemars::JsonSchema))]
#[serde(rename_all = "lowercase")]
pub enum Missing {
    /// Using such a field is an error.
    #[default]
    Refuse,
    /// They are null where they are missing.
    Allow,
}

/// How to write a sink.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[cfg_attr(feature = "schema", derive(schemars::JsonSchema))]
#[serde(default, deny_unknown_fields)]
pub struct WriteOptions {
    /// The format, where the extension does not say, with its compression if any: `csv`, `jsonl.gz`.
    pub format: Option<String>,
    /// The character between the values of delimited text.
    pub delimiter: Option<String>,
    /// The name of the sheet in a workbook.
    pub sheet: Option<String>,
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
    /// They stay in the folder.
    Keep,
    /// They are deleted.
    Drop,
}
