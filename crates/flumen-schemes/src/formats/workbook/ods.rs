//! What the library leaves out of an OpenDocument sheet: merged cells, how codes and errors are
//! shown, and the text of cells that have no type.

use std::collections::HashMap;
use std::io::{BufRead, BufReader};
use std::ops::Range;

use calamine::Dimensions;
use quick_xml::Reader;
use quick_xml::escape::unescape;
use quick_xml::events::{BytesStart, Event};

use super::package::{LibraryResult, WorkbookPackage, attribute};
use super::row::{MAX_COLUMNS, MAX_ROWS};
use crate::limits::MAX_RECORD_BYTES;

#[derive(Default)]
pub(super) struct OdsAppearance {
    pub merged: Vec<Dimensions>,
    /// The text of each whole number that is shown as a code or an error, by row and column.
    pub texts: HashMap<(u32, u32), String>,
    untyped: Vec<UntypedText>,
}

/// A block of equal cells that have text but no value type. A spreadsheet shows the text, but the
/// library takes such cells for empty.
struct UntypedText {
    rows: Range<u32>,
    columns: Range<u32>,
    text: String,
}

impl OdsAppearance {
    /// The position and text of each cell that has no value type, row by row.
    pub fn untyped_cells(&self) -> impl Iterator<Item = ((u32, u32), &str)> {
        let bands = self.untyped.chunk_by(|left, right| left.rows == right.rows);
        bands.flat_map(|band| {
            band[0].rows.clone().flat_map(move |row| {
                band.iter().flat_map(move |block| {
                    let cell = move |column| ((row, column), block.text.as_str());
                    block.columns.clone().map(cell)
                })
            })
        })
    }
}

/// The appearance of each sheet, by its name.
pub(super) fn read_appearances(
    package: &mut WorkbookPackage,
) -> LibraryResult<HashMap<String, OdsAppearance>> {
    let mut reader = Reader::from_reader(BufReader::new(package.by_name("content.xml")?));
    reader.config_mut().expand_empty_elements = true;
    let mut sheets = Vec::<(String, OdsAppearance)>::new();
    // An element stands for a run of equal rows or cells.
    let mut rows = 0..0;
    let mut columns = 0..0;
    let mut whole_number = None;
    let mut buffer = Vec::new();
    loop {
        buffer.clear();
        match reader.read_event_into(&mut buffer)? {
            Event::Start(element) => match element.local_name().as_ref() {
                b"table" => {
                    let name = attribute(&element, "name")?.unwrap_or_default();
                    sheets.push((name, OdsAppearance::default()));
                    rows = 0..0;
                }
                b"table-row" => {
                    let end = rows.end + count(&element, "number-rows-repeated")?;
                    rows = rows.end..end.min(MAX_ROWS as u32);
                    columns = 0..0;
                }
                b"table-cell" | b"covered-table-cell" => {
                    let end = columns.end + count(&element, "number-columns-repeated")?;
                    columns = columns.end..end.min(MAX_COLUMNS as u32);
                    whole_number =
                        attribute(&element, "value")?.and_then(|value| value.parse::<u64>().ok());
                    let last_row = rows.start + count(&element, "number-rows-spanned")? - 1;
                    if last_row > rows.start
                        && let Some((_, sheet)) = sheets.last_mut()
                    {
                        let range =
                            |column| Dimensions::new((rows.start, column), (last_row, column));
                        sheet.merged.extend(columns.clone().map(range));
                    }
                    if whole_number.is_none() && attribute(&element, "value-type")?.is_none() {
                        let text = read_cell_text(&mut reader)?;
                        if !text.is_empty()
                            && let Some((_, sheet)) = sheets.last_mut()
                        {
                            sheet.untyped.push(UntypedText {
                                rows: rows.clone(),
                                columns: columns.clone(),
                                text,
                            });
                        }
                    }
                }
                // A comment on a cell is not what the cell shows.
                b"annotation" => {
                    reader.read_to_end_into(element.name(), &mut Vec::new())?;
                }
                _ => {}
            },
            Event::Text(text) if whole_number.is_some() => {
                let shown = str::from_utf8(&text)?;
                if whole_number.is_some_and(|number| is_code_or_error(number, shown))
                    && let Some((_, sheet)) = sheets.last_mut()
                {
                    for row in rows.clone() {
                        let cell = |column| ((row, column), shown.to_string());
                        sheet.texts.extend(columns.clone().map(cell));
                    }
                }
            }
            Event::Eof => return Ok(sheets.into_iter().collect()),
            _ => {}
        }
    }
}

/// Reads to the end of a cell, and returns its paragraphs as lines. Comments and drawings that are
/// anchored in the cell are left out.
fn read_cell_text(reader: &mut Reader<impl BufRead>) -> LibraryResult<String> {
    let mut text = String::new();
    let mut has_paragraph = false;
    let mut depth = 0_usize;
    let mut buffer = Vec::new();
    while text.len() <= MAX_RECORD_BYTES {
        buffer.clear();
        match reader.read_event_into(&mut buffer)? {
            Event::Start(element) => {
                match (element.local_name().as_ref(), depth) {
                    (b"p" | b"h", _) if has_paragraph => text.push('\n'),
                    (b"p" | b"h", _) => has_paragraph = true,
                    (b"annotation", _) | (_, 0) => {
                        reader.read_to_end_into(element.name(), &mut Vec::new())?;
                        continue;
                    }
                    (b"s", _) => text.push_str(&" ".repeat(count(&element, "c")? as usize)),
                    (b"tab", _) => text.push('\t'),
                    (b"line-break", _) => text.push('\n'),
                    _ => {}
                }
                depth += 1;
            }
            Event::Text(part) if depth > 0 => text.push_str(&part.xml10_content()?),
            Event::GeneralRef(name) if depth > 0 => {
                let reference = format!("&{};", name.decode()?);
                text.push_str(&unescape(&reference)?);
            }
            Event::End(_) if depth > 0 => depth -= 1,
            Event::End(_) | Event::Eof => return Ok(text),
            _ => {}
        }
    }
    Err("a text is longer than the limit of 64 MiB".into())
}

/// Whether `number` is shown with leading zeros, or is the 0 that OpenOffice stores for a formula
/// that ends in an error such as `#DIV/0!` or `Err:502`.
fn is_code_or_error(number: u64, shown: &str) -> bool {
    match shown.as_bytes() {
        [b'0', _, ..] => shown.parse::<u64>() == Ok(number),
        [b'#', b'A'..=b'Z', ..] | [b'E', b'r', b'r', b':', ..] => number == 0,
        _ => false,
    }
}

/// An attribute that counts rows, columns or spaces, and is 1 if it is absent.
fn count(element: &BytesStart<'_>, name: &str) -> LibraryResult<u32> {
    let count = attribute(element, name)?.and_then(|count| count.parse().ok());
    Ok(count.unwrap_or(1).clamp(1, MAX_ROWS as u32))
}
