//! Writes a workbook whose sheets come from several sinks.

use std::io::{self, BufReader, Write};
use std::sync::Arc;

use arrow::ipc::reader::StreamReader;
use flumen_base::Result;
use rust_xlsxwriter::Workbook;

use super::write::{SheetEncoder, save};
use crate::compression::Compressor;
use crate::format::Format;
use crate::input::{Input, InputCursor};
use crate::scheme::Encoder;
use crate::write::writer::SHEET_KEY;

/// Writes each of the format's sheets with the fragments that name it.
pub(crate) fn join_sheets(
    format: &Format,
    fragments: &[Arc<dyn Input>],
    out: &mut (dyn Write + Send),
) -> Result<()> {
    let mut workbook = Workbook::new();
    for sheet in &format.sheets {
        let mut encoder = SheetEncoder::new(workbook, &sheet.name, &sheet.schema)?;
        for fragment in fragments.iter().filter(|fragment| fragment.size() > 0) {
            let bytes = BufReader::new(InputCursor::new(fragment.clone(), 0));
            let batches = StreamReader::try_new(bytes, None)?;
            if batches.schema().metadata().get(SHEET_KEY) != Some(&sheet.name) {
                continue;
            }
            for rows in batches {
                // A sheet's rows go to the workbook, and nothing comes out until that is saved.
                encoder.encode(&rows?, &mut io::sink())?;
            }
        }
        workbook = encoder.into_workbook()?;
    }
    let mut out = Compressor::new(format.compression, out)?;
    save(workbook, &mut out)?;
    Ok(out.finish()?.flush()?)
}
