//! Arrays of text, from cells and from views.
#![allow(unsafe_code)]

use arrow::array::{Array, StringArray, StringViewArray};
use arrow::buffer::BooleanBuffer;
use flumen_graph::{Error, Result};
use flumen_kernels::end_to_end;

use crate::grid::Cell;

/// The text of `cells` as an array.
pub(crate) fn gather(bytes: &[u8], cells: &[Cell]) -> Result<StringArray> {
    let (offsets, values) = end_to_end(
        cells.iter(),
        |cell| cell.len(),
        |cell| &bytes[cell.start()..],
    )
    .ok_or_else(too_much_text)?;
    let any_empty = offsets
        .iter()
        .zip(&offsets[1..])
        .fold(false, |any, (start, end)| any | (start == end));
    let any_null = any_empty && cells.iter().any(|cell| cell.is_null());
    let nulls = any_null
        .then(|| BooleanBuffer::collect_bool(cells.len(), |row| !cells[row].is_null()).into());

    let starts_character = |offset: &i32| {
        values
            .get(*offset as usize)
            .is_none_or(|byte| byte & 0xc0 != 0x80)
    };
    if !values.is_ascii()
        && (simdutf8::basic::from_utf8(&values).is_err() || !offsets.iter().all(starts_character))
    {
        return Err(Error::internal("a scheme passed on text that is not UTF-8"));
    }
    // SAFETY: the values are UTF-8 and are cut only between characters, as just checked. There is a null bit for each
    // cell, or none.
    Ok(unsafe { StringArray::new_unchecked(offsets, values, nulls) })
}

/// The same texts, end to end.
pub(crate) fn from_views(texts: &StringViewArray) -> Result<StringArray> {
    /// A view has its length, and then up to so many bytes of text, or else where to find them.
    const INLINE: u32 = 12;
    let (mut views, buffers) = (texts.views().clone(), texts.data_buffers());
    if let Some(nulls) = texts.nulls() {
        views = views
            .iter()
            .zip(nulls)
            .map(|(view, is_valid)| view * u128::from(is_valid))
            .collect();
    }
    let source = |(row, &view): (usize, &u128)| match view as u32 {
        ..=INLINE => &views.inner()[row * size_of::<u128>() + size_of::<u32>()..],
        _ => &buffers[(view >> 64) as u32 as usize][(view >> 96) as usize..],
    };
    let (offsets, values) = end_to_end(
        views.iter().enumerate(),
        |(_, &view)| view as u32 as usize,
        source,
    )
    .ok_or_else(too_much_text)?;
    // SAFETY: each text is that of a view, which is UTF-8. There is a null bit for each view, or none.
    Ok(unsafe { StringArray::new_unchecked(offsets, values, texts.nulls().cloned()) })
}

fn too_much_text() -> Error {
    Error::data("a batch holds more than 2 GiB of text")
}
