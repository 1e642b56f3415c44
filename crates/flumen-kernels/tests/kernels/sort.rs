//! The sort, against Arrow's `lexsort`.

use std::sync::Arc;

use arrow::array::{
    Array, ArrayRef, AsArray, BooleanArray, Date32Array, Decimal128Array, Float64Array, Int64Array,
    RecordBatch, StringArray, UInt64Array,
};
use arrow::compute::{
    SortColumn, SortOptions, concat_batches, lexsort_to_indices, take_record_batch,
};
use arrow::datatypes::Int64Type;
use flumen_kernels::{RunMerge, SortedRun};
use rand::prelude::*;

use crate::random::texts;

/// A random column. Each value of `kind` modulo 7 gives a type that the sort handles differently.
fn column(random: &mut StdRng, kind: u64, rows: usize) -> ArrayRef {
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

#[test]
fn merged_runs_are_a_stable_sort() {
    for seed in 0..98 {
        let random = &mut StdRng::seed_from_u64(seed);
        let mut batch = |_| {
            let rows = random.random_range(0..if seed % 24 == 0 { 9000 } else { 150 });
            let columns = [seed, seed / 7, seed / 2]
                .map(|kind| ("", column(random, kind, rows + 1).slice(1, rows), true));
            RecordBatch::try_from_iter_with_nullable(columns).unwrap()
        };
        let batches: Vec<_> = (0..7 - seed % 8 % 7).map(&mut batch).collect();
        let options = || SortOptions {
            descending: random.random(),
            nulls_first: random.random(),
        };
        let keys: Vec<_> = (0..1 + seed as usize % 3)
            .zip(std::iter::repeat_with(options))
            .collect();

        let all = concat_batches(batches[0].schema_ref(), &batches).unwrap();
        let mut reference: Vec<_> = keys
            .iter()
            .map(|&(key, options)| SortColumn {
                values: all.column(key).clone(),
                options: Some(options),
            })
            .collect();
        reference.push(SortColumn {
            values: Arc::new(UInt64Array::from_iter_values(0..all.num_rows() as u64)),
            options: None,
        });
        let reference =
            take_record_batch(&all, &lexsort_to_indices(&reference, None).unwrap()).unwrap();

        let runs = batches
            .chunks(2)
            .map(|batches| SortedRun::new(batches, &keys).unwrap())
            .collect();
        let merge = RunMerge::new(runs, keys).unwrap();
        let found: Vec<_> = merge
            .partitions()
            .flat_map(|partition| merge.rows(partition, 100).unwrap())
            .collect();
        assert!(
            concat_batches(reference.schema_ref(), &found).unwrap() == reference,
            "seed {seed}"
        );
    }
}

#[test]
fn a_partition_stays_small_where_a_few_rows_hold_most_bytes() {
    let keys = vec![(0, SortOptions::default())];
    let run = |first: i64| {
        let ids = Int64Array::from_iter_values((0..5000).map(|row| row * 20 + first));
        let texts = StringArray::from_iter_values(
            (0..5000).map(|row| "x".repeat(if row < 10 { 100_000 } else { 0 })),
        );
        let rows = RecordBatch::try_from_iter([
            ("id", Arc::new(ids) as ArrayRef),
            ("text", Arc::new(texts)),
        ]);
        SortedRun::new(&[rows.unwrap()], &keys).unwrap()
    };
    let merge = RunMerge::new((0..20).map(run).collect(), keys.clone()).unwrap();
    let partitions: Vec<_> = merge
        .partitions()
        .flat_map(|partition| merge.rows(partition, usize::MAX).unwrap())
        .collect();
    assert!(
        partitions
            .iter()
            .all(|rows| rows.get_array_memory_size() < 2 << 20)
    );
    assert!(
        partitions
            .iter()
            .flat_map(|rows| rows.column(0).as_primitive::<Int64Type>().values().to_vec())
            .eq(0..100_000)
    );
}
