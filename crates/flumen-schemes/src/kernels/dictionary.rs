//! Replaces values by small keys, and packs the keys into bits.

use arrow::array::{Array, StringArray};
use flumen_kernels::TextKeys;

/// Past this many distinct values a dictionary outgrows the cache, and saves little.
const MAX_ENTRIES: usize = 1 << 15;
/// So many values are looked at between two checks that could end the work.
const STRIDE: usize = 4096;
const VACANT: u16 = u16::MAX;
const GOLDEN: u64 = 0x9e37_79b9_7f4a_7c15;

/// The distinct values in the order first seen, and the key of each value.
pub(crate) type Interned<E> = (E, Vec<u16>);

/// The most entries that are worth having for so many values.
fn most_entries(values: usize) -> usize {
    (values / 2).min(MAX_ENTRIES)
}

/// None if too few repeat. Numbers are equal if their `bits` are.
pub(crate) fn intern_numbers<V: Copy>(
    values: &[V],
    bits: impl Fn(V) -> u64,
) -> Option<Interned<Vec<V>>> {
    let room = (2 * values.len().min(MAX_ENTRIES) + 2).next_power_of_two();
    let first = bits(*values.first()?);
    let is_near = |value: &V| {
        bits(*value)
            .wrapping_sub(first)
            .wrapping_add(room as u64 / 2)
            < room as u64
    };
    // Neighbours differ in their low bits, so each has a slot to itself.
    if values
        .chunks(STRIDE)
        .all(|values| values.iter().fold(true, |all, value| all & is_near(value)))
    {
        return intern(values, room, |value| bits(value) as usize, |_, _, _| true);
    }
    let hash = |value| {
        ((bits(value) ^ bits(value) >> 32).wrapping_mul(GOLDEN) >> (u64::BITS - room.ilog2()))
            as usize
    };
    intern(values, room, hash, |entries, key, value| {
        bits(entries[key]) == bits(value)
    })
}

/// `room` is a power of two. `is_it` says whether the entry that a value has found in a slot is its own.
#[inline(never)]
fn intern<V: Copy>(
    values: &[V],
    room: usize,
    hash: impl Fn(V) -> usize,
    is_it: impl Fn(&[V], usize, V) -> bool,
) -> Option<Interned<Vec<V>>> {
    let (mut slots, mut entries, mut keys) =
        (vec![VACANT; room], Vec::new(), vec![0; values.len()]);
    for (&value, key) in values.iter().zip(&mut keys) {
        let mut slot = hash(value) & (room - 1);
        while slots[slot] != VACANT && !is_it(&entries, slots[slot].into(), value) {
            slot = (slot + 1) & (room - 1);
        }
        if slots[slot] == VACANT {
            slots[slot] = entries.len() as u16;
            entries.push(value);
            if entries.len() > most_entries(values.len()) {
                return None;
            }
        }
        *key = slots[slot];
    }
    Some((entries, keys))
}

/// None if too few repeat. There must be no nulls.
pub(crate) fn intern_texts(arrays: &[StringArray]) -> Option<Interned<StringArray>> {
    let all = arrays.iter().map(Array::len).sum();
    let (mut entries, mut numbers, mut keys) =
        (TextKeys::default(), Vec::new(), Vec::with_capacity(all));
    for texts in arrays {
        for start in (0..texts.len()).step_by(STRIDE) {
            entries.number(
                &texts.slice(start, STRIDE.min(texts.len() - start)),
                &mut numbers,
            );
            keys.extend(numbers.iter().map(|&number| number as u16));
            if entries.count() > most_entries(all) {
                return None;
            }
        }
    }
    Some((entries.into_array(), keys))
}

/// Appends `width` bits of each key, the lowest first, padded to a multiple of eight keys.
pub(crate) fn pack(keys: &[u16], width: usize, out: &mut Vec<u8>) {
    let (eights, rest) = keys.as_chunks::<8>();
    let mut last = [0; 8];
    last[..rest.len()].copy_from_slice(rest);
    for eight in eights.iter().chain((!rest.is_empty()).then_some(&last)) {
        let four = |keys: &[u16]| {
            u128::from(
                keys.iter()
                    .rev()
                    .fold(0, |bits: u64, key| bits << width | u64::from(*key)),
            )
        };
        let end = out.len() + width;
        out.extend_from_slice(
            &(four(&eight[..4]) | four(&eight[4..]) << (4 * width)).to_le_bytes(),
        );
        out.truncate(end);
    }
}
