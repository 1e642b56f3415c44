//! Each kernel against its plain twin, on seeded random input.

use std::collections::HashMap;
use std::sync::Arc;

use arrow::array::{
    Array, ArrayRef, AsArray, BooleanArray, Date32Array, Decimal128Array, Float64Array,
    Int32DictionaryArray, Int64Array, RecordBatch, StringArray, UInt32Array, UInt64Array,
};
use arrow::compute::{
    SortColumn, SortOptions, cast, concat_batches, lexsort_to_indices, take, take_record_batch,
};
use arrow::datatypes::Int64Type;
use flumen_kernels::{ByteSet, CodedKeys, GreedyMatcher, Merge, Run, TextKeys, take_texts, tokens};
use rand::prelude::*;
use regex::Regex;

fn text(random: &mut StdRng, pieces: &[&str], most: usize) -> String {
    (0..random.random_range(0..=most))
        .map(|_| *pieces.choose(random).unwrap())
        .collect()
}

/// Sliced, and with text left under its nulls, as other kernels leave arrays.
fn texts(random: &mut StdRng, pieces: &[&str], most: usize, rows: usize) -> StringArray {
    let (offsets, bytes, _) =
        StringArray::from_iter_values((0..rows + 2).map(|_| text(random, pieces, most)))
            .into_parts();
    let nulls = random
        .random_bool(0.5)
        .then(|| (0..rows + 2).map(|_| random.random_bool(0.9)).collect());
    StringArray::new(offsets, bytes, nulls).slice(1, rows + random.random_range(0..2))
}

#[test]
fn text_keys_number_as_a_hash_map_does() {
    for seed in 0..40 {
        let random = &mut StdRng::seed_from_u64(seed);
        let (mut keys, mut plain, mut numbers) = (TextKeys::default(), HashMap::new(), Vec::new());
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
                let next = plain.len();
                *plain.entry(text.map(String::from)).or_insert(next)
            };
            assert_eq!(
                numbers,
                texts.iter().map(&mut number).collect::<Vec<_>>(),
                "seed {seed}"
            );
        }
        assert_eq!(keys.count(), plain.len());
        assert!(
            keys.into_array()
                .iter()
                .enumerate()
                .all(|(number, text)| plain[&text.map(String::from)] == number)
        );
    }
}

#[test]
fn codes_are_numbered_as_their_texts_are() {
    let random = &mut StdRng::seed_from_u64(0);
    let (mut coded, mut keys, mut plain) = (
        CodedKeys::default(),
        TextKeys::default(),
        TextKeys::default(),
    );
    let (mut found, mut expected) = (Vec::new(), Vec::new());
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
            plain.number(
                cast(&texts, dictionary.data_type()).unwrap().as_string(),
                &mut expected,
            );
            assert_eq!(found, expected);
        }
    }
    assert_eq!(keys.into_array(), plain.into_array());
}

#[test]
fn tokens_are_those_of_a_regular_expression() {
    for (seed, pattern) in (0..60).zip([" ", "[ ,]", "[a,]+", r"\x00"].into_iter().cycle()) {
        let random = &mut StdRng::seed_from_u64(seed);
        let texts = texts(
            random,
            &[" ", ",", "a", "é", "\0", "a-token-of-over-sixteen-bytes"],
            seed as usize * 2,
            20,
        );
        let plain = Regex::new(pattern).unwrap();
        let each = (0..).zip(&texts).flat_map(|(row, text)| {
            plain
                .split(text.unwrap_or_default())
                .map(move |token| (row, token))
        });
        let found = tokens(&texts, &ByteSet::of_separator(pattern).unwrap());
        assert!(
            found
                .parents
                .into_iter()
                .zip(found.tokens.iter().flatten())
                .eq(each.filter(|(_, token)| !token.is_empty())),
            "seed {seed}"
        );
    }
    assert!(
        ["ab", "é", r"\s", "[^a]", " *", " {2}", ""]
            .iter()
            .all(|pattern| ByteSet::of_separator(pattern).is_none())
    );
}

