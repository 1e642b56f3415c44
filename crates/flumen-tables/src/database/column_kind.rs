//! Which fields suit a column that Flumen created, in either database.

use arrow::datatypes::DataType;

/// A group of types whose values keep their meaning in each other's columns.
#[derive(Clone, Copy, PartialEq, Eq)]
enum ColumnKind {
    Bool,
    Number,
    Text,
    Bytes,
    DateOrTimestamp,
    Time,
}

impl ColumnKind {
    /// Returns `None` for a type that Flumen never creates.
    fn of_column(declared: &str) -> Option<Self> {
        Some(match declared.split([' ', '(', '[']).next()? {
            "boolean" => Self::Bool,
            "bigint" | "decimal" | "double" | "integer" | "numeric" | "real" => Self::Number,
            "text" => Self::Text,
            "blob" | "bytea" => Self::Bytes,
            "date" | "timestamp" | "timestamptz" => Self::DateOrTimestamp,
            "time" => Self::Time,
            _ => return None,
        })
    }

    fn of_field(data_type: &DataType) -> Option<Self> {
        Some(match data_type {
            DataType::Boolean => Self::Bool,
            DataType::Utf8 => Self::Text,
            DataType::Binary => Self::Bytes,
            DataType::Date32 | DataType::Timestamp(..) => Self::DateOrTimestamp,
            DataType::Time32(_) | DataType::Time64(_) => Self::Time,
            other if other.is_numeric() => Self::Number,
            _ => return None,
        })
    }
}

/// Whether a column, whose type is `declared` in lower case, is for another kind of value than a
/// field has. A column of a type that Flumen never creates is its owner's choice, and suits any field.
pub(super) fn changes_kind(declared: &str, field_type: &DataType) -> bool {
    let Some(kind) = ColumnKind::of_column(declared) else {
        return false;
    };
    let (item_type, is_list) = match field_type {
        DataType::List(item) => (item.data_type(), true),
        single => (single, false),
    };
    is_list != declared.ends_with("[]") || ColumnKind::of_field(item_type) != Some(kind)
}
