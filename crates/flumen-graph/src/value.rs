//! The values of parameters.

use std::collections::BTreeMap;
use std::fmt;

use arrow::array::timezone::Tz;
use arrow::array::{Array, AsArray};
use arrow::compute::kernels::cast_utils::{Parser, string_to_datetime, string_to_time_nanoseconds};
use arrow::datatypes::Date32Type;
use arrow::util::display::array_value_to_string;
use serde::{Deserialize, Serialize};
use sqlparser::tokenizer::Token;

use crate::{Error, FieldType, Result, Secret, type_name};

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
    #[serde(default, skip_serializing_if = "Option::is_none")]
    compound: Option<CompoundValue>,
}

/// A value that is more than its text.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
enum CompoundValue {
    List(Vec<Value>),
    Secret(Secret),
}

impl Value {
    fn single(field_type: FieldType, text: impl Into<String>) -> Self {
        Self {
            field_type,
            text: text.into(),
            compound: None,
        }
    }

    /// A list of values of one type, or of numbers. After `IN` it stands for its items, and
    /// anywhere else it is an SQL list.
    ///
    /// ```
    /// use flumen_graph::{Pipe, Value};
    ///
    /// let sales = Pipe::read("sales.csv").filter("shop in ($shops)");
    /// let sales = sales.bind("shops", Value::list(["north", "south"])?);
    /// assert!(Value::list([Value::from(1), Value::from("a")]).is_err());
    /// # Ok::<(), flumen_graph::Error>(())
    /// ```
    pub fn list(items: impl IntoIterator<Item: Into<Self>>) -> Result<Self> {
        let items: Vec<Self> = items.into_iter().map(Into::into).collect();
        if items.iter().any(|item| item.compound.is_some()) {
            return Err(Error::mistake("a list cannot hold a list or a secret"));
        }
        let mut field_type = items.first().map_or(FieldType::Text, Self::field_type);
        for item in &items {
            field_type = common_type(field_type, item.field_type).ok_or_else(|| {
                Error::mistake(format!(
                    "a list has values of one type, but `{item}` is {} and the earlier ones are \
                     {field_type}",
                    item.field_type
                ))
            })?;
        }
        let texts: Vec<String> = items.iter().map(Self::text_in_list).collect();
        Ok(Self {
            field_type,
            text: format!("[{}]", texts.join(", ")),
            compound: Some(CompoundValue::List(items)),
        })
    }

    /// The text that the environment variable holds. Expressions can use it, but plans, messages
    /// and records show only `${env:NAME}`.
    ///
    /// ```
    /// use flumen_graph::{Pipe, Value};
    ///
    /// let people = Pipe::read("people.csv").derive("name", "md5(name || $salt)");
    /// let people = people.bind("salt", Value::secret("SALT"));
    /// ```
    pub fn secret(variable: &str) -> Self {
        Secret::new(variable).into()
    }

    /// The value in one row of an Arrow array.
    pub fn from_array(array: &dyn Array, row: usize) -> Result<Self> {
        if array
            .logical_nulls()
            .is_some_and(|nulls| nulls.is_null(row))
        {
            return Err(Error::mistake("a parameter cannot be null"));
        }
        if let Some(lists) = array.as_list_opt::<i32>() {
            let list = lists.value(row);
            let items = (0..list.len()).map(|item| Self::from_array(&list, item));
            return Self::list(items.collect::<Result<Vec<_>>>()?);
        }
        let name = type_name(array.data_type());
        let field_type = match name.parse() {
            Ok(FieldType::SizedDecimal(..)) => FieldType::Decimal,
            Ok(field_type) => field_type,
            Err(_) => return Err(Error::mistake(format!("a parameter cannot be a {name}"))),
        };
        Self::parse(&array_value_to_string(array, row)?, field_type)
    }

    /// The items, if the value is a list.
    pub fn items(&self) -> Option<&[Self]> {
        match &self.compound {
            Some(CompoundValue::List(items)) => Some(items),
            _ => None,
        }
    }

    /// The secret, if the value is one.
    pub fn as_secret(&self) -> Option<&Secret> {
        match &self.compound {
            Some(CompoundValue::Secret(secret)) => Some(secret),
            _ => None,
        }
    }

