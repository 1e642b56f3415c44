//! Finds the header of a second table among a split's rows.
//!
//! Such a header has no numbers, and it either follows an empty row or starts with one of the
//! file's own names. Only for a row like that are the rows around it read again, and judged as a
//! sample's are.

use std::borrow::Cow;
use std::collections::VecDeque;
use std::ops::{ControlFlow, RangeInclusive};

use flumen_base::Result;
use flumen_kernels::Clusters;

use super::side_reader::{SideReader, ignore_bad_data, plain_cells, plain_row, position};
use crate::grid::{Grid, RecordSpan};
use crate::layout::{Layout, SplitMode};
use crate::limits::FOOTER_BYTES;
use crate::text::header::SampleRow;
use crate::text::inner_rows::{OwnHeader, gaps_are_rare};
use crate::text::titles::COMPARED_ROWS;
use crate::values::classify::kind_of;
use crate::values::flags::ValueKind;
use crate::values::shape::is_year;

/// A header is the first row below a gap, or the second if it has a title.
const ROWS_BELOW_GAP: usize = 2;
/// How many rows above a header are seen with it.
const ROWS_ABOVE: usize = 4;

pub(super) struct SecondTableSearch {
    /// How many of the next rows may be just below a gap that is in no block still to come.
    rows_near_gap: usize,
    names: Option<FirstNames>,
    /// The position up to which `headers` is complete.
    judged_to: Option<u64>,
    /// The positions of the headers that have been found.
    headers: Vec<u64>,
}

impl SecondTableSearch {
    pub fn new(starts_within_body: bool) -> Self {
        Self {
            rows_near_gap: if starts_within_body {
                ROWS_BELOW_GAP
            } else {
                0
            },
            names: None,
            judged_to: None,
            headers: Vec::new(),
        }
    }

    /// The first header in a block. `searched` are those of its records that are each looked at.
    pub fn find(
        &mut self,
        grid: &Grid,
        searched: &[RecordSpan],
        reader: &SideReader<'_>,
    ) -> Result<Option<RecordSpan>> {
        let layout = reader.layout;
        let mut suspects = self.rows_below_gaps(grid, layout);
        if !searched.is_empty() {
            let names = self.names.get_or_insert_with(|| FirstNames::new(layout));
            let bytes = &grid.bytes[..];
            for &record in searched {
                if names.start(record.text(bytes)) {
                    suspects.push(record);
                }
            }
        }
        suspects.retain(|record| has_no_numbers(record.text(&grid.bytes), layout));
        suspects.sort_by_key(|record| record.start);
        let place = |record: &RecordSpan| position(layout, grid, *record);
        let Some((first, last)) = suspects.first().zip(suspects.last()) else {
            return Ok(None);
        };
        if self.judged_to < Some(place(last)) {
            // A file that cannot be cut is read again from its start, and so only once.
            let end = match layout.split_mode {
                SplitMode::Anywhere => place(last),
                _ => u64::MAX,
            };
            self.headers = ignore_bad_data(find_headers(place(first)..=end, reader))?;
            self.judged_to = Some(end);
        }
        let is_header = |record: &RecordSpan| self.headers.contains(&place(record));
        Ok(suspects.into_iter().find(is_header))
    }

    fn rows_below_gaps(&mut self, grid: &Grid, layout: &Layout) -> Vec<RecordSpan> {
        /// In a smaller block, a few empty rows do not show that the file is double-spaced.
        const FEW_ROWS: u64 = 30;
        let records = &grid.records;
        let mut rows: Vec<_> = records.iter().take(self.rows_near_gap).copied().collect();
        self.rows_near_gap -= rows.len();
        let may_have_gap = grid.empty_rows > 0 || layout.dialect.comment.is_some();
        if !may_have_gap || 2 * grid.empty_rows > records.len() as u64 + FEW_ROWS {
            return rows;
        }
        self.rows_near_gap = ROWS_BELOW_GAP;
        for (index, record) in records.iter().enumerate() {
            if index == 0 || record.line > records[index - 1].line + 1 {
                rows.extend(records[index..].iter().take(ROWS_BELOW_GAP));
            }
        }
        rows
    }
}

/// Tells whether a record starts with one of the names in the file's header.
struct FirstNames {
    names: Vec<Vec<u8>>,
    /// By [`Self::slot`], where the names that open so start among those. This rules out most
    /// records at little cost.
    starts: Vec<u32>,
    separator: u8,
}

impl FirstNames {
    const SLOTS: usize = 1 << 10;

    fn new(layout: &Layout) -> Self {
        let header = header_rows(layout);
        let names = Vec::from_iter(OwnHeader::new(&header).names);
        let slots = names.iter().map(|name| Self::slot(name[0], name[1]));
        let Clusters { order, starts } = Clusters::new(slots, Self::SLOTS);
        Self {
            names: Vec::from_iter(order.iter().map(|&at| names[at as usize].to_vec())),
            starts,
            separator: layout.dialect.separator(),
        }
    }

