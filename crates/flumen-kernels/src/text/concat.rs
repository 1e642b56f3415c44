//! Concatenates many short strings into the two buffers of an Arrow string array.
#![allow(unsafe_code)]

use arrow::buffer::{Buffer, OffsetBuffer};

use super::short_copy::copy_short_raw;

/// Concatenates `texts`, and returns their offsets and their bytes. Returns `None` if together they
/// exceed the 2 GiB that an array can hold.
///
/// `source` returns the bytes from the start of a text to the end of the buffer that it lies in.
/// Reading past the text lets a short one be copied with a fixed length.
#[inline(always)]
pub fn concat_texts<'a, T>(
    texts: impl Iterator<Item = T> + Clone,
    length: impl Fn(T) -> usize,
    source: impl Fn(T) -> &'a [u8],
) -> Option<(OffsetBuffer<i32>, Buffer)> {
    let (offsets, length_bits) = offsets(texts.clone().map(length))?;
    let bytes = match length_bits {
        ..16 => copy_all::<16>(texts.map(source), &offsets),
        16..32 => copy_all::<32>(texts.map(source), &offsets),
        _ => copy_all::<64>(texts.map(source), &offsets),
    };
    assert_eq!(
        bytes.len(),
        offsets[offsets.len() - 1] as usize,
        "each text has a source"
    );
    Some((offsets, bytes.into()))
}

/// Sums `lengths` into offsets, unless they overflow. It also returns the bitwise OR of the
/// lengths, which bounds the longest.
#[inline(never)]
fn offsets(lengths: impl Iterator<Item = usize>) -> Option<(OffsetBuffer<i32>, usize)> {
    let mut offsets = vec![0; lengths.size_hint().0 + 1];
    let mut count = 0;
    let mut end = 0_usize;
    let mut length_bits = 0;
    for (offset, length) in offsets[1..].iter_mut().zip(lengths) {
        count += 1;
        end = end.wrapping_add(length);
        length_bits |= length;
        *offset = end as i32;
    }
    offsets.truncate(count + 1);
    i32::try_from(end | length_bits | count).ok()?;
    // SAFETY: the offsets are running sums from 0. The count and every length fit in 31 bits, so
    // the sum has not wrapped, and the last offset fits too.
    Some((
        unsafe { OffsetBuffer::new_unchecked(offsets.into()) },
        length_bits,
    ))
}

#[inline(never)]
fn copy_all<'a, const SHORT: usize>(
    sources: impl Iterator<Item = &'a [u8]>,
    offsets: &OffsetBuffer<i32>,
) -> Vec<u8> {
    let mut bytes = Vec::<u8>::with_capacity(offsets[offsets.len() - 1] as usize + SHORT);
    let mut filled = 0;
    for (source, &end) in sources.zip(&offsets[1..]) {
        let target = bytes.as_mut_ptr().wrapping_add(filled);
        let length = end as usize - filled;
        // SAFETY: offsets never fall, so `end` is at most the last offset, and the new vector has
        // room for `SHORT` bytes after that.
        unsafe { copy_short_raw::<SHORT>(|_| target, source, length) };
        filled = end as usize;
    }
    // SAFETY: every byte up to `filled` has been written.
    unsafe { bytes.set_len(filled) };
    bytes
}