    /// Fails if the parameter `name` is a secret with no value, or only spells a reference to one,
    /// which SQL would take for the text itself.
    pub(crate) fn check_usable_in_sql(&self, name: &str) -> Result<()> {
        if let Some(secret) = self.as_secret() {
            return match secret.reveal() {
                Ok(_) => Ok(()),
                Err(error) => Err(error.context(format_args!("`${name}` has no value"))),
            };
        }
        if !self.text.contains("${env:") {
            return Ok(());
        }
        let message = format!("`${name}` holds `${{env:…}}` as text, which only a URL fills in");
        Err(Error::mistake(message).with_hint(
            "for a secret, make `${env:NAME}` the whole value, or call `Value::secret` in a program",
        ))
    }

    /// Reads `text` as the narrowest type that holds it. Digits with a leading zero stay text.
    pub fn guess(text: &str) -> Self {
        use FieldType::{Bool, Date, Decimal, Float, Int, Timestamp};
        let fitting = [Int, Decimal, Float, Bool, Date, Timestamp]
            .into_iter()
            .find(|&field_type| is_valid(text, field_type));
        Self::single(fitting.unwrap_or(FieldType::Text), text)
    }

    /// Reads `text` as the given type, or fails if it is not a value of that type.
    pub fn parse(text: &str, field_type: FieldType) -> Result<Self> {
        if is_valid(text, field_type) {
            return Ok(Self::single(field_type, text));
        }
        let error = Error::mistake(format!("`{text}` is not of type {field_type}"));
        Err(match field_type {
            FieldType::Date | FieldType::Timestamp => {
                error.with_hint("write it as in 2024-12-31 or 2024-12-31T23:59:00")
            }
            _ => error,
        })
    }

    /// The type of the value, or of a list's items.
    pub fn field_type(&self) -> FieldType {
        self.field_type
    }

    /// The tokens of the value in SQL. A secret is a call of the function that its reference names.
    pub(crate) fn tokens(&self) -> Vec<Token> {
        match &self.compound {
            Some(CompoundValue::List(items)) => {
                let items = Self::comma_separated_tokens(items);
                [vec![Token::LBracket], items, vec![Token::RBracket]].concat()
            }
            Some(CompoundValue::Secret(_)) => {
                let name = Token::make_word(&self.text, Some('"'));
                vec![name, Token::LParen, Token::RParen]
            }
            None => self.literal_tokens(),
        }
    }

    pub(crate) fn comma_separated_tokens(items: &[Self]) -> Vec<Token> {
        let literals: Vec<_> = items.iter().map(Self::tokens).collect();
        literals.join(&Token::Comma)
    }

    /// The text, in quotes where it could be taken for several items or for none.
    fn text_in_list(&self) -> String {
        if self.text.is_empty() || self.text.contains([',', '\'']) {
            format!("'{}'", self.text.replace('\'', "''"))
        } else {
            self.text.clone()
        }
    }

    fn literal_tokens(&self) -> Vec<Token> {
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

/// The type of a list that has items of both types.
fn common_type(one: FieldType, other: FieldType) -> Option<FieldType> {
    use FieldType::{Decimal, Float, Int};
    match (one, other) {
        _ if one == other => Some(one),
        (Int | Decimal, Int | Decimal) => Some(Decimal),
        (Int | Decimal | Float, Int | Decimal | Float) => Some(Float),
        _ => None,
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
        FieldType::Timestamp => {
            // A count of nanoseconds would reach only the years from 1677 to 2262.
            let utc = "+00:00".parse::<Tz>();
            has_dashes && utc.is_ok_and(|utc| string_to_datetime(&utc, text).is_ok())
        }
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

impl From<Secret> for Value {
    fn from(secret: Secret) -> Self {
        Self {
            field_type: FieldType::Text,
            text: secret.to_string(),
            compound: Some(CompoundValue::Secret(secret)),
        }
    }
}

macro_rules! values_from {
    ($($rust:ty => $field_type:ident),*) => {$(
        impl From<$rust> for Value {
            fn from(value: $rust) -> Self {
                Self::single(FieldType::$field_type, value.to_string())
            }
        }
    )*};
}

values_from!(&str => Text, String => Text, i32 => Int, i64 => Int, f64 => Float, bool => Bool);
