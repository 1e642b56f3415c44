//! How a kind of table that is not files joins Flumen.
//!
//! A [`Connector`] opens the sources and sinks of one kind. Most sources are a [`SnapshotSource`],
//! and most sinks load their [`StagedRows`].

mod interface;
mod reader;
mod snapshot;
mod staged_rows;

#[cfg(any(feature = "delta", feature = "postgres", feature = "sqlite"))]
pub(crate) use interface::refuse_options;
pub use interface::{
    Connector, ConnectorContext, Connectors, SegmentBatch, SegmentBatches, SegmentRead,
};
pub(crate) use reader::SegmentReader;
pub use snapshot::{SnapshotField, SnapshotSegment, SnapshotSource};
pub use staged_rows::StagedRows;
