//! The argument of `read`.

use std::collections::BTreeMap;

use serde::{Deserialize, Deserializer, Serialize, Serializer};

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

    /// The source's name in plans, reports and messages: its [shown](Self::shown_path) paths, with
    /// `#` and its table if it names one.
    pub fn name(&self) -> String {
        let paths: Vec<_> = self.paths.iter().map(|path| self.path_name(path)).collect();
        paths.join(", ")
    }

    /// What one of the source's paths adds to its [name](Self::name).
    pub fn path_name(&self, path: &str) -> String {
        with_table(Self::shown_path(path), self.options.table.as_deref())
    }

    /// A path as it may be shown. The query of a web address is left out, as it may hold a token.
    pub fn shown_path(path: &str) -> String {
        let lower = path.to_ascii_lowercase();
        let is_web = lower.starts_with("http://") || lower.starts_with("https://");
        match path.split_once('?') {
            Some((page, _)) if is_web => format!("{page}?…"),
            _ => path.to_owned(),
        }
    }
}

/// Spells a table of a database as one path.
pub(super) fn with_table(path: String, table: Option<&str>) -> String {
    match table {
        Some(table) => format!("{path}#{table}"),
        None => path,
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
             `parquet`, `arrow`, `avro`, `xlsx`, `xls`, `xlsb`, `ods`, `fixed`, `lines`, \
             `sqlite`, `delta`."]
    pub format: Option<String>,
    /// The table or view of a database.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub table: Option<String>,
    /// A query for a database to run, in its own SQL, in place of a `table`.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub query: Option<String>,
    /// The version of a Delta table, in place of the latest.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub version: Option<u64>,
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
    /// Whether rows that add up others are records all the same.
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub keep_totals: bool,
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
    /// The sheet of a workbook, a list of sheets, or `*` for all.
    #[cfg_attr(feature = "schema", schemars(with = "Option<Vec<String>>"))]
    pub sheet: Option<Sheets>,
    /// Which rows have the value of a cell that is merged down a sheet.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub merged: Option<Merged>,
    /// The key of the records in JSON, such as `results`, `data.items` or `[1]`; `.` for all.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub records: Option<String>,
    /// The files to read inside a `.zip`, such as `sales.csv` or `2024/*.csv`.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub entry: Option<String>,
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
    /// Adds the sheet's name as a field of this name.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub sheet_field: Option<String>,
}

/// The sheets to read from each workbook. A name converts to that sheet, and `"*"` to all.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Sheets(Vec<String>);

impl Sheets {
    /// These sheets, in this order.
    pub fn new(names: impl IntoIterator<Item: Into<String>>) -> Self {
        Self(strings(names))
    }

    /// The names, or `None` for all the sheets.
    pub fn names(&self) -> Option<&[String]> {
        (self.0 != ["*"]).then_some(&self.0)
    }

    /// The name, if just one sheet is named.
    pub fn single(&self) -> Option<&str> {
        match self.names()? {
            [name] => Some(name),
            _ => None,
        }
    }
}

impl<N: Into<String>> From<N> for Sheets {
    fn from(name: N) -> Self {
        Self::new([name])
    }
}

/// A single name is written without a list, as it is in a pipeline file.
impl Serialize for Sheets {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        match &self.0[..] {
            [name] => name.serialize(serializer),
            names => names.serialize(serializer),
        }
    }
}

/// Reads a name or a list of names.
impl<'de> Deserialize<'de> for Sheets {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        #[derive(Deserialize)]
        #[serde(untagged, expecting = "expected a sheet's name, or a list of names")]
        enum SheetNames {
            One(String),
            Several(Vec<String>),
        }
        Ok(match SheetNames::deserialize(deserializer)? {
            SheetNames::One(name) => name.into(),
            SheetNames::Several(names) => Self(names),
        })
    }
}

/// Which rows have the value of a cell that is merged down a sheet.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[cfg_attr(feature = "schema", derive(schemars::JsonSchema))]
#[serde(rename_all = "lowercase")]
pub enum Merged {
    /// Each row has it.
    Repeat,
    /// Each row has a text or a date, and only the first has a number.
    Labels,
    /// Only the first row has it.
    Once,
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
