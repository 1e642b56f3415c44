//! The plain encoding and the statistics of each physical type that the page encoder writes.

use std::ops::Range;

use arrow::array::{Array, StringArray};
use flumen_kernels::{bounds, push_plain_texts};
use parquet::data_type::ByteArray;
use parquet::file::statistics::Statistics;

/// Text that is longer than this is not stored in the footer as a bound.
const BOUND_BYTES: usize = 64;

/// The values of a column chunk or of its dictionary, in one of Parquet's physical types. None is
/// null.
pub(super) trait PlainValues {
    fn count(&self) -> usize;

    /// The bytes that they take in the plain encoding.
    fn size(&self) -> usize;

    /// Appends the plain encoding of some, and returns the size of each if they have the same.
    fn push(&self, range: Range<usize>, out: &mut Vec<u8>) -> Option<usize>;

    fn statistics(&self, nulls: Option<u64>) -> Statistics;
}

pub(super) trait PhysicalNumber: Copy {
    /// A word that is equal for two values only if they are identical.
    fn bits(self) -> u64;

    fn push_all(values: &[Self], out: &mut Vec<u8>);

    fn statistics(values: &[Self], nulls: Option<u64>) -> Statistics;
}

macro_rules! physical_number {
    ($number:ty, $bits:expr, $bounds:expr) => {
        impl PhysicalNumber for $number {
            fn bits(self) -> u64 {
                $bits(self) as u64
            }

            fn push_all(values: &[Self], out: &mut Vec<u8>) {
                out.extend(values.iter().flat_map(|value| value.to_le_bytes()));
            }

            fn statistics(values: &[Self], nulls: Option<u64>) -> Statistics {
                let (min, max) = $bounds(values).unzip();
                Statistics::new(min, max, None, nulls, false)
            }
        }
    };
}

physical_number!(i32, i64::from, integer_bounds);
physical_number!(i64, i64::from, integer_bounds);
physical_number!(f64, f64::to_bits, float_bounds);

impl<V: PhysicalNumber> PlainValues for [V] {
    fn count(&self) -> usize {
        self.len()
    }

    fn size(&self) -> usize {
        size_of_val(self)
    }

    fn push(&self, range: Range<usize>, out: &mut Vec<u8>) -> Option<usize> {
        V::push_all(&self[range], out);
        Some(size_of::<V>())
    }

    fn statistics(&self, nulls: Option<u64>) -> Statistics {
        V::statistics(self, nulls)
    }
}

fn integer_bounds<V: Copy + Ord>(values: &[V]) -> Option<(V, V)> {
    bounds(values.iter().copied())
}

/// The bounds of floats. Readers disagree on where NaN sorts, so a column with one has no bounds. A
/// bound of zero is widened to cover both zeros.
fn float_bounds(values: &[f64]) -> Option<(f64, f64)> {
    // With no early exit, the loop is vectorised.
    if values.iter().fold(false, |any, value| any | value.is_nan()) {
        return None;
    }
    let min = furthest(values, |value, best| value < best)?;
    let max = furthest(values, |value, best| value > best)?;
    Some((
        if min == 0.0 { -0.0 } else { min },
        if max == 0.0 { 0.0 } else { max },
    ))
}

/// The value that no other is beyond, sought in several lanes so that the loop is vectorised.
fn furthest(values: &[f64], is_beyond: impl Fn(f64, f64) -> bool) -> Option<f64> {
    let further = |best: f64, value: f64| if is_beyond(value, best) { value } else { best };
    let mut lanes = [*values.first()?; 8];
    let (eights, rest) = values.as_chunks::<8>();
    for eight in eights {
        for (best, value) in lanes.iter_mut().zip(eight) {
            *best = further(*best, *value);
        }
    }
    lanes.iter().chain(rest).copied().reduce(further)
}

impl PlainValues for [StringArray] {
    fn count(&self) -> usize {
        self.iter().map(Array::len).sum()
    }

    fn size(&self) -> usize {
        let bytes = |offsets: &[i32]| (offsets[offsets.len() - 1] - offsets[0]) as usize;
        let sizes = self
            .iter()
            .map(|texts| bytes(texts.value_offsets()) + 4 * texts.len());
        sizes.sum()
    }

    fn push(&self, range: Range<usize>, out: &mut Vec<u8>) -> Option<usize> {
        let mut first_len = None;
        let mut are_equal = true;
        let mut before = 0;
        for texts in self {
            let start = range.start.saturating_sub(before);
            let end = range.end.saturating_sub(before).min(texts.len());
            before += texts.len();
            if start < end {
                let texts = texts.slice(start, end - start);
                push_plain_texts(&texts, out);
                let len = *first_len.get_or_insert(texts.value_length(0) as usize);
                are_equal = are_equal && texts.offsets().lengths().all(|other| other == len);
            }
        }
        first_len.filter(|_| are_equal).map(|len| 4 + len)
    }

    fn statistics(&self, nulls: Option<u64>) -> Statistics {
        let (min, max) = text_bounds(self)
            .filter(|(min, max)| min.len().max(max.len()) <= BOUND_BYTES)
            .map(|(min, max)| (ByteArray::from(min), ByteArray::from(max)))
            .unzip();
        Statistics::new(min, max, None, nulls, false)
    }
}

fn text_bounds(arrays: &[StringArray]) -> Option<(&str, &str)> {
    /// The first sixteen bytes of a text, which settle most comparisons.
    #[inline(always)]
    fn head(bytes: &[u8], len: usize) -> u128 {
        let head = match bytes.first_chunk() {
            Some(head) => u128::from_be_bytes(*head),
            None => (bytes.iter().rev()).fold(0, |head, byte| head >> 8 | u128::from(*byte) << 120),
        };
        head & !u128::MAX.unbounded_shr(8 * len.min(16) as u32)
    }
    let first = arrays.iter().find(|texts| !texts.is_empty())?.value(0);
    let mut min = (head(first.as_bytes(), first.len()), first);
    let mut max = min;
    for texts in arrays {
        let bytes = texts.value_data();
        for (row, ends) in texts.value_offsets().windows(2).enumerate() {
            let head = head(&bytes[ends[0] as usize..], (ends[1] - ends[0]) as usize);
            if head <= min.0 || max.0 <= head {
                min = min.min((head, texts.value(row)));
                max = max.max((head, texts.value(row)));
            }
        }
    }
    Some((min.1, max.1))
}
