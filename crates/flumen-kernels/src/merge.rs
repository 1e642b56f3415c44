//! A sort in memory that never reads from all over it.
//!
//! Rows are sorted a *run* at a time, while they are in the cache. Every so-manyth row of a run is a *mark*. The marks
//! of all runs, sorted, cut the result into *stretches*, each of which needs one slice of each run and nothing else.

use std::ops::Range;

use arrow::array::{ArrayRef, RecordBatch, UInt32Array};
use arrow::compute::SortOptions;
use arrow::datatypes::SchemaRef;
use arrow::error::Result;

use crate::order::sorted_rows;
use crate::packed::{Packed, joined, take_rows};

/// About how many marks a run has.
const MARKS: usize = 1024;
/// A stretch is at least so many times as long as the rows beside it, which it sorts in vain.
const LEAST_YIELD: usize = 10;

/// A column that rows are sorted by.
pub type SortKey = (usize, SortOptions);

/// Some rows in order, packed.
pub struct Run {
    schema: SchemaRef,
    columns: Vec<Packed>,
    rows: usize,
    /// The rows from one mark to the next.
    stride: usize,
    /// For each key, its value at each mark.
    marks: Vec<ArrayRef>,
}

impl Run {
    /// Sorts the rows of some batches, of which there is at least one. Equal keys keep their order.
    pub fn new(batches: &[RecordBatch], keys: &[SortKey]) -> Result<Self> {
        let whole = |column| joined(batches.iter().map(|rows| rows.column(column)));
        let keys = key_columns(keys, |_, column| whole(column))?;
        let order = sorted_rows(&keys)?;
        let (schema, rows, stride) = (batches[0].schema(), order.len(), order.len().div_ceil(MARKS).max(1));
        let marked = UInt32Array::from_iter_values(order.values().iter().copied().step_by(stride));
        let marks = keys.iter().map(|(key, _)| take_rows(key, &marked)).collect::<Result<_>>()?;
        let columns = (0..schema.fields().len()).map(|column| Packed::new(&whole(column)?, &order));
        Ok(Self { columns: columns.collect::<Result<_>>()?, schema, rows, stride, marks })
    }

    /// The memory that it takes.
    pub fn bytes(&self) -> usize {
        self.columns.iter().map(Packed::bytes).chain(self.marks.iter().map(|key| key.get_array_memory_size())).sum()
    }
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
    /// For each run, the row of its next mark.
    next: Vec<usize>,
}

impl Merge {
    /// Cuts the order of runs that were sorted by `keys` into stretches, each of about a run's rows or more.
    pub fn new(runs: Vec<Run>, keys: Vec<SortKey>) -> Result<Self> {
        let owners =
            runs.iter().enumerate().flat_map(|(number, run)| (0..run.rows).step_by(run.stride).map(move |_| number));
        let (owners, mut cuts) = (Vec::from_iter(owners), Vec::new());
        if !owners.is_empty() {
            let marks = key_columns(&keys, |key, _| joined(runs.iter().map(|run| &run.marks[key])))?;
            let wasted: usize = runs.iter().map(|run| run.stride).sum();
            let length = runs.iter().map(|run| run.rows).fold(LEAST_YIELD * wasted, usize::max);
            let (mut next, mut passed) = (vec![0; runs.len()], length);
            for run in sorted_rows(&marks)?.values().iter().map(|&mark| owners[mark as usize]) {
                if passed >= length {
                    cuts.push(Cut { run, next: next.clone() });
                    passed = 0;
                }
                next[run] += runs[run].stride;
                passed += runs[run].stride;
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
        // From after the last mark before the stretch to the first after it, which takes in both cuts.
        let slice = |(number, run): (usize, &Run)| {
            let last = end.map_or(run.rows, |end| run.rows.min(end.next[number] + 1));
            (start.next[number] + 1).saturating_sub(run.stride)..last
        };
        let slices: Vec<Range<usize>> = self.runs.iter().enumerate().map(slice).collect();
        let whole = |column: usize| {
            Packed::unpack(self.runs.iter().map(|run| &run.columns[column]).zip(slices.iter().cloned()))
        };

        let order = sorted_rows(&key_columns(&self.keys, |_, column| whole(column))?)?;
        let rank = |cut: &Cut| {
            let row =
                slices[..cut.run].iter().map(Range::len).sum::<usize>() + cut.next[cut.run] - slices[cut.run].start;
            order.values().iter().take_while(|&&other| other as usize != row).count()
        };
        let ranks = rank(start)..end.map_or(order.len(), rank);
        let orders =
            ranks.clone().step_by(batch_rows).map(|first| order.slice(first, batch_rows.min(ranks.end - first)));

        let (schema, mut batches) = (&self.runs[0].schema, Vec::from_iter(orders.map(|order| (order, Vec::new()))));
        for column in (0..schema.fields().len()).map(whole) {
            let column = column?;
            for (order, columns) in &mut batches {
                columns.push(take_rows(&column, order)?);
            }
        }
        batches.into_iter().map(|(_, columns)| RecordBatch::try_new(schema.clone(), columns)).collect()
    }
}

/// `values` is given the number of each key, and its column.
fn key_columns(
    keys: &[SortKey],
    values: impl Fn(usize, usize) -> Result<ArrayRef>,
) -> Result<Vec<(ArrayRef, SortOptions)>> {
    keys.iter().enumerate().map(|(key, &(column, options))| Ok((values(key, column)?, options))).collect()
}
