//! What is read straight from the zip archive of a workbook, because the library would read it
//! slowly or not at all.

use std::error::Error as StdError;
use std::io::{self, BufReader, Read};

use calamine::Dimensions;
use memchr::memmem::Finder;
use quick_xml::events::{BytesStart, Event};
use quick_xml::{Reader, XmlVersion};
use zip::ZipArchive;

use crate::input::InputCursor;
use crate::limits::{MAX_RECORD_BYTES, SAMPLE_BYTES};

/// XML that is compressed more than this is not an ordinary sheet.
const USUAL_RATIO: u64 = 50;

pub(super) type WorkbookPackage = ZipArchive<BufReader<InputCursor>>;
/// The result of code that runs under `GuardedInput::run`, which needs only an error's text.
pub(super) type LibraryResult<T> = Result<T, Box<dyn StdError>>;

/// Whether the workbook has a single text over the limit of a record. The library would hold it in
/// memory several times over before Flumen saw it.
pub(super) fn has_huge_text(package: &mut WorkbookPackage) -> LibraryResult<bool> {
    for index in 0..package.len() {
        let part = package.by_index_raw(index)?;
        let name = part.name()?.to_lowercase();
        let is_unusual = part.size() / USUAL_RATIO > part.compressed_size();
        let separator = match part.size() > MAX_RECORD_BYTES as u64 {
            true if name.ends_with("sharedstrings.xml") => "si>",
            true if name.ends_with(".xml") && is_unusual => "<",
            _ => continue,
        };
        drop(part);
        if has_long_gap(package.by_index(index)?, separator)? {
            return Ok(true);
        }
    }
    Ok(false)
}

/// Whether more than the limit of a record passes without `separator`.
fn has_long_gap(mut part: impl Read, separator: &str) -> io::Result<bool> {
    let finder = Finder::new(separator);
    let mut block = Vec::new();
    let mut gap = 0;
    while gap <= MAX_RECORD_BYTES {
        block.clear();
        if part
            .by_ref()
            .take(SAMPLE_BYTES as u64)
            .read_to_end(&mut block)?
            == 0
        {
            return Ok(false);
        }
        gap = finder.find(&block).map_or(gap + block.len(), |_| 0);
    }
    Ok(true)
}

/// The merged ranges of a sheet of an `.xlsx` workbook. They follow the cells, which are searched
/// here and not parsed.
pub(super) fn merged_ranges(
    package: &mut WorkbookPackage,
    sheet: &str,
) -> LibraryResult<Option<Vec<Dimensions>>> {
    let Some(index) = sheet_part(package, sheet)? else {
        return Ok(None);
    };
    let mut part = package.by_index(index)?;
    let Some(start) = skip_to(&mut part, "mergeCells")? else {
        return Ok(Some(Vec::new()));
    };
    let mut ranges = Vec::new();
    for_each_element(start.as_slice().chain(part), "mergeCell", |element| {
        ranges.extend(attribute(element, "ref")?.as_deref().and_then(parse_range));
        Ok(())
    })?;
    Ok(Some(ranges))
}

/// The index of the part that holds a sheet, if the workbook has its parts in the usual places.
fn sheet_part(package: &mut WorkbookPackage, sheet: &str) -> LibraryResult<Option<usize>> {
    match look_up(package, "xl/workbook.xml", "sheet", ("name", sheet), "id")? {
        Some(id) => related_part(package, "xl/_rels/workbook.xml.rels", &id),
        None => Ok(None),
    }
}

/// The index of the part that has this `id` among the workbook's `relationships`.
pub(super) fn related_part(
    package: &mut WorkbookPackage,
    relationships: &str,
    id: &str,
) -> LibraryResult<Option<usize>> {
    let target = look_up(package, relationships, "Relationship", ("Id", id), "Target")?;
    Ok(target.and_then(|target| match target.strip_prefix('/') {
        Some(absolute) => package.index_for_name(absolute),
        None => package.index_for_name(&format!("xl/{target}")),
    }))
}

/// The attribute `wanted` of the `element` in `part` whose attribute `key` has `value`.
fn look_up(
    package: &mut WorkbookPackage,
    part: &str,
    element: &str,
    (key, value): (&str, &str),
    wanted: &str,
) -> LibraryResult<Option<String>> {
    let mut found = None;
    if let Some(index) = package.index_for_name(part) {
        for_each_element(package.by_index(index)?, element, |element| {
            if attribute(element, key)?.as_deref() == Some(value) {
                found = attribute(element, wanted)?;
            }
            Ok(())
        })?;
    }
    Ok(found)
}

/// Reads up to the first `word`, and returns the bytes from there on that have been read too.
fn skip_to(part: &mut impl Read, word: &str) -> io::Result<Option<Vec<u8>>> {
    let finder = Finder::new(word);
    let mut block = Vec::new();
    while part
        .by_ref()
        .take(SAMPLE_BYTES as u64)
        .read_to_end(&mut block)?
        > 0
    {
        if let Some(start) = finder.find(&block) {
            return Ok(Some(block.split_off(start)));
        }
        block.drain(..block.len().saturating_sub(word.len()));
    }
    Ok(None)
}

/// Visits the elements with this local name. `xml` may start in the middle of a document.
fn for_each_element(
    xml: impl Read,
    name: &str,
    mut visit: impl FnMut(&BytesStart<'_>) -> LibraryResult<()>,
) -> LibraryResult<()> {
    let mut reader = Reader::from_reader(BufReader::new(xml));
    reader.config_mut().check_end_names = false;
    reader.config_mut().allow_unmatched_ends = true;
    let mut buffer = Vec::new();
    loop {
        buffer.clear();
        match reader.read_event_into(&mut buffer)? {
            Event::Start(element) | Event::Empty(element)
                if element.local_name().as_ref() == name.as_bytes() =>
            {
                visit(&element)?;
            }
            Event::Eof => return Ok(()),
            _ => {}
        }
    }
}

/// The value of the attribute with this local name.
pub(super) fn attribute(element: &BytesStart<'_>, name: &str) -> LibraryResult<Option<String>> {
    for attribute in element.attributes() {
        let attribute = attribute?;
        if attribute.key.local_name().as_ref() == name.as_bytes() {
            return Ok(Some(
                attribute.normalized_value(XmlVersion::Implicit1_0)?.into(),
            ));
        }
    }
    Ok(None)
}

/// Parses a range such as `A2:B10`.
fn parse_range(range: &str) -> Option<Dimensions> {
    let position = |cell: &str| {
        let (letters, digits) = cell.split_at(cell.find(|part: char| part.is_ascii_digit())?);
        let column = letters.chars().try_fold(0u32, |column, letter| {
            column
                .checked_mul(26)?
                .checked_add(letter.to_digit(36)?.checked_sub(9)?)
        })?;
        Some((
            digits.parse::<u32>().ok()?.checked_sub(1)?,
            column.checked_sub(1)?,
        ))
    };
    let (start, end) = range.split_once(':')?;
    Some(Dimensions::new(position(start)?, position(end)?))
}
