//! The last two steps of the sort: choosing splitters among the runs' fences, and producing the
//! partitions between them.

use std::ops::Range;

use arrow::array::RecordBatch;
use arrow::error::Result;

use super::indices::sorted_rows;
use super::packed::PackedColumn;
use super::run::{RunSortKey, SPANS_PER_RUN, SortedRun, key_columns};
use crate::select::{concat_arrays, take_rows};

/// A partition unpacks up to one span of each run that it then discards. To keep that waste small,
/// a partition is at least this many times as large as those spans together.
const MIN_PARTITION_TO_WASTE: usize = 10;
/// The size limit of a partition, and of all the fences. It is well under what a string array can
/// hold.
const MAX_BYTES: usize = 256 << 20;

/// The rows of several runs as one sorted sequence, which is divided into partitions. Rows with
/// equal keys keep the order of their runs.
pub struct RunMerge {
    runs: Vec<SortedRun>,
    keys: Vec<RunSortKey>,
    /// Where each partition starts.
    splitters: Vec<MergeSplitter>,
}

/// A fence that is the first row of a partition.
struct MergeSplitter {
    /// The run that has the row. It is the first row of that run's `next_spans` entry.
    run: usize,
    /// For each run, the first span whose fence does not sort before the row.
    next_spans: Vec<usize>,
}

impl RunMerge {
    /// Whether these runs can be merged. They cannot if their keys are so long that the fences
    /// would not fit in one array.
    pub fn is_possible<'a>(runs: impl IntoIterator<Item = &'a SortedRun>) -> bool {
        runs.into_iter().map(SortedRun::fence_bytes).sum::<usize>() <= MAX_BYTES
    }

    /// Plans the merge of runs that were sorted by `keys`. A partition is about as large as a run,
    /// or larger.
    pub fn new(runs: Vec<SortedRun>, keys: Vec<RunSortKey>) -> Result<Self> {
        let splitters = choose_splitters(&runs, &keys)?;
        Ok(Self {
            runs,
            keys,
            splitters,
        })
    }

    /// The indices of the partitions, in the order of the sort.
    pub fn partitions(&self) -> Range<usize> {
        0..self.splitters.len()
    }

    /// The sorted rows of one partition, in batches of up to `batch_rows`.
    pub fn rows(&self, partition: usize, batch_rows: usize) -> Result<Vec<RecordBatch>> {
        let start = &self.splitters[partition];
        let end = self.splitters.get(partition + 1);
        let slices = self.slices(start, end);
        let unpack = |column: usize| {
            let columns = self.runs.iter().map(|run| &run.columns[column]);
            PackedColumn::unpack(columns.zip(slices.iter().cloned()))
        };
        let order = sorted_rows(&key_columns(&self.keys, |_, column| unpack(column))?)?;

        // The slices also hold rows of the neighbouring partitions. Once sorted, those lie before
        // the row of `start`, or from the row of `end` on.
        let rank_of = |splitter: &MergeSplitter| {
            let run = splitter.run;
            let earlier_slices: usize = slices[..run].iter().map(Range::len).sum();
            let row_in_run = self.runs[run].span_start(splitter.next_spans[run]);
            let row = earlier_slices + row_in_run - slices[run].start;
            order
                .values()
                .iter()
                .take_while(|&&other| other as usize != row)
                .count()
        };
        let first_rank = rank_of(start);
        let end_rank = end.map_or(order.len(), rank_of);
        let batch_orders: Vec<_> = (first_rank..end_rank)
            .step_by(batch_rows)
            .map(|first| order.slice(first, batch_rows.min(end_rank - first)))
            .collect();

        // One column is unpacked at a time, so that it is still in the cache when its rows are
        // taken.
        let schema = &self.runs[0].schema;
        let mut batches = vec![Vec::new(); batch_orders.len()];
        for column in 0..schema.fields().len() {
            let values = unpack(column)?;
            for (columns, order) in batches.iter_mut().zip(&batch_orders) {
                columns.push(take_rows(&values, order)?);
            }
        }
        batches
            .into_iter()
            .map(|columns| RecordBatch::try_new(schema.clone(), columns))
            .collect()
    }

    /// For each run, the rows that may sort between two splitters: from just after its last fence
    /// before `start`, up to its first fence after `end`. The row of `end` itself is included.
    fn slices(&self, start: &MergeSplitter, end: Option<&MergeSplitter>) -> Vec<Range<usize>> {
        let slice = |(index, run): (usize, &SortedRun)| {
            let first = match start.next_spans[index] {
                0 => 0,
                next => run.span_start(next - 1) + 1,
            };
            let after = match end {
                Some(end) => run.span_start(end.next_spans[index]) + usize::from(end.run == index),
                None => run.span_start(run.spans.len()),
            };
            first..after
        };
        self.runs.iter().enumerate().map(slice).collect()
    }
}

/// Walks all the fences in sorted order, and starts a new partition whenever the spans passed have
/// filled one.
fn choose_splitters(runs: &[SortedRun], keys: &[RunSortKey]) -> Result<Vec<MergeSplitter>> {
    let run_of_fence: Vec<usize> = runs
        .iter()
        .enumerate()
        .flat_map(|(index, run)| std::iter::repeat_n(index, run.spans.len()))
        .collect();
    if run_of_fence.is_empty() {
        return Ok(Vec::new());
    }
    let fences = key_columns(keys, |key, _| {
        concat_arrays(runs.iter().map(|run| &run.fences[key]))
    })?;
    let spans = runs.iter().flat_map(|run| &run.spans);
    let total_bytes: usize = spans.map(|span| span.bytes).sum();
    let partition_bytes = (total_bytes / runs.len())
        .max(MIN_PARTITION_TO_WASTE * total_bytes / SPANS_PER_RUN)
        .min(MAX_BYTES);

    let mut splitters = Vec::new();
    let mut next_spans = vec![0; runs.len()];
    // Starting full makes the very first fence a splitter.
    let mut filled = partition_bytes;
    for &fence in sorted_rows(&fences)?.values() {
        let run = run_of_fence[fence as usize];
        if filled >= partition_bytes {
            splitters.push(MergeSplitter {
                run,
                next_spans: next_spans.clone(),
            });
            filled = 0;
        }
        filled += runs[run].spans[next_spans[run]].bytes;
        next_spans[run] += 1;
    }
    Ok(splitters)
}
