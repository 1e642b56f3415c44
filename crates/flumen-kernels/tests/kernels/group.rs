//! Group ids, against a `HashMap`.

use std::collections::HashMap;
use std::sync::Arc;

use arrow::array::{Array, ArrayRef, AsArray, Int32DictionaryArray};
use arrow::compute::cast;
use flumen_kernels::{CodedKeys, TextKeys};
use rand::prelude::*;

use crate::random::texts;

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
