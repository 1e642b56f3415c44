//! Finds the cells of an `.xls` workbook that are shown as codes. The library keeps no number
//! formats for it.
//!
//! The workbook is a stream of records, each with a kind and a length of two bytes. The format of
//! Excel 97 and later is read here.

use std::collections::HashMap;
use std::io::{Read, Seek};

use super::cell::CodeFormat;
use super::package::LibraryResult;

const FORMULA: u16 = 0x0006;
const END_OF_PART: u16 = 0x000a;
const SHEET: u16 = 0x0085;
const SEVERAL_NUMBERS: u16 = 0x00bd;
const STYLE: u16 = 0x00e0;
const NUMBER: u16 = 0x0203;
const SHORT_NUMBER: u16 = 0x027e;
const NUMBER_FORMAT: u16 = 0x041e;

/// The number formats of codes, by the row and column of their cells.
pub(super) fn read_code_formats(
    file: impl Read + Seek,
    sheet: &str,
) -> LibraryResult<HashMap<(u32, u32), CodeFormat>> {
    let mut stream = Vec::new();
    // Older workbooks name the stream differently, and the library opens some files that are not
    // quite valid. Their values are read all the same.
    if let Ok(mut file) = cfb::CompoundFile::open(file)
        && let Ok(mut part) = file.open_stream("Workbook")
    {
        part.read_to_end(&mut stream)?;
    }
    Ok(code_formats(&stream, sheet).ok_or("a record is too short")?)
}

fn code_formats(stream: &[u8], sheet: &str) -> Option<HashMap<(u32, u32), CodeFormat>> {
    let mut formats = HashMap::new();
    let mut format_of_style = Vec::new();
    let mut sheet_start = stream.len();
    for (kind, data) in records(stream) {
        match kind {
            NUMBER_FORMAT => {
                let format = CodeFormat::parse(&text(data.get(4..)?)?);
                formats.extend(word(data, 0).zip(format));
            }
            STYLE => format_of_style.push(word(data, 2)?),
            SHEET if text(data.get(7..)?)? == sheet => {
                sheet_start = u32::from_le_bytes(*data.first_chunk()?) as usize;
            }
            _ => {}
        }
    }

    let mut cells = HashMap::new();
    for (kind, data) in records(stream.get(sheet_start..)?) {
        // After the row and the first column, each cell has its style, and then four more bytes.
        let count = match kind {
            FORMULA | NUMBER | SHORT_NUMBER => 1,
            SEVERAL_NUMBERS => data.len().saturating_sub(6) / 6,
            _ => 0,
        };
        for index in 0..count {
            let style = usize::from(word(data, 4 + 6 * index)?);
            if let Some(format) = format_of_style.get(style).and_then(|id| formats.get(id)) {
                let column = u32::from(word(data, 2)?) + index as u32;
                cells.insert((word(data, 0)?.into(), column), format.clone());
            }
        }
    }
    Some(cells)
}

/// The kind and the data of each record, up to the end of the part that `bytes` starts with.
fn records(mut bytes: &[u8]) -> impl Iterator<Item = (u16, &[u8])> {
    std::iter::from_fn(move || {
        let kind = word(bytes, 0).filter(|kind| *kind != END_OF_PART)?;
        let (data, rest) = bytes.get(4..)?.split_at_checked(word(bytes, 2)?.into())?;
        bytes = rest;
        Some((kind, data))
    })
}

fn word(bytes: &[u8], at: usize) -> Option<u16> {
    Some(u16::from_le_bytes(*bytes.get(at..)?.first_chunk()?))
}

/// Decodes a text that fills `bytes`. Its first byte says whether it is Latin-1 or UTF-16.
fn text(bytes: &[u8]) -> Option<String> {
    let (flags, letters) = bytes.split_first()?;
    Some(if flags & 1 == 0 {
        letters.iter().copied().map(char::from).collect()
    } else {
        encoding_rs::UTF_16LE
            .decode_without_bom_handling(letters)
            .0
            .into()
    })
}
