//! The list of built-in schemes. A new format is added here.

use std::sync::Arc;

use super::arrow::ArrowScheme;
use super::avro::AvroScheme;
use super::delimited::scheme::DelimitedScheme;
use super::fixed::FixedWidthScheme;
use super::json::scheme::JsonScheme;
use super::lines::LinesScheme;
use super::parquet::scheme::ParquetScheme;
use super::workbook::scheme::WorkbookScheme;
use crate::scheme::Scheme;

/// The schemes in the order in which they are asked to recognise a file.
pub(crate) fn built_in_schemes() -> Vec<Arc<dyn Scheme>> {
    vec![
        Arc::new(DelimitedScheme::CSV),
        Arc::new(DelimitedScheme::TSV),
        Arc::new(JsonScheme::LINES),
        Arc::new(JsonScheme::DOCUMENT),
        Arc::new(ParquetScheme),
        Arc::new(ArrowScheme),
        Arc::new(AvroScheme),
        Arc::new(WorkbookScheme::XLSX),
        Arc::new(WorkbookScheme::XLS),
        Arc::new(WorkbookScheme::XLSB),
        Arc::new(WorkbookScheme::ODS),
        Arc::new(FixedWidthScheme),
        Arc::new(LinesScheme),
    ]
}
