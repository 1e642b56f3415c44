//! A sort in memory that never reads from all over it.
//!
//! Rows are sorted a *run* at a time, while they are in the cache. A run is divided into short *spans*, and the first
//! row of each is a *mark*. The marks of all runs, sorted, cut the result into *stretches*, each of which needs one slice
//! of each run and nothing else. Both go by bytes, since a few rows may hold nearly all.

use std::ops::Range;

use arrow::array::{ArrayRef, RecordBatch, UInt32Array};
use arrow::compute::SortOptions;
use arrow::datatypes::SchemaRef;
use arrow::error::Result;

use crate::order::sorted_rows;
use crate::packed::{Packed, joined, take_rows};

/// A span of several rows holds at most one in so many of its run's bytes.
const SPANS: usize = 1024;
/// A stretch unpacks up to a span of each run in vain, so it is at least so many times as large as those together.
const MIN_YIELD: usize = 10;
/// Of a stretch, or of all marks: well under what an array of text can hold.
const MAX_BYTES: usize = 256 << 20;

/// A column that rows are sorted by.
pub type SortKey = (usize, SortOptions);

/// Some rows in order, packed.
pub struct Run {
    schema: SchemaRef,
    columns: Vec<Packed>,
    spans: Vec<Span>,
    /// For each key, its value at each mark.
    marks: Vec<ArrayRef>,
}

struct Span {
    rows: Range<usize>,
    /// About what they take unpacked.
    bytes: usize,
}

impl Run {
    /// Sorts the rows of some batches, of which there is at least one. Equal keys keep their order.
    pub fn new(batches: &[RecordBatch], keys: &[SortKey]) -> Result<Self> {
        let (schema, whole) = (batches[0].schema(), |column| {
            joined(batches.iter().map(|rows| rows.column(column)))
        });
        let keys = key_columns(keys, |_, column| whole(column))?;
        let order = sorted_rows(&keys)?;
        let columns = (0..schema.fields().len()).map(|column| Packed::new(&whole(column)?, &order));
        let columns = columns.collect::<Result<Vec<_>>>()?;
        let spans = spans(&Packed::row_bytes(&columns, order.len()));
        let marked =
            UInt32Array::from_iter_values(spans.iter().map(|span| order.value(span.rows.start)));
        let marks = keys
            .iter()
            .map(|(key, _)| take_rows(key, &marked))
            .collect::<Result<_>>()?;
        Ok(Self {
            schema,
            columns,
            spans,
            marks,
        })
    }

    /// The row of a span's mark; past the last, the end.
    fn mark(&self, span: usize) -> usize {
        self.spans[..span]
            .last()
            .map_or(0, |before| before.rows.end)
    }

    /// The memory that it takes.
    pub fn bytes(&self) -> usize {
        self.columns.iter().map(Packed::bytes).sum::<usize>()
            + self.mark_bytes()
            + size_of_val(&self.spans[..])
    }

    fn mark_bytes(&self) -> usize {
        self.marks
            .iter()
            .map(|key| key.get_array_memory_size())
            .sum()
    }
}

fn spans(row_bytes: &[usize]) -> Vec<Span> {
    let (most, mut spans) = (row_bytes.iter().sum::<usize>() / SPANS, Vec::<Span>::new());
    for (row, &bytes) in row_bytes.iter().enumerate() {
        match spans.last_mut().filter(|span| span.bytes + bytes <= most) {
            Some(span) => (span.rows.end, span.bytes) = (row + 1, span.bytes + bytes),
            None => spans.push(Span {
                rows: row..row + 1,
                bytes,
            }),
        }
    }
    spans
}

/// The order of the rows of several runs. Equal keys keep the order of their runs.
pub struct Merge {
    runs: Vec<Run>,
    keys: Vec<SortKey>,
    /// Where each stretch starts.
    cuts: Vec<Cut>,
}

struct Cut {
    /// The run whose next mark is the first row of the stretch.
    run: usize,
    /// For each run, its next span.
    next: Vec<usize>,
}

