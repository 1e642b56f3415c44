//! Seeded random input for the tests.

use arrow::array::StringArray;
use rand::prelude::*;

/// Joins up to `max` pieces, chosen at random.
pub fn text(random: &mut StdRng, pieces: &[&str], max: usize) -> String {
    (0..random.random_range(0..=max))
        .map(|_| *pieces.choose(random).unwrap())
        .collect()
}

/// An array of `rows` or `rows + 1` random texts. It is sliced and has text under its nulls, as
/// arrays from Arrow's own kernels often do.
pub fn texts(random: &mut StdRng, pieces: &[&str], max: usize, rows: usize) -> StringArray {
    let (offsets, bytes, _) =
        StringArray::from_iter_values((0..rows + 2).map(|_| text(random, pieces, max)))
            .into_parts();
    let nulls = random
        .random_bool(0.5)
        .then(|| (0..rows + 2).map(|_| random.random_bool(0.9)).collect());
    StringArray::new(offsets, bytes, nulls).slice(1, rows + random.random_range(0..2))
}
