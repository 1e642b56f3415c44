//! The logical types of Parquet that the library does not read correctly: UUIDs and intervals.

use arrow::array::{ArrayRef, RecordBatch};
use arrow::datatypes::{DataType, Schema};
use flumen_base::{Error, Result};
use parquet::arrow::arrow_reader::ArrowReaderMetadata;
use parquet::basic::{ConvertedType, LogicalType};

use crate::formats::typed_columns::uuids_as_text;
use crate::types::field;

/// The file's fields, with UUIDs as text.
pub(super) fn schema(footer: &ArrowReaderMetadata) -> Schema {
    let fields = footer
        .schema()
        .fields()
        .iter()
        .enumerate()
        .map(|(column, original)| {
            if is_uuid(footer, column) {
                field(original.name(), DataType::Utf8)
            } else {
                original.clone()
            }
        });
    Schema::new(fields.collect::<Vec<_>>())
}

pub(super) fn is_uuid(footer: &ArrowReaderMetadata, column: usize) -> bool {
    let stored = footer
        .parquet_schema()
        .root_schema()
        .get_fields()
        .get(column);
    stored.is_some_and(|stored| {
        stored.get_basic_info().logical_type_ref() == Some(&LogicalType::Uuid)
    }) && *footer.schema().field(column).data_type() == DataType::FixedSizeBinary(16)
}

/// Formats as text the columns for which `uuids` is true.
pub(super) fn format_uuids(rows: RecordBatch, uuids: &[bool]) -> Result<RecordBatch> {
    if !uuids.contains(&true) {
        return Ok(rows);
    }
    let columns = rows.columns().iter().zip(uuids).map(|(column, &is_uuid)| {
        if is_uuid {
            uuids_as_text(column)
        } else {
            ArrayRef::clone(column)
        }
    });
    Ok(RecordBatch::try_from_iter(
        rows.schema()
            .fields()
            .iter()
            .map(|field| field.name())
            .zip(columns),
    )?)
}

/// Returns a mistake if a wanted column has intervals. The library reads either their months or the
/// rest, but never both.
pub(super) fn refuse_intervals(footer: &ArrowReaderMetadata, columns: &[usize]) -> Result<()> {
    let stored = footer.parquet_schema();
    let is_wanted = |leaf: &usize| columns.contains(&stored.get_column_root_idx(*leaf));
    let mut intervals = (0..stored.num_columns())
        .filter(|leaf| stored.column(*leaf).converted_type() == ConvertedType::INTERVAL);
    let Some(leaf) = intervals.find(is_wanted) else {
        return Ok(());
    };
    let name = stored.get_column_root(leaf).name();
    Err(Error::mistake(format!(
        "the field `{name}` holds Parquet's intervals, which would lose their months"
    ))
    .with_hint("`drop` it, or export it as text or as a number"))
}
