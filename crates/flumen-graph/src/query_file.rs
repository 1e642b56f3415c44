//! Queries that are kept in files of their own.

use std::path::Path;

use crate::{Error, Location, Query, Result};

impl Query {
    /// Reads a query from a file of UTF-8 text. Its mistakes point at their lines in that file.
    pub fn from_file(path: impl AsRef<Path>) -> Result<Self> {
        let name = path.as_ref().display().to_string();
        let text = std::fs::read_to_string(path).map_err(|error| {
            Error::mistake(format!("cannot read `{name}`: {error}")).with_cause(error)
        })?;
        Ok(Self::of_file(text.trim_start_matches('\u{feff}'), &name))
    }

    /// Creates a query that is the whole text of the file `name`.
    pub fn of_file(text: &str, name: &str) -> Self {
        let start = Location {
            file: name.into(),
            line: 1,
            column: 1,
        };
        Self::at(text, start)
    }

    /// The name of the file, if the query is all of one.
    pub(crate) fn file(&self) -> Option<&str> {
        let location = self.text().location();
        (location.line == 1 && location.column == 1).then_some(&*location.file)
    }
}
