//! Copies of many short strings.
#![allow(unsafe_code)]

use std::ops::Range;

use arrow::array::{Array, StringArray, StringViewArray};
use arrow::buffer::BooleanBuffer;
use flumen_graph::{Error, Result};
use flumen_kernels::end_to_end;

use crate::grid::Cell;

/// A string up to this long is copied in one move of fixed size, and what follows overwrites the excess.
const SHORT: usize = 32;

/// The text of `cells` as an array.
pub(crate) fn gather(bytes: &[u8], cells: &[Cell]) -> Result<StringArray> {
    let (offsets, values) =
        end_to_end(cells.iter(), |cell| cell.len(), |cell| &bytes[cell.start()..]).ok_or_else(too_much_text)?;
    let any_null = cells.iter().fold(false, |any, cell| any | cell.is_null());
    let nulls = any_null.then(|| BooleanBuffer::collect_bool(cells.len(), |row| !cells[row].is_null()).into());

    let starts_character = |offset: &i32| values.get(*offset as usize).is_none_or(|byte| byte & 0xc0 != 0x80);
    if !values.is_ascii() && (simdutf8::basic::from_utf8(&values).is_err() || !offsets.iter().all(starts_character)) {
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
        views = views.iter().zip(nulls).map(|(view, is_valid)| view * u128::from(is_valid)).collect();
    }
    let source = |(row, &view): (usize, &u128)| match view as u32 {
        ..=INLINE => &views.inner()[row * size_of::<u128>() + size_of::<u32>()..],
        _ => &buffers[(view >> 64) as u32 as usize][(view >> 96) as usize..],
    };
    let (offsets, values) =
        end_to_end(views.iter().enumerate(), |(_, &view)| view as u32 as usize, source).ok_or_else(too_much_text)?;
    // SAFETY: each text is that of a view, which is UTF-8. There is a null bit for each view, or none.
    Ok(unsafe { StringArray::new_unchecked(offsets, values, texts.nulls().cloned()) })
}

fn too_much_text() -> Error {
    Error::data("a batch holds more than 2 GiB of text")
}

/// Texts end to end, with room after the last so that each can be copied in moves of fixed size.
#[derive(Default)]
pub(crate) struct Texts {
    pub bytes: Vec<u8>,
    /// Where each ends.
    pub ends: Vec<usize>,
}

impl Texts {
    /// Replaces the texts with what `push` appends for each row.
    #[inline(always)]
    pub fn fill(&mut self, rows: Range<usize>, push: impl Fn(usize, &mut Vec<u8>)) {
        let mut bytes = std::mem::take(&mut self.bytes);
        bytes.clear();
        self.ends.resize(rows.len(), 0);
        for (row, end) in rows.zip(&mut self.ends) {
            push(row, &mut bytes);
            *end = bytes.len();
        }
        bytes.extend_from_slice(&[0; SHORT]);
        self.bytes = bytes;
    }

    /// The texts, without the room after them.
    pub fn all(&self) -> &[u8] {
        &self.bytes[..self.ends.last().copied().unwrap_or(0)]
    }
}

/// Replaces `out` with the first text of each column, then the second of each, and so on.
pub(crate) fn interleave(columns: &[Texts], out: &mut Vec<u8>) {
    let rows = columns.first().map_or(0, |first| first.ends.len());
    out.resize(columns.iter().map(|texts| texts.all().len()).sum::<usize>() + SHORT, 0);
    let mut cursors: Vec<_> = columns.iter().map(|texts| (&texts.bytes[..], &texts.ends[..rows], 0)).collect();
    let (text, mut at) = (&mut out[..], 0);
    for row in 0..rows {
        for (bytes, ends, start) in &mut cursors {
            let start = std::mem::replace(start, ends[row]);
            at += copy(&mut text[at..], &bytes[start..], ends[row] - start);
        }
    }
    out.truncate(at);
}

#[inline(always)]
fn copy(to: &mut [u8], from: &[u8], len: usize) -> usize {
    match (to.first_chunk_mut::<SHORT>(), from.first_chunk()) {
        (Some(to), Some(from)) if len <= SHORT => *to = *from,
        _ => to[..len].copy_from_slice(&from[..len]),
    }
    len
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
