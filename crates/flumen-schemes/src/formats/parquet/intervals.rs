//! Parquet's intervals, which the library does not read correctly.

use flumen_base::{Error, Result};
use parquet::arrow::arrow_reader::ArrowReaderMetadata;
use parquet::basic::ConvertedType;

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
