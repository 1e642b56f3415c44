//! How one file supplies the fields of a table.

use std::sync::Arc;

use arrow::array::{ArrayRef, StringArray};
use arrow::datatypes::DataType;
use flumen_graph::Result;
use serde::{Deserialize, Serialize};

use crate::dialect::is_default;
use crate::profile::File;
use crate::values::{Conventions, Parser, Rules, Trust, parse_array};

/// All that a task needs to read one file as the rows of a [`Table`](crate::Table).
///
/// It holds no counts or examples, and the file's name only if a field does. Cloning it is cheap.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Reading {
    pub(crate) file: Arc<File>,
    pub(crate) conventions: Arc<Conventions>,
    /// For each field of the table.
    pub(crate) supplies: Arc<[Supply]>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub(crate) struct Supply {
    pub name: Arc<str>,
    pub origin: Origin,
    pub parser: Parser,
    /// See [`Table::valueless`](crate::Table::valueless). It is here so that a first value changes the reading.
    #[serde(default, skip_serializing_if = "is_default")]
    pub valueless: bool,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub(crate) enum Origin {
    Column(usize),
    /// The same in every row: null, a folder's value or the file's name.
    Constant(Option<String>),
    Line,
}

impl Reading {
    /// Whether a field holds each row's line, so that splits need true starts and first lines.
    pub fn needs_true_lines(&self) -> bool {
        self.supplies
            .iter()
            .any(|supply| supply.origin == Origin::Line)
    }

    /// All that decides how the bytes of its file become the fields that are `used`. It stays as the file grows.
    pub fn essence(&self, used: impl Fn(usize) -> bool) -> impl Serialize {
        let supplies = self
            .supplies
            .iter()
            .enumerate()
            .filter(|(field, _)| used(*field))
            .map(|(_, supply)| supply);
        Self {
            file: self.file.resized(0),
            conventions: self.conventions.clone(),
            supplies: supplies.cloned().collect(),
        }
    }

    /// Reads each column as text, for its evidence.
    pub(crate) fn for_study(
        file: Arc<File>,
        conventions: Conventions,
        is_declared: impl Fn(&str) -> bool,
    ) -> Self {
        let supply = |(index, column): (usize, &crate::Column)| {
            let trust = if is_declared(&column.name) {
                Trust::Declared
            } else {
                Trust::Guessed
            };
            let trust = if column.data_type.is_some() || file.exact {
                Trust::Firm
            } else {
                trust
            };
            let parser = Parser {
                trust,
                ..Parser::firm(DataType::Utf8)
            };
            Supply {
                name: column.name.as_str().into(),
                origin: Origin::Column(index),
                parser,
                valueless: false,
            }
        };
        let supplies = file.layout.columns.iter().enumerate().map(supply).collect();
        Self {
            file,
            conventions: Arc::new(conventions),
            supplies,
        }
    }
}

impl Supply {
    /// A constant as an array of one value.
    pub(crate) fn parse_constant(&self, text: Option<&str>, rules: &Rules) -> Result<ArrayRef> {
        let parsed = parse_array(&StringArray::from(vec![text]), &self.parser, rules)?;
        match text.filter(|_| !parsed.failed.is_empty()) {
            Some(text) => Err(self.parser.complaint(&self.name, text.as_bytes(), rules)),
            None => Ok(parsed.array),
        }
    }
}
