//! The schemes `xlsx`, `xls`, `xlsb` and `ods`.

use arrow::datatypes::SchemaRef;
use flumen_base::{Error, Result};
use flumen_graph::ReadOptions;
use rust_xlsxwriter::Workbook;

use super::choice::inspect_sheet;
use super::decoder::SheetDecoder;
use super::open::COMPOUND_FILE;
use super::write::SheetEncoder;
use crate::format::Format;
use crate::layout::Layout;
use crate::scheme::{Decoder, Encoder, Scheme, Split};
use crate::source::Source;

/// Each of these reads a workbook of any kind.
pub(crate) struct WorkbookScheme {
    extensions: &'static [&'static str],
}

impl WorkbookScheme {
    pub const XLSX: Self = Self {
        extensions: &["xlsx", "xlsm"],
    };
    pub const XLS: Self = Self {
        extensions: &["xls"],
    };
    pub const XLSB: Self = Self {
        extensions: &["xlsb"],
    };
    pub const ODS: Self = Self {
        extensions: &["ods"],
    };

    /// Whether `format` is the name of one of these schemes.
    pub fn has_name(format: &str) -> bool {
        [Self::XLSX, Self::XLS, Self::XLSB, Self::ODS]
            .iter()
            .any(|scheme| scheme.name() == format)
    }
}

impl Scheme for WorkbookScheme {
    fn name(&self) -> &str {
        self.extensions[0]
    }

    fn extensions(&self) -> &[&str] {
        self.extensions
    }

    fn recognises(&self, head: &[u8]) -> bool {
        // The name of a zip archive's first entry starts at byte 30.
        let starts_with_entry = |name: &str| {
            head.starts_with(b"PK\x03\x04")
                && head
                    .get(30..)
                    .is_some_and(|first| first.starts_with(name.as_bytes()))
        };
        match self.name() {
            "xlsx" => ["[Content_Types].xml", "_rels/", "xl/", "docProps/"]
                .into_iter()
                .any(starts_with_entry),
            "xls" => head.starts_with(COMPOUND_FILE),
            "ods" => starts_with_entry("mimetypeapplication/vnd.oasis.opendocument.spreadsheet"),
            _ => false,
        }
    }

    fn inspect(&self, source: &Source, options: &ReadOptions) -> Result<Layout> {
        inspect_sheet(source, options)
    }

    fn decoder(&self, source: &Source, layout: &Layout, split: Split) -> Result<Box<dyn Decoder>> {
        Ok(Box::new(SheetDecoder::new(source, layout, &split)?))
    }

    fn encoder(&self, format: &Format, schema: &SchemaRef) -> Result<Box<dyn Encoder>> {
        if self.name() != "xlsx" {
            return Err(
                Error::mistake(format!("the format `{}` cannot be written", self.name()))
                    .with_hint("write `xlsx`, which every spreadsheet opens"),
            );
        }
        let encoder = SheetEncoder::new(Workbook::new(), format.sheet_name(), schema)?;
        Ok(Box::new(encoder))
    }
}
