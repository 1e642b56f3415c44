//! Group ids, against a `HashMap`.

use std::collections::HashMap;
use std::sync::Arc;

use arrow::array::{Array, ArrayRef, AsArray, Int32DictionaryArray};
use arrow::compute::cast;
use arrow::row::{RowConverter, SortField};
use flumen_kernels::{Clusters, CodedKeys, IntegerFilter, KeyTable, TextKeys};
use rand::prelude::*;

use crate::random::{column, texts};

#[test]
fn text_keys_get_the_ids_that_a_hash_map_gives() {
    for seed in 0..40 {
        let random = &mut StdRng::seed_from_u64(seed);
        let mut keys = TextKeys::default();
        let mut reference = HashMap::new();
        let mut numbers = Vec::new();
        for _ in 0..4 {
            let rows = random.random_range(0..1500);
            let texts = texts(
                random,
                &["a", "\0", "é", "eleven long"],
                2 + seed as usize % 9,
                rows,
            );
            keys.number(&texts, &mut numbers);
            let mut number = |text: Option<&str>| {
                let next = reference.len();
                *reference.entry(text.map(String::from)).or_insert(next)
            };
            assert_eq!(
                numbers,
                texts.iter().map(&mut number).collect::<Vec<_>>(),
                "seed {seed}"
            );
        }
        assert_eq!(keys.count(), reference.len());
        assert!(
            keys.into_array()
                .iter()
                .enumerate()
                .all(|(number, text)| reference[&text.map(String::from)] == number)
        );
    }
}

#[test]
fn dictionary_codes_get_the_ids_of_their_texts() {
    let random = &mut StdRng::seed_from_u64(0);
    let mut coded = CodedKeys::default();
    let mut keys = TextKeys::default();
    let mut reference = TextKeys::default();
    let mut found = Vec::new();
    let mut expected = Vec::new();
    let entries = texts(random, &["a", "b", "é"], 6, 2000);
    for start in (0..1900).step_by(100) {
        let dictionary: ArrayRef = Arc::new(entries.slice(start, 100));
        for present in [1.0, 0.9, 1.0] {
            let codes = (0..60).map(|_| {
                random
                    .random_bool(present)
                    .then(|| random.random_range(0..100))
            });
            let texts = Int32DictionaryArray::new(codes.collect(), dictionary.clone());
            coded.number(&mut keys, &texts, &mut found);
            reference.number(
                cast(&texts, dictionary.data_type()).unwrap().as_string(),
                &mut expected,
            );
            assert_eq!(found, expected);
        }
    }
    assert_eq!(keys.into_array(), reference.into_array());
}

/// Each batch has a range of values of its own, so the keys are packed anew many times.
#[test]
fn keys_of_any_types_get_the_ids_that_a_hash_map_gives() {
    for seed in 0..150 {
        let random = &mut StdRng::seed_from_u64(seed);
        let kinds = &[seed, seed / 7, seed / 3, seed / 2][..1 + seed as usize % 4];
        let types = Vec::from_iter(
            kinds
                .iter()
                .map(|&kind| column(random, kind, 1).data_type().clone()),
        );
        let converter =
            RowConverter::new(types.iter().cloned().map(SortField::new).collect()).unwrap();
        let mut table = KeyTable::new(types).unwrap();
        let mut ids = Vec::new();
        for batches in [6, 2] {
            let mut reference = HashMap::new();
            for _ in 0..batches {
                let rows = random.random_range(0..if seed % 10 == 0 { 3000 } else { 60 });
                let keys = kinds
                    .iter()
                    .map(|&kind| column(random, kind, rows + 1).slice(1, rows));
                let keys = Vec::from_iter(keys);
                table.number(&keys, rows, &mut ids);
                for (key, &id) in converter.convert_columns(&keys).unwrap().iter().zip(&ids) {
                    let next = reference.len();
                    assert_eq!(
                        *reference.entry(key.owned()).or_insert(next),
                        id,
                        "seed {seed}"
                    );
                }
                assert_eq!(ids.len(), rows);
            }
            assert_eq!(table.count(), reference.len());
            let keys = converter.convert_columns(&table.take().unwrap()).unwrap();
            let ids = keys.iter().map(|key| reference[&key.owned()]);
            assert!(ids.eq(0..reference.len()), "seed {seed}");
        }
    }
}

#[test]
fn clusters_are_a_stable_sort_by_group() {
    let random = &mut StdRng::seed_from_u64(0);
    let groups = Vec::from_iter((0..500).map(|_| random.random_range(0..300_usize)));
    let clusters = Clusters::new(groups.iter().copied(), 300);
    assert_eq!(Clusters::ranges(&clusters.starts).count(), 300);
    for (group, range) in Clusters::ranges(&clusters.starts).enumerate() {
        let rows = (0..500).filter(|&row| groups[row as usize] == group);
        assert_eq!(clusters.order[range], Vec::from_iter(rows));
    }
}

#[test]
fn a_filter_of_integers_has_all_its_members_and_few_others() {
    let random = &mut StdRng::seed_from_u64(0);
    for (spread, is_exact) in [(2, true), (5000, true), (1 << 40, false), (i64::MAX, false)] {
        let mut draw =
            |count| Vec::from_iter((0..count).map(|_| random.random_range(-spread..spread)));
        let members = draw(300);
        let filter = IntegerFilter::new(members.iter().copied()).unwrap();
        assert_eq!(filter.may_contain(&members).count_set_bits(), members.len());
        assert!(members.iter().all(|member| filter.range().contains(member)));

        let mut others = draw(2000);
        others.extend([
            i64::MIN,
            -spread - 1,
            spread,
            spread.saturating_add(64),
            i64::MAX,
        ]);
        others.retain(|value| !members.contains(value));
        let false_positives = filter.may_contain(&others).count_set_bits();
        assert!(
            false_positives <= if is_exact { 0 } else { 200 },
            "{spread}"
        );
    }
}
