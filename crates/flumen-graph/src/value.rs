//! The values of parameters.

use std::collections::BTreeMap;
use std::fmt;

use arrow::compute::kernels::cast_utils::{
    Parser, string_to_time_nanoseconds, string_to_timestamp_nanos,
};
use arrow::datatypes::Date32Type;
use serde::{Deserialize, Serialize};
use sqlparser::tokenizer::Token;

use crate::{Error, FieldType, Result};

/// Parameters by name.
pub type Params = BTreeMap<String, Value>;

/// The typed value of a parameter. A value enters an expression as a literal, so its text is never
/// parsed as SQL.
///
/// ```
/// use flumen_graph::{FieldType, Value};
///
/// assert_eq!(Value::guess("2012-07-01").field_type(), FieldType::Date);
/// assert_eq!(Value::guess("007").field_type(), FieldType::Text);
/// assert!(Value::parse("soon", FieldType::Date).is_err());
/// ```
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Value {
    #[serde(rename = "type")]
    field_type: FieldType,
    text: String,
}

impl Value {
    /// Fails if the parameter `name` has a value such as `${env:SALT}`. Only a tap fills that in, so
    /// anything else would use the reference itself as text.
    pub fn check_not_secret(&self, name: &str) -> Result<()> {
        if !self.to_string().contains("${env:") {
            return Ok(());
        }
        let message = format!("`${name}` holds `${{env:…}}`, which is filled in only in a URL");
        Err(Error::mistake(message).with_hint(
            "read the value from a file, or from the environment inside a `command`; one that is no \
             secret can be passed with `-p`",
        ))
    }

    /// Reads `text` as the narrowest type that holds it. Digits with a leading zero stay text.
    pub fn guess(text: &str) -> Self {
        use FieldType::{Bool, Date, Decimal, Float, Int, Timestamp};
        let fitting = [Int, Decimal, Float, Bool, Date, Timestamp]
            .into_iter()
            .find(|&field_type| is_valid(text, field_type));
        Self {
            field_type: fitting.unwrap_or(FieldType::Text),
            text: text.into(),
        }
    }

    /// Reads `text` as the given type, or fails if it is not a value of that type.
    pub fn parse(text: &str, field_type: FieldType) -> Result<Self> {
        if is_valid(text, field_type) {
            return Ok(Self {
                field_type,
                text: text.into(),
            });
        }
        let error = Error::mistake(format!("`{text}` is not of type {field_type}"));
        Err(match field_type {
            FieldType::Date | FieldType::Timestamp => {
                error.with_hint("write it as in 2024-12-31 or 2024-12-31T23:59:00")
            }
            _ => error,
        })
    }

    /// The value's type.
    pub fn field_type(&self) -> FieldType {
        self.field_type
    }

    /// The tokens of the value as an SQL literal.
    pub(crate) fn tokens(&self) -> Vec<Token> {
        let quoted = Token::SingleQuotedString(self.text.clone());
        let keyword = Token::make_keyword;
        match self.field_type {
            FieldType::Text => vec![quoted],
            FieldType::Bool => vec![keyword(&self.text)],
            FieldType::Date => vec![keyword("DATE"), quoted],
            FieldType::Timestamp if has_offset(&self.text) => vec![keyword("TIMESTAMPTZ"), quoted],
            FieldType::Timestamp => vec![keyword("TIMESTAMP"), quoted],
            FieldType::Time => vec![keyword("TIME"), quoted],
            FieldType::Float => vec![keyword("DOUBLE"), quoted],
            _ => match self.text.strip_prefix('-') {
                // The parentheses bind the sign to the number, whatever operator follows.
                Some(digits) => vec![
                    Token::LParen,
                    Token::Minus,
                    Token::Number(digits.into(), false),
                    Token::RParen,
                ],
                None => vec![Token::Number(self.text.clone(), false)],
            },
        }
    }
}

const DATE_LENGTH: usize = "2024-12-31".len();

/// Whether `text` is a value of the type.
fn is_valid(text: &str, field_type: FieldType) -> bool {
    let digits = |part: &str| !part.is_empty() && part.bytes().all(|byte| byte.is_ascii_digit());
    let unsigned = text.strip_prefix('-').unwrap_or(text);
    let (whole, fraction) = unsigned.split_once('.').unwrap_or((unsigned, "0"));
    let is_plain_number =
        digits(whole) && digits(fraction) && (whole == "0" || !whole.starts_with('0'));
    // Arrow's parsers also take forms such as `20241231`, which are more likely numbers here.
    let has_dashes = text.split('-').count() >= 3;
    match field_type {
        FieldType::Text => true,
        FieldType::Int => is_plain_number && text.parse::<i64>().is_ok(),
        FieldType::Decimal | FieldType::SizedDecimal(..) => is_plain_number && unsigned.len() <= 38,
        FieldType::Float => {
            let has_exponent = text
                .split_once(['e', 'E'])
                .is_some_and(|(number, _)| is_valid(number, FieldType::Decimal));
            (is_plain_number || has_exponent || matches!(unsigned, "NaN" | "inf" | "Infinity"))
                && text.parse::<f64>().is_ok()
        }
        FieldType::Bool => text.eq_ignore_ascii_case("true") || text.eq_ignore_ascii_case("false"),
        FieldType::Date => {
            has_dashes && text.len() <= DATE_LENGTH && Date32Type::parse(text).is_some()
        }
        FieldType::Timestamp => has_dashes && string_to_timestamp_nanos(text).is_ok(),
        FieldType::Time => string_to_time_nanoseconds(text).is_ok(),
    }
}

/// Whether a timestamp ends in `Z` or a UTC offset.
fn has_offset(timestamp: &str) -> bool {
    timestamp
        .get(DATE_LENGTH..)
        .is_some_and(|time| time.contains(['Z', 'z', '+', '-']))
}

impl fmt::Display for Value {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.text)
    }
}

macro_rules! values_from {
    ($($rust:ty => $field_type:ident),*) => {$(
        impl From<$rust> for Value {
            fn from(value: $rust) -> Self {
                Self { field_type: FieldType::$field_type, text: value.to_string() }
            }
        }
    )*};
}

values_from!(&str => Text, String => Text, i32 => Int, i64 => Int, f64 => Float, bool => Bool);
