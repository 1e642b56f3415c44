//! Works out the layout of a sheet from its first rows.

use std::borrow::Cow;

use flumen_base::Result;
use flumen_graph::ReadOptions;

use super::row::SheetRow;
use crate::dialect::Dialect;
use crate::layout::{Column, Layout};
use crate::text::header;
use crate::text::header::SampleRow;
use crate::text::inner_rows::check_records;
use crate::text::table_start::{TableStart, find_table_start};

/// The layout of a sheet whose first rows with values are `sample`. If `exact`, Flumen wrote it.
pub(super) fn sheet_layout(
    sample: &[SheetRow],
    mut dialect: Dialect,
    options: &ReadOptions,
    exact: bool,
) -> Result<Layout> {
    let mut layout = Layout::new(options.fields.iter().flatten().map(Column::untyped));
    // A sheet is never cut, so its body is measured in lines and not in bytes.
    layout.body.start = dialect.skip as u64;

    let margin = |rows| if exact { 0 } else { margin(rows) };
    dialect.margin = margin(sample);
    let mut rows = sample_rows(sample);
    let mut header = 0..0;
    if options.fields.is_none() && !sample.is_empty() {
        let table = if exact {
            TableStart::at(&rows, 0)
        } else {
            find_table_start(&rows, options.skip.is_some())
        };
        if let Some(ambiguity) = table.ambiguity {
            return Err(ambiguity);
        }
        let first = table.header.start;
        let width = if exact {
            sample[0].cells.len()
        } else {
            rows[first..]
                .iter()
                .map(SampleRow::extent)
                .max()
                .unwrap_or(0)
        };
        dialect.margin = margin(&sample[first..]);
        let columns = dialect.margin..width;
        layout.columns = header::columns(&table.names[columns.clone()], &dialect, exact)?;
        layout.notes.extend(table.notes);
        dialect.skip = rows[first].line;
        layout.body.start = dialect.skip as u64;
        header = table.header;
        for row in &sample[header.clone()] {
            let cells: Vec<_> = columns.clone().map(|column| row.text(column)).collect();
            layout.header.push(cells.join("\t"));
            layout.body.start = row.line as u64 + 1;
        }
    }
    if !exact {
        for row in &mut rows {
            row.cells.drain(..dialect.margin);
        }
        check_records(&rows[header.clone()], &rows[header.end..], 0, options)?;
    }
    Ok(Layout {
        first_line: layout.body.start + 1,
        dialect,
        ..layout
    })
}

/// The number of empty columns to the left of a table. A row with a single value is a note, and may
/// stand in them.
fn margin(rows: &[SheetRow]) -> usize {
    let in_table = rows
        .iter()
        .take(1)
        .chain(rows.iter().filter(|row| row.filled().nth(1).is_some()));
    in_table
        .filter_map(|row| row.filled().next())
        .min()
        .unwrap_or(0)
}

/// The rows of a sample in the form that header detection takes, all as wide as the widest.
fn sample_rows(sample: &[SheetRow]) -> Vec<SampleRow<'_>> {
    let end = sample.iter().map(|row| row.cells.len()).max().unwrap_or(0);
    let rows = sample.iter().enumerate().map(|(index, row)| SampleRow {
        cells: (0..end)
            .map(|column| Cow::from(row.text(column).as_bytes()))
            .collect(),
        line: row.line,
        after_gap: index > 0 && row.line > sample[index - 1].line + 1,
    });
    rows.collect()
}
