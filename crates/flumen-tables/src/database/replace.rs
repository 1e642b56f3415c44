//! Makes a sink's rows those of its table, inside a transaction.

use std::collections::BTreeSet;

use arrow::datatypes::{DataType, SchemaRef};
use flumen_base::{ContentHash, Error, Result, digest, unknown_name};
use flumen_graph::{Old, WriteOptions, type_name};

use super::column_kind::changes_kind;
use super::marker::{ColumnAmbiguities, Marker, ambiguities_after};
use super::new_rows::NewRows;
use super::sql::{quote, quote_all};
use super::transaction::{SqlTable, TableContent, Transaction};
use crate::connector::StagedRows;

/// One run's write to a table.
pub(super) struct TableWrite {
    /// The table's name in its database.
    pub(super) table: String,
    pub(super) options: WriteOptions,
    pub(super) rows: StagedRows,
    /// The sink's fields, with the metadata that says which are ambiguous.
    pub(super) written: SchemaRef,
    pub(super) pipeline: Option<String>,
    pub(super) steps: ContentHash,
    /// As [`Marker::settled_files`].
    pub(super) settled_files: BTreeSet<String>,
}

/// The version of a table with this content. Under `old: keep` it may hold anybody's rows, so its
/// version is another, which never vouches for them.
pub(super) fn version(content: TableContent, keeps: bool) -> Result<ContentHash> {
    digest(&(content.rows, content.hash, keeps))
}

impl TableWrite {
    fn keeps(&self) -> bool {
        self.options.old == Some(Old::Keep)
    }

    /// Writes the rows, and returns the table's new version. `ours` are the versions that the
    /// flow's record vouches for.
    pub(super) fn apply(
        &self,
        transaction: &mut dyn Transaction,
        ours: &[ContentHash],
    ) -> Result<ContentHash> {
        let table = transaction.find(&self.table)?;
        let columns = table.columns.as_deref().unwrap_or_default();
        let rows = NewRows::new(&self.rows, &self.options.key, columns)?;
        let buckets = if rows.key.is_empty() {
            Vec::new()
        } else {
            rows.bucket_hashes()?
        };
        let mut created = true;
        let mut ambiguities = ColumnAmbiguities::new();
        let content = if table.columns.is_some() {
            transaction.lock(&table)?;
            let marker = Marker::read(transaction, &table)?;
            created = marker.as_ref().is_some_and(|marker| marker.created);
            let mut replacement = Replacement {
                write: self,
                transaction,
                table: &table,
                rows: &rows,
            };
            replacement.run(marker.as_ref(), ours, &buckets)?;
            if let Some(marker) = marker {
                ambiguities = marker.ambiguities;
            }
            transaction.content(&table)?
        } else {
            transaction.create(&table, &rows)?
        };
        if content.rows != rows.total() && !self.keeps() {
            return Err(Error::data(format!(
                "the table would have {} rows, and not the flow's {}",
                content.rows,
                rows.total()
            ))
            .with_hint("look for a trigger or a rule that adds or drops rows"));
        }
        let marker = Marker {
            version: version(content, self.keeps())?,
            pipeline: self.pipeline.clone(),
            steps: self.steps,
            created,
            buckets,
            settled_files: self.settled_files.clone(),
            ambiguities: ambiguities_after(&self.written, ambiguities, self.keeps()),
        };
        marker.write(transaction, &table)?;
        Ok(marker.version)
    }

