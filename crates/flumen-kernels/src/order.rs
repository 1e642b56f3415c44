//! Sorts keys and places, not rows.

use arrow::array::{Array, ArrayRef, UInt32Array};
use arrow::compute::SortOptions;
use arrow::datatypes::{ArrowNativeType, DataType};
use arrow::error::Result;
use arrow::row::{RowConverter, SortField};

use crate::packed::{bounds, take_rows};

/// How far into the keys bytes that differ are looked for.
const LOOKED_AT: usize = 64;
/// How many of those bytes fit in a number beside a row.
const PACKED: usize = 12;

type Keys<'a> = &'a [(ArrayRef, SortOptions)];

/// The rows from the least key to the greatest. Equal keys keep their order. There must be fewer than 2³² of them.
///
/// Each key becomes a number of the first bits in which keys differ, since numbers sort fast and nearly always decide.
pub(crate) fn sorted_rows(keys: Keys<'_>) -> Result<UInt32Array> {
    let rows = keys[0].0.len();
    let row_bits = usize::BITS - rows.leading_zeros();
    let (mut numbers, mut room) = (vec![0; rows], u64::BITS - row_bits);
    let is_decided = keys
        .iter()
        .all(|key| append_key(key, &mut numbers, &mut room));
    // With fewer values than rows, most would tie.
    if !is_decided && u64::BITS - room < 2 * row_bits {
        return Ok(by_bytes(keys)?.into());
    }
    numbers
        .iter_mut()
        .zip(0..)
        .for_each(|(number, row)| *number = *number << row_bits | row);
    numbers.sort_unstable();
    let mut order: Vec<u32> = numbers
        .iter()
        .map(|number| (number & !(u64::MAX << row_bits)) as u32)
        .collect();
    if !is_decided {
        let ties = |rank: usize| {
            numbers
                .get(rank..rank + 2)
                .is_some_and(|pair| (pair[0] ^ pair[1]) >> row_bits == 0)
        };
        let ranks: Vec<usize> = (0..rows)
            .filter(|&rank| ties(rank) || rank > 0 && ties(rank - 1))
            .collect();
        let tied = UInt32Array::from_iter_values(ranks.iter().map(|&rank| order[rank]));
        let keys = keys
            .iter()
            .map(|(key, options)| Ok((take_rows(key, &tied)?, *options)));
        for (rank, row) in ranks
            .into_iter()
            .zip(by_bytes(&keys.collect::<Result<Vec<_>>>()?)?)
        {
            order[rank] = tied.value(row as usize);
        }
    }
    Ok(order.into())
}

/// Appends to each number as many bits of a key of integers as there is `room` for. Returns whether that was all.
fn append_key(
    (key, options): &(ArrayRef, SortOptions),
    numbers: &mut [u64],
    room: &mut u32,
) -> bool {
    let append = match key.data_type() {
        _ if key.null_count() > 0 => return false,
        DataType::Int32 | DataType::Date32 => append_distances::<i32>,
        DataType::Int64 | DataType::Timestamp(..) => append_distances::<i64>,
        DataType::UInt32 => append_distances::<u32>,
        DataType::UInt64 => append_distances::<u64>,
        DataType::Decimal128(..) => append_distances::<i128>,
        _ => return false,
    };
    append(key, options.descending, numbers, room)
}

/// A value's bits are those of its distance from the one that comes first.
fn append_distances<T: ArrowNativeType + Ord + Into<i128>>(
    key: &ArrayRef,
    descending: bool,
    numbers: &mut [u64],
    room: &mut u32,
) -> bool {
    let key = key.to_data();
    let values = &key.buffer::<T>(0)[..key.len()];
    let Some((least, most)) = bounds(values.iter().copied()) else {
        return true;
    };
    let Ok(span) = u64::try_from(i128::abs_diff(most.into(), least.into())) else {
        return false;
    };
    let bits = u64::BITS - span.leading_zeros();
    let (kept, least) = (bits.min(*room), least.into() as u64);
    for (number, value) in numbers.iter_mut().zip(values).filter(|_| kept > 0) {
        let distance = ((*value).into() as u64).wrapping_sub(least);
        *number = *number << kept
            | if descending {
                span - distance
            } else {
                distance
            } >> (bits - kept);
    }
    *room -= kept;
    kept == bits
}

/// Most bytes of Arrow's comparable rows are the same in every key: null flags, the high bytes of small numbers, common
/// prefixes.
fn by_bytes(keys: Keys<'_>) -> Result<Vec<u32>> {
    let fields = keys
        .iter()
        .map(|(key, options)| SortField::new_with_options(key.data_type().clone(), *options));
    let columns: Vec<_> = keys.iter().map(|(key, _)| key.clone()).collect();
    let keys = RowConverter::new(fields.collect())?.convert_columns(&columns)?;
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
    let mut deciding: Vec<usize> = (0..LOOKED_AT)
        .filter(|&byte| differences[byte] != 0)
        .collect();
    let is_decided = deciding.len() <= PACKED && longest <= LOOKED_AT;
    deciding.truncate(PACKED);

    let pack = |key: &[u8]| {
        deciding.iter().fold(0, |packed, &byte| {
            packed << 8 | u128::from(key.get(byte).copied().unwrap_or(0))
        })
    };
    let mut sorted: Vec<u128> = all()
        .zip(0u32..)
        .map(|(key, row)| pack(key) << u32::BITS | u128::from(row))
        .collect();
    sorted.sort_unstable();
    if !is_decided {
        for ties in sorted.chunk_by_mut(|a, b| a >> u32::BITS == b >> u32::BITS) {
            ties.sort_by_key(|&number| keys.row(number as u32 as usize));
        }
    }
    Ok(sorted.into_iter().map(|number| number as u32).collect())
}

/// No key is the start of another, so zeros after its end change no comparison.
#[inline(always)]
fn padded(key: &[u8]) -> [u8; LOOKED_AT] {
    let (mut padded, length) = ([0; LOOKED_AT], key.len().min(LOOKED_AT));
    padded[..length].copy_from_slice(&key[..length]);
    padded
}