    /// The low five bits of a letter are the same in either case.
    fn slot(first: u8, second: u8) -> usize {
        usize::from(first & 31) << 5 | usize::from(second & 31)
    }

    #[inline(always)]
    fn start(&self, record: &[u8]) -> bool {
        let record = record.strip_prefix(b"\"").unwrap_or(record);
        let [first, second, .., last] = *record else {
            return false;
        };
        let is_first_cell = |name: &Vec<u8>| {
            let next = record.get(name.len());
            next.is_some_and(|next| *next == self.separator || *next == b'"')
                && record[..name.len()].eq_ignore_ascii_case(name)
        };
        let slot = Self::slot(first, second);
        let alike = self.starts[slot] as usize..self.starts[slot + 1] as usize;
        !alike.is_empty() && self.names[alike].iter().any(is_first_cell) && !last.is_ascii_digit()
    }
}

fn header_rows(layout: &Layout) -> Vec<SampleRow<'_>> {
    let rows = layout.header.iter().map(|text| SampleRow {
        line: layout.dialect.skip,
        ..plain_row(text.as_bytes(), &layout.dialect)
    });
    rows.collect()
}

fn has_no_numbers(record: &[u8], layout: &Layout) -> bool {
    let mut cells = plain_cells(record, &layout.dialect);
    cells.all(|cell| is_year(cell) || kind_of(cell) != ValueKind::Number)
}

/// The positions of the headers in a range of positions.
fn find_headers(range: RangeInclusive<u64>, reader: &SideReader<'_>) -> Result<Vec<u64>> {
    let layout = reader.layout;
    let header = header_rows(layout);
    let mut window = RowWindow {
        own: OwnHeader::new(&header),
        reader,
        rows: VecDeque::new(),
        positions: VecDeque::new(),
        headers: Vec::new(),
    };
    let mut next_line = None;
    let mut rows_past_end = 0;
    let start = reader.start_before(*range.start(), FOOTER_BYTES);
    reader.for_each_grid(start, reader.all_columns(), |grid| {
        let records = grid.records.iter().copied().zip((0..).map(Some));
        let rejects = grid.rejects.iter().map(|(record, _)| (*record, None));
        let mut rows: Vec<_> = records.chain(rejects).collect();
        rows.sort_by_key(|(record, _)| record.start);
        let earlier =
            rows.partition_point(|(row, _)| position(layout, grid, *row) < *range.start());
        for &(record, row) in &rows[earlier.saturating_sub(ROWS_ABOVE + 1)..] {
            let line = grid.line + u64::from(record.line);
            let place = position(layout, grid, record);
            let row = SampleRow {
                cells: owned_cells(grid, record, row, layout),
                line: line as usize,
                after_gap: next_line.is_some_and(|next| line > next),
            };
            window.push(place, row);
            next_line = Some(reader.line_after(grid, record));
            rows_past_end += usize::from(place > *range.end());
            if rows_past_end == COMPARED_ROWS {
                return ControlFlow::Break(());
            }
        }
        ControlFlow::Continue(())
    })?;
    while window.rows.len() > ROWS_ABOVE {
        window.advance();
    }
    Ok(window.headers)
}

/// `row` is the record's index in the grid. A bad row has none.
fn owned_cells(
    grid: &Grid,
    record: RecordSpan,
    row: Option<usize>,
    layout: &Layout,
) -> Vec<Cow<'static, [u8]>> {
    let owned = |cell: &[u8]| Cow::from(cell.to_vec());
    match row {
        Some(row) => (grid.columns.iter())
            .map(|cells| owned(cells[row].text(&grid.bytes)))
            .collect(),
        None => plain_cells(record.text(&grid.bytes), &layout.dialect)
            .map(owned)
            .collect(),
    }
}

/// The row that is judged next, with the rows above and below it.
struct RowWindow<'a> {
    own: OwnHeader<'a>,
    reader: &'a SideReader<'a>,
    rows: VecDeque<SampleRow<'static>>,
    positions: VecDeque<u64>,
    /// The positions of the rows that were judged to be headers.
    headers: Vec<u64>,
}

impl RowWindow<'_> {
    fn push(&mut self, position: u64, row: SampleRow<'static>) {
        self.rows.push_back(row);
        self.positions.push_back(position);
        if self.rows.len() > ROWS_ABOVE + COMPARED_ROWS {
            self.advance();
        }
    }

    fn advance(&mut self) {
        let rows = &*self.rows.make_contiguous();
        let is_null = |value: &[u8]| self.reader.rules.is_null(value);
        if (self.own).starts_other_table(rows, ROWS_ABOVE, gaps_are_rare(rows), is_null) {
            self.headers.push(self.positions[ROWS_ABOVE]);
        }
        self.rows.pop_front();
        self.positions.pop_front();
    }
}
