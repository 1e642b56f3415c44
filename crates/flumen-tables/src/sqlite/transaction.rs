//! A sink's transaction in a SQLite file.

use std::path::PathBuf;

use arrow::datatypes::Field;
use flumen_base::{ContentHash, Error, Result};
use rusqlite::Connection;
use rusqlite::types::ValueRef;
use twox_hash::XxHash3_128;

use super::bind::{Affinity, BoundValues, column_type};
use super::connection::{open, texts, to_error};
use super::spool::push_value;
use crate::batch::round_float;
use crate::database::{
    Database, MARKER_TABLE, NewRows, SqlTable, TableContent, Transaction, literal, quote, quote_all,
};

pub(super) struct SqliteFile(pub(super) PathBuf);

impl Database for SqliteFile {
    fn identity(&self) -> ContentHash {
        // The file and its folders may not exist yet.
        let mut folders = self.0.ancestors();
        let real = folders.find_map(|above| {
            let real = above.canonicalize().ok()?;
            Some(
                real.iter()
                    .chain(self.0.strip_prefix(above).ok()?)
                    .collect::<PathBuf>(),
            )
        });
        ContentHash::of_bytes(
            real.as_ref()
                .unwrap_or(&self.0)
                .as_os_str()
                .as_encoded_bytes(),
        )
    }

    fn begin_writing(&self) -> Result<Box<dyn Transaction>> {
        if let Some(folder) = self.0.parent() {
            std::fs::create_dir_all(folder)?;
        }
        SqliteTransaction::begin(open(&self.0, true)?, "BEGIN IMMEDIATE")
    }

    fn begin_reading(&self) -> Result<Option<Box<dyn Transaction>>> {
        if !self.0.try_exists()? {
            return Ok(None);
        }
        SqliteTransaction::begin(open(&self.0, false)?, "BEGIN").map(Some)
    }
}

struct SqliteTransaction {
    connection: Connection,
    /// How many temporary tables there are.
    loaded: usize,
}

impl SqliteTransaction {
    fn begin(connection: Connection, statement: &str) -> Result<Box<dyn Transaction>> {
        connection.execute_batch(statement).map_err(to_error)?;
        Ok(Box::new(Self {
            connection,
            loaded: 0,
        }))
    }

    /// The affinity of the column of each of the rows' fields.
    fn affinities(&self, table: &SqlTable, rows: &NewRows<'_>) -> Result<Vec<Affinity>> {
        let affinity = |column: &String| {
            let sql = format!(
                "SELECT type FROM pragma_table_xinfo({}, 'main') WHERE name = {}",
                literal(&table.name),
                literal(column)
            );
            Ok(Affinity::of(&texts(&self.connection, &sql)?.concat()))
        };
        rows.columns().iter().map(affinity).collect()
    }

    /// The name of the table's `INTEGER PRIMARY KEY`, in which SQLite replaces a null by a new id.
    /// Any other primary key has an index.
    fn row_id_column(&self, table: &SqlTable) -> Result<Option<String>> {
        let sql = format!(
            "SELECT name FROM pragma_table_info({0}, 'main') WHERE pk > 0 AND NOT EXISTS \
             (SELECT 1 FROM pragma_index_list({0}, 'main') WHERE origin = 'pk')",
            literal(&table.name)
        );
        Ok(texts(&self.connection, &sql)?.pop())
    }

    /// Inserts rows into `relation`, and refuses a value that `table` would change.
    fn insert_into(&self, relation: &str, table: &SqlTable, rows: &NewRows<'_>) -> Result<()> {
        let affinities = self.affinities(table, rows)?;
        let row_id = self.row_id_column(table)?;
        let columns = rows.columns();
        let marks = vec!["?"; columns.len()].join(", ");
        let sql = format!(
            "INSERT {} INTO {relation} ({}) VALUES ({marks})",
            self.conflict_clause(table)?,
            quote_all("", &columns)
        );
        let mut statement = self.connection.prepare(&sql).map_err(to_error)?;
        rows.for_each(|batch| {
            if let Some(name) = &row_id
                && let Some(ids) = batch.column_by_name(name)
                && ids.logical_null_count() > 0
            {
                return Err(Error::data(format!(
                    "the column `{name}` is an `INTEGER PRIMARY KEY`, which cannot hold a null"
                ))
                .with_hint("give each row an id, or `drop` the field to have SQLite number them"));
            }
            let fields = columns.iter().zip(batch.columns()).zip(&affinities);
            let fields =
                fields.map(|((name, array), affinity)| BoundValues::new(name, array, *affinity));
            let fields = fields.collect::<Result<Vec<_>>>()?;
            for row in 0..batch.num_rows() {
                for (index, values) in fields.iter().enumerate() {
                    let value = values.get(row)?;
                    statement
                        .raw_bind_parameter(index + 1, value)
                        .map_err(to_error)?;
                }
                if let Err(error) = statement.raw_execute() {
                    let values = fields.iter().map(|values| values.text(row));
                    let values = values.collect::<Result<Vec<_>>>()?.join(", ");
                    return Err(to_error(error).context(format_args!("the row ({values:.200})")));
                }
            }
            Ok(())
        })
    }

