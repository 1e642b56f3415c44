//! The syntax of a text file or a sheet: its delimiter, quoting, encoding and the lines to skip.

use encoding_rs::{Encoding, REPLACEMENT};
use flumen_base::{Error, Result};
use flumen_graph::{Merged, ReadOptions, Sheets};
use serde::{Deserialize, Serialize};

use crate::defaults::is_default;
use crate::json_records::JsonRecords;

/// The syntax of one file, partly from the read options and partly detected.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default)]
#[non_exhaustive]
pub struct Dialect {
    /// The encoding, unless it is UTF-8.
    #[serde(skip_serializing_if = "is_default")]
    pub encoding: Option<String>,
    /// The text between values. It is empty in a format that is not delimited.
    #[serde(skip_serializing_if = "is_default")]
    pub delimiter: String,
    /// The byte that encloses a quoted value.
    #[serde(skip_serializing_if = "is_default")]
    pub quote: Option<u8>,
    /// The byte that makes the next byte of a quoted value literal.
    #[serde(skip_serializing_if = "is_default")]
    pub escape: Option<u8>,
    /// The prefix of lines to ignore.
    #[serde(skip_serializing_if = "is_default")]
    pub comment: Option<String>,
    /// Whether spaces follow each delimiter.
    #[serde(skip_serializing_if = "is_default")]
    pub padded: bool,
    /// How many empty values may trail a row.
    #[serde(skip_serializing_if = "is_default")]
    pub trailing: usize,
    /// The number of values in a row that has a place for every cell of the header, if the last of
    /// those cells are blank. A value in such a place adds a column.
    #[serde(skip_serializing_if = "is_default")]
    pub header_width: usize,
    /// The number of values that is enough for a row, if rows leave out the last fields.
    #[serde(skip_serializing_if = "is_default")]
    pub short_width: Option<usize>,
    /// Whether lines end in CR alone. Delimited text takes any line end.
    #[serde(skip_serializing_if = "is_default")]
    pub returns: bool,
    /// Whether JSON is one document, and not a record per line.
    #[serde(skip_serializing_if = "is_default")]
    pub document: bool,
    #[serde(skip_serializing_if = "is_default")]
    pub(crate) json: JsonRecords,
    /// The width of each field, in characters.
    #[serde(skip_serializing_if = "is_default")]
    pub widths: Vec<usize>,
    /// The sheet of a workbook.
    #[serde(skip_serializing_if = "is_default")]
    pub sheet: Option<String>,
    /// Which rows have the value of a cell that is merged down.
    #[serde(skip_serializing_if = "is_default")]
    pub merged: Option<Merged>,
    /// The number of empty columns to the left of a sheet's table.
    #[serde(skip_serializing_if = "is_default")]
    pub margin: usize,
    /// The number of lines above the header.
    #[serde(skip_serializing_if = "is_default")]
    pub skip: usize,
    /// The number of lines below the records.
    #[serde(skip_serializing_if = "is_default")]
    pub footer: usize,
    /// Whether a row that adds up others is a record all the same.
    #[serde(skip_serializing_if = "is_default")]
    pub keeps_totals: bool,
}

impl Dialect {
    /// Checks `options`, and takes from them the parts of the dialect that they set.
    pub(crate) fn new(options: &ReadOptions) -> Result<Self> {
        let quote = match &options.quote {
            Some(quote) => one_byte("quote", quote)?,
            None => Some(b'"'),
        };
        let escape = match &options.escape {
            Some(escape) => one_byte("escape", escape)?,
            None => None,
        };
        if let Some(widths) = &options.widths
            && (widths.is_empty() || widths.contains(&0))
        {
            return Err(Error::mistake(
                "`widths` needs a width of at least 1 for each field",
            ));
        }
        let encoding = match &options.encoding {
            Some(label) => Some(find_encoding(label)?.name().into()),
            None => None,
        };
        let delimiter = match &options.delimiter {
            Some(option) => parse_delimiter(option, quote)?,
            None => String::new(),
        };
        Ok(Self {
            encoding,
            delimiter,
            quote,
            // A quote that escapes itself is the ordinary doubling.
            escape: escape.filter(|escape| Some(*escape) != quote),
            comment: options
                .comment
                .clone()
                .filter(|comment| !comment.is_empty()),
            widths: options.widths.clone().unwrap_or_default(),
            sheet: options
                .sheet
                .as_ref()
                .and_then(Sheets::single)
                .map(String::from),
            skip: options.skip.unwrap_or(0),
            footer: options.footer.unwrap_or(0),
            keeps_totals: options.keep_totals,
            ..Self::default()
        })
    }

    /// Whether the file is a table of rows and columns, as people lay them out.
    pub(crate) fn is_tabular(&self) -> bool {
        !self.delimiter.is_empty() || self.sheet.is_some() || !self.widths.is_empty()
    }

    /// Whether [`Self::separator`] alone cuts a record into its values, outside quotes.
    pub(crate) fn has_plain_separator(&self) -> bool {
        self.sheet.is_some() || (self.delimiter.len() == 1 && self.escape.is_none())
    }

    /// A byte that stands between the values in the text of a table's record.
    pub(crate) fn separator(&self) -> u8 {
        match self.delimiter.bytes().next() {
            _ if !self.widths.is_empty() => b' ',
            Some(byte) if self.sheet.is_none() => byte,
            _ => b'\t',
        }
    }

    pub(crate) fn line_end(&self) -> u8 {
        if self.returns { b'\r' } else { b'\n' }
    }

    /// Whether `byte` is the last byte of a line, given the byte after it.
    pub(crate) fn ends_line(&self, byte: u8, next: u8) -> bool {
        byte == b'\n'
            || byte == b'\r' && next != b'\n' && (self.returns || !self.delimiter.is_empty())
    }

    pub(crate) fn is_comment(&self, line: &[u8]) -> bool {
        self.comment
            .as_ref()
            .is_some_and(|comment| line.starts_with(comment.as_bytes()))
    }
}

/// Checks the `delimiter` option. It accepts `tab`, and `\t` as two characters, which is what
/// YAML's single quotes give.
pub(crate) fn parse_delimiter(option: &str, quote: Option<u8>) -> Result<String> {
    let delimiter = if matches!(option, "\\t" | "tab") {
        "\t"
    } else {
        option
    };
    if delimiter.is_empty()
        || delimiter
            .bytes()
            .any(|byte| matches!(byte, b'\r' | b'\n') || Some(byte) == quote)
    {
        return Err(
            Error::mistake("`delimiter` cannot be empty, or hold a line end or the quote")
                .with_hint("write it in quotes, as in `delimiter: ';'`"),
        );
    }
    Ok(delimiter.into())
}

/// Checks an option that is one ASCII character, or empty for none.
fn one_byte(option: &str, text: &str) -> Result<Option<u8>> {
    match text.as_bytes() {
        [] => Ok(None),
        [byte] if !byte.is_ascii_whitespace() => Ok(Some(*byte)),
        _ => Err(Error::mistake(format!(
            "`{option}` must be one ASCII character, or empty for none"
        ))),
    }
}

/// Looks up an encoding by one of its WHATWG labels.
pub(crate) fn find_encoding(label: &str) -> Result<&'static Encoding> {
    Encoding::for_label(label.as_bytes())
        .filter(|found| *found != REPLACEMENT)
        .ok_or_else(|| {
            Error::mistake(format!("unknown encoding `{label}`")).with_hint(
                "try `utf-8`, `utf-16le`, `windows-1252`, `latin1`, `shift_jis` or `gbk`",
            )
        })
}
