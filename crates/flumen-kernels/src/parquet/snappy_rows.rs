//! Compresses values of one size to Snappy's raw format, without searching for matches.
//!
//! Integers mostly share their high bytes, and codes such as `A-000123` their length and prefix.
//! Each value therefore becomes a literal of the bytes that vary, and a copy of the rest from the
//! value before it.

use super::runs::push_varint;
use crate::swar::load_word;
use crate::text::short_copy::copy_short;

/// The largest value. A literal of up to this length has a tag of one byte.
pub const MAX_SNAPPY_STRIDE: usize = 60;
/// The bytes that vary are found anew for this many values.
const BLOCK_VALUES: usize = 128;
/// The shortest copy that takes two bytes, and so saves any.
const MIN_COPY: usize = 4;

/// Replaces `out` by the compressed `page`, which from `start` on has values of `stride` bytes. Any
/// other page is compressed correctly too, but poorly.
pub fn compress_rows(page: &[u8], start: usize, stride: usize, out: &mut Vec<u8>) {
    assert!((1..=MAX_SNAPPY_STRIDE).contains(&stride));
    out.clear();
    push_varint(page.len(), out);
    // The first value has none before it, and the last is left for loads to overshoot into.
    let first = page.len().min(start + stride);
    let count = (page.len() - first).saturating_sub(8) / stride;
    push_literal(&page[..first], out);
    let mut done = first;
    for block in (0..count).step_by(BLOCK_VALUES) {
        let len = BLOCK_VALUES.min(count - block) * stride;
        push_block(&page[done - stride..], len, stride, out);
        done += len;
    }
    push_literal(&page[done..], out);
}

/// Compresses the `len` bytes that follow the first value of `bytes`.
fn push_block(bytes: &[u8], len: usize, stride: usize, out: &mut Vec<u8>) {
    let mut changes = [0; MAX_SNAPPY_STRIDE.next_multiple_of(8)];
    for (lane, changes) in (0..stride).step_by(8).zip(changes.as_chunks_mut().0) {
        let word = |value: usize| load_word(bytes, value * stride + lane).unwrap_or(0);
        let first = word(0);
        let bits = (1..len / stride + 1).fold(0, |bits, value| bits | (word(value) ^ first));
        *changes = bits.to_le_bytes();
    }
    let varies = |change: &u8| *change != 0;
    let low = changes[..stride].iter().position(varies).unwrap_or(0);
    let high = changes[..stride].iter().rposition(varies).unwrap_or(0) + 1;
    let width = high - low;
    let values = &bytes[stride..];
    if stride - width < MIN_COPY {
        return push_literal(&values[..len], out);
    }

    let (copy, copy_len) = copy_element(low, stride);
    out.extend_from_slice(&copy[..copy_len]);
    // One copy serves for the end of a value and the start of the next.
    let (copy, copy_len) = copy_element(stride - width, stride);
    let mut at = out.len();
    let pitch = 1 + width + copy_len;
    out.resize(at + len / stride * pitch + 32, 0);
    // A literal and its copy often fit in a word.
    let short_copy = u64::from(u32::from_le_bytes([copy[0], copy[1], copy[2], 0]));
    let frame = (width as u64 - 1) << 2 | short_copy.unbounded_shl(8 + 8 * width as u32);
    let mask = !u64::MAX.unbounded_shl(8 * width as u32);
    let mut value = low;
    while pitch <= 8
        && value < len
        && let Some(word) = load_word(values, value)
    {
        out[at..at + 8].copy_from_slice(&(frame | (word & mask) << 8).to_le_bytes());
        at += pitch;
        value += stride;
    }
    for value in (value..len).step_by(stride) {
        let element = &mut out[at..];
        element[0] = (width as u8 - 1) << 2;
        copy_short::<16>(&mut element[1..], &values[value..], width);
        element[1 + width..][..3].copy_from_slice(&copy);
        at += pitch;
    }
    out.truncate(at - copy_len);
    let (copy, copy_len) = copy_element(stride - high, stride);
    out.extend_from_slice(&copy[..copy_len]);
}

/// The bytes of a copy, and how many they are.
fn copy_element(len: usize, distance: usize) -> ([u8; 3], usize) {
    match len as u8 {
        0 => ([0; 3], 0),
        len @ 4..12 => ([(len - 4) << 2 | 1, distance as u8, 0], 2),
        len => ([(len - 1) << 2 | 2, distance as u8, 0], 3),
    }
}

fn push_literal(bytes: &[u8], out: &mut Vec<u8>) {
    for piece in bytes.chunks(1 << 16) {
        match piece.len() - 1 {
            short @ ..60 => out.push((short as u8) << 2),
            long => out.extend_from_slice(&[61 << 2, long as u8, (long >> 8) as u8]),
        }
        out.extend_from_slice(piece);
    }
}