impl Merge {
    /// False where keys are so long that the marks would not fit in one array.
    pub fn is_possible<'a>(runs: impl IntoIterator<Item = &'a Run>) -> bool {
        runs.into_iter().map(Run::mark_bytes).sum::<usize>() <= MAX_BYTES
    }

    /// Cuts the order of runs that were sorted by `keys` into stretches, each about as large as a run or larger.
    pub fn new(runs: Vec<Run>, keys: Vec<SortKey>) -> Result<Self> {
        let owners = runs
            .iter()
            .enumerate()
            .flat_map(|(number, run)| std::iter::repeat_n(number, run.spans.len()));
        let (owners, mut cuts) = (Vec::from_iter(owners), Vec::new());
        if !owners.is_empty() {
            let marks = key_columns(&keys, |key, _| {
                joined(runs.iter().map(|run| &run.marks[key]))
            })?;
            let all: usize = runs
                .iter()
                .flat_map(|run| &run.spans)
                .map(|span| span.bytes)
                .sum();
            let size = (all / runs.len())
                .max(MIN_YIELD * all / SPANS)
                .min(MAX_BYTES);
            let (mut next, mut passed) = (vec![0; runs.len()], size);
            for run in sorted_rows(&marks)?
                .values()
                .iter()
                .map(|&mark| owners[mark as usize])
            {
                if passed >= size {
                    cuts.push(Cut {
                        run,
                        next: next.clone(),
                    });
                    passed = 0;
                }
                passed += runs[run].spans[next[run]].bytes;
                next[run] += 1;
            }
        }
        Ok(Self { runs, keys, cuts })
    }

    /// The stretches, in order.
    pub fn stretches(&self) -> Range<usize> {
        0..self.cuts.len()
    }

    /// The rows of a stretch in order, as batches of up to `batch_rows`.
    pub fn rows(&self, stretch: usize, batch_rows: usize) -> Result<Vec<RecordBatch>> {
        let (start, end) = (&self.cuts[stretch], self.cuts.get(stretch + 1));
        // From after the last mark before the stretch, up to the first after it.
        let slice = |(number, run): (usize, &Run)| {
            let first = start.next[number]
                .checked_sub(1)
                .map_or(0, |before| run.mark(before) + 1);
            let after = end.map_or(run.spans.len(), |end| end.next[number]);
            first..run.mark(after) + usize::from(end.is_some_and(|end| end.run == number))
        };
        let slices: Vec<Range<usize>> = self.runs.iter().enumerate().map(slice).collect();
        let whole = |column: usize| {
            Packed::unpack(
                self.runs
                    .iter()
                    .map(|run| &run.columns[column])
                    .zip(slices.iter().cloned()),
            )
        };

        let order = sorted_rows(&key_columns(&self.keys, |_, column| whole(column))?)?;
        let rank = |cut: &Cut| {
            let row = slices[..cut.run].iter().map(Range::len).sum::<usize>()
                + self.runs[cut.run].mark(cut.next[cut.run])
                - slices[cut.run].start;
            order
                .values()
                .iter()
                .take_while(|&&other| other as usize != row)
                .count()
        };
        let ranks = rank(start)..end.map_or(order.len(), rank);
        let orders = ranks
            .clone()
            .step_by(batch_rows)
            .map(|first| order.slice(first, batch_rows.min(ranks.end - first)));

        let (schema, mut batches) = (
            &self.runs[0].schema,
            Vec::from_iter(orders.map(|order| (order, Vec::new()))),
        );
        for column in (0..schema.fields().len()).map(whole) {
            let column = column?;
            for (order, columns) in &mut batches {
                columns.push(take_rows(&column, order)?);
            }
        }
        batches
            .into_iter()
            .map(|(_, columns)| RecordBatch::try_new(schema.clone(), columns))
            .collect()
    }
}

/// `values` is given the number of each key, and its column.
fn key_columns(
    keys: &[SortKey],
    values: impl Fn(usize, usize) -> Result<ArrayRef>,
) -> Result<Vec<(ArrayRef, SortOptions)>> {
    keys.iter()
        .enumerate()
        .map(|(key, &(column, options))| Ok((values(key, column)?, options)))
        .collect()
}
