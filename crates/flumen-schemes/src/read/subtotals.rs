//! Finds a file's first subtotal: a row that is labelled as a total, with a label that no row above
//! it has, and whose numbers are the sums of all those rows.
//!
//! The sums take a second decoder, from the start of the file. It reads only as far as it must, and
//! an ordinary row is outweighed within a few dozen others.

use std::collections::HashSet;
use std::sync::LazyLock;

use aho_corasick::{AhoCorasick, MatchKind};
use flumen_base::Result;
use flumen_kernels::TextCell;

use super::side_reader::{SideReader, ignore_bad_data, plain_cells, position};
use crate::grid::{Grid, RecordSpan};
use crate::scheme::{Block, Decoder};
use crate::text::totals::{NumberReadings, RoundedNumber, RowLabel, row_label, worded_label};

/// A block is searched for these pieces of the commonest labels. More would slow the search.
#[rustfmt::skip]
const LABEL_PIECES: [&str; 14] = [
    "otal", "OTAL", "otaa", "otau", "Sum", "SUM", "umme", "esamt", "Net", "azem", "elkem", "того",
    "計", "计",
];
static LABEL_SEARCH: LazyLock<AhoCorasick> = LazyLock::new(|| {
    // Only the leftmost kinds of match have the vectorised search.
    AhoCorasick::builder()
        .match_kind(MatchKind::LeftmostFirst)
        .build(LABEL_PIECES)
        .expect("the patterns are few and short")
});

/// Small, since the first block usually settles the matter.
const BLOCK_SIZE: usize = 16 << 10;
/// With fewer values in a column, a row may equal their sum by chance.
const MIN_VALUES: u64 = 10;
/// How many times a total the running sum may have been, where values of both signs cancel out.
const MAX_SWING: f64 = 20.0;

#[derive(Default)]
pub(super) struct SubtotalSearch {
    /// The labels of the split's rows so far that might have been totals.
    labels: HashSet<Vec<u8>>,
    /// The decoder that has read the rows in `sums`, once there has been cause to.
    decoder: Option<Box<dyn Decoder>>,
    sums: RunningSums,
}

impl SubtotalSearch {
    /// The subtotal among the `searched` records of a block, if there is one.
    pub fn find(
        &mut self,
        grid: &Grid,
        searched: &[RecordSpan],
        reader: &SideReader<'_>,
    ) -> Result<Option<RecordSpan>> {
        let dialect = &reader.layout.dialect;
        for record in self.suspects(grid, searched, dialect.separator()) {
            let cells = || plain_cells(record.text(&grid.bytes), dialect);
            // Where the cells cannot be told apart here, only the decoder can rule the row out.
            let mut row = None;
            if dialect.has_plain_separator() {
                match row_label(cells()) {
                    Some(label) if is_new(&mut self.labels, label) => {
                        let numbers = cells().map(|cell| reader.number(cell, TextCell::NULL));
                        row = Some((label, numbers.collect::<Vec<_>>()));
                    }
                    _ => continue,
                }
            } else if row_label(cells()).is_none() && cells().all(|it| worded_label(it).is_none()) {
                continue;
            }
            let place = position(reader.layout, grid, record);
            let may_add_up = |sums: &RunningSums| {
                (row.as_ref()).is_none_or(|(label, numbers)| sums.may_add_up_to(*label, numbers))
            };
            while self.sums.end <= place && may_add_up(&self.sums) {
                if !ignore_bad_data(self.read_block(reader))? {
                    self.sums.end = u64::MAX;
                }
            }
            if self.sums.subtotal == Some(place) {
                return Ok(Some(record));
            }
        }
        Ok(None)
    }

    /// The records that have a piece of a label, or may have no first value, in order.
    fn suspects(&self, grid: &Grid, searched: &[RecordSpan], separator: u8) -> Vec<RecordSpan> {
        let Some(last) = searched.last() else {
            return Vec::new();
        };
        let mut suspects = Vec::new();
        for hit in LABEL_SEARCH.find_iter(&grid.bytes[..last.end as usize]) {
            let index = searched.partition_point(|record| record.end as usize <= hit.start());
            suspects.push(searched[index]);
        }
        if separator != b' ' && !self.labels.contains(&b""[..]) {
            let bytes = &grid.bytes[..];
            for &record in searched {
                let text = record.text(bytes);
                if text.first() == Some(&separator) || text.starts_with(b"\"\"") {
                    suspects.push(record);
                }
            }
        }
        suspects.sort_by_key(|record| record.start);
        suspects.dedup_by_key(|record| record.start);
        suspects
    }

