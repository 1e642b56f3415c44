//! The interface through which a task reads its split.

use arrow::array::RecordBatch;
use flumen_base::Result;

use super::outcome::{BadRow, SplitOutcome};

/// Reads one split.
pub trait RowReader: Send {
    /// The next batch. It may be empty, so that the caller gets a chance to cancel. Only I/O and
    /// the filter return errors here; bad data is reported in the [`SplitOutcome`].
    ///
    /// After a value that does not fit its inferred type, the reader yields no more rows. It still
    /// collects statistics up to the end of the split, so that one more read is enough.
    fn next(&mut self) -> Result<Option<RecordBatch>>;

    /// The bad rows found since the last call.
    fn take_bad_rows(&mut self) -> Vec<BadRow>;

    /// Ends the read, and reports on it.
    fn finish(self: Box<Self>) -> SplitOutcome;
}
