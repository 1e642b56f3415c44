//! Chunks give back the rows that were written, and equal keys have equal codes.

use std::collections::BTreeSet;
use std::sync::Arc;

use arrow::array::{
    ArrayRef, AsArray, BooleanArray, Date32Array, Decimal128Array, Float64Array, Int64Array,
    LargeStringArray, ListArray, StringArray, UInt8Array, UInt32Array,
};
use arrow::buffer::NullBuffer;
use arrow::compute::filter;
use arrow::datatypes::{Int64Type, UInt32Type};
use flumen_tables::Services;
use flumen_tables::chunks::{Chunk, ChunkRead, KeySet, KeyedRows, Renumbering, key_codes};
use flumen_taps::Address;
use rand::prelude::*;

/// A column of each encoding, whose numbers span a random number of bits.
fn random_columns(random: &mut StdRng, rows: usize) -> Vec<ArrayRef> {
    let bits = random.random_range(0..128);
    let base = i128::from(random.random::<i64>());
    let has_nulls: bool = random.random();
    let numbers: Vec<Option<i128>> = (0..rows + 3)
        .map(|_| {
            let value = base.wrapping_add(random.random::<i128>() >> bits);
            (!has_nulls || random.random_ratio(3, 4)).then_some(value)
        })
        .collect();
    let each = || numbers.iter().copied();
    let texts = |modulus| each().map(move |it| Some(format!("é{}", it? % modulus)));
    let lists = each().map(|it| Some([Some(it? as i64), None]));
    let long_texts = |modulus| texts(modulus).map(|it| Some(it?.repeat(12)));
    let columns: [ArrayRef; 11] = [
        Arc::new(UInt8Array::from_iter(each().map(|it| Some(it? as u8)))),
        Arc::new(Int64Array::from_iter(each().map(|it| Some(it? as i64)))),
        Arc::new(Date32Array::from_iter(each().map(|it| Some(it? as i32)))),
        Arc::new(Float64Array::from_iter(each().map(|it| Some(it? as f64)))),
        Arc::new(Decimal128Array::from_iter(each())),
        Arc::new(BooleanArray::from_iter(each().map(|it| Some(it? < base)))),
        Arc::new(StringArray::from_iter(texts(7))),
        Arc::new(StringArray::from_iter(texts(1 << 40))),
        Arc::new(StringArray::from_iter(long_texts(7))),
        Arc::new(StringArray::from_iter(long_texts(1 << 40))),
        Arc::new(ListArray::from_iter_primitive::<Int64Type, _, _>(lists)),
    ];
    columns.iter().map(|column| column.slice(3, rows)).collect()
}

#[test]
fn a_chunk_gives_back_any_selection_of_its_rows() {
    let folder = tempfile::tempdir().unwrap();
    let folder = Address::parse(".", folder.path()).unwrap();
    let taps = Services::default().taps;
    for seed in 0..30 {
        let mut random = StdRng::seed_from_u64(seed);
        let count = *[1, 2, 63, 64, 65, 1500].choose(&mut random).unwrap();
        let columns = random_columns(&mut random, count);
        let codes = key_codes(&columns[1..2], count).unwrap();
        let mut rows = KeyedRows { columns, codes };
        let mut read = ChunkRead::from(Chunk::write(&taps, &folder, &rows, None).unwrap());

        // Rows are removed by their keys, first as a list beside the chunk, and then for good.
        loop {
            let all = read
                .keyed_rows(&taps, &read.all_rows(&taps).unwrap())
                .unwrap();
            assert_eq!(all.columns, rows.columns, "seed {seed}");
            assert_eq!(all.codes, rows.codes, "seed {seed}");

            let some = rows
                .codes
                .iter()
                .copied()
                .filter(|_| random.random_ratio(1, 5));
            let some = BTreeSet::from_iter(some.chain([rows.codes[0]]));
            let keys = KeySet::new(some.iter().rev().copied().collect());
            assert_eq!(keys.codes(), Vec::from_iter(some.iter().copied()));
            assert!(read.chunk.keys.meets(&taps, &keys).unwrap());
            let found = read.rows_with(&taps, &keys).unwrap();
            let selected = read.columns(&taps, &found, None).unwrap();
            assert_eq!(
                selected,
                keep(&rows, |code| some.contains(code)).columns,
                "seed {seed}"
            );

            rows = keep(&rows, |code| !some.contains(code));
            match read
                .without(&taps, &folder, &found.map(|row| row as u32))
                .unwrap()
            {
                Some(rest) => read = rest,
                None => break,
            }
            assert_eq!(read.row_count(), rows.codes.len());
        }
        assert!(rows.codes.is_empty(), "seed {seed}");
    }
}

fn keep(rows: &KeyedRows, is_kept: impl Fn(&i64) -> bool) -> KeyedRows {
    let mask = BooleanArray::from(Vec::from_iter(rows.codes.iter().map(&is_kept)));
    KeyedRows {
        columns: rows
            .columns
            .iter()
            .map(|it| filter(it, &mask).unwrap())
            .collect(),
        codes: rows.codes.iter().copied().filter(is_kept).collect(),
    }
}

#[test]
fn equal_keys_have_equal_codes() {
    let codes = |keys: &[ArrayRef]| key_codes(keys, keys[0].len()).unwrap();
    let nulls = Some(NullBuffer::from(vec![false, false]));
    let hidden_values: ArrayRef = Arc::new(Int64Array::new(vec![5, 9].into(), nulls));
    let zeros: ArrayRef = Arc::new(Float64Array::from(vec![0.0, -0.0]));
    let nans: ArrayRef = Arc::new(Float64Array::from(vec![f64::NAN, -f64::NAN]));
    for keys in [
        vec![hidden_values.clone()],
        vec![hidden_values, zeros, nans],
    ] {
        assert_eq!(codes(&keys)[0], codes(&keys)[1]);
    }

    let texts = codes(&[Arc::new(StringArray::from(vec!["a", "b"]))]);
    let large = codes(&[Arc::new(LargeStringArray::from(vec!["a", "b"]))]);
    assert_eq!(texts, large);
    assert_ne!(texts[0], texts[1]);
}

#[test]
fn two_renumberings_compose_as_functions_do() {
    let ids: ArrayRef = Arc::new(UInt32Array::from_iter_values(10..60));
    for seed in 0..200 {
        let mut random = StdRng::seed_from_u64(seed);
        let [first, second] = [(); 2].map(|()| {
            let mut renumbering = Renumbering::default();
            let mut id = 0;
            for _ in 0..random.random_range(0..5) {
                id += random.random_range(1..20);
                renumbering.shift_from(id, random.random_range(-4..5));
            }
            renumbering
        });
        let at_once = first.then(&second).apply(&ids);
        let in_turn = second.apply(&first.apply(&ids));
        assert_eq!(
            at_once.as_primitive::<UInt32Type>(),
            in_turn.as_primitive::<UInt32Type>(),
            "seed {seed}"
        );
    }
}
