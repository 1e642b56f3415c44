//! Takes spaces, or other characters, off the ends of text.

use std::sync::Arc;

use arrow::array::{ArrayRef, StringArray};
use arrow::datatypes::DataType;
use datafusion::functions::string;
use datafusion::logical_expr::ScalarUDF;
use flumen_base::Result;

use crate::functions::native::call::NativeCall;
use crate::functions::native::overload::Takes::Text;
use crate::functions::native::overload::{Gives, Overload, overload};

pub(in crate::functions::native) const OVERLOADS: &[Overload] = &[
    overload("btrim", &[Text, Text], Gives::Text, |call| {
        trim(call, string::btrim, |text| text.trim_matches(is_space))
    })
    .optional(1),
    overload("ltrim", &[Text, Text], Gives::Text, |call| {
        trim(call, string::ltrim, |text| {
            text.trim_start_matches(is_space)
        })
    })
    .optional(1),
    overload("rtrim", &[Text, Text], Gives::Text, |call| {
        trim(call, string::rtrim, |text| text.trim_end_matches(is_space))
    })
    .optional(1),
];

/// DataFusion's function takes off the characters that a call names. It is not used for spaces,
/// since it knows only ASCII's.
fn trim(
    call: &NativeCall<'_>,
    trim_characters: fn() -> Arc<ScalarUDF>,
    trim_spaces: impl Fn(&str) -> &str,
) -> Result<ArrayRef> {
    if call.has(1) {
        return call.delegate(&trim_characters(), DataType::Utf8);
    }
    let texts = call.texts(0);
    call.map_optional::<StringArray, _>(|row| Ok(Some(trim_spaces(texts.at(row)))))
}

/// Whether a character is one of Unicode's space separators, such as the no-break space. Tabs and
/// line ends are not.
fn is_space(character: char) -> bool {
    character.is_whitespace()
        && !character.is_control()
        && !matches!(character, '\u{2028}' | '\u{2029}')
}
