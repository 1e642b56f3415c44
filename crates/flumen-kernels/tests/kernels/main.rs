//! Each kernel against its plain twin, on seeded random input.

use std::collections::HashMap;
use std::sync::Arc;

use arrow::array::{Array, ArrayRef, AsArray, Int64Array, StringArray};
use arrow::compute::{SortOptions, interleave};
use arrow::row::{RowConverter, SortField};
use flumen_kernels::{ByteSet, GreedyMatcher, TextKeys, pick_texts, sorted_places, tokens};
use rand::prelude::*;
use regex::Regex;

fn text(random: &mut StdRng, pieces: &[&str], most: usize) -> String {
    (0..random.random_range(0..=most)).map(|_| *pieces.choose(random).unwrap()).collect()
}

/// Sliced, and with text left under its nulls, as other kernels leave arrays.
fn texts(random: &mut StdRng, pieces: &[&str], most: usize, rows: usize) -> StringArray {
    let (offsets, bytes, _) =
        StringArray::from_iter_values((0..rows + 2).map(|_| text(random, pieces, most))).into_parts();
    let nulls = random.random_bool(0.5).then(|| (0..rows + 2).map(|_| random.random_bool(0.9)).collect());
    StringArray::new(offsets, bytes, nulls).slice(1, rows + random.random_range(0..2))
}

#[test]
fn text_keys_number_as_a_hash_map_does() {
    for seed in 0..40 {
        let random = &mut StdRng::seed_from_u64(seed);
        let (mut keys, mut plain, mut numbers) = (TextKeys::default(), HashMap::new(), Vec::new());
        for _ in 0..4 {
            let rows = random.random_range(0..1500);
            let texts = texts(random, &["a", "\0", "é", "eleven long"], 2 + seed as usize % 9, rows);
            keys.number(&texts, &mut numbers);
            let mut number = |text: Option<&str>| {
                let next = plain.len();
                *plain.entry(text.map(String::from)).or_insert(next)
            };
            assert_eq!(numbers, texts.iter().map(&mut number).collect::<Vec<_>>(), "seed {seed}");
        }
        assert_eq!(keys.count(), plain.len());
        assert!(keys.into_array().iter().enumerate().all(|(number, text)| plain[&text.map(String::from)] == number));
    }
}

#[test]
fn tokens_are_those_of_a_regular_expression() {
    for (seed, pattern) in (0..60).zip([" ", "[ ,]", "[a,]+", r"\x00"].into_iter().cycle()) {
        let random = &mut StdRng::seed_from_u64(seed);
        let texts = texts(random, &[" ", ",", "a", "é", "\0", "a-token-of-over-sixteen-bytes"], seed as usize * 2, 20);
        let plain = Regex::new(pattern).unwrap();
        let each = (0..)
            .zip(&texts)
            .flat_map(|(row, text)| plain.split(text.unwrap_or_default()).map(move |token| (row, token)));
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
        ["ab", "é", r"\s", "[^a]", " *", " {2}", ""].iter().all(|pattern| ByteSet::of_separator(pattern).is_none())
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
        r"(?-u:\w)+",
    ];
    let (random, mut matched) = (&mut StdRng::seed_from_u64(1), 0);
    for _ in 0..400 {
        let pattern = text(random, &parts, 4);
        let Some(matcher) = GreedyMatcher::new(&pattern) else { continue };
        let (plain, mut slots) = (Regex::new(&pattern).unwrap(), vec![0; matcher.slots()]);
        for text in (0..60).map(|_| text(random, &["a", "A", "b", "1", " ", "é", "\u{a0}", "٣", "\n"], 6)) {
            if matcher.matches(&text, &mut slots) {
                let groups = plain
                    .captures(&text)
                    .map(|groups| groups.iter().skip(1).map(|group| group.unwrap().range()).collect());
                assert_eq!(
                    Some(slots[2..].chunks(2).map(|group| group[0]..group[1]).collect::<Vec<_>>()),
                    groups,
                    "{pattern:?} on {text:?}"
                );
                matched += 1;
            }
        }
    }
    assert!(matched > 3000, "{matched}");
}

#[test]
fn places_are_those_of_a_stable_sort() {
    for seed in 0..60 {
        let random = &mut StdRng::seed_from_u64(seed);
        let (spread, most) = (*[3, 70_000, i64::MAX].choose(random).unwrap(), *[0, 2, 12].choose(random).unwrap());
        let batches = (0..random.random_range(0..4)).map(|_| {
            let rows = random.random_range(0..if seed % 20 == 0 { 30_000 } else { 200 });
            let texts = texts(random, &["a", "\0", "a common beginning"], most, rows);
            let numbers: Int64Array =
                texts.iter().map(|_| random.random_bool(0.95).then(|| random.random_range(-spread..spread))).collect();
            let mut columns: [ArrayRef; 2] = [Arc::new(texts), Arc::new(numbers)];
            columns.rotate_left(seed as usize % 2);
            columns
        });
        let options = SortOptions { descending: seed % 3 == 0, nulls_first: seed % 5 == 0 };
        let keys = batches.map(|columns| {
            let fields = columns.iter().map(|column| SortField::new_with_options(column.data_type().clone(), options));
            RowConverter::new(fields.collect()).unwrap().convert_columns(&columns).unwrap()
        });
        let keys: Vec<_> = keys.collect();
        let mut plain: Vec<(u32, u32)> = (0..)
            .zip(&keys)
            .flat_map(|(batch, rows)| (0..rows.num_rows() as u32).map(move |row| (batch, row)))
            .collect();
        plain.sort_by_key(|&(batch, row)| keys[batch as usize].row(row as usize).data());
        assert_eq!(sorted_places(&keys, 3), plain, "seed {seed}");
    }
}

#[test]
fn texts_are_picked_as_arrow_interleaves_them() {
    for seed in 0..40 {
        let random = &mut StdRng::seed_from_u64(seed);
        let arrays = [(); 3].map(|()| texts(random, &["a", "é", "twenty bytes of text"], seed as usize % 9, 50));
        let places: Vec<_> = (0..seed * 5).map(|_| (random.random_range(0..3), random.random_range(0..50))).collect();
        let plain = interleave(&arrays.each_ref().map(|array| array as &dyn Array), &places).unwrap();
        assert_eq!(pick_texts(&arrays.each_ref(), &places).as_ref(), Some(plain.as_string()), "seed {seed}");
    }
}
