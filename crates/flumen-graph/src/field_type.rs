//! The types of fields, as users spell them.

use std::fmt;
use std::str::FromStr;

use arrow::datatypes::{DECIMAL128_MAX_PRECISION, DataType, TimeUnit};
use serde::{Deserialize, Serialize};

use crate::{Error, Result, unknown_name};

/// A type that can be declared for a field. It parses from, and prints as, its name in a pipeline
/// file, such as `int` or `decimal(10,2)`.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[serde(try_from = "String", into = "String")]
pub enum FieldType {
    /// UTF-8 text.
    Text,
    /// A 64-bit integer.
    Int,
    /// An exact decimal, whose scale is the largest that any of its values has.
    Decimal,
    /// An exact decimal with this precision (digits in all) and scale (digits after the point).
    SizedDecimal(u8, i8),
    /// A 64-bit float.
    Float,
    /// True or false.
    Bool,
    /// A calendar date.
    Date,
    /// A date with a time of day. If the values have UTC offsets, they are instants.
    Timestamp,
    /// A time of day, with no date.
    Time,
}

const TYPE_NAMES: [(&str, FieldType); 8] = [
    ("text", FieldType::Text),
    ("int", FieldType::Int),
    ("decimal", FieldType::Decimal),
    ("float", FieldType::Float),
    ("bool", FieldType::Bool),
    ("date", FieldType::Date),
    ("timestamp", FieldType::Timestamp),
    ("time", FieldType::Time),
];

impl FieldType {
    /// The matching Arrow type, or `None` for [`Decimal`](Self::Decimal), whose scale depends on
    /// the values.
    pub fn data_type(self) -> Option<DataType> {
        Some(match self {
            Self::Text => DataType::Utf8,
            Self::Int => DataType::Int64,
            Self::Decimal => return None,
            Self::SizedDecimal(precision, scale) => DataType::Decimal128(precision, scale),
            Self::Float => DataType::Float64,
            Self::Bool => DataType::Boolean,
            Self::Date => DataType::Date32,
            Self::Timestamp => DataType::Timestamp(TimeUnit::Microsecond, None),
            Self::Time => DataType::Time64(TimeUnit::Nanosecond),
        })
    }
}

impl FromStr for FieldType {
    type Err = Error;

    fn from_str(text: &str) -> Result<Self> {
        let name = text.replace(' ', "").to_lowercase();
        if let Some((_, named)) = TYPE_NAMES.iter().find(|(known, _)| *known == name) {
            return Ok(*named);
        }
        let Some(size) = name
            .strip_prefix("decimal(")
            .and_then(|rest| rest.strip_suffix(')'))
        else {
            return Err(unknown_name("type", text, TYPE_NAMES.map(|(name, _)| name)));
        };
        let (precision, scale) = size.split_once(',').unwrap_or((size, "0"));
        match (precision.parse(), scale.parse()) {
            (Ok(precision @ 1..=DECIMAL128_MAX_PRECISION), Ok(scale @ 0..))
                if scale as u8 <= precision =>
            {
                Ok(Self::SizedDecimal(precision, scale))
            }
            _ => Err(Error::mistake(format!("`{text}` is not a decimal type"))
                .with_hint("in `decimal(p,s)`, p is from 1 to 38 and s from 0 to p")),
        }
    }
}

impl fmt::Display for FieldType {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::SizedDecimal(precision, scale) => write!(f, "decimal({precision},{scale})"),
            _ => {
                let entry = TYPE_NAMES.iter().find(|(_, named)| named == self);
                f.write_str(entry.map_or("", |(name, _)| name))
            }
        }
    }
}

impl TryFrom<String> for FieldType {
    type Error = Error;

    fn try_from(text: String) -> Result<Self> {
        text.parse()
    }
}

impl From<FieldType> for String {
    fn from(field_type: FieldType) -> Self {
        field_type.to_string()
    }
}

#[cfg(feature = "schema")]
impl schemars::JsonSchema for FieldType {
    fn schema_name() -> std::borrow::Cow<'static, str> {
        "FieldType".into()
    }

    fn json_schema(_: &mut schemars::SchemaGenerator) -> schemars::Schema {
        let sized = r"^decimal *\( *\d+ *(, *\d+ *)?\)$";
        schemars::json_schema!({
            "anyOf": [
                { "enum": TYPE_NAMES.map(|(name, _)| name) },
                { "type": "string", "pattern": sized },
            ]
        })
    }
}

/// Names an Arrow type as Flumen's manual and messages do, such as `text` or `list of int`.
pub fn type_name(data_type: &DataType) -> String {
    match data_type {
        DataType::Decimal128(precision, scale) => {
            FieldType::SizedDecimal(*precision, *scale).to_string()
        }
        DataType::Boolean => "bool".into(),
        DataType::Date32 | DataType::Date64 => "date".into(),
        DataType::Timestamp(..) => "timestamp".into(),
        DataType::Time32(_) | DataType::Time64(_) => "time".into(),
        DataType::List(item) | DataType::LargeList(item) => {
            format!("list of {}", type_name(item.data_type()))
        }
        DataType::Struct(_) => "struct".into(),
        DataType::Map(..) => "map".into(),
        DataType::Interval(_) | DataType::Duration(_) => "interval".into(),
        text if text.is_string() => "text".into(),
        int if int.is_integer() => "int".into(),
        float if float.is_floating() => "float".into(),
        other => other.to_string().to_lowercase(),
    }
}