    /// How the table's rows differ from these, if they do. Rows that `old: keep` keeps do not count.
    pub(super) fn difference(
        &self,
        transaction: &mut dyn Transaction,
        name: &str,
    ) -> Result<Option<String>> {
        let table = transaction.find(&self.table)?;
        let Some(columns) = &table.columns else {
            return Ok(Some(format!("`{name}` is missing")));
        };
        let rows = NewRows::new(&self.rows, &self.options.key, columns)?;
        if let Some(field) = rows.columns().iter().find(|name| !columns.contains(name)) {
            return Ok(Some(format!("`{name}` has no column `{field}`")));
        }
        let new = transaction.load(&table, &rows)?;
        let list = quote_all("t.", &rows.columns());
        let expected = transaction.rounded_content(&format!("SELECT {list} FROM {new} AS t"))?;
        let mut present = format!("SELECT {list} FROM {} AS t", table.relation);
        if self.keeps() {
            present += &format!(" JOIN {new} AS s ON {}", same_key(&rows.key));
        }
        let found = transaction.rounded_content(&present)?;
        Ok(if found == expected {
            None
        } else if found.rows == expected.rows {
            Some(format!("the rows in `{name}` differ from a clean run's"))
        } else {
            Some(format!(
                "`{name}` has {} rows, and a clean run writes {}",
                found.rows, expected.rows
            ))
        })
    }
}

/// A write to a table that exists, and is locked.
struct Replacement<'a> {
    write: &'a TableWrite,
    transaction: &'a mut dyn Transaction,
    table: &'a SqlTable,
    rows: &'a NewRows<'a>,
}

