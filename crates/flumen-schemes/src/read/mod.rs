//! Reading one split of one file as the rows of a table.

mod footer;
mod groups;
mod numbering;
mod reading;
mod rows;
mod sample;
mod scan;
mod witness;

use std::ops::Range;
use std::sync::Arc;

use arrow::array::{ArrayRef, BooleanArray, RecordBatch, UInt64Array};
use flumen_graph::{Error, Result};
use serde::{Deserialize, Serialize};

use crate::values::Evidence;

pub(crate) use self::footer::FOOTER_LINES;
pub use self::groups::{GroupFilter, Statistics};
pub use self::numbering::{Keys, Numbering};
pub use self::reading::Reading;
pub(crate) use self::reading::{Origin, Supply};
pub(crate) use self::sample::sample;
pub(crate) use self::scan::Scan;

/// What to read of a file.
#[derive(Clone, Default)]
pub struct Request {
    /// The records that start in this part of the file's body.
    pub range: Range<u64>,
    /// Whether a record is known to start at `range.start`. If not, the first one is guessed.
    pub exact_start: bool,
    /// The number given to the line at the split's start.
    pub first_line: u64,
    /// The fields of the table to output, in this order. With none, batches still count their rows.
    pub fields: Vec<usize>,
    /// Further fields of which every value is checked. Those of `fields` and of the filter always are, in every row.
    pub checked: Vec<usize>,
    /// Text fields whose numbers and dates are counted, to tell whether they are in doubt.
    pub tallied: Vec<usize>,
    /// A text field, not of the filter, that a batch may hold as the `UInt64` numbers of its values in these keys.
    pub numbered: Option<(usize, Numbering)>,
    /// Which rows to output.
    pub filter: Option<Arc<dyn RowFilter>>,
    /// Appends each row's position in the file, as `UInt64`. It rises, and does not depend on the splits. In a
    /// compressed or binary file it may exceed the file's size.
    pub offsets: bool,
    /// Then appends each row's line, or its number in a binary format, as `UInt64`.
    pub lines: bool,
    /// Then appends each row's own text, or its JSON in a binary format.
    pub records: bool,
    /// Whether to collect bad rows and go on, or stop at the first. A fault of the whole file always stops.
    pub trapping: bool,
}

/// A condition on rows, applied while they are read.
pub trait RowFilter: Send + Sync {
    /// The fields of the table that it looks at.
    fn fields(&self) -> &[usize];

    /// Which rows to keep, given a column for each of its fields. Null drops a row. It never sees bad rows.
    fn keep(&self, columns: &[ArrayRef], rows: usize) -> Result<BooleanArray>;

    /// Which groups of rows may hold one to keep, given the bounds of each of its fields.
    fn may_match(&self, bounds: &[Bounds]) -> Vec<bool>;
}

/// What is known of one field in each group of rows. Null is unknown.
#[derive(Clone, Debug)]
pub struct Bounds {
    /// No value is below this, in the field's type.
    pub min: ArrayRef,
    /// No value is above this.
    pub max: ArrayRef,
    /// How many are null.
    pub nulls: UInt64Array,
    /// How many rows there are.
    pub rows: UInt64Array,
}

/// Reads one split.
pub trait Reader: Send {
    /// The next rows, which may be none at all so that the caller can cancel. Only I/O and the filter make it fail.
    ///
    /// After a value that needs another [`Reading`], it yields no more rows, but gathers evidence to the split's end.
    fn next(&mut self) -> Result<Option<RecordBatch>>;

    /// The bad rows found since the last call.
    fn take_bad_rows(&mut self) -> Vec<BadRow>;

    /// What happened.
    fn finish(self: Box<Self>) -> Outcome;
}

/// A record that could not be read.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct BadRow {
    /// Its position, as [`Request::offsets`] gives it.
    pub offset: u64,
    /// Its line, counted from [`Request::first_line`].
    pub line: u64,
    /// What is wrong, without the file or the line.
    pub error: Error,
    /// Its text.
    pub record: String,
}

/// The report on one split. None of it holds until its start is seen to be the end of the split before.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Outcome {
    /// Where its first record starts. If none starts in it, this equals `end`.
    pub start: u64,
    /// Where the next split must start.
    pub end: u64,
    /// The lines from `start` to `end`.
    pub lines: u64,
    /// The records read, bad ones included, before the filter.
    pub rows: u64,
    /// Whether a value needs another [`Reading`], which absorbing the findings will bring about.
    pub misfit: bool,
    /// What stopped it early.
    pub fault: Option<BadRow>,
    /// What it learnt about the file.
    pub findings: Findings,
}

/// What one split learnt about its file, for [`Profile::absorb`](crate::Profile::absorb).
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Findings {
    /// Whether the split was read to its end.
    pub(crate) whole: bool,
    /// Whether that is the file's end.
    pub(crate) last: bool,
    pub(crate) lines: u64,
    pub(crate) rows: u64,
    pub(crate) empty_rows: u64,
    pub(crate) likely_footer: Option<u64>,
    pub(crate) columns: Vec<(usize, Evidence)>,
    /// Of keys that the layout lacks.
    pub(crate) keys: Vec<(String, Evidence)>,
}
