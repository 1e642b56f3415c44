//! The argument of `command`.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};

use super::strings;
use crate::FieldType;

/// A program to stream rows through.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[cfg_attr(feature = "schema", derive(schemars::JsonSchema))]
#[serde(deny_unknown_fields)]
pub struct Command {
    /// The program and its arguments. No shell sees them.
    pub run: Vec<String>,
    /// Types for the fields that it prints; the others are guessed.
    #[serde(default)]
    pub types: BTreeMap<String, FieldType>,
}

impl Command {
    /// Creates a command from the program's name followed by its arguments.
    pub fn new(run: impl IntoIterator<Item: Into<String>>) -> Self {
        Self {
            run: strings(run),
            types: BTreeMap::new(),
        }
    }
}
