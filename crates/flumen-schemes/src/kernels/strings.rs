//! Copies of many short strings.
#![allow(unsafe_code)]

use arrow::array::StringArray;
use arrow::buffer::{NullBuffer, OffsetBuffer};
use flumen_graph::{Error, Result};

use crate::grid::Cell;

/// A string up to this long is copied in one move of fixed size, and what follows overwrites the excess.
const SHORT: usize = 32;

/// The text of `cells` as an array.
pub(crate) fn gather(bytes: &[u8], cells: &[Cell]) -> Result<StringArray> {
    let (size, any_null) = cells.iter().fold((0, false), |(size, any), cell| (size + cell.len(), any | cell.is_null()));
    if i32::try_from(size).is_err() {
        return Err(Error::data("a batch holds more than 2 GiB of text"));
    }
    let mut values = vec![0; size + SHORT];
    let mut offsets = vec![0; cells.len() + 1];
    let mut end = 0;
    for (cell, offset) in cells.iter().zip(&mut offsets[1..]) {
        match bytes.get(cell.start()..cell.start() + SHORT) {
            Some(short) if cell.len() <= SHORT => values[end..end + SHORT].copy_from_slice(short),
            _ => values[end..end + cell.len()].copy_from_slice(cell.text(bytes)),
        }
        end += cell.len();
        *offset = end as i32;
    }
    values.truncate(size);
    let nulls = any_null.then(|| cells.iter().map(|cell| !cell.is_null()).collect::<NullBuffer>());

    let starts_character = |offset: &i32| values.get(*offset as usize).is_none_or(|byte| byte & 0xc0 != 0x80);
    if !values.is_ascii() && (simdutf8::basic::from_utf8(&values).is_err() || !offsets.iter().all(starts_character)) {
        return Err(Error::internal("a scheme passed on text that is not UTF-8"));
    }
    // SAFETY: the offsets rise from 0 to the length of the values, which are UTF-8 and are cut only between
    // characters, as just checked. There is a null bit for each cell, or none.
    Ok(unsafe { StringArray::new_unchecked(OffsetBuffer::new_unchecked(offsets.into()), values.into(), nulls) })
}

/// Appends the `len` bytes from `start`.
#[inline(always)]
pub(crate) fn push_text(out: &mut Vec<u8>, bytes: &[u8], start: usize, len: usize) {
    match bytes.get(start..start + SHORT) {
        Some(short) if len <= SHORT => {
            let end = out.len() + len;
            out.extend_from_slice(short);
            out.truncate(end);
        }
        _ => out.extend_from_slice(&bytes[start..start + len]),
    }
}
