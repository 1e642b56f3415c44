//! The families of functions, in the order of the manual.

use super::{aggregates, general, json, lists, numbers, structs, text, times};
use crate::functions::properties::FunctionProperties;

/// Functions that belong together, and make a section of the manual.
#[derive(Debug)]
pub struct FunctionFamily {
    /// The heading of the section.
    pub title: &'static str,
    /// The rows. A registered operation of the same name hides one.
    pub functions: &'static [FunctionProperties],
}

const fn family(title: &'static str, functions: &'static [FunctionProperties]) -> FunctionFamily {
    FunctionFamily { title, functions }
}

/// The built-in SQL functions.
pub static FUNCTION_FAMILIES: &[FunctionFamily] = &[
    family("Conditions and nulls", general::CONDITIONS),
    family("Numbers", numbers::NUMBERS),
    family("Text", text::TEXT),
    family("Patterns", text::PATTERNS),
    family("Encodings and hashes", text::ENCODINGS),
    family("Dates and times", times::TIMES),
    family("Parts of dates and times", times::PARTS),
    family("Intervals", times::INTERVALS),
    family("JSON", json::JSON),
    family("Lists", lists::LISTS),
    family("Structs and maps", structs::STRUCTS),
    family("Aggregates", aggregates::AGGREGATES),
    family("Window functions", aggregates::WINDOWS),
    family("Types", general::TYPES),
];