impl Replacement<'_> {
    fn run(
        &mut self,
        marker: Option<&Marker>,
        ours: &[ContentHash],
        buckets: &[u64],
    ) -> Result<()> {
        let write = self.write;
        let present = self.transaction.content(self.table)?;
        let as_ours = version(present, false)?;
        let as_written = version(present, write.keeps())?;
        let intact = marker.filter(|marker| [as_ours, as_written].contains(&marker.version));
        let is_created = marker.is_some_and(|marker| marker.created);
        if is_created {
            self.check_types_still_suit()?;
        }
        self.add_columns(is_created)?;

        let is_ours = ours.contains(&as_ours)
            || intact.is_some_and(|marker| {
                marker.pipeline == write.pipeline || marker.steps == write.steps
            });
        if present.rows > 0 && !is_ours && write.options.old.is_none() {
            self.check_nothing_is_lost(intact)?;
        }
        if self.rows.key.is_empty() {
            return self.replace_all(present.rows);
        }
        let changed = intact.and_then(|marker| self.rows.only_changed(&marker.buckets, buckets));
        match changed {
            Some(changed) => self.merge_changed(&changed, present.rows),
            None => self.merge_all(),
        }
    }

    /// Fails if a column that Flumen created would get values of another kind, such as text.
    /// Nobody chose its type, and readers would sort and compare otherwise than after a clean run.
    fn check_types_still_suit(&mut self) -> Result<()> {
        let columns = self.table.columns.as_deref().unwrap_or_default();
        let declared_types = self.transaction.declared_types(self.table)?;
        for (name, declared) in columns.iter().zip(declared_types) {
            let Some((index, field)) = self.rows.schema.column_with_name(name) else {
                continue;
            };
            let declared = declared.to_ascii_lowercase();
            if changes_kind(&declared, field.data_type()) && self.rows.has_values(index)? {
                return Err(Error::data(format!(
                    "the column `{name}` was created as `{declared}`, and its field now has the \
                     type {}",
                    type_name(field.data_type())
                ))
                .with_hint(
                    "give the field its earlier type with `types` or `cast`; or rename or drop \
                     the table, and the next run creates it anew",
                ));
            }
        }
        Ok(())
    }

    /// Adds a column for each field that has none, if the table is of Flumen's making.
    fn add_columns(&mut self, may_add: bool) -> Result<()> {
        let columns = self.table.columns.as_deref().unwrap_or_default();
        for field in self.rows.schema.fields() {
            if columns.contains(field.name()) {
                continue;
            }
            if !may_add {
                return Err(unknown_name(
                    "column",
                    field.name(),
                    columns.iter().map(|name| &**name),
                ));
            }
            let column_type = self.transaction.column_type(field)?;
            self.transaction.execute(&format!(
                "ALTER TABLE {} ADD COLUMN {} {column_type}",
                self.table.relation,
                quote(field.name())
            ))?;
        }
        Ok(())
    }

    /// Fails unless every row of the table, with all its columns, is among the new rows.
    fn check_nothing_is_lost(&mut self, intact: Option<&Marker>) -> Result<()> {
        let columns = self.table.columns.as_deref().unwrap_or_default();
        let written = self.rows.columns();
        if columns.iter().all(|column| written.contains(column)) {
            let new = self.transaction.load(self.table, self.rows)?;
            let values = self.transaction.exact_values(columns);
            let lost = format!(
                "SELECT 1 FROM (SELECT {values} FROM {} EXCEPT SELECT {values} FROM {new} AS s) \
                 AS lost LIMIT 1",
                self.table.relation
            );
            if self.transaction.first_row(&lost)?.is_none() {
                return Ok(());
            }
        }
        let message = match intact.map(|marker| &marker.pipeline) {
            Some(Some(pipeline)) => format!("the table has rows that `{pipeline}` wrote"),
            Some(None) => "the table has rows that another program wrote with Flumen".into(),
            None => "the table has rows that this flow did not write, or that were changed".into(),
        };
        Err(Error::data(message).with_hint(
            "set `old: drop` to replace them, or `old: keep` with a `key` to leave those with \
             other keys",
        ))
    }

    /// Deletes and inserts. Unlike `TRUNCATE`, that lets readers go on, and see the old rows.
    fn replace_all(&mut self, present_rows: u64) -> Result<()> {
        if present_rows > 0 {
            if let Some(other) = self.transaction.cascades_to(self.table)? {
                let message =
                    format!("replacing every row would delete or change rows of `{other}`");
                return Err(Error::data(message)
                    .with_hint("set a `key`, so that only the rows that have gone are deleted"));
            }
            self.transaction
                .execute(&format!("DELETE FROM {}", self.table.relation))?;
        }
        self.transaction.insert(self.table, self.rows)
    }

    fn merge_all(&mut self) -> Result<()> {
        let new = self.load_unique(self.rows)?;
        if self.write.keeps() {
            self.check_keys_are_spelled_alike(&new)?;
        } else {
            // Even rows that Flumen wrote may repeat a key, if that write had another key or none.
            let relation = &self.table.relation;
            let key = quote_all("", &self.rows.key);
            self.transaction.execute(&format!(
                "DELETE FROM {relation} WHERE ({key}) IN \
                 (SELECT {key} FROM {relation} GROUP BY {key} HAVING count(*) > 1)"
            ))?;
            self.delete_others(&new)?;
        }
        self.upsert(&new)
    }

    /// Sends only the `changed` rows. The table holds all the others, from the last write.
    fn merge_changed(&mut self, changed: &NewRows<'_>, present_rows: u64) -> Result<()> {
        let new = self.load_unique(changed)?;
        if self.write.keeps() {
            self.check_keys_are_spelled_alike(&new)?;
        } else {
            let count = format!("SELECT count(*) {}", self.rows_with_new_keys(&new));
            let added = self.transaction.first_row(&count)?.unwrap_or_default();
            // If the present rows and the added ones make the new total, no row is to be deleted.
            // Otherwise every key must be sent, to find the rows that are.
            let expected = self.rows.total().checked_sub(present_rows);
            if expected.is_none_or(|expected| added != [expected.to_string()]) {
                let keys = self.load_unique(&self.rows.only_keys()?)?;
                self.delete_others(&keys)?;
            }
        }
        self.upsert(&new)
    }

    /// Loads rows, and fails if two of them have one key.
    fn load_unique(&mut self, rows: &NewRows<'_>) -> Result<String> {
        let new = self.transaction.load(self.table, rows)?;
        let key = quote_all("", &rows.key);
        let repeated =
            format!("SELECT {key} FROM {new} AS s GROUP BY {key} HAVING count(*) > 1 LIMIT 1");
        match self.transaction.first_row(&repeated)? {
            Some(values) => Err(Error::data(format!(
                "several rows have the key ({}) = ({})",
                rows.key.join(", "),
                values.join(", ")
            ))
            .with_hint("keep one row for each key with `distinct` or `top`")),
            None => Ok(new),
        }
    }

    /// Fails if a row that would be kept has the key of a `new` row in another spelling, such as a
    /// date for its midnight. Readers would get that key twice.
    fn check_keys_are_spelled_alike(&mut self, new: &str) -> Result<()> {
        let key = &self.rows.key;
        let comparable = |column: &String| {
            let day_and_time = match self.rows.schema.column_with_name(column) {
                Some((_, field))
                    if matches!(
                        field.data_type(),
                        DataType::Date32
                            | DataType::Timestamp(..)
                            | DataType::Time32(_)
                            | DataType::Time64(_)
                    ) =>
                {
                    self.transaction.day_and_time(column)
                }
                _ => None,
            };
            day_and_time.unwrap_or_else(|| quote(column))
        };
        let values: Vec<String> = key.iter().map(comparable).collect();
        if values
            .iter()
            .zip(key)
            .all(|(value, column)| *value == quote(column))
        {
            return Ok(());
        }
        let values = values.join(", ");
        let respelled = format!(
            "SELECT {} FROM {} AS t WHERE NOT EXISTS (SELECT 1 FROM {new} AS s WHERE {}) \
             AND ({values}) IN (SELECT {values} FROM {new}) LIMIT 1",
            quote_all("", key),
            self.table.relation,
            same_key(key)
        );
        match self.transaction.first_row(&respelled)? {
            Some(kept) => Err(Error::data(format!(
                "the table has the key ({}) = ({}), which the flow now gives in another spelling \
                 of its date or time",
                key.join(", "),
                kept.join(", ")
            ))
            .with_hint(
                "give the field its earlier type with `types` or `cast`, make it text that is \
                 spelled as in the table, or delete that row",
            )),
            None => Ok(()),
        }
    }

    fn delete_others(&mut self, new: &str) -> Result<()> {
        self.transaction.execute(&format!(
            "DELETE FROM {} AS t WHERE NOT EXISTS (SELECT 1 FROM {new} AS s WHERE {})",
            self.table.relation,
            same_key(&self.rows.key)
        ))
    }

    /// Updates the rows that differ from the `new` ones, and inserts those that are missing.
    fn upsert(&mut self, new: &str) -> Result<()> {
        let relation = &self.table.relation;
        let columns = self.rows.columns();
        let on_conflict = self.transaction.conflict_clause(self.table)?;
        let mut values = columns.clone();
        // A key is updated too if it may match a row that spells it otherwise.
        let loose = self.transaction.loosely_compared_columns(self.table)?;
        values.retain(|column| !self.rows.key.contains(column) || loose.contains(column));
        if !values.is_empty() {
            let assign = |column: &String| format!("{0} = s.{0}", quote(column));
            let assignments: Vec<String> = values.iter().map(assign).collect();
            self.transaction.execute(&format!(
                "UPDATE {on_conflict} {relation} AS t SET {} FROM {new} AS s WHERE {} AND {}",
                assignments.join(", "),
                same_key(&self.rows.key),
                self.transaction.rows_differ(&values)
            ))?;
        }
        self.transaction.execute(&format!(
            "INSERT {on_conflict} INTO {relation} ({}) {} SELECT {} {}",
            quote_all("", &columns),
            self.transaction.insert_modifier(),
            quote_all("s.", &columns),
            self.rows_with_new_keys(new)
        ))
    }

    /// The end of a query of the `new` rows, as `s`, whose keys the table lacks.
    fn rows_with_new_keys(&self, new: &str) -> String {
        format!(
            "FROM {new} AS s LEFT JOIN {} AS t ON {} WHERE t.{} IS NULL",
            self.table.relation,
            same_key(&self.rows.key),
            quote(&self.rows.key[0])
        )
    }
}

/// The condition that the rows `s` and `t` have the same key.
fn same_key(key: &[String]) -> String {
    let equal = |column: &String| format!("s.{0} = t.{0}", quote(column));
    key.iter().map(equal).collect::<Vec<_>>().join(" AND ")
}
