//! A block of records that have been cut into cells of text, which a text format hands over to be
//! typed.

use flumen_base::Error;
use flumen_kernels::TextCell;

/// The position of a record's own text in a [`Grid`].
#[derive(Clone, Copy, Debug)]
pub(crate) struct RecordSpan {
    pub start: u32,
    pub end: u32,
    /// The number of the grid's lines before the record.
    pub line: u32,
}

impl RecordSpan {
    #[inline(always)]
    pub fn new(start: usize, end: usize, line: usize) -> Self {
        Self {
            start: start as u32,
            end: end as u32,
            line: line as u32,
        }
    }

    pub fn text(self, bytes: &[u8]) -> &[u8] {
        &bytes[self.start as usize..self.end as usize]
    }
}

/// A value under a key that is not yet a column of the file's layout.
#[derive(Clone, Copy, Debug)]
pub(crate) struct UnknownKey {
    pub key: TextCell,
    pub value: TextCell,
    pub record: RecordSpan,
}

/// A block of records whose values are still text. Flumen infers their types, and checks each
/// value.
///
/// Fill a grid with a few hundred kilobytes at a time.
#[derive(Debug, Default)]
pub struct Grid {
    pub(crate) bytes: Vec<u8>,
    /// The position of the first byte in the file.
    pub(crate) offset: u64,
    /// The lines of the split that come before this grid.
    pub(crate) line: u64,
    pub(crate) records: Vec<RecordSpan>,
    /// The indices of the file's columns that are kept, ascending.
    pub(crate) wanted: Vec<usize>,
    /// For each wanted column, a cell for each record.
    pub(crate) columns: Vec<Vec<TextCell>>,
    /// The bad rows, which are not among `records`.
    pub(crate) rejects: Vec<(RecordSpan, Error)>,
    pub(crate) unknown_keys: Vec<UnknownKey>,
    pub(crate) empty_rows: u64,
    /// Whether so much is known to follow that no row of this grid can be in a footer.
    pub(crate) is_far_from_end: bool,
}

impl Grid {
    /// An empty grid that keeps the values of `columns`. Pass it
    /// [`Split::columns`](crate::Split::columns).
    pub fn new(columns: &[usize]) -> Self {
        Self {
            wanted: columns.to_vec(),
            columns: vec![Vec::new(); columns.len()],
            ..Self::default()
        }
    }

    /// Empties the grid for the next block.
    pub fn clear(&mut self) {
        // The extra byte keeps positions rising even if a block has only empty records.
        self.offset += self.bytes.len() as u64 + 1;
        self.bytes.clear();
        self.clear_records();
    }

    /// The number of bytes in the grid.
    pub fn size(&self) -> usize {
        self.bytes.len()
    }

    /// Adds a record, with its text for error messages and a value for each column of the file.
    ///
    /// `line` counts from 0 at the start of the split.
    pub fn push(&mut self, line: u64, record: &str, values: &[Option<&str>]) {
        self.push_flagged(line, record, |column| {
            let value = values.get(column).copied().flatten()?;
            Some((value, TextCell::QUOTED))
        });
    }

    /// Adds a bad row.
    pub fn reject(&mut self, line: u64, record: &str, error: Error) {
        let record = self.append_record(line, record);
        self.rejects.push((record, error));
    }

    /// Adds a record. `value` returns the text and the [`TextCell`] flags for a column of the file,
    /// or `None` for null.
    pub(crate) fn push_flagged<'a>(
        &mut self,
        line: u64,
        text: &str,
        value: impl Fn(usize) -> Option<(&'a str, u32)>,
    ) {
        let record = self.append_record(line, text);
        self.records.push(record);
        for (cells, &column) in self.columns.iter_mut().zip(&self.wanted) {
            let append = |(text, flags): (&str, u32)| {
                TextCell::append(&mut self.bytes, text.as_bytes(), flags)
            };
            cells.push(value(column).map_or(TextCell::NULL, append));
        }
    }

    fn append_record(&mut self, line: u64, text: &str) -> RecordSpan {
        if self.bytes.is_empty() {
            self.line = line;
        }
        let start = self.bytes.len();
        self.bytes.extend_from_slice(text.as_bytes());
        self.bytes.push(b'\n');
        RecordSpan::new(
            start,
            start + text.len(),
            line.saturating_sub(self.line) as usize,
        )
    }

    pub(crate) fn clear_records(&mut self) {
        self.records.clear();
        for cells in &mut self.columns {
            cells.clear();
        }
        self.rejects.clear();
        self.unknown_keys.clear();
        self.empty_rows = 0;
    }

    /// Turns into bad rows the records for whose text `fault` returns an error.
    pub(crate) fn reject_where(&mut self, fault: impl Fn(&[u8]) -> Option<Error>) {
        let mut rejects = std::mem::take(&mut self.rejects);
        self.retain_records(|record, text| {
            let reject = fault(text).map(|error| (record, error));
            let is_good = reject.is_none();
            rejects.extend(reject);
            is_good
        });
        self.rejects = rejects;
    }

    /// Keeps the records for which `keep`, given also their text, returns true.
    pub(crate) fn retain_records(&mut self, mut keep: impl FnMut(RecordSpan, &[u8]) -> bool) {
        let records = self.records.iter();
        let good: Vec<bool> = records
            .map(|record| keep(*record, record.text(&self.bytes)))
            .collect();
        let records = &self.records;
        self.unknown_keys.retain(|unknown| {
            good[records.partition_point(|record| record.start < unknown.record.start)]
        });
        retain(&mut self.records, &good);
        for cells in &mut self.columns {
            retain(cells, &good);
        }
    }
}

fn retain<T>(items: &mut Vec<T>, keep: &[bool]) {
    let mut keep = keep.iter();
    items.retain(|_| keep.next() == Some(&true));
}

/// The cells of one column, with the bytes that they point into and the lines that they are on.
#[derive(Clone, Copy)]
pub(crate) struct CellColumn<'a> {
    pub bytes: &'a [u8],
    pub cells: &'a [TextCell],
    records: &'a [RecordSpan],
    first_line: u64,
}

impl<'a> CellColumn<'a> {
    /// A column that is not part of a grid. Its cells are all on line 0.
    pub fn new(bytes: &'a [u8], cells: &'a [TextCell]) -> Self {
        Self {
            bytes,
            cells,
            records: &[],
            first_line: 0,
        }
    }

    /// The column at position `column` among the grid's wanted ones.
    pub fn of(grid: &'a Grid, column: usize) -> Self {
        Self {
            bytes: &grid.bytes,
            cells: &grid.columns[column],
            records: &grid.records,
            first_line: grid.line,
        }
    }

    /// The line of a row, counted from the start of the split.
    pub fn line(&self, row: usize) -> u64 {
        self.first_line
            + self
                .records
                .get(row)
                .map_or(0, |record| u64::from(record.line))
    }
}
