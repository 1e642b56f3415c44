//! The argument of `unpivot`.

use serde::{Deserialize, Serialize};

use super::strings;

/// Which fields to turn into rows. One of `fields` and `except` is set.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[cfg_attr(feature = "schema", derive(schemars::JsonSchema))]
#[serde(deny_unknown_fields)]
pub struct Unpivot {
    /// The fields to turn into rows.
    #[serde(default)]
    pub fields: Option<Vec<String>>,
    /// The fields to keep; all others are turned into rows.
    #[serde(default)]
    pub except: Option<Vec<String>>,
    /// The new field that holds an old field's name; `name` by default.
    #[serde(default)]
    pub name: Option<String>,
    /// The new field that holds an old field's value; `value` by default.
    #[serde(default)]
    pub value: Option<String>,
}

impl Unpivot {
    /// Turns these fields into rows.
    pub fn fields(fields: impl IntoIterator<Item: Into<String>>) -> Self {
        Self {
            fields: Some(strings(fields)),
            except: None,
            name: None,
            value: None,
        }
    }

    /// Turns all fields but these into rows.
    pub fn except(fields: impl IntoIterator<Item: Into<String>>) -> Self {
        Self {
            fields: None,
            except: Some(strings(fields)),
            name: None,
            value: None,
        }
    }

    /// Names the two new fields, which hold each old field's name and its value.
    #[must_use]
    pub fn to(self, name: impl Into<String>, value: impl Into<String>) -> Self {
        Self {
            name: Some(name.into()),
            value: Some(value.into()),
            ..self
        }
    }
}
