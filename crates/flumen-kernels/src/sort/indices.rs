//! Computes the indices that sort rows by their keys.

use arrow::array::{Array, ArrayRef, UInt32Array};
use arrow::compute::SortOptions;
use arrow::error::Result;
use arrow::row::{RowConverter, SortField};

use super::prefix::SortPrefixes;
use super::radix::radix_sort;
use crate::select::take_rows;

/// How many leading bytes of the encoded keys are searched for bytes that differ.
const SCANNED_BYTES: usize = 64;
/// How many of the differing bytes fit in a `u128` beside a row index.
const PACKED_BYTES: usize = 12;

type KeyColumns<'a> = &'a [(ArrayRef, SortOptions)];

/// The row indices in the order of the keys. The sort is stable. There must be fewer than 2³² rows.
///
/// Integers sort much faster than rows do. So each row becomes one `u64`, with a prefix of its keys
/// above its index. The prefix nearly always decides the order, and only rows that tie on it are
/// compared in full.
pub fn sorted_rows(keys: KeyColumns<'_>) -> Result<UInt32Array> {
    let rows = keys[0].0.len();
    let row_bits = (usize::BITS - rows.leading_zeros()).max(1);
    let mut prefixes = SortPrefixes {
        values: vec![0; rows],
        free_bits: u64::BITS - row_bits,
    };
    let is_decided = keys
        .iter()
        .all(|(key, options)| prefixes.add_key(key, *options));
    let used_bits = u64::BITS - prefixes.free_bits;
    // A partial prefix with few bits would leave most rows tied.
    if !is_decided && used_bits < 2 * row_bits {
        return Ok(sort_by_row_format(keys)?.into());
    }
    let mut prefixes = prefixes.values;
    for (prefix, row) in prefixes.iter_mut().zip(0..) {
        *prefix = *prefix << row_bits | row;
    }
    radix_sort(&mut prefixes, used_bits);
    let mut order: Vec<u32> = prefixes
        .iter()
        .map(|prefix| (prefix & !(u64::MAX << row_bits)) as u32)
        .collect();
    if !is_decided {
        sort_ties(keys, &prefixes, row_bits, &mut order)?;
    }
    Ok(order.into())
}

/// Sorts by their full keys the rows whose sorted `prefixes` equal a neighbour's.
fn sort_ties(
    keys: KeyColumns<'_>,
    prefixes: &[u64],
    row_bits: u32,
    order: &mut [u32],
) -> Result<()> {
    let ties_with_next = |rank: usize| {
        prefixes
            .get(rank..rank + 2)
            .is_some_and(|pair| (pair[0] ^ pair[1]) >> row_bits == 0)
    };
    let ranks: Vec<usize> = (0..order.len())
        .filter(|&rank| ties_with_next(rank) || rank > 0 && ties_with_next(rank - 1))
        .collect();
    let tied = UInt32Array::from_iter_values(ranks.iter().map(|&rank| order[rank]));
    let tied_keys = keys
        .iter()
        .map(|(key, options)| Ok((take_rows(key, &tied)?, *options)))
        .collect::<Result<Vec<_>>>()?;
    for (rank, row) in ranks.into_iter().zip(sort_by_row_format(&tied_keys)?) {
        order[rank] = tied.value(row as usize);
    }
    Ok(())
}

/// Sorts by Arrow's row format, for keys of any type.
///
/// Most bytes of that format are the same in every row: null flags, the high bytes of small
/// numbers, and common prefixes. The first bytes that do differ are packed into an integer, as in
/// [`sorted_rows`].
fn sort_by_row_format(keys: KeyColumns<'_>) -> Result<Vec<u32>> {
    let fields = keys
        .iter()
        .map(|(key, options)| SortField::new_with_options(key.data_type().clone(), *options));
    let columns: Vec<_> = keys.iter().map(|(key, _)| key.clone()).collect();
    let keys = RowConverter::new(fields.collect())?.convert_columns(&columns)?;
    let all = || keys.iter().map(|key| key.data());
    let first = padded(all().next().unwrap_or_default());
    let mut differences = [0; SCANNED_BYTES];
    let mut longest = 0;
    for key in all() {
        longest = longest.max(key.len());
        for (difference, (a, b)) in differences.iter_mut().zip(padded(key).iter().zip(&first)) {
            *difference |= a ^ b;
        }
    }
    let mut deciding: Vec<usize> = (0..SCANNED_BYTES)
        .filter(|&byte| differences[byte] != 0)
        .collect();
    let is_decided = deciding.len() <= PACKED_BYTES && longest <= SCANNED_BYTES;
    deciding.truncate(PACKED_BYTES);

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
            ties.sort_by_key(|&prefix| keys.row(prefix as u32 as usize));
        }
    }
    Ok(sorted.into_iter().map(|prefix| prefix as u32).collect())
}

/// The first bytes of a key, padded with zeros. No key is a prefix of another, so the padding
/// changes no comparison.
#[inline(always)]
fn padded(key: &[u8]) -> [u8; SCANNED_BYTES] {
    let mut padded = [0; SCANNED_BYTES];
    let length = key.len().min(SCANNED_BYTES);
    padded[..length].copy_from_slice(&key[..length]);
    padded
}
