//! Tells whether rows are in order already.

use arrow::array::{Array, ArrayRef};
use arrow::buffer::BooleanBuffer;
use arrow::compute::SortOptions;
use arrow::compute::kernels::cmp::{eq, gt, lt};
use arrow::error::Result;

/// Whether rows are seen to be sorted by these keys. If the keys that decide have nulls or are
/// nested, they are not.
pub fn is_presorted(keys: &[(ArrayRef, SortOptions)]) -> Result<bool> {
    let pairs = keys[0].0.len().saturating_sub(1);
    // The pairs of adjacent rows that are equal in all the keys so far.
    let mut ties = BooleanBuffer::new_set(pairs);
    for (key, options) in keys {
        if ties.count_set_bits() == 0 {
            break;
        }
        if key.logical_null_count() > 0 || key.data_type().is_nested() {
            return Ok(false);
        }
        let earlier = key.slice(0, pairs);
        let later = key.slice(1, pairs);
        let is_after = if options.descending { lt } else { gt };
        if (is_after(&earlier, &later)?.values() & &ties).count_set_bits() > 0 {
            return Ok(false);
        }
        ties = eq(&earlier, &later)?.values() & &ties;
    }
    Ok(true)
}
