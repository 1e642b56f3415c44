//! How much memory some rows take.

use arrow::array::ArrayRef;
use arrow::error::Result;

/// The bytes of the columns' own values, without the rest of any buffer that they are slices of.
pub fn size_of_columns(columns: &[ArrayRef]) -> Result<usize> {
    let size = |column: &ArrayRef| column.to_data().get_slice_memory_size();
    columns.iter().map(size).sum()
}
