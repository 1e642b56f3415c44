//! Chooses the reader of a split.

use flumen_base::Result;
use flumen_schemes::Request;

use crate::chunk_reader::ChunkSplitReader;
use crate::connected_tables::ConnectedTables;
use crate::connector::SegmentReader;
use crate::services::Services;
use crate::split::{SourceSplit, SplitLocation};
use crate::split_reader::{FileSplitReader, SplitReader};

/// Starts to read a split. `request` says which fields and rows; the split overrides its range and
/// its first line.
pub fn open_split(
    split: &SourceSplit,
    services: &Services,
    request: Request,
) -> Result<Box<dyn SplitReader>> {
    match &split.location {
        SplitLocation::File(file) => Ok(Box::new(FileSplitReader::open(
            split, file, services, request,
        )?)),
        SplitLocation::Chunk(read) => Ok(Box::new(ChunkSplitReader::open(
            split, read, services, &request,
        )?)),
        SplitLocation::Table(table) => {
            let tables = ConnectedTables::for_task(services);
            let connector = tables.connector(&table.format)?;
            let reader = SegmentReader::open(split, table, request, &*connector, &tables.context)?;
            Ok(Box::new(reader))
        }
    }
}
