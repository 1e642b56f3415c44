//! Copies of many short texts.
#![allow(unsafe_code)]

use arrow::array::{Array, StringArray};
use arrow::buffer::{Buffer, OffsetBuffer};

/// Some texts end to end, and where each starts. None if they are too long for one array.
///
/// `source` gives the bytes from a text's start to the end of what it lies in. A copy of a fixed length is a move or
/// two, with no branch on the text's own, and the next text overwrites the excess.
#[inline(always)]
pub fn end_to_end<'a, T>(
    texts: impl Iterator<Item = T> + Clone,
    length: impl Fn(T) -> usize,
    source: impl Fn(T) -> &'a [u8],
) -> Option<(OffsetBuffer<i32>, Buffer)> {
    let (offsets, bits) = offsets(texts.clone().map(length))?;
    let bytes = match bits {
        ..16 => copy::<16>(texts.map(source), &offsets),
        16..32 => copy::<32>(texts.map(source), &offsets),
        _ => copy::<64>(texts.map(source), &offsets),
    };
    assert_eq!(
        bytes.len(),
        offsets[offsets.len() - 1] as usize,
        "each text has a source"
    );
    Some((offsets, bytes.into()))
}

/// Also returns the bits that any length has.
#[inline(never)]
fn offsets(lengths: impl Iterator<Item = usize>) -> Option<(OffsetBuffer<i32>, usize)> {
    let mut offsets = vec![0; lengths.size_hint().0 + 1];
    let (mut count, mut end, mut bits) = (0, 0_usize, 0);
    for (offset, length) in offsets[1..].iter_mut().zip(lengths) {
        (count, end, bits) = (count + 1, end.wrapping_add(length), bits | length);
        *offset = end as i32;
    }
    offsets.truncate(count + 1);
    i32::try_from(end | bits | count).ok()?;
    // SAFETY: they are the sums from 0 of so few and so small lengths that none has wrapped, and the last fits.
    Some((unsafe { OffsetBuffer::new_unchecked(offsets.into()) }, bits))
}

#[inline(never)]
fn copy<'a, const SHORT: usize>(
    sources: impl Iterator<Item = &'a [u8]>,
    offsets: &OffsetBuffer<i32>,
) -> Vec<u8> {
    let (mut bytes, mut filled) = (
        Vec::<u8>::with_capacity(offsets[offsets.len() - 1] as usize + SHORT),
        0,
    );
    for (source, &end) in sources.zip(&offsets[1..]) {
        let (room, length) = (
            bytes.as_mut_ptr().wrapping_add(filled),
            end as usize - filled,
        );
        match source.first_chunk::<SHORT>() {
            // SAFETY: offsets never fall, so `filled` is at most the last, after which there is room for `SHORT` bytes.
            Some(short) if length <= SHORT => unsafe { room.cast::<[u8; SHORT]>().write(*short) },
            // SAFETY: `end` is at most the last offset.
            _ => unsafe { copy_long(&source[..length], room) },
        }
        filled = end as usize;
    }
    // SAFETY: every byte up to `filled` has been written.
    unsafe { bytes.set_len(filled) };
    bytes
}

/// Apart, or the compiler would make one call of both copies.
///
/// # Safety
///
/// There must be room for the text at `room`, in another allocation.
#[inline(never)]
unsafe fn copy_long(text: &[u8], room: *mut u8) {
    // SAFETY: the caller's promise.
    unsafe { room.copy_from_nonoverlapping(text.as_ptr(), text.len()) }
}

/// The texts of these rows. None if they are too long for one array.
pub fn take_texts(texts: &StringArray, rows: &[u32]) -> Option<StringArray> {
    let (ends, all) = (texts.value_offsets(), texts.value_data());
    let rows = rows.iter().map(|&row| row as usize);
    let (offsets, bytes) = end_to_end(
        rows.clone(),
        |row| (ends[row + 1] - ends[row]) as usize,
        |row| &all[ends[row] as usize..],
    )?;
    let nulls = texts
        .nulls()
        .map(|nulls| rows.map(|row| nulls.is_valid(row)).collect());
    // SAFETY: each text was a whole value of an array of UTF-8, and there is a null bit for each or none.
    Some(unsafe { StringArray::new_unchecked(offsets, bytes, nulls) })
}
