//! The arguments of `parse` and `split`, the steps that take text apart.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};

use crate::FieldType;

/// A regular expression whose named groups become fields.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[cfg_attr(feature = "schema", derive(schemars::JsonSchema))]
#[serde(deny_unknown_fields)]
pub struct Parse {
    /// The text field to match.
    pub field: String,
    /// The regular expression.
    pub pattern: String,
    /// Types for groups; the others are text.
    #[serde(default)]
    pub types: BTreeMap<String, FieldType>,
    /// Values that mean null.
    #[serde(default)]
    pub nulls: Vec<String>,
    /// How dates and timestamps are spelled, such as `%d/%b/%Y:%H:%M:%S %z`.
    #[serde(default)]
    pub date_format: Option<String>,
}

impl Parse {
    /// Matches `field` against `pattern`.
    pub fn new(field: impl Into<String>, pattern: impl Into<String>) -> Self {
        Self {
            field: field.into(),
            pattern: pattern.into(),
            ..Self::default()
        }
    }

    /// Declares the type of a named group, which is otherwise text.
    #[must_use]
    pub fn typed(mut self, group: impl Into<String>, field_type: FieldType) -> Self {
        self.types.insert(group.into(), field_type);
        self
    }
}

/// How to cut a text into tokens. One of `on` and `pattern` is set.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[cfg_attr(feature = "schema", derive(schemars::JsonSchema))]
#[serde(deny_unknown_fields)]
pub struct Split {
    /// The text field to cut.
    pub field: String,
    /// The separator, as a literal.
    #[serde(default)]
    pub on: Option<String>,
    /// The separator, as a regular expression.
    #[serde(default)]
    pub pattern: Option<String>,
    /// The field for the token.
    #[serde(rename = "as")]
    pub token: String,
}

impl Split {
    /// Splits `field` at a literal separator, and puts each token in the field `token`.
    pub fn on(
        field: impl Into<String>,
        separator: impl Into<String>,
        token: impl Into<String>,
    ) -> Self {
        Self {
            field: field.into(),
            on: Some(separator.into()),
            pattern: None,
            token: token.into(),
        }
    }

    /// Splits `field` at each match of a regular expression, and puts each token in the field
    /// `token`.
    pub fn pattern(
        field: impl Into<String>,
        separator: impl Into<String>,
        token: impl Into<String>,
    ) -> Self {
        Self {
            field: field.into(),
            on: None,
            pattern: Some(separator.into()),
            token: token.into(),
        }
    }
}
