//! Sorts keys and places, not rows.

use arrow::row::Rows;

/// How far into the keys bytes that differ are looked for.
const LOOKED_AT: usize = 64;
/// How many of those bytes fit in a number beside a place.
const PACKED: usize = 12;
/// Fewer keys are not worth another thread.
const LEAST_SHARED: usize = 1 << 14;

/// The places of `keys`, as batch and row, from the least key to the greatest. Equal keys keep their order.
/// There must be fewer than 2³² of them.
///
/// Most bytes of Arrow's comparable rows are the same in every key: null flags, the high bytes of small numbers, common
/// prefixes. The first few that are not nearly always decide, so those are packed into numbers, which sort fast.
pub fn sorted_places(keys: &[Rows], threads: usize) -> Vec<(u32, u32)> {
    let all = || keys.iter().flat_map(|rows| rows.iter().map(|row| row.data()));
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
    let is_decided = deciding.len() <= PACKED && longest <= LOOKED_AT;
    deciding.truncate(PACKED);

    let pack = |key: &[u8]| {
        deciding.iter().fold(0, |packed, &byte| packed << 8 | u128::from(key.get(byte).copied().unwrap_or(0)))
    };
    let mut sorted = Vec::with_capacity(keys.iter().map(Rows::num_rows).sum());
    sorted.extend(all().zip(0u32..).map(|(key, place)| pack(key) << 32 | u128::from(place)));
    sort_in_parallel(&mut sorted, threads);

    let starts: Vec<u32> =
        keys.iter().scan(0, |next, rows| Some(std::mem::replace(next, *next + rows.num_rows() as u32))).collect();
    let locate = |packed: &u128| {
        let batch = starts.partition_point(|&start| start <= *packed as u32) - 1;
        (batch as u32, *packed as u32 - starts[batch])
    };
    if !is_decided {
        let mut whole = Vec::new();
        for ties in sorted.chunk_by_mut(|a, b| a >> 32 == b >> 32).filter(|ties| ties.len() > 1) {
            let key = |(batch, row): (u32, u32)| keys[batch as usize].row(row as usize).data();
            whole.extend(ties.iter().map(|packed| (key(locate(packed)), *packed as u32)));
            whole.sort_unstable();
            ties.iter_mut().zip(whole.drain(..)).for_each(|(packed, (_, place))| *packed = place.into());
        }
    }
    sorted.iter().map(locate).collect()
}

/// Each thread sorts the numbers between two quantiles, so that nothing is left to merge.
fn sort_in_parallel(numbers: &mut [u128], threads: usize) {
    if threads < 2 || numbers.len() < LEAST_SHARED {
        return numbers.sort_unstable();
    }
    let (lower, _, upper) = numbers.select_nth_unstable(numbers.len() / threads * (threads / 2));
    std::thread::scope(|scope| {
        scope.spawn(|| sort_in_parallel(lower, threads / 2));
        sort_in_parallel(upper, threads - threads / 2);
    });
}

/// No key is the start of another, so zeros after its end change no comparison.
#[inline(always)]
fn padded(key: &[u8]) -> [u8; LOOKED_AT] {
    let (mut padded, length) = ([0; LOOKED_AT], key.len().min(LOOKED_AT));
    padded[..length].copy_from_slice(&key[..length]);
    padded
}
