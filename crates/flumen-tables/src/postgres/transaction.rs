//! A sink's transaction in PostgreSQL.

use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};

use arrow::array::RecordBatch;
use arrow::datatypes::{DataType, Field};
use bytes::Bytes;
use flumen_base::{ContentHash, Error, Result, digest};
use futures::SinkExt;
use tokio_postgres::types::{Kind, Type};

use super::content::{HASH_OF_VALUES, HASH_OF_VERSION, MAX_SMALL_ROWS, goes_by_versions};
use super::copy_reader::CopyReader;
use super::decode::{COPY_HEADER, WireType};
use super::encode::{COPY_TRAILER, encode_rows, own_type};
use super::options::ConnectOptions;
use super::relation::{FoundRelation, RelationName, check_name};
use super::session::{Session, parse_number};
use super::target::TargetColumn;
use crate::batch::{RowHash, round_floats};
use crate::database::{
    Database, NewRows, SqlTable, TableContent, Transaction, literal, quote, quote_all,
    unsupported_type,
};

/// How long an [attempt](Transaction::attempt) waits for a lock.
const ATTEMPT_TIMEOUT: &str = "5s";

pub(super) struct PostgresDatabase {
    pub(super) options: ConnectOptions,
    /// Counts the run's commits.
    pub(super) commits: Arc<AtomicU64>,
}

impl Database for PostgresDatabase {
    fn identity(&self) -> ContentHash {
        self.options.identity()
    }

    fn begin_writing(&self) -> Result<Box<dyn Transaction>> {
        // Each statement must see what was committed before the table was locked.
        let session = Session::begin(&self.options, "BEGIN ISOLATION LEVEL READ COMMITTED")?;
        Ok(Box::new(PostgresTransaction {
            session,
            commits: Arc::clone(&self.commits),
            loaded: 0,
        }))
    }

    fn begin_reading(&self) -> Result<Option<Box<dyn Transaction>>> {
        // A read-only transaction could make no temporary table.
        self.begin_writing().map(Some)
    }
}

struct PostgresTransaction {
    session: Session,
    commits: Arc<AtomicU64>,
    /// How many temporary tables there are.
    loaded: usize,
}

impl PostgresTransaction {
    /// Sends the rows in these `types`, each batch once it has passed the `check`.
    fn copy(
        &self,
        relation: &str,
        rows: &NewRows<'_>,
        types: &[Type],
        options: &str,
        check: impl Fn(&RecordBatch) -> Result<()>,
    ) -> Result<()> {
        let list = quote_all("", &rows.columns());
        let sql = format!("COPY {relation} ({list}) FROM STDIN (FORMAT binary{options})");
        let mut sink = Box::pin(self.session.copy_in(&sql)?);
        let mut bytes = COPY_HEADER.to_vec();
        rows.for_each(|batch| {
            check(&batch)?;
            encode_rows(&batch, types, &mut bytes)?;
            let next = Vec::with_capacity(bytes.len());
            let full = Bytes::from(std::mem::replace(&mut bytes, next));
            self.session.wait(sink.feed(full))
        })?;
        bytes.extend(COPY_TRAILER);
        self.session.wait(sink.send(bytes.into()))?;
        self.session.wait(sink.as_mut().finish()).map(drop)
    }

    fn copy_columns(
        &self,
        relation: &str,
        rows: &NewRows<'_>,
        columns: &[TargetColumn],
    ) -> Result<()> {
        let types: Vec<Type> = columns.iter().map(|column| column.sent.clone()).collect();
        self.copy(relation, rows, &types, "", |batch| {
            let mut pairs = columns.iter().zip(batch.columns());
            pairs.try_for_each(|(column, values)| column.check_lengths(values))
        })
    }

    fn load_columns(&mut self, columns: &[TargetColumn], rows: &NewRows<'_>) -> Result<String> {
        self.loaded += 1;
        let relation = format!("pg_temp.flumen_new_{}", self.loaded);
        let list = |item: fn(&TargetColumn) -> String| {
            columns.iter().map(item).collect::<Vec<_>>().join(", ")
        };
        let definitions =
            list(|column| format!("{} {}", quote(&column.name), column.temporary_type()));
        self.execute(&format!(
            "CREATE TEMP TABLE {relation} ({definitions}) ON COMMIT DROP"
        ))?;
        self.copy_columns(&relation, rows, columns)?;
        self.execute(&format!("ANALYZE {relation}"))?;
        for column in columns {
            let Some(loss) = column.loss() else { continue };
            let name = &column.name;
            let query = format!(
                "SELECT {}::text FROM {relation} WHERE {loss} LIMIT 1",
                quote(name)
            );
            let lost = self.session.row(&query);
            let lost = lost.map_err(|error| error.context(format_args!("the column `{name}`")))?;
            if let Some([value]) = lost {
                return Err(column.cannot_hold(&value));
            }
        }
        let values = list(|column| format!("{} AS {}", column.value(), quote(&column.name)));
        Ok(format!("(SELECT {values} FROM {relation})"))
    }

