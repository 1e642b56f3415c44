//! Seeded random batches for the tests of readers and writers.

use std::sync::Arc;

use arrow::array::{
    ArrayRef, BooleanArray, Date32Array, Decimal128Array, Float32Array, Float64Array, Int16Array,
    Int32Array, Int64Array, RecordBatch, StringArray, TimestampMicrosecondArray,
};
use arrow::compute::nullif;
use rand::prelude::*;

/// Columns of many types, each with its own number of distinct values and share of nulls. The first
/// has integers below 1000.
pub fn random_rows(random: &mut StdRng, rows: usize) -> RecordBatch {
    let makers: [fn(Vec<i64>) -> ArrayRef; 12] = [
        |it| Arc::new(Int64Array::from_iter_values(it.iter().map(|n| n % 1000))),
        |it| Arc::new(Int64Array::from(it)),
        |it| {
            Arc::new(Int32Array::from_iter_values(
                it.iter().map(|n| -(*n as i32)),
            ))
        },
        |it| Arc::new(Int16Array::from_iter_values(it.iter().map(|n| *n as i16))),
        |it| Arc::new(Date32Array::from_iter_values(it.iter().map(|n| *n as i32))),
        |it| Arc::new(TimestampMicrosecondArray::from(it)),
        |it| {
            Arc::new(Float64Array::from_iter_values(
                it.iter().map(|n| *n as f64 / -7.0),
            ))
        },
        |it| Arc::new(Float32Array::from_iter_values(it.iter().map(|n| *n as f32))),
        |it| decimals(it, 9),
        |it| decimals(it, 15),
        |it| {
            Arc::new(StringArray::from_iter_values(
                it.iter().map(|n| format!("é-{n:09}")),
            ))
        },
        |it| {
            let text = |n: &i64| format!("{n}").repeat(*n as usize % 4);
            Arc::new(StringArray::from_iter_values(it.iter().map(text)))
        },
    ];
    let columns = makers.iter().enumerate().map(|(index, make)| {
        let most = *[0, 5, 3000, 900_000].choose(random).unwrap();
        let most = if index == 0 { 999 } else { most };
        let values = make((0..rows).map(|_| random.random_range(0..=most)).collect());
        let share = *[0.0, 0.0, 0.001, 0.5, 1.0].choose(random).unwrap();
        let nulls = BooleanArray::from_iter((0..rows).map(|_| Some(random.random_bool(share))));
        let is_nullable = share > 0.0 || random.random();
        (
            format!("c{index}"),
            nullif(&values, &nulls).unwrap(),
            is_nullable,
        )
    });
    RecordBatch::try_from_iter_with_nullable(columns).unwrap()
}

fn decimals(units: Vec<i64>, precision: u8) -> ArrayRef {
    let units = Decimal128Array::from_iter_values(units.iter().map(|n| i128::from(n - 3)));
    Arc::new(units.with_precision_and_scale(precision, 2).unwrap())
}
