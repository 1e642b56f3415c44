//! Parquet's plain encoding of text, in which each value follows its length in four bytes.

use arrow::array::{Array, StringArray};

use super::DamagedPage;
use crate::cell::TextCell;
use crate::text::short_copy::copy_short;

/// Appends cells for the values from `at`, until there are `count` or the next is not wholly in
/// `bytes`. Returns where that one starts.
#[inline(never)]
pub fn cut_plain_texts(
    bytes: &[u8],
    mut at: usize,
    count: usize,
    cells: &mut Vec<TextCell>,
) -> Result<usize, DamagedPage> {
    if bytes.len() > TextCell::LENGTH as usize {
        return Err(DamagedPage);
    }
    let mut filled = cells.len();
    cells.resize(count, TextCell::NULL);
    // While lengths repeat, the processor predicts the test, and need not wait for the load.
    let mut usual = 0;
    let mut repeats = 0;
    while filled < count
        && let Some(len) = length_at(bytes, at)
    {
        repeats = std::hint::select_unpredictable(len == usual, repeats + 1, 0);
        usual = len;
        let stride = 4 + len;
        if bytes.len() - at < stride {
            break;
        }
        cells[filled] = TextCell::new(at + 4, at + stride, TextCell::QUOTED);
        filled += 1;
        at += stride;
        if repeats >= 8 {
            let rows = bytes[at..].chunks_exact(stride).zip(&mut cells[filled..]);
            for (_, cell) in rows.take_while(|(row, _)| length_at(row, 0) == Some(len)) {
                *cell = TextCell::new(at + 4, at + stride, TextCell::QUOTED);
                filled += 1;
                at += stride;
            }
        }
    }
    cells.truncate(filled);
    Ok(at)
}

#[inline(always)]
fn length_at(bytes: &[u8], at: usize) -> Option<usize> {
    Some(u32::from_le_bytes(*bytes.get(at..)?.first_chunk()?) as usize)
}

/// Appends the plain encoding of `texts`, as if none were null.
pub fn push_plain_texts(texts: &StringArray, out: &mut Vec<u8>) {
    const SHORT: usize = 32;
    let offsets = texts.value_offsets();
    let bytes = texts.value_data();
    let mut at = out.len();
    let len = (offsets[texts.len()] - offsets[0]) as usize + 4 * texts.len();
    out.resize(at + len + SHORT, 0);
    for (&start, &end) in offsets.iter().zip(&offsets[1..]) {
        let len = (end - start) as usize;
        let (length, text) = out[at..].split_at_mut(4);
        length.copy_from_slice(&(len as u32).to_le_bytes());
        copy_short::<SHORT>(text, &bytes[start as usize..], len);
        at += 4 + len;
    }
    out.truncate(at);
}
