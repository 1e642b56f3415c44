//! What a [`RowReader`](crate::RowReader) reports about its split.

use flumen_base::Error;
use serde::{Deserialize, Serialize};

use crate::values::stats::TypeStats;

/// A record that could not be read.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct BadRow {
    /// The record's position, as [`Request::offsets`](crate::Request::offsets) gives it.
    pub offset: u64,
    /// The record's line, counted from [`Request::first_line`](crate::Request::first_line).
    pub line: u64,
    /// What is wrong, without the file or the line.
    pub error: Error,
    /// The record's text.
    pub record: String,
}

/// The report on one split. Nothing in it can be trusted, errors included, until the caller has
/// checked that `start` is the `end` of the previous split.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct SplitOutcome {
    /// Where the first record starts. If no record starts in the split, this equals `end`.
    pub start: u64,
    /// Where the next split must start.
    pub end: u64,
    /// The lines from `start` to `end`.
    pub lines: u64,
    /// The records read, bad ones included, before the filter.
    pub rows: u64,
    /// Whether a value did not fit its inferred type. Absorbing the statistics then changes the
    /// [`ReadPlan`](crate::ReadPlan), and the file must be read again.
    pub has_type_mismatch: bool,
    /// The bad row or the error that stopped the read early.
    pub fault: Option<BadRow>,
    /// The statistics that the split collected.
    pub type_stats: SplitTypeStats,
}

/// The statistics that one split collected, for [`Profile::absorb`](crate::Profile::absorb).
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct SplitTypeStats {
    /// Whether the split was read to its end.
    pub(crate) whole: bool,
    /// Whether the split ends at the end of the file.
    pub(crate) last: bool,
    pub(crate) lines: u64,
    pub(crate) rows: u64,
    pub(crate) skipped: SkippedRows,
    /// The statistics on columns, by their index in the layout.
    pub(crate) columns: Vec<(usize, TypeStats)>,
    /// The statistics on keys that the layout lacks.
    pub(crate) keys: Vec<(String, TypeStats)>,
}

/// The rows of a split or a file that were left out as no records.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub(crate) struct SkippedRows {
    pub empty: u64,
    /// The repeats of the header.
    pub headers: u64,
    /// The line on which a total or notes start.
    pub footer_line: Option<u64>,
}