    /// Hashes a query's rows in any order, and the names of its columns.
    fn hash_rows(&self, query: &str, change_float: fn(f64) -> f64) -> Result<TableContent> {
        let mut statement = self.connection.prepare(query).map_err(to_error)?;
        let width = statement.column_count();
        let names: Vec<String> = statement
            .columns()
            .map(|column| column.name().into())
            .collect();
        let mut rows = statement.query([]).map_err(to_error)?;
        let mut bytes = Vec::new();
        let mut count = 0;
        let mut sum = 0_u128;
        while let Some(row) = rows.next().map_err(to_error)? {
            bytes.clear();
            for index in 0..width {
                let value = match row.get_ref(index).map_err(to_error)? {
                    ValueRef::Real(float) => ValueRef::Real(change_float(float)),
                    value => value,
                };
                push_value(&mut bytes, value);
            }
            sum = sum.wrapping_add(XxHash3_128::oneshot(&bytes));
            count += 1;
        }
        Ok(TableContent {
            rows: count,
            hash: flumen_base::digest(&(names, sum.to_string()))?,
        })
    }
}

impl Transaction for SqliteTransaction {
    fn execute(&mut self, sql: &str) -> Result<()> {
        self.connection.execute_batch(sql).map_err(to_error)
    }

    fn first_row(&mut self, sql: &str) -> Result<Option<Vec<String>>> {
        let mut statement = self.connection.prepare(sql).map_err(to_error)?;
        let width = statement.column_count();
        let mut rows = statement.query([]).map_err(to_error)?;
        let Some(row) = rows.next().map_err(to_error)? else {
            return Ok(None);
        };
        let text = |index: usize| {
            Ok(match row.get_ref(index).map_err(to_error)? {
                ValueRef::Null => String::new(),
                ValueRef::Integer(int) => int.to_string(),
                ValueRef::Real(float) => float.to_string(),
                ValueRef::Text(bytes) | ValueRef::Blob(bytes) => {
                    String::from_utf8_lossy(bytes).into()
                }
            })
        };
        (0..width).map(text).collect::<Result<_>>().map(Some)
    }

    fn find(&mut self, name: &str) -> Result<SqlTable> {
        let found = self.first_row(&format!(
            "SELECT name, type FROM sqlite_schema WHERE name = {} COLLATE NOCASE \
             AND type <> 'trigger'",
            literal(name)
        ))?;
        let (name, columns) = match found.as_deref() {
            Some([name, kind]) if kind == "table" => {
                let sql = format!(
                    "SELECT name FROM pragma_table_info({}, 'main')",
                    literal(name)
                );
                (&**name, Some(texts(&self.connection, &sql)?))
            }
            Some([_, kind]) => return Err(Error::mistake(format!("it is a {kind}, not a table"))),
            _ => (name, None),
        };
        Ok(SqlTable {
            name: name.into(),
            relation: format!("main.{}", quote(name)),
            markers: format!("main.{MARKER_TABLE}"),
            columns,
        })
    }

    fn lock(&mut self, _: &SqlTable) -> Result<()> {
        // `BEGIN IMMEDIATE` has locked the whole file.
        Ok(())
    }

    fn declared_types(&mut self, table: &SqlTable) -> Result<Vec<String>> {
        let name = literal(&table.name);
        texts(
            &self.connection,
            &format!("SELECT type FROM pragma_table_info({name}, 'main')"),
        )
    }

    fn column_type(&self, field: &Field) -> Result<String> {
        column_type(field)
    }

    fn create(&mut self, table: &SqlTable, rows: &NewRows<'_>) -> Result<TableContent> {
        let define = |field: &Field| Ok(format!("{} {}", quote(field.name()), column_type(field)?));
        let fields = rows.schema.fields().iter();
        let mut parts = fields
            .map(|field| define(field))
            .collect::<Result<Vec<_>>>()?;
        if !rows.key.is_empty() {
            parts.push(format!("PRIMARY KEY ({})", quote_all("", &rows.key)));
        }
        self.execute(&format!(
            "CREATE TABLE {} ({})",
            table.relation,
            parts.join(", ")
        ))?;
        self.insert(table, rows)?;
        self.content(table)
    }

