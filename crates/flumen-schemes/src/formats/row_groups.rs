//! Layouts and splits for the formats that store a schema and groups of rows: Parquet and Arrow.

use std::ops::Range;
use std::sync::Arc;

use arrow::array::{RecordBatch, RecordBatchOptions};
use arrow::datatypes::Schema;
use flumen_base::{Error, Result};
use flumen_graph::ReadOptions;

use super::typed_columns::type_as_read;
use crate::layout::{Boundary, Column, Layout, SplitMode};
use crate::source::Source;
use crate::text::header::distinct;

/// The most rows in a batch.
pub(super) const BATCH_ROWS: usize = 8192;

/// The layout of a file with this schema, before any row groups are added.
pub(super) fn layout_of_schema(schema: &Schema, options: &ReadOptions) -> Result<Layout> {
    if options.fields.is_some() || options.skip.is_some() || options.footer.is_some() {
        return Err(Error::mistake(
            "`fields`, `skip` and `footer` do not apply to a format that has a schema",
        )
        .with_hint("use `select`, `rename` or `filter`"));
    }
    let fields = schema.fields();
    let names = distinct(fields.iter().map(|field| field.name().clone()).collect());
    let columns = names
        .into_iter()
        .zip(fields)
        .map(|(name, field)| Column::typed(name, type_as_read(field, options)));
    Ok(Layout::new(columns))
}

/// Where a row group starts in its file, and how many rows it has.
pub(super) struct GroupExtent {
    pub offset: u64,
    pub rows: u64,
}

/// Adds the file's row groups to `layout`, and lets the file be cut between them if it can be.
pub(super) fn with_row_groups(
    mut layout: Layout,
    source: &Source,
    groups: impl IntoIterator<Item = GroupExtent>,
) -> Layout {
    let mut starts: Vec<u64> = Vec::new();
    let mut total_rows: u64 = 0;
    for GroupExtent { offset, rows } in groups {
        // The starts must rise strictly, but an empty group may have any offset.
        let start = match starts.last() {
            Some(last) => offset.max(last.saturating_add(1)),
            None => 0,
        };
        starts.push(start);
        layout.groups.push(rows);
        total_rows = total_rows.saturating_add(rows);
    }
    layout.rows = Some(total_rows);
    if source.is_plain() && starts.len() > 1 && starts.last() < Some(&source.input.size()) {
        layout.body = 0..source.input.size();
        layout.split_mode = SplitMode::At(starts.split_off(1));
    }
    layout
}

/// Tracks a decoder's progress through the row groups of one split.
pub(super) struct RowGroupCursor {
    /// Where each row group of the file starts, followed by the end of the file.
    starts: Vec<Boundary>,
    /// The split's row groups that have not been started.
    pub ahead: Range<usize>,
    /// The rows of the current group that have not been read.
    left: u64,
}

impl RowGroupCursor {
    pub fn new(layout: &Layout, range: &Range<u64>) -> Self {
        let cuts = if let SplitMode::At(cuts) = &layout.split_mode {
            &cuts[..]
        } else {
            &[]
        };
        let mut starts = vec![Boundary::default()];
        for (group, rows) in layout.groups.iter().enumerate() {
            let offset = cuts.get(group).copied().unwrap_or(layout.body.end);
            starts.push(Boundary {
                offset,
                line: starts[group].line.saturating_add(*rows),
            });
        }
        let first_from = |offset: u64| {
            starts[..layout.groups.len()].partition_point(|start| start.offset < offset)
        };
        let ahead = if cuts.is_empty() {
            0..layout.groups.len()
        } else {
            first_from(range.start)..first_from(range.end)
        };
        Self {
            starts,
            ahead,
            left: 0,
        }
    }

    /// Skips the rest of the current group, and starts the next.
    pub fn advance(&mut self) -> Option<usize> {
        let group = self.ahead.next();
        self.left = group.map_or(0, |group| {
            self.starts[group + 1].line - self.starts[group].line
        });
        group
    }

    pub fn rows_left(&self) -> u64 {
        self.left
    }

    /// Counts rows of the current group as read.
    pub fn count(&mut self, rows: usize) -> Result<()> {
        self.left = self
            .left
            .checked_sub(rows as u64)
            .ok_or_else(wrong_row_count)?;
        Ok(())
    }

    pub fn position(&self) -> Boundary {
        let next = self.starts[self.ahead.start];
        Boundary {
            line: next.line - self.left,
            ..next
        }
    }
}

/// A batch with this many rows and no columns.
pub(super) fn rows_without_columns(rows: u64) -> Result<RecordBatch> {
    let options = RecordBatchOptions::new().with_row_count(Some(rows as usize));
    Ok(RecordBatch::try_new_with_options(
        Arc::new(Schema::empty()),
        Vec::new(),
        &options,
    )?)
}

pub(super) fn wrong_row_count() -> Error {
    Error::data("it is damaged: a group has other rows than the file says")
        .with_hint("copy or export it again")
}
