//! The encodings of text in a chunk, from which any row can be decoded alone.

use arrow::array::{Array, StringArray};
use arrow::buffer::{Buffer, NullBuffer, OffsetBuffer};
use flumen_base::Result;
use hashbrown::HashMap;

use super::bit_packing::{PackedValues, pack};
use super::selection::RowSelection;

/// Text gets a dictionary only if it has at most this many different values.
const MAX_DICTIONARY_VALUES: usize = 1024;
/// Text that is shorter than this is compared and copied as one number.
const SHORT_BYTES: usize = size_of::<u128>();
const RECENT_SLOTS: usize = 1 << u8::BITS;
const HASH_MULTIPLIER: u64 = 0x9e37_79b9_7f4a_7c15;

/// Values one after the other, and where each starts and the last ends.
pub(super) struct PlainTexts<'a> {
    offsets: PackedValues<'a>,
    bytes: &'a [u8],
}

impl<'a> PlainTexts<'a> {
    /// The packed offsets of a column, and its bytes.
    pub(super) fn encode(texts: &StringArray) -> (Vec<u8>, &[u8]) {
        let offsets = texts.value_offsets();
        let first = offsets[0];
        let from_zero = Vec::from_iter(offsets.iter().map(|offset| offset - first));
        let mut packed = Vec::new();
        pack(&from_zero, &mut packed);
        let end = offsets[texts.len()];
        (packed, &texts.value_data()[first as usize..end as usize])
    }

    pub(super) fn new(offsets: &'a [u8], bytes: &'a [u8]) -> Self {
        Self {
            offsets: PackedValues::new(offsets),
            bytes,
        }
    }

    #[inline]
    fn get(&self, index: usize) -> &'a [u8] {
        &self.bytes[self.offsets.get(index) as usize..self.offsets.get(index + 1) as usize]
    }

    /// A column of the values at these `rows`.
    pub(super) fn decode(
        &self,
        rows: &RowSelection,
        nulls: Option<NullBuffer>,
    ) -> Result<StringArray> {
        match rows {
            RowSelection::All(count) => {
                let offsets = (0..=*count).map(|index| self.offsets.get(index) as i32);
                let offsets = OffsetBuffer::new(offsets.collect());
                Ok(StringArray::try_new(offsets, self.bytes.into(), nulls)?)
            }
            RowSelection::Only(_) => concatenated(&rows.map(|row| self.get(row)), nulls),
        }
    }

    /// A column of the values at these `indices`, for a dictionary.
    pub(super) fn look_up(
        &self,
        indices: &[u16],
        nulls: Option<NullBuffer>,
    ) -> Result<StringArray> {
        let count = indices
            .iter()
            .max()
            .map_or(0, |&last| usize::from(last) + 1);
        let values = Vec::from_iter((0..count).map(|index| self.get(index)));
        let value = |&index: &u16| values[usize::from(index)];
        if values.iter().any(|value| value.len() > SHORT_BYTES) {
            return concatenated(&Vec::from_iter(indices.iter().map(value)), nulls);
        }
        let padded = Vec::from_iter(values.iter().map(|value| {
            let mut padded = [0; SHORT_BYTES];
            padded[..value.len()].copy_from_slice(value);
            padded
        }));
        let offsets = OffsetBuffer::<i32>::from_lengths(indices.iter().map(|it| value(it).len()));
        let length = offsets[indices.len()] as usize;
        let mut bytes = vec![0; length + SHORT_BYTES];
        // Each value overwrites the padding of the one before it.
        for (&index, &start) in indices.iter().zip(offsets.iter()) {
            bytes[start as usize..][..SHORT_BYTES].copy_from_slice(&padded[usize::from(index)]);
        }
        bytes.truncate(length);
        Ok(StringArray::try_new(
            offsets,
            Buffer::from_vec(bytes),
            nulls,
        )?)
    }
}

fn concatenated(values: &[&[u8]], nulls: Option<NullBuffer>) -> Result<StringArray> {
    let offsets = OffsetBuffer::from_lengths(values.iter().map(|value| value.len()));
    let bytes = Buffer::from_vec(values.concat());
    Ok(StringArray::try_new(offsets, bytes, nulls)?)
}

/// The different values of a column that has few, and the index of each row's. A null counts as
/// whatever its slot holds.
pub(super) fn dictionary(texts: &StringArray) -> Option<(StringArray, Vec<u16>)> {
    let mut values = Vec::new();
    let mut known: HashMap<&str, u16> = HashMap::new();
    // A direct-mapped cache of short values spares most rows the map.
    let mut recent = [(u128::MAX, 0_u16); RECENT_SLOTS];
    let mut indices = Vec::with_capacity(texts.len());
    for (row, ends) in texts.value_offsets().windows(2).enumerate() {
        let length = (ends[1] - ends[0]) as usize;
        let short = short_word(&texts.value_data()[ends[0] as usize..], length);
        if let Some(word) = short
            && recent[slot(word)].0 == word
        {
            indices.push(recent[slot(word)].1);
            continue;
        }
        let text = texts.value(row);
        let index = *known.entry(text).or_insert_with(|| {
            values.push(text);
            values.len() as u16 - 1
        });
        if values.len() > MAX_DICTIONARY_VALUES {
            return None;
        }
        if let Some(word) = short {
            recent[slot(word)] = (word, index);
        }
        indices.push(index);
    }
    Some((StringArray::from(values), indices))
}

/// The first `length` bytes, with their number in the top byte, if they are short.
#[inline]
fn short_word(bytes: &[u8], length: usize) -> Option<u128> {
    if length >= SHORT_BYTES {
        return None;
    }
    let word = u128::from_le_bytes(*bytes.first_chunk()?);
    Some(word & ((1 << (8 * length)) - 1) | (length as u128) << (u128::BITS - u8::BITS))
}

#[inline]
fn slot(word: u128) -> usize {
    let folded = word as u64 ^ (word >> u64::BITS) as u64;
    (folded.wrapping_mul(HASH_MULTIPLIER) >> (u64::BITS - u8::BITS)) as usize
}
