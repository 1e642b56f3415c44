//! Sorts a task's rows into `key=value` folders, without comparing them and without changing their
//! order within a folder.
//!
//! Folders are numbered as they first occur. Each stretch of the input is counting-sorted by that
//! number into a *run*, and the runs are read side by side at the end, a folder at a time. When
//! memory runs out, the runs that are held become one longer run on disk.

use std::collections::VecDeque;
use std::sync::Arc;

use arrow::array::{ArrayRef, RecordBatch};
use arrow::compute::concat_batches;
use arrow::datatypes::{DataType, SchemaRef};
use datafusion::execution::TaskContext;
use datafusion::execution::memory_pool::MemoryReservation;
use flumen_base::{Error, Result};
use flumen_kernels::{Clusters, KeyTable, size_of_columns, take_batch};
use flumen_schemes::{partition_folder, to_text};

use crate::error::IntoFlumenResult;
use crate::memory::reserve;
use crate::spill_file::{BatchFile, BatchWriter, SpilledBatch};

/// A run is made of this much input, which stays in the cache while it is sorted.
const RUN_BYTES: usize = 2 << 20;
/// With many folders a run is longer, so that each has some hundred rows of it.
const RUN_BYTES_PER_FOLDER: usize = 8 << 10;
const MAX_RUN_BYTES: usize = 32 << 20;
/// One batch of each run on disk is in memory at the end.
const SPILLED_BATCH_BYTES: usize = 256 << 10;

/// Numbers the folders of rows.
pub(super) struct FolderNumbers {
    names: Vec<String>,
    /// It is made for the first batch, whose types it needs.
    keys: Option<KeyTable>,
    /// The path of each folder, by its number.
    pub(super) paths: Vec<String>,
}

impl FolderNumbers {
    pub(super) fn new(names: &[String]) -> Self {
        Self {
            names: names.to_vec(),
            keys: None,
            paths: Vec::new(),
        }
    }

    /// The number of each row's folder, given a column for each of the names.
    pub(super) fn number(&mut self, values: &[ArrayRef]) -> Result<Vec<usize>> {
        let mut columns = values.to_vec();
        for column in &mut columns {
            // Folders go by printed values, which for instance tell -0.0 from 0.0.
            if !matches!(
                column.data_type(),
                DataType::Utf8 | DataType::Int64 | DataType::Date32
            ) {
                *column = Arc::new(to_text(column)?);
            }
        }
        if self.keys.is_none() {
            self.keys = KeyTable::new(columns.iter().map(|column| column.data_type().clone()));
        }
        let keys = self.keys.as_mut();
        let keys = keys.ok_or_else(|| Error::internal("folders have no table of keys"))?;
        let mut numbers = Vec::new();
        keys.number(&columns, columns[0].len(), &mut numbers);
        if keys.count() > self.paths.len() {
            self.paths.resize(keys.count(), String::new());
            for (row, &number) in numbers.iter().enumerate() {
                if self.paths[number].is_empty() {
                    self.paths[number] = folder_path(&self.names, values, row)?;
                }
            }
        }
        Ok(numbers)
    }
}

/// The `key=value` folders of one row, each with a slash after it.
pub(super) fn folder_path(names: &[String], values: &[ArrayRef], row: usize) -> Result<String> {
    let mut path = String::new();
    for (name, values) in names.iter().zip(values) {
        path += &partition_folder(name, values, row)?;
        path.push('/');
    }
    Ok(path)
}

/// The rows that a task has taken in so far.
pub(super) struct FolderRows {
    schema: SchemaRef,
    context: Arc<TaskContext>,
    memory: MemoryReservation,
    /// The input since the last run, with the folder of each row and its size.
    unsorted: Vec<RecordBatch>,
    numbers: Vec<usize>,
    unsorted_bytes: usize,
    folder_count: usize,
    /// The runs on disk and then those in memory, which is the order of the input.
    spilled: Vec<FolderRun>,
    held: Vec<FolderRun>,
    spill: Option<BatchWriter>,
}

/// Rows in the order of their folders' numbers.
struct FolderRun {
    /// Each folder that has rows left, with how many.
    counts: VecDeque<(usize, usize)>,
    /// The next rows, and how many of those have been taken.
    batch: RecordBatch,
    taken: usize,
    /// The batches of the spill file that follow.
    unread: VecDeque<SpilledBatch>,
}

/// All of a task's rows, to be taken a folder at a time.
pub(super) struct SortedFolders {
    runs: Vec<FolderRun>,
    spill: Option<BatchFile>,
    _memory: MemoryReservation,
}

impl FolderRows {
    pub(super) fn new(schema: SchemaRef, context: &Arc<TaskContext>) -> Self {
        Self {
            schema,
            context: Arc::clone(context),
            memory: reserve("`partition_by`", context.memory_pool()),
            unsorted: Vec::new(),
            numbers: Vec::new(),
            unsorted_bytes: 0,
            folder_count: 0,
            spilled: Vec::new(),
            held: Vec::new(),
            spill: None,
        }
    }