    /// Adds the file's next block to the sums. Returns false at its end.
    fn read_block(&mut self, reader: &SideReader<'_>) -> Result<bool> {
        let start = reader.layout.body.start;
        let decoder = match &mut self.decoder {
            Some(decoder) => decoder,
            none => none.insert(reader.decoder(start, reader.all_columns(), BLOCK_SIZE)?),
        };
        let Some(Block::Text(grid)) = decoder.next()? else {
            return Ok(false);
        };
        self.sums.add(grid, reader);
        Ok(true)
    }
}

fn is_new(labels: &mut HashSet<Vec<u8>>, label: RowLabel<'_>) -> bool {
    !labels.contains(label.text) && labels.insert(label.text.into())
}

/// What the first rows of a file add up to.
#[derive(Default)]
struct RunningSums {
    /// The position after the last of those rows.
    end: u64,
    /// For each column, its sum with either decimal mark.
    columns: Vec<[RunningSum; 2]>,
    labels: HashSet<Vec<u8>>,
    /// The position of the first subtotal among the rows.
    subtotal: Option<u64>,
}

#[derive(Clone, Copy, Default)]
struct RunningSum {
    sum: f64,
    /// The furthest that the sum has been from zero.
    peak: f64,
    /// How many values other than zero went into it.
    values: u64,
}

impl RunningSum {
    fn may_come_to(self, total: RoundedNumber) -> bool {
        self.peak <= MAX_SWING * total.value.abs()
    }
}

impl RunningSums {
    fn add(&mut self, grid: &Grid, reader: &SideReader<'_>) {
        self.columns.resize(grid.columns.len(), Default::default());
        let mut numbers = Vec::new();
        for (row, &record) in grid.records.iter().enumerate() {
            let place = position(reader.layout, grid, record);
            self.end = place + 1;
            if reader.layout.repeats_header(record.text(&grid.bytes)) {
                continue;
            }
            let cells = grid.columns.iter().map(|cells| cells[row]);
            let number = |cell: TextCell| reader.number(cell.text(&grid.bytes), cell);
            numbers.clear();
            numbers.extend(cells.clone().map(number));
            if let Some(label) = row_label(cells.map(|cell| cell.text(&grid.bytes)))
                && is_new(&mut self.labels, label)
                && self.add_up_to(label, &numbers)
            {
                self.subtotal.get_or_insert(place);
            }
            for (sums, readings) in self.columns.iter_mut().zip(&numbers) {
                for (running, number) in sums.iter_mut().zip(readings) {
                    let value = number.map_or(0.0, |number| number.value);
                    running.sum += value;
                    running.peak = running.peak.max(running.sum.abs());
                    running.values += u64::from(value != 0.0);
                }
            }
        }
    }

    /// Whether a later row with these numbers could still turn out to be the subtotal.
    fn may_add_up_to(&self, label: RowLabel<'_>, numbers: &[NumberReadings]) -> bool {
        let (matches, misses) = self.compare(label, numbers, RunningSum::may_come_to);
        !self.labels.contains(label.text) && label.kind.is_borne_out(matches.len(), misses)
    }

    fn add_up_to(&self, label: RowLabel<'_>, numbers: &[NumberReadings]) -> bool {
        let is_sum = |running: RunningSum, total: RoundedNumber| {
            running.may_come_to(total) && total.is(running.sum, running.values)
        };
        let (matches, misses) = self.compare(label, numbers, is_sum);
        label.kind.is_borne_out(matches.len(), misses)
            && matches.iter().any(|running| running.values >= MIN_VALUES)
    }

    /// The sums that agree with a row's amounts, and the number of amounts that none agrees with.
    fn compare(
        &self,
        label: RowLabel<'_>,
        numbers: &[NumberReadings],
        agrees: impl Fn(RunningSum, RoundedNumber) -> bool,
    ) -> (Vec<RunningSum>, usize) {
        let mut matches = Vec::new();
        let mut misses = 0;
        for (column, readings) in label.amounts(numbers) {
            let sums = self.columns.get(column).copied().unwrap_or_default();
            let mut pairs = sums.into_iter().zip(readings);
            match pairs.find(|(sum, total)| total.is_some_and(|total| agrees(*sum, total))) {
                Some((sum, _)) => matches.push(sum),
                None => misses += 1,
            }
        }
        (matches, misses)
    }
}
