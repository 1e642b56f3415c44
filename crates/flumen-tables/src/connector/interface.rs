//! The trait that each kind of table implements.

use std::ops::Range;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};

use arrow::array::{ArrayRef, UInt64Array};
use arrow::datatypes::SchemaRef;
use flumen_base::{ContentHash, Error, Result};
use flumen_graph::{ReadOptions, WriteOptions};
use flumen_schemes::{RowFilter, Schemes};
use flumen_taps::{Address, Published, Taps};
use serde::Serialize;
use serde::de::DeserializeOwned;

use crate::fingerprint::listed_table;
use crate::scratch::Scratch;
use crate::sink::{SinkDefinition, TableSink};
use crate::source::TableSource;
use crate::table_address::TableAddress;

/// A kind of table. Register your own with [`Connectors::register`].
///
/// Flows are ordered, skipped, reused and verified through its tables with no more code.
/// `examples/own_table.rs` in the `flumen` crate has a whole connector.
pub trait Connector: Send + Sync {
    /// The `format`, and the scheme of URLs, that choose this connector.
    fn name(&self) -> &str;

    /// Takes a snapshot of a table, usually as a [`SnapshotSource`](crate::SnapshotSource). Every
    /// run does so, to see whether the table has changed.
    fn open_source(
        &self,
        table: &TableAddress,
        options: &ReadOptions,
        context: &ConnectorContext,
    ) -> Result<Box<dyn TableSource>>;

    /// Reads a segment of a snapshot. A task calls this, perhaps on another machine, and must get
    /// the rows that the segment had in the snapshot or an error.
    fn read_segment(&self, read: SegmentRead, context: &ConnectorContext)
    -> Result<SegmentBatches>;

    /// Checks the options of a sink, and returns those of the files that tasks write its rows to.
    /// The default takes no option but `table`, and suits [`StagedRows`](crate::StagedRows).
    fn staging_options(&self, options: &WriteOptions) -> Result<WriteOptions> {
        refuse_options(options, &["format", "table"], self.name())?;
        Ok(WriteOptions {
            format: Some("arrow".into()),
            ..WriteOptions::default()
        })
    }

    /// Makes the staging place of a sink. Committing it must return [`TableAddress::published`].
    fn open_sink(
        &self,
        table: &TableAddress,
        definition: SinkDefinition,
        context: &ConnectorContext,
    ) -> Result<Box<dyn TableSink>>;

    /// A hash that changes with the rows of a sink's table, or none if there is no such table. A
    /// flow is stale unless this is the version that it published.
    fn sink_version(
        &self,
        table: &TableAddress,
        options: &WriteOptions,
        context: &ConnectorContext,
    ) -> Result<Option<ContentHash>>;
}

/// The connectors that a program adds to the built-in ones.
#[derive(Clone, Default)]
pub struct Connectors(pub(crate) Vec<Arc<dyn Connector>>);

impl Connectors {
    /// Adds a connector, which hides any other of its name.
    pub fn register(&mut self, connector: impl Connector + 'static) -> &mut Self {
        self.0.insert(0, Arc::new(connector));
        self
    }
}

/// What a run offers to a [`Connector`].
#[derive(Clone)]
pub struct ConnectorContext {
    /// The stores of files, and the environment's variables.
    pub taps: Taps,
    /// The formats of files.
    pub schemes: Schemes,
    /// The folder that paths are relative to. A task has none, so a segment's plan must not depend
    /// on it.
    pub folder: PathBuf,
    /// Whether the run compares or stores the fingerprints of a source. A preview or a query does
    /// not, so a connector may save itself the work, and give its segments random ones.
    pub wants_fingerprints: bool,
    pub(crate) scratch_place: Option<Address>,
    bytes_read: Arc<AtomicU64>,
}

impl ConnectorContext {
    pub(crate) fn new(taps: Taps, schemes: Schemes, folder: &Path) -> Self {
        Self {
            taps,
            schemes,
            folder: folder.into(),
            wants_fingerprints: true,
            scratch_place: None,
            bytes_read: Arc::default(),
        }
    }

    /// A new temporary folder, which every task can reach.
    pub fn scratch(&self) -> Result<Scratch> {
        Scratch::new(&self.taps, self.scratch_place.as_ref())
    }

    pub(crate) fn count_bytes(&self, bytes: u64) {
        self.bytes_read.fetch_add(bytes, Ordering::Relaxed);
    }

    pub(crate) fn bytes_read(&self) -> u64 {
        self.bytes_read.load(Ordering::Relaxed)
    }
}

/// What a task wants of a segment.
pub struct SegmentRead {
    pub(crate) plan: Arc<serde_json::Value>,
    /// The share of the segment's size. It is all, unless the segment
    /// [is divisible](crate::SnapshotSegment::is_divisible).
    pub range: Range<u64>,
    /// All the table's fields.
    pub schema: SchemaRef,
    /// The fields to return, in this order.
    pub fields: Vec<usize>,
    /// The rows that are wanted. The caller applies it too, so a connector may use any part of it.
    pub filter: Option<Arc<dyn RowFilter>>,
}

impl SegmentRead {
    /// The segment's [`plan`](crate::SnapshotSegment::plan).
    pub fn plan<T: DeserializeOwned>(&self) -> Result<T> {
        T::deserialize(&*self.plan).map_err(Error::internal)
    }
}

/// The rows of a segment, in an order that is the same each time.
pub type SegmentBatches = Box<dyn Iterator<Item = Result<SegmentBatch>> + Send>;

/// Some rows of a segment.
pub struct SegmentBatch {
    /// A column for each of the fields that are read. One that has not its field's type is printed
    /// and parsed, and a value that does not parse makes a bad row.
    pub columns: Vec<ArrayRef>,
    /// The number of rows.
    pub rows: usize,
    /// The bytes that were fetched for them.
    pub bytes: u64,
    /// The rows' numbers in the segment, from 0. Only a divisible segment needs them.
    pub numbers: Option<UInt64Array>,
}

impl TableAddress {
    /// The result of a commit that has left this table at `version`.
    pub fn published(&self, version: ContentHash) -> Published {
        Published {
            notes: Vec::new(),
            files: vec![listed_table(self.place.clone(), version)],
        }
    }
}

/// Fails if an option is set that is not among those `known` to a kind of table.
pub(crate) fn refuse_options<T: Serialize + Default>(
    options: &T,
    known: &[&str],
    format: &str,
) -> Result<()> {
    let set = serde_json::to_value(options).map_err(Error::internal)?;
    let unset = serde_json::to_value(T::default()).map_err(Error::internal)?;
    for (name, value) in set.as_object().into_iter().flatten() {
        if unset.get(name) != Some(value) && !known.contains(&name.as_str()) {
            let message = format!("`{name}` does not apply to a `{format}` table");
            return Err(Error::mistake(message).with_hint("leave it out"));
        }
    }
    Ok(())
}