    /// Adds rows with their folders' `numbers`, which are below `folder_count`.
    pub(super) fn add(
        &mut self,
        rows: RecordBatch,
        numbers: &[usize],
        folder_count: usize,
    ) -> Result<()> {
        let bytes = size_of_columns(rows.columns())? + size_of_val(numbers);
        self.unsorted_bytes += bytes;
        self.unsorted.push(rows);
        self.numbers.extend(numbers);
        self.folder_count = folder_count;
        if self.memory.try_grow(bytes).is_err() {
            self.sort_run()?;
            return self.spill();
        }
        let wanted = (RUN_BYTES_PER_FOLDER * folder_count).clamp(RUN_BYTES, MAX_RUN_BYTES);
        if self.unsorted_bytes >= wanted {
            self.sort_run()?;
        }
        Ok(())
    }

    pub(super) fn finish(mut self) -> Result<SortedFolders> {
        self.sort_run()?;
        let spill = self.spill.map(BatchWriter::finish).transpose();
        self.spilled.append(&mut self.held);
        Ok(SortedFolders {
            runs: self.spilled,
            spill: spill.into_flumen()?,
            _memory: self.memory,
        })
    }

    /// Makes a run of the unsorted rows.
    fn sort_run(&mut self) -> Result<()> {
        if self.numbers.is_empty() {
            return Ok(());
        }
        let Clusters { order, starts } =
            Clusters::new(self.numbers.iter().copied(), self.folder_count);
        let counts = Clusters::ranges(&starts).map(|rows| rows.len()).enumerate();
        let rows = concat_batches(&self.schema, &std::mem::take(&mut self.unsorted))?;
        self.numbers.clear();
        self.unsorted_bytes = 0;
        self.held.push(FolderRun {
            counts: counts.filter(|(_, count)| *count > 0).collect(),
            batch: take_batch(&rows, &order.into())?,
            taken: 0,
            unread: VecDeque::new(),
        });
        Ok(())
    }

    /// Merges the runs in memory into one on disk.
    fn spill(&mut self) -> Result<()> {
        let runtime = self.context.runtime_env();
        let writer = BatchWriter::get_or_create(&mut self.spill, &runtime).into_flumen()?;
        let mut unread = VecDeque::new();
        let mut write = |pieces: &mut Vec<RecordBatch>| -> Result<()> {
            let rows = concat_batches(&self.schema, &std::mem::take(pieces))?;
            unread.push_back(writer.append(&rows).into_flumen()?);
            Ok(())
        };
        let mut counts = VecDeque::new();
        let mut pieces = Vec::new();
        let mut bytes = 0;
        for number in 0..self.folder_count {
            let mut count = 0;
            for run in &mut self.held {
                while let Some(rows) = run.take(number, None)? {
                    count += rows.num_rows();
                    bytes += size_of_columns(rows.columns())?;
                    pieces.push(rows);
                    if bytes >= SPILLED_BATCH_BYTES {
                        write(&mut pieces)?;
                        bytes = 0;
                    }
                }
            }
            counts.extend((count > 0).then_some((number, count)));
        }
        if !pieces.is_empty() {
            write(&mut pieces)?;
        }
        self.held.clear();
        self.memory.free();
        self.spilled.push(FolderRun {
            counts,
            batch: RecordBatch::new_empty(Arc::clone(&self.schema)),
            taken: 0,
            unread,
        });
        Ok(())
    }
}

impl SortedFolders {
    /// Gives `write` the rows of one folder, in the order in which they came. The folders must be
    /// taken in the order of their numbers.
    pub(super) fn take(
        &mut self,
        number: usize,
        mut write: impl FnMut(&RecordBatch) -> Result<()>,
    ) -> Result<()> {
        for run in &mut self.runs {
            while let Some(rows) = run.take(number, self.spill.as_ref())? {
                write(&rows)?;
            }
        }
        Ok(())
    }
}

impl FolderRun {
    /// Some of the next rows, if they are in the folder `number`.
    fn take(&mut self, number: usize, spill: Option<&BatchFile>) -> Result<Option<RecordBatch>> {
        let Some((_, left)) = self.counts.front_mut().filter(|(next, _)| *next == number) else {
            return Ok(None);
        };
        if self.taken == self.batch.num_rows() {
            let next = spill.zip(self.unread.pop_front());
            let (spill, next) = next.ok_or_else(|| Error::internal("a run lacks rows"))?;
            self.batch = spill.read(&next).into_flumen()?;
            self.taken = 0;
        }
        let count = (self.batch.num_rows() - self.taken).min(*left);
        let rows = self.batch.slice(self.taken, count);
        self.taken += count;
        *left -= count;
        if *left == 0 {
            self.counts.pop_front();
        }
        if self.taken == self.batch.num_rows() {
            self.batch = RecordBatch::new_empty(rows.schema());
            self.taken = 0;
        }
        Ok(Some(rows))
    }
}
