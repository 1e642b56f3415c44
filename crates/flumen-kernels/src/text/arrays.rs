//! Builds string arrays from cells, from string views and from rows of another array.
#![allow(unsafe_code)]

use arrow::array::{Array, StringArray, StringViewArray};
use arrow::buffer::BooleanBuffer;

use super::concat::concat_texts;
use crate::cell::TextCell;

/// Why some strings cannot become an array.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum TextArrayError {
    /// Together they exceed the 2 GiB that an array can hold.
    TooLong,
    /// One of them is not UTF-8.
    NotUtf8,
}

/// Copies the text of `cells` out of `bytes` into an array, and checks that it is UTF-8.
pub fn gather_cells(bytes: &[u8], cells: &[TextCell]) -> Result<StringArray, TextArrayError> {
    let (offsets, values) = concat_texts(
        cells.iter(),
        |cell| cell.len(),
        |cell| &bytes[cell.start()..],
    )
    .ok_or(TextArrayError::TooLong)?;
    // Only an empty cell can be null, and the search of the offsets is vectorised.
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
        return Err(TextArrayError::NotUtf8);
    }
    // SAFETY: the values are UTF-8 and are cut only between characters, as just checked. There is a
    // null bit for each cell, or none.
    Ok(unsafe { StringArray::new_unchecked(offsets, values, nulls) })
}

/// Arrow's cast from `Utf8View` to `Utf8`.
pub fn gather_views(texts: &StringViewArray) -> Result<StringArray, TextArrayError> {
    /// A view holds a length, and then either a text of up to this many bytes, or a prefix, the
    /// index of a buffer and an offset in that buffer.
    const INLINE: u32 = 12;
    let mut views = texts.views().clone();
    let buffers = texts.data_buffers();
    if let Some(nulls) = texts.nulls() {
        // The view under a null may hold anything, so it is zeroed.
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
    let (offsets, values) = concat_texts(
        views.iter().enumerate(),
        |(_, &view)| view as u32 as usize,
        source,
    )
    .ok_or(TextArrayError::TooLong)?;
    // SAFETY: each text is that of a view, which is UTF-8. There is a null bit for each view, or
    // none.
    Ok(unsafe { StringArray::new_unchecked(offsets, values, texts.nulls().cloned()) })
}

/// Arrow's `take` for strings. Returns `None` if the result would exceed 2 GiB.
pub fn take_texts(texts: &StringArray, rows: &[u32]) -> Option<StringArray> {
    let ends = texts.value_offsets();
    let all = texts.value_data();
    let rows = rows.iter().map(|&row| row as usize);
    let length = |row: usize| (ends[row + 1] - ends[row]) as usize;
    let source = |row: usize| &all[ends[row] as usize..];
    let (offsets, bytes) = concat_texts(rows.clone(), length, source)?;
    let nulls = texts
        .nulls()
        .map(|nulls| rows.map(|row| nulls.is_valid(row)).collect());
    // SAFETY: each text was a whole value of an array of UTF-8. There is a null bit for each text,
    // or none.
    Some(unsafe { StringArray::new_unchecked(offsets, bytes, nulls) })
}
