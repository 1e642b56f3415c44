//! Seeded random input for the tests.

use std::sync::Arc;

use arrow::array::{
    ArrayRef, BooleanArray, Date32Array, Decimal128Array, Float64Array, Int64Array, StringArray,
    UInt64Array,
};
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

/// A random column. Each value of `kind` modulo 7 gives a type that is encoded differently as a key.
pub fn column(random: &mut StdRng, kind: u64, rows: usize) -> ArrayRef {
    let spread = *[2, 70_000, i64::MAX].choose(random).unwrap();
    let nulls = *[0.0, 0.0, 0.1].choose(random).unwrap();
    let numbers: Vec<_> = (0..rows)
        .map(|_| {
            (!random.random_bool(nulls))
                .then(|| random.random_range(-spread..spread) >> (random.random_range(0..2) * 56))
        })
        .collect();
    let numbers = numbers.into_iter();
    match kind % 7 {
        0 => Arc::new(numbers.collect::<Int64Array>()),
        1 => Arc::new(
            numbers
                .map(|number| Some(number? as i32))
                .collect::<Date32Array>(),
        ),
        2 => Arc::new(
            numbers
                .map(|number| Some(number? as u64))
                .collect::<UInt64Array>(),
        ),
        3 => Arc::new(
            numbers
                .map(|number| Some(i128::from(number?) * i128::from(spread)))
                .collect::<Decimal128Array>(),
        ),
        4 => Arc::new(
            numbers
                .map(|number| Some(number? as f64 / 3.0))
                .collect::<Float64Array>(),
        ),
        5 => Arc::new(
            numbers
                .map(|number| Some(number? > 0))
                .collect::<BooleanArray>(),
        ),
        _ => Arc::new(
            texts(
                random,
                &["a", "\0", "a common beginning"],
                spread.min(12) as usize,
                rows,
            )
            .slice(0, rows),
        ),
    }
}
