//! Sorts keys and places, not rows.

use arrow::array::{Array, ArrayRef};
use arrow::compute::SortOptions;
use arrow::datatypes::{ArrowNativeType, DataType};
use arrow::error::Result;
use arrow::row::{RowConverter, Rows, SortField};

/// What is left of a number for a key, above its row.
const KEY_BITS: u32 = u128::BITS - u32::BITS;
/// How far into the keys bytes that differ are looked for.
const LOOKED_AT: usize = 64;

/// The rows from the least key to the greatest. Equal keys keep their order. There must be fewer than 2³² of them.
///
/// Each key becomes a number of only the bits in which keys differ, since numbers sort fast.
pub(crate) fn sorted_rows(keys: &[(ArrayRef, SortOptions)]) -> Result<Vec<u32>> {
    let sorted = match from_integers(keys) {
        Some(numbers) => sorted(numbers.into_iter()),
        None => {
            let fields =
                keys.iter().map(|(key, options)| SortField::new_with_options(key.data_type().clone(), *options));
            let columns: Vec<_> = keys.iter().map(|(key, _)| key.clone()).collect();
            by_bytes(&RowConverter::new(fields.collect())?.convert_columns(&columns)?)
        }
    };
    Ok(sorted.into_iter().map(|number| number as u32).collect())
}

/// Each key with its row, in order.
fn sorted(keys: impl Iterator<Item = u128>) -> Vec<u128> {
    let mut numbers: Vec<u128> = keys.zip(0u32..).map(|(key, row)| key << u32::BITS | u128::from(row)).collect();
    numbers.sort_unstable();
    numbers
}

/// Each key's distances from the first values of its columns, side by side. None unless all are integers, and fit.
fn from_integers(keys: &[(ArrayRef, SortOptions)]) -> Option<Vec<u128>> {
    let (mut numbers, mut room) = (vec![0; keys.first()?.0.len()], KEY_BITS);
    for (key, options) in keys {
        let append = match key.data_type() {
            _ if key.null_count() > 0 => return None,
            DataType::Int32 | DataType::Date32 => append_distances::<i32>,
            DataType::Int64 | DataType::Timestamp(..) => append_distances::<i64>,
            DataType::UInt32 => append_distances::<u32>,
            DataType::UInt64 => append_distances::<u64>,
            DataType::Decimal128(..) => append_distances::<i128>,
            _ => return None,
        };
        room = append(key, options.descending, room, &mut numbers)?;
    }
    Some(numbers)
}

/// Returns the bits that are left of `room`.
fn append_distances<T: ArrowNativeType + Ord + Into<i128>>(
    key: &ArrayRef,
    descending: bool,
    room: u32,
    numbers: &mut [u128],
) -> Option<u32> {
    let key = key.to_data();
    let values = &key.buffer::<T>(0)[..key.len()];
    let (least, most): (i128, i128) = ((*values.iter().min()?).into(), (*values.iter().max()?).into());
    let (bits, first) = (u128::BITS - most.abs_diff(least).leading_zeros(), if descending { most } else { least });
    let left = room.checked_sub(bits)?;
    numbers
        .iter_mut()
        .zip(values)
        .for_each(|(number, value)| *number = *number << bits | first.abs_diff((*value).into()));
    Some(left)
}

/// Most bytes of Arrow's comparable rows are the same in every key: null flags, the high bytes of small numbers, common
/// prefixes. The first few that are not nearly always decide.
fn by_bytes(keys: &Rows) -> Vec<u128> {
    let all = || keys.iter().map(|key| key.data());
    let first = padded(all().next().unwrap_or_default());
    let (mut differences, mut longest) = ([0; LOOKED_AT], 0);
    for key in all() {
        longest = longest.max(key.len());
        differences
            .iter_mut()
            .zip(padded(key).iter().zip(&first))
            .for_each(|(difference, (a, b))| *difference |= a ^ b);
    }
    let mut deciding: Vec<usize> = (0..LOOKED_AT).filter(|&byte| differences[byte] != 0).collect();
    let is_decided = deciding.len() <= KEY_BITS as usize / 8 && longest <= LOOKED_AT;
    deciding.truncate(KEY_BITS as usize / 8);

    let pack = |key: &[u8]| {
        deciding.iter().fold(0, |packed, &byte| packed << 8 | u128::from(key.get(byte).copied().unwrap_or(0)))
    };
    let mut sorted = sorted(all().map(pack));
    if !is_decided {
        for ties in sorted.chunk_by_mut(|a, b| a >> u32::BITS == b >> u32::BITS) {
            ties.sort_by_key(|&number| keys.row(number as u32 as usize));
        }
    }
    sorted
}

/// No key is the start of another, so zeros after its end change no comparison.
#[inline(always)]
fn padded(key: &[u8]) -> [u8; LOOKED_AT] {
    let (mut padded, length) = ([0; LOOKED_AT], key.len().min(LOOKED_AT));
    padded[..length].copy_from_slice(&key[..length]);
    padded
}
