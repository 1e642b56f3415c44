//! Spelling names and values in SQL, so that neither can become anything else.

use arrow::datatypes::Field;
use flumen_base::{Error, Result};
use flumen_graph::{ReadOptions, type_name};

use crate::connector::refuse_options;
use crate::table_address::TableAddress;

/// A name as an identifier.
pub(crate) fn quote(name: &str) -> String {
    format!("\"{}\"", name.replace('"', "\"\""))
}

/// A list of identifiers, each after `prefix`.
pub(crate) fn quote_all(prefix: &str, names: &[String]) -> String {
    let names: Vec<String> = names
        .iter()
        .map(|name| format!("{prefix}{}", quote(name)))
        .collect();
    names.join(", ")
}

/// Text as a literal. PostgreSQL must have `standard_conforming_strings` on.
pub(crate) fn literal(text: &str) -> String {
    format!("'{}'", text.replace('\'', "''"))
}

/// What a source reads of a database.
pub(crate) enum Selection<'a> {
    Table(&'a str),
    /// A query, without the `;` at its end.
    Query(&'a str),
    /// The source names neither.
    Unnamed,
}

impl<'a> Selection<'a> {
    /// Fails if an option does not apply to a database.
    pub(crate) fn of(table: &'a TableAddress, options: &'a ReadOptions) -> Result<Self> {
        let known = ["format", "table", "query", "types", "date_format"];
        refuse_options(options, &known, &table.format)?;
        Ok(match (&table.table, &options.query) {
            (Some(_), Some(_)) => {
                return Err(Error::mistake(
                    "a source has a `table` or a `query`, not both",
                ));
            }
            (Some(table), None) => Self::Table(table),
            (None, Some(query)) => {
                Self::Query(query.trim_end_matches(|c: char| c == ';' || c.is_whitespace()))
            }
            (None, None) => Self::Unnamed,
        })
    }

    /// The error for a source that names no table, or none of the database's `tables`. A table that
    /// is missing is like a file that is, since another flow may be about to write it.
    pub(crate) fn not_found(table: &TableAddress, tables: &[String]) -> Error {
        let wanted = table.table.as_deref().unwrap_or_default();
        let choices = flumen_base::unknown_name("table", wanted, tables.iter().map(String::as_str));
        let choices = choices.hint().unwrap_or("it has no tables");
        match &table.table {
            Some(_) => Error::io("there is no such table").with_hint(choices),
            None => Error::mistake(
                "it is a database: set `table` or `query`, or end the path with `#TABLE`",
            )
            .with_hint(choices),
        }
    }
}

/// The error for a field that no column of this `database` can hold.
pub(crate) fn unsupported_type(field: &Field, database: &str) -> Error {
    let name = field.name();
    let kind = type_name(field.data_type());
    Error::mistake(format!(
        "{database} has no type for the field `{name}`, which is a {kind}"
    ))
    .with_hint(format!("`cast: {{{name}: text}}`, or `drop` it"))
}
