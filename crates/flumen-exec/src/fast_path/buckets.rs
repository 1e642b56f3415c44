//! Divides rows by the hash of their keys into buckets, which spill when memory runs out.
//!
//! Each batch is reordered once, while it is in the cache, so that the rows of each bucket are
//! adjacent. A bucket is then a slice of every batch. One that is still too large can be divided
//! again at the next *level*, which goes by other bits of the hash.

use std::ops::Range;
use std::sync::Arc;

use arrow::array::{ArrayRef, RecordBatch, UInt32Array};
use arrow::compute::concat_batches;
use datafusion::common::Result;
use datafusion::common::hash_utils::{QualityRandomState, create_hashes};
use datafusion::execution::memory_pool::MemoryReservation;
use datafusion::execution::runtime_env::RuntimeEnv;
use datafusion::physical_expr::PhysicalExprRef;
use datafusion::physical_expr_common::utils::evaluate_expressions_to_arrays;
use datafusion::physical_plan::metrics::Count;
use flumen_kernels::{Clusters, take_batch};

use super::batches::reserve;
use super::spill_file::{BatchFile, BatchWriter, SpilledBatch};

const BUCKET_BITS: u32 = 6;
/// With more buckets, a batch's slices would be so short that handling them costs more than their
/// rows do.
pub(super) const BUCKETS: usize = 1 << BUCKET_BITS;
/// Rows that are still together after this many levels have the same key, or as good as.
pub(super) const LEVELS: u32 = 4;
/// The size up to which a bucket's slices are joined into one batch.
const JOINED_BYTES: usize = 4 << 20;
/// Any seed but that of DataFusion's repartition, whose hash is the same within a partition.
const HASH: QualityRandomState = QualityRandomState::with_seed(0x666C_756D_656E);

/// A batch in which the rows of each bucket are adjacent.
#[derive(Clone, Debug)]
pub(super) struct ClusteredBatch {
    pub(super) rows: RecordBatch,
    starts: Vec<u32>,
}

impl ClusteredBatch {
    /// Reorders `rows`, and also returns the order in which it took them.
    pub(super) fn new(
        rows: &RecordBatch,
        keys: &[PhysicalExprRef],
        level: u32,
    ) -> Result<(Self, UInt32Array)> {
        let mut hashes = vec![0; rows.num_rows()];
        create_hashes(
            &evaluate_expressions_to_arrays(keys, rows)?,
            &HASH,
            &mut hashes,
        )?;
        let bucket = |hash: &u64| (hash >> (level * BUCKET_BITS)) as usize % BUCKETS;
        let Clusters { order, starts } = Clusters::new(hashes.iter().map(bucket), BUCKETS);
        let order = UInt32Array::from(order);
        let rows = take_batch(rows, &order)?;
        Ok((Self { rows, starts }, order))
    }

    /// Where a bucket's rows are.
    pub(super) fn range(&self, bucket: usize) -> Range<usize> {
        self.starts[bucket] as usize..self.starts[bucket + 1] as usize
    }

    /// A bucket's values of one column.
    pub(super) fn column(&self, bucket: usize, column: usize) -> ArrayRef {
        let range = self.range(bucket);
        self.rows.column(column).slice(range.start, range.len())
    }
}

/// The rows of one bucket of some batches, joined into fewer and larger batches.
fn joined_slices(batches: &[ClusteredBatch], bucket: usize) -> Vec<Vec<RecordBatch>> {
    let mut joined: Vec<Vec<RecordBatch>> = Vec::new();
    let mut bytes = JOINED_BYTES;
    for batch in batches {
        let range = batch.range(bucket);
        if range.is_empty() {
            continue;
        }
        if bytes >= JOINED_BYTES {
            joined.push(Vec::new());
            bytes = 0;
        }
        bytes += batch.rows.get_array_memory_size() * range.len() / batch.rows.num_rows();
        let last = joined.len() - 1;
        joined[last].push(batch.rows.slice(range.start, range.len()));
    }
    joined
}

fn join(slices: &[RecordBatch]) -> Result<RecordBatch> {
    Ok(concat_batches(slices[0].schema_ref(), slices)?)
}

/// Buckets that are being filled.
pub(super) struct BucketWriter {
    keys: Vec<PhysicalExprRef>,
    level: u32,
    held: Vec<ClusteredBatch>,
    memory: MemoryReservation,
    runtime: Arc<RuntimeEnv>,
    file: Option<BatchWriter>,
    /// For each bucket, its batches in `file`.
    spilled: Vec<Vec<SpilledBatch>>,
    spills: Count,
}

impl BucketWriter {
    /// `spills` counts how often memory runs out.
    pub(super) fn new(
        keys: Vec<PhysicalExprRef>,
        level: u32,
        runtime: Arc<RuntimeEnv>,
        spills: Count,
    ) -> Self {
        Self {
            keys,
            level,
            held: Vec::new(),
            memory: reserve("rows in buckets", &runtime.memory_pool),
            runtime,
            file: None,
            spilled: vec![Vec::new(); BUCKETS],
            spills,
        }
    }

    pub(super) fn push(&mut self, rows: &RecordBatch) -> Result<()> {
        let (batch, _) = ClusteredBatch::new(rows, &self.keys, self.level)?;
        let bytes = batch.rows.get_array_memory_size();
        self.held.push(batch);
        if self.memory.try_grow(bytes).is_err() {
            self.spill()?;
        }
        Ok(())
    }

    fn spill(&mut self) -> Result<()> {
        self.spills.add(1);
        let file = match &mut self.file {
            Some(file) => file,
            none => none.insert(BatchWriter::create(&self.runtime)?),
        };
        for (bucket, spilled) in self.spilled.iter_mut().enumerate() {
            for slices in joined_slices(&self.held, bucket) {
                spilled.push(file.append(&join(&slices)?)?);
            }
        }
        self.held.clear();
        self.memory.free();
        Ok(())
    }

    pub(super) fn finish(mut self) -> Result<Buckets> {
        // Where memory is short, it is better spent on the work on each bucket.
        if self.file.is_some() {
            self.spill()?;
        }
        Ok(Buckets {
            level: self.level,
            held: self.held,
            _memory: self.memory,
            file: self.file.map(BatchWriter::finish).transpose()?,
            spilled: self.spilled,
        })
    }
}

/// Buckets that have all their rows, either all in memory or all in a file.
pub(super) struct Buckets {
    pub(super) level: u32,
    held: Vec<ClusteredBatch>,
    _memory: MemoryReservation,
    file: Option<BatchFile>,
    spilled: Vec<Vec<SpilledBatch>>,
}

impl Buckets {
    /// The rows of a bucket, in the order in which they came.
    pub(super) fn read(
        &self,
        bucket: usize,
    ) -> Box<dyn Iterator<Item = Result<RecordBatch>> + Send> {
        match self.file.clone() {
            Some(file) => {
                let batches = self.spilled[bucket].clone().into_iter();
                Box::new(batches.map(move |batch| file.read(&batch)))
            }
            None => {
                let batches = joined_slices(&self.held, bucket).into_iter();
                Box::new(batches.map(|slices| join(&slices)))
            }
        }
    }
}
