//! The argument of `read`.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};

use super::strings;
use crate::FieldType;

/// The files that a `read` step reads, and its options. A single path converts to a source with the
/// default options.
#[derive(Clone, Debug, PartialEq, Eq, Serialize)]
pub struct Source {
    /// Files, folders, globs or URLs.
    pub paths: Vec<String>,
    /// How the files are read.
    pub options: ReadOptions,
}

impl Source {
    /// Creates a source that reads several paths with the same options.
    pub fn new(paths: impl IntoIterator<Item: Into<String>>, options: ReadOptions) -> Self {
        Self {
            paths: strings(paths),
            options,
        }
    }
}

impl<P: Into<String>> From<P> for Source {
    fn from(path: P) -> Self {
        Self::new([path], ReadOptions::default())
    }
}

/// How to read a source. Whatever is left unset is worked out from the files.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[cfg_attr(feature = "schema", derive(schemars::JsonSchema))]
#[serde(default, deny_unknown_fields)]
pub struct ReadOptions {
    #[doc = "The format, where the extension does not say: `csv`, `tsv`, `jsonl`, `json`, \
             `parquet`, `arrow`, `xlsx`, `fixed`, `lines`."]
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
    /// Such a field is null where it is missing.
    Allow,
}
