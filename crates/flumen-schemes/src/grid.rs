//! Records cut into cells of text, which is what a textual scheme hands over for typing.

use flumen_graph::Error;
use flumen_kernels::TextCell;

/// Where a record's own text is in a [`Grid`], and how many lines of the grid come before it.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Record {
    pub start: u32,
    pub end: u32,
    pub line: u32,
}

impl Record {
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

/// A value under a key that the file's layout does not have yet.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Stray {
    pub key: TextCell,
    pub value: TextCell,
    pub record: Record,
}

/// A run of records whose values are still text. Flumen works out their types, and checks each value.
///
/// Fill it with a few hundred kilobytes at a time.
#[derive(Debug, Default)]
pub struct Grid {
    pub(crate) bytes: Vec<u8>,
    /// The position in the file of the first byte.
    pub(crate) offset: u64,
    /// The lines of the split that come before this grid.
    pub(crate) line: u64,
    pub(crate) records: Vec<Record>,
    /// The file's columns that are wanted, ascending.
    pub(crate) wanted: Vec<usize>,
    /// For each of those, a cell per record.
    pub(crate) columns: Vec<Vec<TextCell>>,
    pub(crate) rejects: Vec<(Record, Error)>,
    pub(crate) strays: Vec<Stray>,
    pub(crate) empty_rows: u64,
}

impl Grid {
    /// An empty grid that keeps the values of these columns: those of [`Split::columns`](crate::Split::columns).
    pub fn new(columns: &[usize]) -> Self {
        Self {
            wanted: columns.to_vec(),
            columns: vec![Vec::new(); columns.len()],
            ..Self::default()
        }
    }

    /// Empties it for the next run of records.
    pub fn clear(&mut self) {
        // One more than the bytes, so that positions rise even past empty records.
        self.offset += self.bytes.len() as u64 + 1;
        self.bytes.clear();
        self.clear_records();
    }

    /// The bytes that it holds.
    pub fn size(&self) -> usize {
        self.bytes.len()
    }

    /// Adds a record, with its text for error messages and a value for each column of the file.
    ///
    /// `line` counts from 0 at the start of the split.
    pub fn push(&mut self, line: u64, record: &str, values: &[Option<&str>]) {
        self.push_flagged(line, record, |column| {
            Some(((*values.get(column)?)?, TextCell::QUOTED))
        });
    }

    /// Adds a bad row.
    pub fn reject(&mut self, line: u64, record: &str, error: Error) {
        let record = self.append_record(line, record);
        self.rejects.push((record, error));
    }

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

    fn append_record(&mut self, line: u64, text: &str) -> Record {
        if self.bytes.is_empty() {
            self.line = line;
        }
        let start = self.bytes.len();
        self.bytes.extend_from_slice(text.as_bytes());
        self.bytes.push(b'\n');
        Record::new(
            start,
            start + text.len(),
            line.saturating_sub(self.line) as usize,
        )
    }

    pub(crate) fn clear_records(&mut self) {
        self.records.clear();
        self.columns.iter_mut().for_each(Vec::clear);
        self.rejects.clear();
        self.strays.clear();
        self.empty_rows = 0;
    }

    /// Makes bad rows of the records in which `fault` finds one.
    pub(crate) fn reject_where(&mut self, fault: impl Fn(&[u8]) -> Option<Error>) {
        let mut good = Vec::with_capacity(self.records.len());
        for record in &self.records {
            let error = fault(record.text(&self.bytes));
            good.push(error.is_none());
            self.rejects.extend(error.map(|error| (*record, error)));
        }
        let records = &self.records;
        self.strays.retain(|stray| {
            good[records.partition_point(|record| record.start < stray.record.start)]
        });
        retain(&mut self.records, &good);
        self.columns
            .iter_mut()
            .for_each(|cells| retain(cells, &good));
    }
}

fn retain<T>(items: &mut Vec<T>, keep: &[bool]) {
    let mut keep = keep.iter();
    items.retain(|_| keep.next() == Some(&true));
}

/// The cells of one column, with what is needed to read them and to say where each is.
#[derive(Clone, Copy)]
pub(crate) struct Cells<'a> {
    pub bytes: &'a [u8],
    pub cells: &'a [TextCell],
    records: &'a [Record],
    first_line: u64,
}

impl<'a> Cells<'a> {
    /// Cells that are on no line.
    pub fn new(bytes: &'a [u8], cells: &'a [TextCell]) -> Self {
        Self {
            bytes,
            cells,
            records: &[],
            first_line: 0,
        }
    }

    pub fn of(grid: &'a Grid, column: usize) -> Self {
        Self {
            bytes: &grid.bytes,
            cells: &grid.columns[column],
            records: &grid.records,
            first_line: grid.line,
        }
    }

    pub fn line(&self, row: usize) -> u64 {
        self.first_line
            + self
                .records
                .get(row)
                .map_or(0, |record| u64::from(record.line))
    }
}