#[test]
fn a_greedy_match_is_the_regular_expressions() {
    let parts = [
        r"(\S+)",
        r"(\d*)",
        "([^ ]+)",
        "([^a]{2,})",
        "(.)",
        "(.*)",
        r"(\w{1,2})",
        "(a|ab|1)",
        "(é|1a)",
        " ",
        "a",
        "é",
        " ?",
        "^",
        "$",
        "(a([ab]+))",
        "(?i:a)",
        "(a+?)",
        "(ab)*",
        r"\b",
        "([ 1Aa_d-f]+)",
        r"(?-u:\w)+",
    ];
    let (random, mut matched) = (&mut StdRng::seed_from_u64(1), 0);
    for _ in 0..400 {
        let pattern = text(random, &parts, 4);
        let Some(matcher) = GreedyMatcher::new(&pattern) else {
            continue;
        };
        let plain = Regex::new(&pattern).unwrap();
        let texts = texts(
            random,
            &[
                "a",
                "A",
                "b",
                "1",
                " ",
                "é",
                "\u{a0}",
                "٣",
                "\n",
                "a_word_of_21_letters",
            ],
            6,
            70,
        );
        let found = matcher.matches(&texts);
        for row in (0..texts.len()).filter(|&row| found.is_found(row)) {
            let (text, start) = (
                texts.iter().nth(row).flatten().unwrap(),
                texts.value_offsets()[row] as usize,
            );
            let groups = plain
                .captures(text)
                .unwrap_or_else(|| panic!("{pattern:?} on {text:?}"));
            for (number, group) in groups.iter().enumerate().skip(1) {
                let expected = group.map(|group| start + group.start()..start + group.end());
                assert_eq!(
                    found.group(row, number),
                    expected,
                    "{pattern:?} on {text:?}"
                );
            }
            matched += 1;
        }
    }
    assert!(matched > 3000, "{matched}");
}

/// A column of some kind that the sort treats in its own way.
fn column(random: &mut StdRng, kind: u64, rows: usize) -> ArrayRef {
    let (spread, nulls) = (
        *[2, 70_000, i64::MAX].choose(random).unwrap(),
        *[0.0, 0.0, 0.1].choose(random).unwrap(),
    );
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
        let mut plain: Vec<_> = keys
            .iter()
            .map(|&(key, options)| SortColumn {
                values: all.column(key).clone(),
                options: Some(options),
            })
            .collect();
        plain.push(SortColumn {
            values: Arc::new(UInt64Array::from_iter_values(0..all.num_rows() as u64)),
            options: None,
        });
        let plain = take_record_batch(&all, &lexsort_to_indices(&plain, None).unwrap()).unwrap();

        let runs = batches
            .chunks(2)
            .map(|batches| Run::new(batches, &keys).unwrap())
            .collect();
        let merge = Merge::new(runs, keys).unwrap();
        let found: Vec<_> = merge
            .stretches()
            .flat_map(|stretch| merge.rows(stretch, 100).unwrap())
            .collect();
        assert!(
            concat_batches(plain.schema_ref(), &found).unwrap() == plain,
            "seed {seed}"
        );
    }
}

#[test]
fn a_stretch_stays_small_where_a_few_rows_hold_most_bytes() {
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
        Run::new(&[rows.unwrap()], &keys).unwrap()
    };
    let merge = Merge::new((0..20).map(run).collect(), keys.clone()).unwrap();
    let stretches: Vec<_> = merge
        .stretches()
        .flat_map(|stretch| merge.rows(stretch, usize::MAX).unwrap())
        .collect();
    assert!(
        stretches
            .iter()
            .all(|rows| rows.get_array_memory_size() < 2 << 20)
    );
    assert!(
        stretches
            .iter()
            .flat_map(|rows| rows.column(0).as_primitive::<Int64Type>().values().to_vec())
            .eq(0..100_000)
    );
}

#[test]
fn texts_are_taken_as_arrow_takes_them() {
    for seed in 0..40 {
        let random = &mut StdRng::seed_from_u64(seed);
        let texts = texts(
            random,
            &["a", "é", "twenty bytes of text"][..2 + seed as usize % 2],
            seed as usize % 17,
            50,
        );
        let rows: Vec<u32> = (0..seed * 5).map(|_| random.random_range(0..50)).collect();
        let plain = take(&texts, &UInt32Array::from(rows.clone()), None).unwrap();
        assert_eq!(
            take_texts(&texts, &rows).as_ref(),
            Some(plain.as_string()),
            "seed {seed}"
        );
    }
}