    fn insert(&mut self, table: &SqlTable, rows: &NewRows<'_>) -> Result<()> {
        self.insert_into(&table.relation, table, rows)
    }

    fn load(&mut self, table: &SqlTable, rows: &NewRows<'_>) -> Result<String> {
        self.loaded += 1;
        let name = format!("flumen_new_{}", self.loaded);
        // A table that is made by a query has the affinities of the query's columns.
        self.execute(&format!(
            "CREATE TEMP TABLE {name} AS SELECT {} FROM {} WHERE false",
            quote_all("", &rows.columns()),
            table.relation
        ))?;
        let relation = format!("temp.{name}");
        self.insert_into(&relation, table, rows)?;
        if !rows.key.is_empty() {
            let key = quote_all("", &rows.key);
            self.execute(&format!("CREATE INDEX {relation}_key ON {name} ({key})"))?;
        }
        Ok(relation)
    }

    fn content(&mut self, table: &SqlTable) -> Result<TableContent> {
        self.hash_rows(&format!("SELECT * FROM {}", table.relation), |float| float)
    }

    fn rounded_content(&mut self, query: &str) -> Result<TableContent> {
        self.hash_rows(query, round_float)
    }

    fn cascades_to(&mut self, table: &SqlTable) -> Result<Option<String>> {
        let sql = format!(
            "SELECT other.name FROM sqlite_schema AS other, pragma_foreign_key_list(other.name) AS key \
             WHERE other.type = 'table' AND other.name <> {0} AND key.\"table\" = {0} COLLATE NOCASE \
             AND key.on_delete NOT IN ('NO ACTION', 'RESTRICT')",
            literal(&table.name)
        );
        Ok(texts(&self.connection, &sql)?.into_iter().next())
    }

    fn exact_values(&self, columns: &[String]) -> String {
        let exact = |column: &String| format!("{} COLLATE BINARY", quote(column));
        columns.iter().map(exact).collect::<Vec<_>>().join(", ")
    }

    fn rows_differ(&self, columns: &[String]) -> String {
        // The collation is that of the left side, which is a temporary table's and so exact.
        format!(
            "({}) IS NOT ({})",
            quote_all("s.", columns),
            quote_all("t.", columns)
        )
    }

    fn day_and_time(&self, column: &str) -> Option<String> {
        let column = quote(column);
        // A time gets a date, so that its fraction starts where a timestamp's does.
        // `datetime` reads an offset only as `+01:00`, and gives null for `+01` and `+0100`.
        let text = format!(
            "CASE WHEN {column} GLOB '[0-9][0-9]:*' THEN '2000-01-01 ' || {column} \
             WHEN {column} GLOB '*:*[+-][0-9][0-9]' THEN {column} || ':00' \
             WHEN {column} GLOB '*:*[+-][0-9][0-9][0-9][0-9]' \
             THEN substr({column}, 1, length({column}) - 2) || ':' || substr({column}, -2) \
             ELSE {column} END"
        );
        // `datetime` drops the fraction of a second, which starts at the 20th character.
        Some(format!(
            "datetime({text}) || printf('%.9f', CAST('0' || substr({text}, 20) AS REAL))"
        ))
    }

    fn conflict_clause(&self, table: &SqlTable) -> Result<&'static str> {
        // A statement's clause also overrides those in the table's triggers, so only a table with
        // an `ON CONFLICT` of its own gets one.
        let sql = format!(
            "SELECT upper(sql) FROM main.sqlite_schema WHERE type = 'table' AND name = {}",
            literal(&table.name)
        );
        let definition = texts(&self.connection, &sql)?.concat();
        let words: Vec<&str> = definition.split_whitespace().collect();
        let has_own = words.windows(2).any(|pair| pair == ["ON", "CONFLICT"]);
        Ok(if has_own { "OR ABORT" } else { "" })
    }

    fn insert_modifier(&self) -> &'static str {
        ""
    }

    fn attempt(&mut self, sql: &str) -> Result<Option<Vec<String>>> {
        match self.first_row(sql) {
            // Some errors, such as a full disk, roll the whole transaction back.
            Err(error) if self.connection.is_autocommit() => Err(error),
            outcome => Ok(outcome.unwrap_or_default()),
        }
    }

    fn commit(mut self: Box<Self>) -> Result<()> {
        self.execute("COMMIT")
    }
}
