//! The [`Connector`] for Delta Lake.

use flumen_base::{ContentHash, Error, Result, digest};
use flumen_graph::{ReadOptions, WriteOptions};

use super::file_reader::{DataFilePlan, read_file};
use super::last_write::WriteNumber;
use super::log::DeltaLog;
use super::sink::DeltaSink;
use super::source::fields_and_segments;
use crate::connector::{
    Connector, ConnectorContext, SegmentBatches, SegmentRead, SnapshotSource, refuse_options,
};
use crate::files::FileAccess;
use crate::sink::{SinkDefinition, TableSink};
use crate::source::TableSource;
use crate::table_address::TableAddress;

pub(crate) struct DeltaConnector {
    access: FileAccess,
}

impl DeltaConnector {
    pub(crate) fn new(access: FileAccess) -> Self {
        Self { access }
    }
}

impl Connector for DeltaConnector {
    fn name(&self) -> &str {
        "delta"
    }

    fn open_source(
        &self,
        table: &TableAddress,
        options: &ReadOptions,
        context: &ConnectorContext,
    ) -> Result<Box<dyn TableSource>> {
        let known = ["format", "version", "types", "date_format", "optional"];
        refuse_options(options, &known, self.name())?;
        let snapshot = fields_and_segments(table, options, context);
        let (fields, segments) = snapshot.map_err(|error| error.context(&table.name))?;
        Ok(Box::new(SnapshotSource::new(
            table, options, context, fields, segments,
        )?))
    }

    fn read_segment(
        &self,
        read: SegmentRead,
        context: &ConnectorContext,
    ) -> Result<SegmentBatches> {
        match read.plan::<Option<DataFilePlan>>()? {
            Some(plan) => read_file(&plan, &read, context),
            None => Ok(Box::new(std::iter::empty())),
        }
    }

    fn staging_options(&self, options: &WriteOptions) -> Result<WriteOptions> {
        refuse_options(
            options,
            &["format", "codec", "partition_by", "old"],
            self.name(),
        )?;
        Ok(WriteOptions {
            format: Some("parquet".into()),
            ..options.clone()
        })
    }

    fn open_sink(
        &self,
        table: &TableAddress,
        definition: SinkDefinition,
        context: &ConnectorContext,
    ) -> Result<Box<dyn TableSink>> {
        Ok(Box::new(DeltaSink::open(
            &self.access,
            table,
            definition,
            context,
        )?))
    }

    fn sink_version(
        &self,
        table: &TableAddress,
        _: &WriteOptions,
        context: &ConnectorContext,
    ) -> Result<Option<ContentHash>> {
        let look_up = || {
            let log = DeltaLog::list(&context.taps, &table.place)?;
            let Some(version) = log.latest() else {
                return Ok(None);
            };
            let state = log.state(version)?;
            let sink_version = match WriteNumber::last(&state) {
                Some(last) if last.is_current(&log, &state)? => last.sink_version(),
                _ => digest(&(&state.metadata.id, version)),
            };
            sink_version.map(Some)
        };
        look_up().map_err(|error: Error| error.context(&table.name))
    }
}
