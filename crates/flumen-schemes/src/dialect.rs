//! How a file's text is written.

use encoding_rs::{Encoding, REPLACEMENT};
use flumen_graph::{Error, ReadOptions, Result};
use serde::{Deserialize, Serialize};

/// How a file's text is written: what the options say, and what was worked out.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default)]
#[non_exhaustive]
pub struct Dialect {
    /// The encoding, unless it is UTF-8.
    #[serde(skip_serializing_if = "is_default")]
    pub encoding: Option<String>,
    /// What stands between values.
    #[serde(skip_serializing_if = "is_default")]
    pub delimiter: String,
    /// What stands around values.
    #[serde(skip_serializing_if = "is_default")]
    pub quote: Option<u8>,
    /// What makes the next byte of a quoted value plain.
    #[serde(skip_serializing_if = "is_default")]
    pub escape: Option<u8>,
    /// What starts a line to leave out.
    #[serde(skip_serializing_if = "is_default")]
    pub comment: Option<String>,
    /// Whether spaces follow each delimiter.
    #[serde(skip_serializing_if = "is_default")]
    pub padded: bool,
    /// How many empty values may trail a row.
    #[serde(skip_serializing_if = "is_default")]
    pub trailing: usize,
    /// Whether lines end in CR alone. Delimited text takes any line end.
    #[serde(skip_serializing_if = "is_default")]
    pub returns: bool,
    /// Whether JSON is one document, and not a record per line.
    #[serde(skip_serializing_if = "is_default")]
    pub document: bool,
    /// The width of each field, in characters.
    #[serde(skip_serializing_if = "is_default")]
    pub widths: Vec<usize>,
    /// The sheet of a workbook.
    #[serde(skip_serializing_if = "is_default")]
    pub sheet: Option<String>,
    /// The empty columns to the left of a sheet's table.
    #[serde(skip_serializing_if = "is_default")]
    pub margin: usize,
    /// The lines above the header.
    #[serde(skip_serializing_if = "is_default")]
    pub skip: usize,
    /// The lines below the records.
    #[serde(skip_serializing_if = "is_default")]
    pub footer: usize,
}

pub(crate) fn is_default<T: Default + PartialEq>(value: &T) -> bool {
    *value == T::default()
}

impl Dialect {
    /// What `options` say, checked.
    pub(crate) fn new(options: &ReadOptions) -> Result<Self> {
        let quote = options
            .quote
            .as_deref()
            .map_or(Ok(Some(b'"')), |quote| one_byte("quote", quote))?;
        let escape = options
            .escape
            .as_deref()
            .map_or(Ok(None), |escape| one_byte("escape", escape))?;
        if options
            .widths
            .as_ref()
            .is_some_and(|widths| widths.is_empty() || widths.contains(&0))
        {
            return Err(Error::mistake(
                "`widths` needs a width of at least 1 for each field",
            ));
        }
        Ok(Self {
            encoding: options
                .encoding
                .as_deref()
                .map(encoding)
                .transpose()?
                .map(|found| found.name().into()),
            delimiter: options
                .delimiter
                .as_deref()
                .map(|text| delimiter(text, quote))
                .transpose()?
                .unwrap_or_default(),
            quote,
            escape: escape.filter(|escape| Some(*escape) != quote),
            comment: options
                .comment
                .clone()
                .filter(|comment| !comment.is_empty()),
            widths: options.widths.clone().unwrap_or_default(),
            sheet: options.sheet.clone(),
            skip: options.skip.unwrap_or(0),
            footer: options.footer.unwrap_or(0),
            ..Self::default()
        })
    }

    pub(crate) fn line_end(&self) -> u8 {
        if self.returns { b'\r' } else { b'\n' }
    }

    /// Whether `byte` is the last of a line, given the `next`.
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

/// The delimiter that an option names. YAML's single quotes leave `\t` as two characters.
pub(crate) fn delimiter(option: &str, quote: Option<u8>) -> Result<String> {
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

fn one_byte(option: &str, text: &str) -> Result<Option<u8>> {
    match text.as_bytes() {
        [] => Ok(None),
        [byte] if !byte.is_ascii_whitespace() => Ok(Some(*byte)),
        _ => Err(Error::mistake(format!(
            "`{option}` must be one ASCII character, or empty for none"
        ))),
    }
}

pub(crate) fn encoding(label: &str) -> Result<&'static Encoding> {
    Encoding::for_label(label.as_bytes())
        .filter(|found| *found != REPLACEMENT)
        .ok_or_else(|| {
            Error::mistake(format!("unknown encoding `{label}`")).with_hint(
                "try `utf-8`, `utf-16le`, `windows-1252`, `latin1`, `shift_jis` or `gbk`",
            )
        })
}
