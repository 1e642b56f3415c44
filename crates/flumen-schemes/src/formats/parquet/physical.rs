//! The plain encoding and the statistics of each physical type that the page encoder writes.

use flumen_kernels::bounds;
use parquet::data_type::ByteArray;
use parquet::file::statistics::Statistics;

/// Text that is longer than this is not stored in the footer as a bound.
const BOUND_BYTES: usize = 64;

/// A value of one of Parquet's physical types.
pub(super) trait PhysicalValue: Copy {
    /// The bytes that the value takes in the plain encoding.
    fn size(self) -> usize;

    /// Appends the plain encoding.
    fn push_all(values: &[Self], out: &mut Vec<u8>);

    fn statistics(values: &[Self], nulls: Option<u64>) -> Statistics;
}

pub(super) trait PhysicalNumber: PhysicalValue {
    /// A word that is equal for two values only if they are identical.
    fn bits(self) -> u64;
}

macro_rules! physical_number {
    ($number:ty, $bits:expr, $bounds:expr) => {
        impl PhysicalNumber for $number {
            fn bits(self) -> u64 {
                $bits(self) as u64
            }
        }

        impl PhysicalValue for $number {
            fn size(self) -> usize {
                size_of::<Self>()
            }

            fn push_all(values: &[Self], out: &mut Vec<u8>) {
                out.extend(values.iter().flat_map(|value| value.to_le_bytes()));
            }

            fn statistics(values: &[Self], nulls: Option<u64>) -> Statistics {
                let (min, max) = $bounds(values.iter().copied()).unzip();
                Statistics::new(min, max, None, nulls, false)
            }
        }
    };
}

physical_number!(i32, i64::from, bounds);
physical_number!(i64, i64::from, bounds);
physical_number!(f64, f64::to_bits, float_bounds);

/// The bounds of floats. Readers disagree on where NaN sorts, so a column with one has no bounds. A
/// bound of zero is widened to cover both zeros.
fn float_bounds(mut values: impl Iterator<Item = f64>) -> Option<(f64, f64)> {
    let widen = |(min, max): (f64, f64), value: f64| {
        (!value.is_nan()).then(|| (min.min(value), max.max(value)))
    };
    let first = values.next().filter(|first| !first.is_nan())?;
    let (min, max) = values.try_fold((first, first), widen)?;
    Some((
        if min == 0.0 { -0.0 } else { min },
        if max == 0.0 { 0.0 } else { max },
    ))
}

impl PhysicalValue for &[u8] {
    fn size(self) -> usize {
        4 + self.len()
    }

    fn push_all(values: &[Self], out: &mut Vec<u8>) {
        for text in values {
            out.extend_from_slice(&(text.len() as u32).to_le_bytes());
            out.extend_from_slice(text);
        }
    }

    fn statistics(values: &[Self], nulls: Option<u64>) -> Statistics {
        // The first eight bytes settle most comparisons.
        let head = |text: &[u8]| std::array::from_fn(|byte| text.get(byte).copied().unwrap_or(0));
        let mut keyed = values.iter().map(|text| {
            (
                u64::from_be_bytes(text.first_chunk().map_or_else(|| head(text), |head| *head)),
                *text,
            )
        });
        let mut min = None;
        let mut max = None;
        if let Some(first) = keyed.next() {
            let ((_, lowest), (_, highest)) = keyed.fold((first, first), |(min, max), text| {
                if min.0 < text.0 && text.0 < max.0 {
                    (min, max)
                } else {
                    (min.min(text), max.max(text))
                }
            });
            if lowest.len().max(highest.len()) <= BOUND_BYTES {
                min = Some(ByteArray::from(lowest));
                max = Some(ByteArray::from(highest));
            }
        }
        Statistics::new(min, max, None, nulls, false)
    }
}
