//! The [`Connector`] for PostgreSQL.

use std::collections::HashMap;
use std::collections::hash_map::Entry;
use std::sync::atomic::{AtomicU64, Ordering};
use std::sync::{Arc, Mutex, PoisonError};

use flumen_base::{ContentHash, Result};
use flumen_graph::{ReadOptions, WriteOptions};

use super::options::ConnectOptions;
use super::range::read_range;
use super::snapshot::{ExportedSnapshot, SnapshotSession};
use super::source::RemoteRows;
use super::transaction::PostgresDatabase;
use crate::connector::{Connector, ConnectorContext, SegmentBatches, SegmentRead, SnapshotSource};
use crate::database::{self, OpenTransactions, Selection};
use crate::sink::{SinkDefinition, TableSink};
use crate::source::TableSource;
use crate::table_address::TableAddress;

#[derive(Default)]
pub(crate) struct PostgresConnector {
    transactions: OpenTransactions,
    /// Counts the run's commits. A source must see what an earlier flow has written, so the tables
    /// of a database share a snapshot only until the next.
    commits: Arc<AtomicU64>,
    /// The run's snapshots, by their databases and the commits before them. They last until it ends.
    snapshots: Mutex<HashMap<(ContentHash, u64), ExportedSnapshot>>,
}

impl PostgresConnector {
    /// The id of the snapshot in which to read a database now.
    fn snapshot(&self, options: &ConnectOptions) -> Result<String> {
        let mut snapshots = self
            .snapshots
            .lock()
            .unwrap_or_else(PoisonError::into_inner);
        let key = (options.identity(), self.commits.load(Ordering::Relaxed));
        let snapshot = match snapshots.entry(key) {
            Entry::Occupied(known) => known.into_mut(),
            Entry::Vacant(new) => new.insert(ExportedSnapshot::new(options)?),
        };
        Ok(snapshot.id.clone())
    }

    fn database(
        &self,
        table: &TableAddress,
        context: &ConnectorContext,
    ) -> Result<PostgresDatabase> {
        Ok(PostgresDatabase {
            options: ConnectOptions::new(&table.path, &context.taps)?,
            commits: Arc::clone(&self.commits),
        })
    }
}

impl Connector for PostgresConnector {
    fn name(&self) -> &str {
        "postgres"
    }

    fn open_source(
        &self,
        table: &TableAddress,
        options: &ReadOptions,
        context: &ConnectorContext,
    ) -> Result<Box<dyn TableSource>> {
        let selection = Selection::of(table, options)?;
        let survey = || -> Result<_> {
            let connect = ConnectOptions::new(&table.path, &context.taps)?;
            let id = self.snapshot(&connect)?;
            let snapshot = SnapshotSession::new(&connect, &id)?;
            let mut rows = RemoteRows::find(&snapshot.session, table, &selection)?;
            let fields = rows.fields()?;
            let segments = rows.segments(&table.path, &id, context.wants_fingerprints)?;
            snapshot.finish()?;
            Ok((fields, segments))
        };
        let (fields, segments) = survey().map_err(|error| error.context(&table.name))?;
        let source = SnapshotSource::new(table, options, context, fields, segments)?;
        Ok(Box::new(source.on_server()))
    }

    fn read_segment(
        &self,
        read: SegmentRead,
        context: &ConnectorContext,
    ) -> Result<SegmentBatches> {
        read_range(&read, &context.taps)
    }

    fn staging_options(&self, options: &WriteOptions) -> Result<WriteOptions> {
        database::staging_options(options, self.name())
    }

    fn open_sink(
        &self,
        table: &TableAddress,
        definition: SinkDefinition,
        context: &ConnectorContext,
    ) -> Result<Box<dyn TableSink>> {
        let database = Box::new(self.database(table, context)?);
        database::open_sink(database, &self.transactions, table, definition, context)
    }

    fn sink_version(
        &self,
        table: &TableAddress,
        options: &WriteOptions,
        context: &ConnectorContext,
    ) -> Result<Option<ContentHash>> {
        database::sink_version(&self.database(table, context)?, table, options)
    }
}
