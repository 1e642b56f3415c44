//! The keys that steps sort by.

use std::fmt;

use serde::{Deserialize, Serialize};

/// A field to sort by, and the direction. Text such as `"amount desc"` or `"id"` converts to a key.
/// Nulls come last in both directions.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(from = "String")]
pub struct SortKey {
    /// The field's name.
    pub field: String,
    /// Whether the largest value comes first.
    pub descending: bool,
}

impl<T: Into<String>> From<T> for SortKey {
    fn from(text: T) -> Self {
        let text = text.into();
        let (field, descending) = match text.trim().rsplit_once(' ') {
            Some((field, direction)) if direction.eq_ignore_ascii_case("desc") => (field, true),
            Some((field, direction)) if direction.eq_ignore_ascii_case("asc") => (field, false),
            _ => (text.as_str(), false),
        };
        Self {
            field: field.trim().into(),
            descending,
        }
    }
}

impl fmt::Display for SortKey {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.field)?;
        if self.descending {
            f.write_str(" desc")?;
        }
        Ok(())
    }
}

pub(crate) fn sort_keys(order: impl IntoIterator<Item: Into<SortKey>>) -> Vec<SortKey> {
    order.into_iter().map(Into::into).collect()
}
