//! The [`Connector`] for SQLite.

use flumen_base::{ContentHash, Result};
use flumen_graph::{ReadOptions, WriteOptions};

use super::connection::database_file;
use super::source::snapshot;
use super::spool::SpoolPlan;
use super::transaction::SqliteFile;
use crate::connector::{Connector, ConnectorContext, SegmentBatches, SegmentRead};
use crate::database::{self, OpenTransactions};
use crate::sink::{SinkDefinition, TableSink};
use crate::source::TableSource;
use crate::table_address::TableAddress;

#[derive(Default)]
pub(crate) struct SqliteConnector {
    transactions: OpenTransactions,
}

impl Connector for SqliteConnector {
    fn name(&self) -> &str {
        "sqlite"
    }

    fn open_source(
        &self,
        table: &TableAddress,
        options: &ReadOptions,
        context: &ConnectorContext,
    ) -> Result<Box<dyn TableSource>> {
        Ok(Box::new(snapshot(table, options, context)?))
    }

    fn read_segment(
        &self,
        read: SegmentRead,
        context: &ConnectorContext,
    ) -> Result<SegmentBatches> {
        let name = |&field: &usize| read.schema.field(field).name().clone();
        let names = read.fields.iter().map(name).collect();
        read.plan::<SpoolPlan>()?
            .read(&context.taps, read.fields, names)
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
        let file = Box::new(SqliteFile(database_file(table, &context.folder)?));
        database::open_sink(file, &self.transactions, table, definition, context)
    }

    fn sink_version(
        &self,
        table: &TableAddress,
        options: &WriteOptions,
        context: &ConnectorContext,
    ) -> Result<Option<ContentHash>> {
        let file = SqliteFile(database_file(table, &context.folder)?);
        database::sink_version(&file, table, options)
    }
}