    fn found(&self, table: &SqlTable) -> Result<FoundRelation> {
        let found = FoundRelation::find(&self.session, &RelationName::parse(&table.relation)?)?;
        found.ok_or_else(|| Error::io("the table was dropped during this run"))
    }

    /// The content whose number of rows and sum of hashes a query returns.
    fn summed(&self, table: &SqlTable, query: &str) -> Result<TableContent> {
        let row = self.session.rows(query)?.concat();
        let columns = self
            .session
            .describe(&format!("SELECT * FROM {}", table.relation))?;
        let names: Vec<&str> = columns
            .columns()
            .iter()
            .map(|column| column.name())
            .collect();
        Ok(TableContent {
            rows: parse_number(row.first().map_or("", |count| count))?,
            hash: digest(&(names, row))?,
        })
    }
}

impl Transaction for PostgresTransaction {
    fn execute(&mut self, sql: &str) -> Result<()> {
        self.session.execute(sql)
    }

    fn first_row(&mut self, sql: &str) -> Result<Option<Vec<String>>> {
        Ok(self.session.rows(sql)?.into_iter().next())
    }

    fn find(&mut self, name: &str) -> Result<SqlTable> {
        let mut name = RelationName::parse(name)?;
        let mut columns = None;
        if let Some(found) = FoundRelation::find(&self.session, &name)? {
            if !found.is_table {
                return Err(Error::mistake("it is not a table, so it cannot be written"));
            }
            name = found.name;
            let statement = self
                .session
                .describe(&format!("SELECT * FROM {}", name.sql()))?;
            columns = Some(
                statement
                    .columns()
                    .iter()
                    .map(|column| column.name().into())
                    .collect(),
            );
        }
        Ok(SqlTable {
            relation: name.sql(),
            markers: name.markers().sql(),
            name: name.name,
            columns,
        })
    }

    fn lock(&mut self, table: &SqlTable) -> Result<()> {
        self.execute(&format!(
            "LOCK TABLE {} IN SHARE ROW EXCLUSIVE MODE",
            table.relation
        ))
    }

    fn declared_types(&mut self, table: &SqlTable) -> Result<Vec<String>> {
        let rows = self.session.rows(&format!(
            "SELECT format_type(atttypid, atttypmod) FROM pg_attribute \
             WHERE attrelid = {}::regclass AND attnum > 0 AND NOT attisdropped ORDER BY attnum",
            literal(&table.relation)
        ))?;
        Ok(rows.concat())
    }

    fn column_type(&self, field: &Field) -> Result<String> {
        check_name(field.name())?;
        let own =
            own_type(field.data_type()).ok_or_else(|| unsupported_type(field, "PostgreSQL"))?;
        let (own, item, brackets) = match (own.kind(), field.data_type()) {
            (Kind::Array(own), DataType::List(item)) => (own, item.data_type(), "[]"),
            (_, item) => (&own, item, ""),
        };
        Ok(match item {
            DataType::Decimal128(precision, scale) => {
                format!("numeric({precision},{scale}){brackets}")
            }
            _ => format!("{}{brackets}", own.name()),
        })
    }

    fn create(&mut self, table: &SqlTable, rows: &NewRows<'_>) -> Result<TableContent> {
        let relation = &table.relation;
        let mut definitions = Vec::new();
        let mut types = Vec::new();
        for field in rows.schema.fields() {
            definitions.push(format!(
                "{} {}",
                quote(field.name()),
                self.column_type(field)?
            ));
            types.extend(own_type(field.data_type()));
        }
        self.execute(&format!(
            "CREATE TABLE {relation} ({})",
            definitions.join(", ")
        ))?;
        // Frozen rows need not be written again by their first reader.
        self.copy(relation, rows, &types, ", FREEZE", |_| Ok(()))?;
        if !rows.key.is_empty() {
            let key = quote_all("", &rows.key);
            self.execute(&format!("ALTER TABLE {relation} ADD PRIMARY KEY ({key})"))?;
        }
        let total = rows.total();
        if total <= MAX_SMALL_ROWS {
            return self.content(table);
        }
        // All the rows have one version, so the first tells the sum.
        let sum = format!("{total}::numeric * {HASH_OF_VERSION}");
        self.summed(
            table,
            &format!("SELECT {total}, {sum} FROM {relation} AS t LIMIT 1"),
        )
    }

