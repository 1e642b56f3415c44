//! What a caller asks of a [`RowReader`](crate::RowReader).

use std::ops::Range;
use std::sync::Arc;

use flumen_kernels::SharedGroupKeys;

use super::filter::RowFilter;

/// Which part of a file to read, and which columns to output.
#[derive(Clone, Default)]
pub struct Request {
    /// The split: the records that start in this range of the file's body.
    pub range: Range<u64>,
    /// Whether a record is known to start at `range.start`. If not, the first one is guessed.
    pub exact_start: bool,
    /// The number given to the line at the split's start.
    pub first_line: u64,
    /// The fields of the table to output, in this order. If there are none, batches still have a
    /// row count.
    pub fields: Vec<usize>,
    /// More fields whose values are all checked against their types. Those in `fields` and those of
    /// the filter always are, even in rows that the filter drops.
    pub checked: Vec<usize>,
    /// The text fields in which numbers and dates are counted, to tell whether the type is
    /// ambiguous.
    pub counted: Vec<usize>,
    /// Text fields that a batch may hold as `UInt64` ids from these tables, in place of the texts.
    /// The filter must not use those fields.
    pub group_keys: Vec<(usize, SharedGroupKeys)>,
    /// Which rows to output.
    pub filter: Option<Arc<dyn RowFilter>>,
    /// Whether to append a `UInt64` column with each row's position in the file. Positions rise,
    /// and do not depend on the splits. In a compressed or binary file they may exceed the file's
    /// size.
    pub offsets: bool,
    /// Whether to append, after that, a `UInt64` column with each row's line. In a binary format it
    /// is the row's number.
    pub lines: bool,
    /// Whether to append, last, a column with each row's own text. In a binary format it is the row
    /// as JSON.
    pub records: bool,
    /// Whether to collect bad rows and go on, and not stop at the first. An error that concerns the
    /// whole file always stops the read.
    pub trapping: bool,
}

impl Request {
    /// The table of ids for `field`, if it has one.
    pub(super) fn numbering_of(&self, field: usize) -> Option<&SharedGroupKeys> {
        let mut numbered = self.group_keys.iter();
        numbered.find_map(|(numbered, table)| (*numbered == field).then_some(table))
    }
}
