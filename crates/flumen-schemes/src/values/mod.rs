//! Text to typed values, and the evidence that says which type.

mod evidence;
mod marks;
mod moment;
mod nested;
mod number;
mod parser;
mod rules;
mod shortcut;

use arrow::array::{Array, ArrayRef, StringArray};
use arrow::datatypes::DataType;
use flumen_graph::{ReadOptions, Result};
use flumen_kernels::TextCell;
use serde::{Deserialize, Serialize};

use crate::grid::Cells;

pub(crate) use self::evidence::{Evidence, MAX_LEVELS, Tally};
pub(crate) use self::marks::{Kind, Marks};
pub(crate) use self::moment::Order;
pub(crate) use self::number::DecimalMark;
pub(crate) use self::parser::{Parsed, Parser, Trust};
pub(crate) use self::rules::{Conventions, Rules};

/// How the text given to [`convert`] is spelled.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Spelling {
    /// Values that mean null, beside the empty one.
    pub nulls: Vec<String>,
    /// How dates are spelled, such as `%d/%m/%Y`.
    pub date_format: Option<String>,
}

/// Reads text as the type `to`, with the parsers that read files.
///
/// Values that fail, allow two readings or would lose digits are null, and their rows are listed. Each value stands
/// alone, so numbers have a decimal point and no thousands marks.
pub fn convert(
    text: &StringArray,
    to: &DataType,
    spelling: &Spelling,
) -> Result<(ArrayRef, Vec<usize>)> {
    let Spelling { nulls, date_format } = spelling.clone();
    let options = ReadOptions {
        nulls,
        date_format,
        ..ReadOptions::default()
    };
    let rules = Rules::new(&Conventions::new(&options)?.standard_numbers())?;
    let Parsed { array, failed } = parse_array(text, &Parser::firm(to.clone()), &rules)?;
    Ok((array, failed))
}

/// Reads an array of text with a parser that nothing can change.
pub(crate) fn parse_array(text: &StringArray, parser: &Parser, rules: &Rules) -> Result<Parsed> {
    let cell = |(row, ends): (usize, &[i32])| match text.is_valid(row) {
        true => TextCell::new(ends[0] as usize, ends[1] as usize, TextCell::QUOTED),
        false => TextCell::NULL,
    };
    let mut cells: Vec<TextCell> = text
        .value_offsets()
        .windows(2)
        .enumerate()
        .map(cell)
        .collect();
    rules.blank_nulls(text.values(), &mut cells);
    parser.parse(
        Cells::new(text.values(), &cells),
        rules,
        &mut Evidence::default(),
    )
}

/// Takes the spaces off both ends, no-break ones too.
#[inline]
pub(crate) fn trim(mut text: &[u8]) -> &[u8] {
    loop {
        text = match text {
            [b' ' | b'\t', rest @ ..] | [rest @ .., b' ' | b'\t'] => rest,
            [0xc2, 0xa0, rest @ ..] | [rest @ .., 0xc2, 0xa0] => rest,
            _ => return text,
        }
    }
}

/// What a value with no options given looks like, for telling a header from the rows below it.
pub(crate) fn kind_of(text: &[u8]) -> Kind {
    marks::classify(trim(text), TextCell::NULL, &Rules::default(), false)
        .marks
        .kind()
}
