//! Copies of strings, against Arrow's `take` and `cast`.

use arrow::array::{AsArray, StringArray, StringViewArray, UInt32Array};
use arrow::compute::{cast, take};
use arrow::datatypes::DataType;
use flumen_kernels::{
    TextArrayError, TextCell, concat_texts, gather_cells, gather_views, take_texts,
};
use rand::prelude::*;

use crate::random::texts;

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
        let reference = take(&texts, &UInt32Array::from(rows.clone()), None).unwrap();
        assert_eq!(
            take_texts(&texts, &rows).as_ref(),
            Some(reference.as_string()),
            "seed {seed}"
        );
    }
}

#[test]
fn views_are_gathered_as_arrow_casts_them() {
    for seed in 0..20 {
        let random = &mut StdRng::seed_from_u64(seed);
        let texts = texts(random, &["a", "é", "ten bytes!"], seed as usize, 200);
        let views = StringViewArray::from(&texts).slice(3, 190);
        let reference = cast(&views, &DataType::Utf8).unwrap();
        assert_eq!(
            &gather_views(&views).unwrap(),
            reference.as_string(),
            "seed {seed}"
        );
    }
}

#[test]
fn cells_that_cut_a_character_are_refused() {
    let bytes = "aé".as_bytes();
    let whole = [TextCell::new(0, 3, 0), TextCell::NULL];
    assert_eq!(
        gather_cells(bytes, &whole),
        Ok(StringArray::from(vec![Some("aé"), None]))
    );
    let halves = [TextCell::new(0, 2, 0), TextCell::new(2, 3, 0)];
    assert_eq!(gather_cells(bytes, &halves), Err(TextArrayError::NotUtf8));
    assert_eq!(
        gather_cells(bytes, &halves[..1]),
        Err(TextArrayError::NotUtf8)
    );
}

#[test]
fn more_text_than_an_array_holds_is_refused_before_it_is_copied() {
    let lengths = [1 << 30, 1 << 30].into_iter();
    assert!(concat_texts(lengths, |length| length, |_| &[]).is_none());
}
