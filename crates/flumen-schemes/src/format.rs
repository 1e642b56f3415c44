//! The format in which a sink's files are written, with its options resolved.

use arrow::datatypes::SchemaRef;
use encoding_rs::{Encoding, UTF_8};
use flumen_base::{Error, Result, find_name};
use flumen_graph::WriteOptions;
use serde::{Deserialize, Serialize};

use crate::compression::Compression;
use crate::dialect::find_encoding;

/// How a sink's files are encoded. [`Schemes::format`](crate::Schemes::format) makes one.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Format {
    pub(crate) name: String,
    pub(crate) extension: String,
    pub(crate) compression: Option<Compression>,
    pub(crate) delimiter: Option<String>,
    pub(crate) sheet: Option<String>,
    /// All the sheets of the workbook, if it has more than `sheet`.
    pub(crate) sheets: Vec<SheetSchema>,
    pub(crate) codec: Option<Codec>,
    pub(crate) spelling: TextSpelling,
}

/// One of several sheets of a workbook.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub(crate) struct SheetSchema {
    pub name: String,
    pub schema: SchemaRef,
}

/// The compression inside a binary format.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub(crate) enum Codec {
    None,
    Snappy,
    Zstd,
    Gzip,
    Lz4,
    Brotli,
}

impl Codec {
    /// Checks the `codec` option of a sink in the format `format`.
    pub fn of(format: &str, options: &WriteOptions) -> Result<Option<Self>> {
        const NAMES: [(&str, Codec); 6] = [
            ("none", Codec::None),
            ("snappy", Codec::Snappy),
            ("zstd", Codec::Zstd),
            ("gzip", Codec::Gzip),
            ("lz4", Codec::Lz4),
            ("brotli", Codec::Brotli),
        ];
        let Some(name) = &options.codec else {
            return Ok(None);
        };
        if !matches!(format, "parquet" | "avro" | "arrow") {
            return Err(
                Error::mistake(format!("`codec` does not apply to the format `{format}`"))
                    .with_hint("compress the whole file by its extension, such as `.csv.gz`"),
            );
        }
        let index = find_name("codec", name, NAMES.iter().map(|(name, _)| *name))?;
        Ok(Some(NAMES[index].1))
    }
}

/// How text is written for a program that does not take Flumen's usual form.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub(crate) struct TextSpelling {
    /// The encoding, unless it is UTF-8. See [`encoding_name`].
    pub encoding: Option<String>,
    pub decimal_comma: bool,
    pub spreadsheet: bool,
}

impl TextSpelling {
    /// Checks the options `encoding`, `decimal` and `spreadsheet` of a sink in the format `format`.
    pub fn of(format: &str, options: &WriteOptions) -> Result<Self> {
        let is_delimited = matches!(format, "csv" | "tsv");
        for (option, is_misplaced) in [
            (
                "encoding",
                options.encoding.is_some() && !is_delimited && format != "lines",
            ),
            ("decimal", options.decimal.is_some() && !is_delimited),
            ("spreadsheet", options.spreadsheet && !is_delimited),
        ] {
            if is_misplaced {
                return Err(Error::mistake(format!(
                    "`{option}` does not apply to the format `{format}`"
                ))
                .with_hint("leave it out, or write `csv`"));
            }
        }
        let decimal_comma = match options.decimal.as_deref() {
            None | Some(".") => false,
            Some(",") => true,
            Some(_) => return Err(Error::mistake("`decimal` must be `.` or `,`")),
        };
        let encoding = options.encoding.as_deref().map(find_encoding).transpose()?;
        Ok(Self {
            encoding: encoding
                .filter(|found| *found != UTF_8)
                .zip(options.encoding.as_deref())
                .map(|(found, label)| encoding_name(found, label)),
            decimal_comma,
            spreadsheet: options.spreadsheet,
        })
    }

    /// Whether the file starts with a byte order mark. Without one, Excel takes UTF-8 for the
    /// system's code page.
    pub fn has_byte_order_mark(&self) -> bool {
        match &self.encoding {
            Some(encoding) => encoding.starts_with("UTF-16"),
            None => self.spreadsheet,
        }
    }
}

/// The library's name for an encoding, unless `label` means only a part of it. The library takes
/// `ascii`, `latin1` and the like for the Windows code pages that extend them.
fn encoding_name(found: &'static Encoding, label: &str) -> String {
    match found.name().strip_prefix("windows-") {
        Some(code_page) if !label.contains(code_page) => label.trim().to_ascii_uppercase(),
        _ => found.name().into(),
    }
}

/// Whether text for a spreadsheet needs an apostrophe before it, so that it is no formula. Such text
/// gets one even if it has some already, so that taking one off always gives it back.
pub(crate) fn needs_formula_guard(text: &str) -> bool {
    let unguarded = text.trim_start_matches('\'');
    unguarded.trim_start().starts_with(['=', '+', '-', '@'])
}

/// Whether text for a spreadsheet was given an apostrophe.
pub(crate) fn is_guarded_formula(text: &str) -> bool {
    text.strip_prefix('\'').is_some_and(needs_formula_guard)
}

impl Format {
    /// The name of the [`Scheme`](crate::Scheme) that encodes the files.
    pub fn name(&self) -> &str {
        &self.name
    }

    /// The extension of the files, such as `csv.gz`.
    pub fn extension(&self) -> &str {
        &self.extension
    }

    /// The sink's `delimiter` option.
    pub fn delimiter(&self) -> Option<&str> {
        self.delimiter.as_deref()
    }

    /// The sink's `sheet` option.
    pub fn sheet(&self) -> Option<&str> {
        self.sheet.as_deref()
    }

    /// The name of the sheet, if the format is a workbook.
    pub(crate) fn sheet_name(&self) -> &str {
        self.sheet().unwrap_or("Sheet1")
    }

    /// Whether the file is a workbook whose sheets several sinks write.
    pub fn has_several_sheets(&self) -> bool {
        !self.sheets.is_empty()
    }

    /// The mistake of a codec that is not among the format's `known` ones.
    pub(crate) fn unknown_codec(&self, known: &str) -> Error {
        Error::mistake(format!(
            "the format `{}` does not have this `codec`",
            self.name
        ))
        .with_hint(format!("choose {known}"))
    }
}
