//! What a sink needs of a database.

use arrow::datatypes::Field;
use flumen_base::{ContentHash, Result};

use super::new_rows::NewRows;

/// The table in which Flumen notes what it has written to the others.
pub(crate) const MARKER_TABLE: &str = "_flumen_tables";

/// A table that a sink names.
pub(crate) struct SqlTable {
    /// Its name within its schema.
    pub(crate) name: String,
    /// The table, as SQL.
    pub(crate) relation: String,
    /// The [`MARKER_TABLE`] of its schema, as SQL.
    pub(crate) markers: String,
    /// The names of its columns, or `None` if there is no such table.
    pub(crate) columns: Option<Vec<String>>,
}

/// The rows of a table or a query, in any order.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) struct TableContent {
    pub(crate) rows: u64,
    pub(crate) hash: ContentHash,
}

/// An open transaction, which is rolled back if it is dropped.
pub(crate) trait Transaction: Send {
    /// Runs statements.
    fn execute(&mut self, sql: &str) -> Result<()>;

    /// The first row of a query, as text. A null is empty.
    fn first_row(&mut self, sql: &str) -> Result<Option<Vec<String>>>;

    /// Looks a table up. Fails if the name is that of something else, such as a view.
    fn find(&mut self, name: &str) -> Result<SqlTable>;

    /// Keeps other writers, but no readers, from a table until the transaction ends.
    fn lock(&mut self, table: &SqlTable) -> Result<()>;

    /// The declared type of each of a table's columns, in their order.
    fn declared_types(&mut self, table: &SqlTable) -> Result<Vec<String>>;

    /// The type of a new column for a field.
    fn column_type(&self, field: &Field) -> Result<String>;

    /// Creates a table that holds `rows`, with a primary key if they have a key.
    fn create(&mut self, table: &SqlTable, rows: &NewRows<'_>) -> Result<TableContent>;

    /// Adds rows to a table. Fails if a column would change a value.
    fn insert(&mut self, table: &SqlTable, rows: &NewRows<'_>) -> Result<()>;

    /// Puts rows in a temporary table, as `table` would hold them, and returns the SQL for it.
    fn load(&mut self, table: &SqlTable, rows: &NewRows<'_>) -> Result<String>;

    /// What a table holds. Any change to its rows changes the hash.
    fn content(&mut self, table: &SqlTable) -> Result<TableContent>;

    /// The values that a query returns, without the last digits of floats.
    fn rounded_content(&mut self, query: &str) -> Result<TableContent>;

    /// Another table in which deleting rows of this one would delete or change rows.
    fn cascades_to(&mut self, table: &SqlTable) -> Result<Option<String>>;

    /// A select list that is equal in two rows only if these columns hold exactly the same.
    fn exact_values(&self, columns: &[String]) -> String;

    /// The condition that the rows `t` and `s` differ at all in these columns.
    fn rows_differ(&self, columns: &[String]) -> String;

    /// The table's columns in which a [loaded](Self::load) text can equal another spelling, as `Ann`
    /// equals `ann` in PostgreSQL's `citext`.
    fn loosely_compared_columns(&mut self, _table: &SqlTable) -> Result<Vec<String>> {
        Ok(Vec::new())
    }

    /// SQL for a column of dates, times or timestamps that is equal wherever the day and time are,
    /// if the column's own `=` can tell such values apart by their spelling.
    fn day_and_time(&self, _column: &str) -> Option<String> {
        None
    }

    /// What follows `INSERT` or `UPDATE`, so that a row that breaks a constraint of this table is an
    /// error, whatever the table would do with it otherwise.
    fn conflict_clause(&self, _table: &SqlTable) -> Result<&'static str> {
        Ok("")
    }

    /// What follows the columns of an `INSERT`, so that it sets generated keys too.
    fn insert_modifier(&self) -> &'static str;

    /// As [`first_row`](Self::first_row), for a statement that may fail, or take too long to get a
    /// lock. That gives `None`, and the transaction goes on.
    fn attempt(&mut self, sql: &str) -> Result<Option<Vec<String>>>;

    fn commit(self: Box<Self>) -> Result<()>;
}
