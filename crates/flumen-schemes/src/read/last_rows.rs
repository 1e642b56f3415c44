//! Reads what [`find_footer`] needs to know about a file, with decoders of its own.

use std::collections::VecDeque;
use std::ops::ControlFlow;

use flumen_base::Result;
use flumen_kernels::TextCell;

use super::footer::{ColumnSums, Footer, LAST_ROWS, LastRow, SumLimit, find_footer};
use super::side_reader::{SideReader, ignore_bad_data, position};
use crate::grid::{Grid, RecordSpan};
use crate::limits::FOOTER_BYTES;
use crate::values::trim::trim;

impl SideReader<'_> {
    /// The file's footer, if it has one.
    pub fn read_footer(&self) -> Result<Option<Footer>> {
        let add_up = |end, columns: &[usize], limit| self.add_up(end, columns, limit);
        let rows = self.last_rows();
        ignore_bad_data(rows.and_then(|rows| find_footer(&rows, &self.layout.dialect, &add_up)))
    }

    fn last_rows(&self) -> Result<Vec<LastRow>> {
        let start = self.start_before(self.layout.body.end, FOOTER_BYTES);
        let mut last = VecDeque::new();
        let mut next_line = None;
        self.for_each_grid(start, self.all_columns(), |grid| {
            // One more row than is kept tells whether the first follows a gap.
            let records = grid
                .records
                .iter()
                .copied()
                .zip((0..grid.records.len()).map(Some));
            let rejects = grid.rejects.iter().map(|(record, _)| (*record, None));
            let mut rows: Vec<_> = (records.rev().take(LAST_ROWS + 1))
                .chain(rejects.rev().take(LAST_ROWS + 1))
                .collect();
            rows.sort_by_key(|(record, _)| record.start);
            for (record, row) in rows {
                let line = grid.line + u64::from(record.line);
                let after_gap = next_line.is_some_and(|next| line > next);
                next_line = Some(self.line_after(grid, record));
                if !self.layout.repeats_header(record.text(&grid.bytes)) {
                    last.push_back(self.last_row(grid, record, row, after_gap));
                }
            }
            last.drain(..last.len().saturating_sub(LAST_ROWS));
            ControlFlow::Continue(())
        })?;
        Ok(last.into())
    }

    /// `row` is the record's index in the grid. A bad row has none, and is cut at every delimiter.
    fn last_row(
        &self,
        grid: &Grid,
        record: RecordSpan,
        row: Option<usize>,
        after_gap: bool,
    ) -> LastRow {
        let (cells, numbers): (Vec<Vec<u8>>, _) = match row {
            Some(row) => (grid.columns.iter())
                .map(|cells| cells[row])
                .map(|cell| (cell.text(&grid.bytes), cell))
                .map(|(text, cell)| (text.to_vec(), self.number(text, cell)))
                .unzip(),
            None => (record.text(&grid.bytes))
                .splitn(LAST_ROWS, |byte| *byte == self.layout.dialect.separator())
                .map(|text| text.strip_prefix(b"\"").unwrap_or(text))
                .map(|text| (text.to_vec(), self.number(text, TextCell::NULL)))
                .unzip(),
        };
        LastRow {
            position: position(self.layout, grid, record),
            cells,
            numbers,
            is_malformed: row.is_none(),
            after_gap,
        }
    }

    /// Sums `columns` over the records before `end`.
    fn add_up(&self, end: u64, columns: &[usize], limit: SumLimit) -> Result<Option<ColumnSums>> {
        let (label, largest) = match limit {
            SumLimit::None => (None, f64::INFINITY),
            SumLimit::BlankIn(column) => (Some(column), f64::INFINITY),
            SumLimit::Above(largest) => (None, largest),
        };
        let mut above = ColumnSums {
            rows: 0,
            sums: vec![[0.0; 2]; columns.len()],
        };
        let mut wanted: Vec<usize> = columns.iter().copied().chain(label).collect();
        wanted.sort_unstable();
        let place = |column: usize| wanted.partition_point(|other| *other < column);
        let label = label.map(place);
        let places: Vec<usize> = columns.iter().copied().map(place).collect();
        let mut has_reached_limit = false;
        self.for_each_grid(self.layout.body.start, wanted, |grid| {
            for (row, &record) in grid.records.iter().enumerate() {
                if position(self.layout, grid, record) >= end {
                    return ControlFlow::Break(());
                }
                if self.layout.repeats_header(record.text(&grid.bytes)) {
                    continue;
                }
                let text = |place: usize| grid.columns[place][row].text(&grid.bytes);
                if label.is_some_and(|label| trim(text(label)).is_empty())
                    || above.sums[0].iter().any(|sum| *sum > largest)
                {
                    has_reached_limit = true;
                    return ControlFlow::Break(());
                }
                above.rows += 1;
                for (sums, &place) in above.sums.iter_mut().zip(&places) {
                    let readings = self.number(text(place), grid.columns[place][row]);
                    for (sum, number) in sums.iter_mut().zip(readings) {
                        *sum += number.map_or(0.0, |number| number.value);
                    }
                }
            }
            ControlFlow::Continue(())
        })?;
        Ok((!has_reached_limit).then_some(above))
    }
}
