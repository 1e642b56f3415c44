//! A sort in memory that never reads from all over it.
//!
//! Rows are sorted a *run* at a time, while they are in the cache. Every so-manyth row of a run is a *mark*. The marks
//! of all runs, sorted, cut the result into *stretches*, each of which needs one slice of each run and nothing else.

use std::ops::Range;

use arrow::array::{Array, ArrayRef, RecordBatch};
use arrow::compute::{SortOptions, concat};
use arrow::error::Result;

use crate::order::sorted_rows;
use crate::packed::{Packed, Place};

/// The rows from one mark to the next.
const STRIDE: usize = 32;
/// A stretch sorts about a stride of rows for each run in vain, so it has many more marks than there are runs.
const MARKS_PER_RUN: usize = 12;
const LEAST_MARKS: usize = 512;

/// A column that rows are sorted by.
pub type SortKey = (usize, SortOptions);

/// Some rows in order, packed.
pub struct Run {
    columns: Vec<Packed>,
    rows: usize,
}

impl Run {
    /// Sorts the rows of some batches, of which there is at least one. Equal keys keep their order.
    pub fn new(batches: &[RecordBatch], keys: &[SortKey]) -> Result<Self> {
        let whole =
            |column| concat(&batches.iter().map(|rows| rows.column(column).as_ref()).collect::<Vec<&dyn Array>>());
        let keys = keys.iter().map(|&(column, options)| Ok((whole(column)?, options))).collect::<Result<Vec<_>>>()?;
        let order: Vec<Place> = sorted_rows(&keys)?.into_iter().map(|row| (0, row as usize)).collect();
        let columns = (0..batches[0].num_columns()).map(|column| Packed::new(&whole(column)?, &order));
        Ok(Self { columns: columns.collect::<Result<_>>()?, rows: order.len() })
    }

    /// How many rows it has.
    pub fn rows(&self) -> usize {
        self.rows
    }

    /// The memory that it takes.
    pub fn bytes(&self) -> usize {
        self.columns.iter().map(Packed::bytes).sum()
    }

    /// The values of some columns at `places`, each a run and a row.
    pub fn pick(runs: &[Self], columns: impl IntoIterator<Item = usize>, places: &[Place]) -> Result<Vec<ArrayRef>> {
        let pick = |column| Packed::pick(&runs.iter().map(|run| &run.columns[column]).collect::<Vec<_>>(), places);
        columns.into_iter().map(pick).collect()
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
    /// The first row of the stretch.
    mark: Place,
    /// For each run, how many of its marks come before that.
    passed: Vec<usize>,
}

impl Merge {
    /// Cuts the order of runs that were sorted by `keys` into stretches.
    pub fn new(runs: Vec<Run>, keys: Vec<SortKey>) -> Result<Self> {
        let mut merge = Self { runs, keys, cuts: Vec::new() };
        let marks = merge.sorted(|run| (0..merge.runs[run].rows).step_by(STRIDE))?;
        let mut passed = vec![0; merge.runs.len()];
        for marks in marks.chunks((merge.runs.len() * MARKS_PER_RUN).max(LEAST_MARKS)) {
            merge.cuts.push(Cut { mark: marks[0], passed: passed.clone() });
            marks.iter().for_each(|&(run, _)| passed[run] += 1);
        }
        Ok(merge)
    }

    /// The runs that places refer to.
    pub fn runs(&self) -> &[Run] {
        &self.runs
    }

    /// The stretches, in order.
    pub fn stretches(&self) -> Range<usize> {
        0..self.cuts.len()
    }

    /// The rows of a stretch, in order.
    pub fn places(&self, stretch: usize) -> Result<Vec<Place>> {
        let (start, end) = (&self.cuts[stretch], self.cuts.get(stretch + 1));
        // From the last mark before the stretch to the first after it, which takes in both cuts.
        let mut places = self.sorted(|run| {
            let rows = self.runs[run].rows;
            start.passed[run].saturating_sub(1) * STRIDE..end.map_or(rows, |end| rows.min(end.passed[run] * STRIDE + 1))
        })?;
        places.truncate(end.and_then(|end| places.iter().rposition(|place| *place == end.mark)).unwrap_or(usize::MAX));
        places.drain(..places.iter().take_while(|place| **place != start.mark).count());
        Ok(places)
    }

    /// Some rows of each run, in order.
    fn sorted<R: Iterator<Item = usize>>(&self, rows: impl Fn(usize) -> R) -> Result<Vec<Place>> {
        let mut places = Vec::new();
        (0..self.runs.len()).for_each(|run| places.extend(rows(run).map(|row| (run, row))));
        if self.runs.len() < 2 {
            return Ok(places);
        }
        let (columns, options): (Vec<_>, Vec<_>) = self.keys.iter().copied().unzip();
        let keys: Vec<_> = Run::pick(&self.runs, columns, &places)?.into_iter().zip(options).collect();
        Ok(sorted_rows(&keys)?.into_iter().map(|row| places[row as usize]).collect())
    }
}
