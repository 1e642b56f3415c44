//! Reads the saved input of an operator that is redone by key.

use std::sync::Arc;

use arrow::array::{Array, ArrayRef, AsArray, Decimal128Array, Int64Array, RecordBatch};
use arrow::datatypes::{DataType, Decimal128Type, Int64Type};
use datafusion::physical_expr::PhysicalExprRef;
use flumen_base::{Error, Result};
use flumen_tables::chunks::{ChunkRead, SharedKeys};
use flumen_tables::record_batch;
use futures::{StreamExt, TryFutureExt, TryStreamExt, stream};
use serde::{Deserialize, Serialize};

use crate::plan::{
    BatchStream, ExecutionPlanRef, LocalPaths, OperatorTask, PhysicalOperator, Properties,
    all_assignments, read_assignment,
};
use crate::types::MAX_DIGITS;

/// Works through the [`ChunkTask`]s that each task is [assigned](crate::assign). The node's one
/// input is the assignment.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct ChunkScanExec {
    /// The name that the [`ChunkWriteExec`](crate::ChunkWriteExec) has for the rows.
    pub name: String,
    /// The properties of the output, with one partition for each list of the assignment.
    pub properties: Properties,
    /// The keys whose rows are read from [`ChunkTask::Redone`].
    pub redone_keys: Option<SharedKeys>,
    /// The keys whose rows are read from [`ChunkTask::Folded`].
    pub folded_keys: Option<SharedKeys>,
    /// How each column is made of the operator's result, if that can stand for the input which it
    /// was computed from.
    pub fold: Option<Vec<FoldedColumn>>,
}

/// A chunk for a [`ChunkScanExec`], and which of its rows are wanted.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub enum ChunkTask {
    /// All the rows of a chunk of the input.
    Whole(ChunkRead),
    /// Its rows with the keys that are computed afresh.
    Redone(ChunkRead),
    /// The rows of a chunk of the last result, with the keys that have only gained rows.
    Folded(ChunkRead),
}

/// How a column of an operator's input is made of the column of its result at an index.
#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
pub enum FoldedColumn {
    /// It is that column.
    Same(usize),
    /// The first state of an exact sum: its digits, with no decimal point.
    Total(usize),
    /// The second: how many values it had. A sum only asks whether there was any.
    ValueCount(usize),
}

impl FoldedColumn {
    /// Its type, given those of the result's columns.
    pub fn data_type(self, result: &[DataType]) -> DataType {
        match self {
            Self::Same(index) => result[index].clone(),
            Self::Total(_) => DataType::Decimal128(MAX_DIGITS, 0),
            Self::ValueCount(_) => DataType::Int64,
        }
    }

    fn of(self, result: &[ArrayRef]) -> ArrayRef {
        match self {
            Self::Same(index) => Arc::clone(&result[index]),
            Self::Total(index) => {
                let sums = &result[index];
                let totals: Vec<i128> = match sums.as_primitive_opt::<Int64Type>() {
                    Some(ints) => ints.iter().map(|it| it.unwrap_or(0).into()).collect(),
                    None => {
                        let decimals = sums.as_primitive::<Decimal128Type>();
                        decimals.iter().map(|it| it.unwrap_or(0)).collect()
                    }
                };
                Arc::new(Decimal128Array::from(totals).with_data_type(self.data_type(&[])))
            }
            Self::ValueCount(index) => {
                let sums = &result[index];
                let counts = (0..sums.len()).map(|row| i64::from(sums.is_valid(row)));
                Arc::new(Int64Array::from_iter_values(counts))
            }
        }
    }
}

impl ChunkTask {
    /// The chunk.
    pub fn read(&self) -> &ChunkRead {
        let (Self::Whole(read) | Self::Redone(read) | Self::Folded(read)) = self;
        read
    }
}

impl PhysicalOperator for ChunkScanExec {
    fn name(&self) -> &'static str {
        "ChunkScanExec"
    }

    fn describe(&self, _: &[String]) -> String {
        let name = &self.name;
        match (&self.redone_keys, &self.folded_keys) {
            (None, None) => format!("read {name}"),
            (Some(_), None) => format!("read the changed keys of {name}"),
            (_, Some(_)) => format!("read the changed keys of {name} and of the last result"),
        }
    }

    fn properties(&self, _: &[ExecutionPlanRef], _: &[PhysicalExprRef]) -> Properties {
        self.properties.clone()
    }

    fn execute(self: Arc<Self>, task: OperatorTask) -> Result<BatchStream> {
        let batches = read_assignment(&task).map_ok(move |chunks: Vec<ChunkTask>| {
            stream::iter(chunks)
                .map(move |chunk| self.read_chunk(&task, &chunk))
                .map_ok(|batches| stream::iter(batches).map(Ok))
                .try_flatten()
        });
        Ok(batches.try_flatten_stream().boxed())
    }

    fn is_source(&self) -> bool {
        true
    }

    fn add_local_paths(&self, inputs: &[ExecutionPlanRef], paths: &mut LocalPaths) -> Result<()> {
        for chunk in all_assignments::<ChunkTask>(&inputs[0])? {
            paths.add_address(&chunk.read().chunk.keys.stored.address);
        }
        Ok(())
    }
}

impl ChunkScanExec {
    fn read_chunk(&self, task: &OperatorTask, chunk: &ChunkTask) -> Result<Vec<RecordBatch>> {
        let taps = &task.services().taps;
        let read = chunk.read();
        let rows_with = |keys: &Option<SharedKeys>| match keys {
            Some(keys) => read.rows_with(taps, &*keys.load(taps)?),
            None => Err(Error::internal("a scan of chunks was given no keys")),
        };
        let wanted = match chunk {
            ChunkTask::Whole(_) => read.all_rows(taps)?,
            ChunkTask::Redone(_) => rows_with(&self.redone_keys)?,
            ChunkTask::Folded(_) => rows_with(&self.folded_keys)?,
        };
        if wanted.is_empty() {
            return Ok(Vec::new());
        }
        let mut columns = read.columns(taps, &wanted, None)?;
        if let (ChunkTask::Folded(_), Some(fold)) = (chunk, &self.fold) {
            columns = fold.iter().map(|column| column.of(&columns)).collect();
        }
        let rows = record_batch(&task.schema, columns, wanted.len())?;
        let starts = (0..rows.num_rows()).step_by(task.batch_size());
        let batch =
            |start: usize| rows.slice(start, task.batch_size().min(rows.num_rows() - start));
        Ok(starts.map(batch).collect())
    }
}
