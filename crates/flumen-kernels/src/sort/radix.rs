//! Sorts integers by first dealing them into bins by their highest bits.

/// Up to this many values, a comparison sort is quicker.
const MAX_COMPARED: usize = 256;
/// With more bins, their counts and their next places would not stay in the cache.
const MAX_BIN_BITS: u32 = 12;

/// Sorts values that are all less than `2^bits`.
pub(super) fn radix_sort(values: &mut [u64], bits: u32) {
    sort_with(values, &mut vec![0; values.len()], bits);
}

/// Sorts values that differ only in their lowest `bits`. `scratch` is as long as they are.
fn sort_with(values: &mut [u64], scratch: &mut [u64], bits: u32) {
    if values.len() <= MAX_COMPARED {
        return values.sort_unstable();
    }
    if values.is_sorted() {
        return;
    }
    let bin_bits = (values.len().ilog2() - 3).min(MAX_BIN_BITS).min(bits);
    let shift = bits - bin_bits;
    let last_bin = (1 << bin_bits) - 1;
    let bin = |value: u64| (value >> shift) as usize & last_bin;

    // Each bin's entry first counts its values, then is where its next one goes, and so ends as
    // the bin's end.
    let mut ends = vec![0; last_bin + 1];
    for &value in values.iter() {
        ends[bin(value)] += 1;
    }
    let mut total = 0;
    for entry in &mut ends {
        total += std::mem::replace(entry, total);
    }
    for &value in values.iter() {
        let place = &mut ends[bin(value)];
        scratch[*place] = value;
        *place += 1;
    }
    values.copy_from_slice(scratch);
    let mut start = 0;
    for end in ends {
        sort_with(&mut values[start..end], &mut scratch[start..end], shift);
        start = end;
    }
}
