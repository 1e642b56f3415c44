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
    /// Runs the program once for each input file, and again only when that file changes.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub per_file: bool,
}

impl Command {
    /// Creates a command from the program's name followed by its arguments.
    pub fn new(run: impl IntoIterator<Item: Into<String>>) -> Self {
        Self {
            run: strings(run),
            types: BTreeMap::new(),
            per_file: false,
        }
    }

    /// Sets [`per_file`](Self::per_file).
    #[must_use]
    pub fn for_each_file(mut self) -> Self {
        self.per_file = true;
        self
    }
}
