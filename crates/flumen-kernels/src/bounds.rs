//! The range of a column's values.

/// The minimum and the maximum, in one pass that the compiler vectorises.
#[inline(always)]
pub fn bounds<T: Copy + Ord>(mut values: impl Iterator<Item = T>) -> Option<(T, T)> {
    let first = values.next()?;
    Some(values.fold((first, first), |(min, max), value| {
        (min.min(value), max.max(value))
    }))
}