    fn insert(&mut self, table: &SqlTable, rows: &NewRows<'_>) -> Result<()> {
        let columns = TargetColumn::all(&self.session, table, rows)?;
        // `COPY` cannot write to a table that has policies for its rows.
        if columns.iter().all(|column| column.is_direct) && self.found(table)?.has_plain_rows {
            return self.copy_columns(&table.relation, rows, &columns);
        }
        let new = self.load_columns(&columns, rows)?;
        self.execute(&format!(
            "INSERT INTO {} ({}) {} SELECT * FROM {new} AS s",
            table.relation,
            quote_all("", &rows.columns()),
            self.insert_modifier()
        ))
    }

    fn load(&mut self, table: &SqlTable, rows: &NewRows<'_>) -> Result<String> {
        self.load_columns(&TargetColumn::all(&self.session, table, rows)?, rows)
    }

    fn content(&mut self, table: &SqlTable) -> Result<TableContent> {
        let hash = if goes_by_versions(&self.session, &self.found(table)?)? {
            HASH_OF_VERSION
        } else {
            HASH_OF_VALUES
        };
        self.summed(
            table,
            &format!("SELECT count(*), sum({hash}) FROM {} AS t", table.relation),
        )
    }

    fn rounded_content(&mut self, query: &str) -> Result<TableContent> {
        let wire = |column: &tokio_postgres::Column| match *column.type_() {
            Type::FLOAT4 | Type::FLOAT8 => (column.name().into(), WireType::Float),
            _ => (column.name().into(), WireType::Text),
        };
        let columns = self
            .session
            .describe(query)?
            .columns()
            .iter()
            .map(wire)
            .collect();
        let mut reader =
            CopyReader::start(&self.session, columns, &format!("FROM ({query}) AS t"))?;
        let mut hash = RowHash::new(false);
        while let Some(batch) = reader.next_batch(&self.session)? {
            let columns = batch.columns.into_iter().map(|column| ("", column, true));
            hash.add(
                &round_floats(&RecordBatch::try_from_iter_with_nullable(columns)?)?,
                0,
            )?;
        }
        Ok(TableContent {
            rows: hash.rows(),
            hash: hash.finish(),
        })
    }

    fn cascades_to(&mut self, table: &SqlTable) -> Result<Option<String>> {
        // A delete reaches partitions and tables that inherit. A foreign key may point at any of
        // those, and the new rows would not bring back a column that only an heir has.
        let other = self.session.row(&format!(
            "WITH RECURSIVE family (id) AS (SELECT {0}::regclass::oid \
               UNION SELECT inhrelid FROM pg_inherits JOIN family ON inhparent = id) \
             SELECT conrelid::regclass FROM pg_constraint WHERE confrelid IN (TABLE family) \
               AND conrelid NOT IN (TABLE family) AND confdeltype NOT IN ('a', 'r') \
             UNION ALL SELECT attrelid::regclass FROM pg_attribute WHERE attrelid IN (TABLE family) \
               AND attrelid <> {0}::regclass AND attnum > 0 AND attinhcount = 0 AND NOT attisdropped",
            literal(&table.relation)
        ))?;
        Ok(other.map(|[name]| name))
    }

    fn exact_values(&self, columns: &[String]) -> String {
        format!("ROW({})::text COLLATE \"C\"", quote_all("", columns))
    }

    fn rows_differ(&self, columns: &[String]) -> String {
        // This compares the stored bytes, so it works for a type such as `json` that has no `=`.
        let [ours, theirs] = ["s.", "t."].map(|rows| quote_all(rows, columns));
        format!("record_image_ne(ROW({ours}), ROW({theirs}))")
    }

    fn loosely_compared_columns(&mut self, table: &SqlTable) -> Result<Vec<String>> {
        // A domain has the output function of its base type.
        let rows = self.session.rows(&format!(
            "SELECT attname FROM pg_attribute JOIN pg_collation c ON c.oid = attcollation \
               JOIN pg_type t ON t.oid = atttypid JOIN pg_proc p ON p.oid = typoutput \
             WHERE attrelid = {}::regclass AND (proname = 'citextout' OR NOT collisdeterministic)",
            literal(&table.relation)
        ))?;
        Ok(rows.concat())
    }

    fn insert_modifier(&self) -> &'static str {
        "OVERRIDING SYSTEM VALUE"
    }

    fn attempt(&mut self, sql: &str) -> Result<Option<Vec<String>>> {
        self.execute(&format!(
            "SAVEPOINT attempt; SET LOCAL lock_timeout = '{ATTEMPT_TIMEOUT}'"
        ))?;
        let outcome = self.first_row(sql);
        self.execute(match outcome {
            Ok(_) => "SET LOCAL lock_timeout TO DEFAULT; RELEASE attempt",
            Err(_) => "ROLLBACK TO attempt; RELEASE attempt",
        })?;
        Ok(outcome.unwrap_or_default())
    }

    fn commit(self: Box<Self>) -> Result<()> {
        self.commits.fetch_add(1, Ordering::Relaxed);
        self.session.execute("COMMIT")
    }
}
