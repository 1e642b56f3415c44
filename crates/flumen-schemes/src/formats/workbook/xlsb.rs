//! Finds the cells of an `.xlsb` workbook that are shown as codes. The library keeps no number
//! formats for it.
//!
//! Each part of the workbook is a stream of records, which start with a kind and a length.

use std::collections::HashMap;
use std::io::{self, BufRead, BufReader, Read};

use encoding_rs::UTF_16LE;

use super::cell::CodeFormat;
use super::package::{LibraryResult, WorkbookPackage, related_part};

const ROW: u32 = 0x00;
const NUMBER_FORMAT: u32 = 0x2c;
const STYLE: u32 = 0x2f;
const SHEET: u32 = 0x9c;
const START_OF_CELL_STYLES: u32 = 0x269;

/// The number formats of codes, by the row and column of their cells.
pub(super) fn read_code_formats(
    package: &mut WorkbookPackage,
    sheet: &str,
) -> LibraryResult<HashMap<(u32, u32), CodeFormat>> {
    let mut cells = HashMap::new();
    let styles = read_styles(package)?;
    if styles.iter().all(Option::is_none) {
        return Ok(cells);
    }
    let part = sheet_part(package, sheet)?.ok_or("a sheet is missing")?;
    let mut row = 0;
    let mut next_column = 0;
    for_each_record(package.by_index(part)?, |kind, data| {
        let (column, style) = match kind {
            ROW => {
                row = number(data, 0)?;
                next_column = 0;
                return Some(());
            }
            0x01..=0x0b => (number(data, 0)?, number(data, 4)?),
            // The short records of cells leave out the column.
            0x0c..=0x12 => (next_column, number(data, 0)?),
            _ => return Some(()),
        };
        next_column = column.saturating_add(1);
        if let Some(Some(format)) = styles.get(style as usize & 0x00ff_ffff) {
            cells.insert((row, column), format.clone());
        }
        Some(())
    })?;
    Ok(cells)
}

/// For each style of cells, its number format if that is a code's.
fn read_styles(package: &mut WorkbookPackage) -> LibraryResult<Vec<Option<CodeFormat>>> {
    let mut styles = Vec::new();
    let Some(part) = package.index_for_name("xl/styles.bin") else {
        return Ok(styles);
    };
    let mut formats = HashMap::new();
    for_each_record(package.by_index(part)?, |kind, data| {
        match kind {
            NUMBER_FORMAT => {
                let format = CodeFormat::parse(&split_text(data.get(2..)?)?.0);
                formats.extend(data.first_chunk::<2>().copied().zip(format));
            }
            // The styles before this record are templates, which no cell refers to.
            START_OF_CELL_STYLES => styles.clear(),
            STYLE => styles.push(formats.get(data.get(2..4)?).cloned()),
            _ => {}
        }
        Some(())
    })?;
    Ok(styles)
}

fn sheet_part(package: &mut WorkbookPackage, sheet: &str) -> LibraryResult<Option<usize>> {
    let mut relationship = String::new();
    for_each_record(package.by_name("xl/workbook.bin")?, |kind, data| {
        if kind == SHEET
            && let Some((id, rest)) = split_text(data.get(8..)?)
            && split_text(rest)?.0 == sheet
        {
            relationship = id;
        }
        Some(())
    })?;
    related_part(package, "xl/_rels/workbook.bin.rels", &relationship)
}

/// Passes the kind and the data of each record to `visit`, which returns `None` if they are short.
fn for_each_record(
    part: impl Read,
    mut visit: impl FnMut(u32, &[u8]) -> Option<()>,
) -> LibraryResult<()> {
    let mut part = BufReader::new(part);
    let mut data = Vec::new();
    while !part.fill_buf()?.is_empty() {
        let kind = varint(&mut part)?;
        let len = varint(&mut part)?;
        data.clear();
        part.by_ref().take(len.into()).read_to_end(&mut data)?;
        visit(kind, &data).ok_or("a record is too short")?;
    }
    Ok(())
}

fn varint(part: &mut impl Read) -> io::Result<u32> {
    let mut value = 0;
    for shift in [0, 7, 14, 21] {
        let mut byte = [0];
        part.read_exact(&mut byte)?;
        value |= u32::from(byte[0] & 0x7f) << shift;
        if byte[0] & 0x80 == 0 {
            break;
        }
    }
    Ok(value)
}

fn number(bytes: &[u8], at: usize) -> Option<u32> {
    Some(u32::from_le_bytes(*bytes.get(at..)?.first_chunk()?))
}

/// Decodes a count of UTF-16 units and those units, and returns the text with the bytes after it.
fn split_text(bytes: &[u8]) -> Option<(String, &[u8])> {
    let len = (number(bytes, 0)? as usize).checked_mul(2)?;
    let (text, rest) = bytes[4..].split_at_checked(len)?;
    Some((UTF_16LE.decode_without_bom_handling(text).0.into(), rest))
}
