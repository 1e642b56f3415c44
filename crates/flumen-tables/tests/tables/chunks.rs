//! Chunks give back the rows that were written, and equal keys have equal codes.

use std::sync::Arc;

use arrow::array::{
    ArrayRef, AsArray, BooleanArray, Date32Array, Decimal128Array, Float64Array, Int64Array,
    LargeStringArray, ListArray, StringArray, UInt32Array,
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
    let columns: [ArrayRef; 8] = [
        Arc::new(Int64Array::from_iter(each().map(|it| Some(it? as i64)))),
        Arc::new(Date32Array::from_iter(each().map(|it| Some(it? as i32)))),
        Arc::new(Float64Array::from_iter(each().map(|it| Some(it? as f64)))),
        Arc::new(Decimal128Array::from_iter(each())),
        Arc::new(BooleanArray::from_iter(each().map(|it| Some(it? < base)))),
        Arc::new(StringArray::from_iter(texts(7))),
        Arc::new(StringArray::from_iter(texts(1 << 40))),
        Arc::new(ListArray::from_iter_primitive::<Int64Type, _, _>(lists)),
    ];
    columns.iter().map(|column| column.slice(3, rows)).collect()
}

#[test]
fn a_chunk_gives_back_any_selection_of_its_rows() {
    let folder = tempfile::tempdir().unwrap();
    let folder = Address::parse(".", folder.path()).unwrap();
    let taps = Services::default().taps;
    for seed in 0..60 {
        let mut random = StdRng::seed_from_u64(seed);
        let count = *[1, 2, 63, 64, 65, 1500].choose(&mut random).unwrap();
        let columns = random_columns(&mut random, count);
        let codes = key_codes(&columns[..1], count).unwrap();
        let rows = KeyedRows { columns, codes };
        let read = ChunkRead::from(Chunk::write(&taps, &folder, &rows, None).unwrap());
        assert_eq!(read.columns(&taps).unwrap(), rows.columns, "seed {seed}");

        let some = rows.codes.iter().copied().filter(|_| random.random());
        let keys = KeySet::new(some.chain([rows.codes[0]]).collect());
        assert!(read.chunk.keys.meets(&taps, &keys).unwrap());
        let selected = read.select(&taps, |code| keys.contains(code)).unwrap();
        let is_kept = Vec::from_iter(rows.codes.iter().map(|&code| keys.contains(code)));
        let is_kept = BooleanArray::from(is_kept);
        let expected = rows.columns.iter().map(|it| filter(it, &is_kept).unwrap());
        let expected = Vec::from_iter(expected);
        assert_eq!(selected.unwrap().columns, expected, "seed {seed}");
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
