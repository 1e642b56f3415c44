//! How alike two texts are, and the forms that make alike texts equal.

use std::collections::BTreeSet;

use arrow::array::ArrayRef;
use arrow::datatypes::{ArrowPrimitiveType, Float64Type, Int64Type};
use flumen_base::{Error, Result};
use unicode_normalization::UnicodeNormalization;
use unicode_normalization::char::is_combining_mark;

use crate::functions::native::call::NativeCall;
use crate::functions::native::overload::Takes::Text;
use crate::functions::native::overload::{Gives, Overload, overload};

pub(in crate::functions::native) const OVERLOADS: &[Overload] = &[
    overload(
        "damerau_levenshtein",
        &[Text, Text],
        Gives::Int,
        damerau_levenshtein,
    ),
    overload("hamming", &[Text, Text], Gives::Int, hamming),
    overload("jaccard", &[Text, Text], Gives::Float, jaccard),
    overload("jaro_similarity", &[Text, Text], Gives::Float, |call| {
        similarity(call, strsim::jaro)
    }),
    overload(
        "jaro_winkler_similarity",
        &[Text, Text],
        Gives::Float,
        |call| similarity(call, strsim::jaro_winkler),
    ),
    overload("nfc_normalize", &[Text], Gives::Text, nfc_normalize),
    overload("strip_accents", &[Text], Gives::Text, strip_accents),
];

fn compare<T: ArrowPrimitiveType>(
    call: &NativeCall<'_>,
    measure: impl Fn(&str, &str) -> Result<T::Native>,
) -> Result<ArrayRef> {
    let left = call.texts(0);
    let right = call.texts(1);
    call.map::<T>(|row| measure(left.at(row), right.at(row)))
}

fn damerau_levenshtein(call: &NativeCall<'_>) -> Result<ArrayRef> {
    compare::<Int64Type>(call, |a, b| Ok(strsim::damerau_levenshtein(a, b) as i64))
}

fn hamming(call: &NativeCall<'_>) -> Result<ArrayRef> {
    compare::<Int64Type>(call, |a, b| match strsim::hamming(a, b) {
        Ok(count) => Ok(count as i64),
        Err(_) => Err(Error::data("`hamming` needs two texts of the same length")),
    })
}

/// An empty text is like no other, not even another empty one.
fn similarity(call: &NativeCall<'_>, measure: fn(&str, &str) -> f64) -> Result<ArrayRef> {
    compare::<Float64Type>(call, |a, b| {
        Ok(if a.is_empty() { 0.0 } else { measure(a, b) })
    })
}

fn jaccard(call: &NativeCall<'_>) -> Result<ArrayRef> {
    similarity(call, |a, b| {
        let a = BTreeSet::from_iter(a.chars());
        let b = BTreeSet::from_iter(b.chars());
        a.intersection(&b).count() as f64 / a.union(&b).count() as f64
    })
}

fn nfc_normalize(call: &NativeCall<'_>) -> Result<ArrayRef> {
    normalize(call, |text, normal| normal.extend(text.nfc()))
}

fn strip_accents(call: &NativeCall<'_>) -> Result<ArrayRef> {
    normalize(call, |text, plain| {
        plain.extend(text.nfd().filter(|&part| !is_combining_mark(part)).nfc());
    })
}

fn normalize(call: &NativeCall<'_>, write: fn(&str, &mut String)) -> Result<ArrayRef> {
    let texts = call.texts(0);
    call.map_texts(|row, normal| {
        match texts.at(row) {
            ascii if ascii.is_ascii() => normal.push_str(ascii),
            text => write(text, normal),
        }
        Ok(())
    })
}
