//! Finds where a run of equal keys ends, in sorted rows that come a batch at a time.

use arrow::array::ArrayRef;
use arrow::compute::partition;
use arrow::error::Result;

use crate::select::concat_arrays;

/// Where the last run of a batch starts, or `None` if no run ends before that. `earlier` has the
/// keys of the batch before. Neither may be empty. With no keys, all rows are one run.
pub fn start_of_last_run(keys: &[ArrayRef], earlier: Option<&[ArrayRef]>) -> Result<Option<usize>> {
    if keys.is_empty() {
        return Ok(None);
    }
    if let [_, .., last] = &partition(keys)?.ranges()[..] {
        return Ok(Some(last.start));
    }
    let Some(earlier) = earlier else {
        return Ok(None);
    };
    let seam = adjacent_rows(earlier, keys)?;
    Ok((partition(&seam)?.len() > 1).then_some(0))
}

/// The last row of `earlier` and the first of `later`, neither of which may be empty.
pub fn adjacent_rows(earlier: &[ArrayRef], later: &[ArrayRef]) -> Result<Vec<ArrayRef>> {
    let pair = |(earlier, later): (&ArrayRef, &ArrayRef)| {
        concat_arrays([&earlier.slice(earlier.len() - 1, 1), &later.slice(0, 1)])
    };
    earlier.iter().zip(later).map(pair).collect()
}
