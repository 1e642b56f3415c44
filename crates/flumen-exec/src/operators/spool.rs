//! Spools: rows kept on disk between the jobs of one run, as an Arrow stream for each partition.

use std::io::BufReader;
use std::iter;
use std::sync::Arc;

use arrow::array::RecordBatch;
use arrow::datatypes::Schema;
use arrow::ipc::reader::StreamReader;
use arrow::ipc::writer::StreamWriter;
use datafusion::physical_expr::PhysicalExprRef;
use datafusion::physical_plan::ExecutionPlanProperties;
use flumen_base::{Error, Result};
use flumen_tables::{SequentialReader, TaskId};
use flumen_taps::{Address, Taps};
use futures::{StreamExt, TryFutureExt, TryStreamExt, stream};
use serde::{Deserialize, Serialize};

use super::cache::CachedRows;
use crate::held_rows::{HeldFile, HeldRows};
use crate::plan::{
    BatchStream, ExecutionPlanRef, InputRequirement, LocalPaths, OperatorTask, PhysicalOperator,
    Properties, leading_columns, read_assignment, sink_stream,
};

/// Writes each task's rows to a file, for an [`UnspoolExec`] in a later job.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct SpoolExec {
    /// The folder of the files.
    pub folder: Address,
    /// How the rows must be partitioned and sorted.
    pub requirement: InputRequirement,
}

impl SpoolExec {
    /// The file of one task. Its name is known before it is written, so its reader can be planned.
    pub fn file(folder: &Address, task: TaskId) -> Address {
        folder.join(&format!("{task}.arrows"))
    }
}

impl PhysicalOperator for SpoolExec {
    fn name(&self) -> &'static str {
        "SpoolExec"
    }

    fn describe(&self, _: &[String]) -> String {
        format!("spool to {}", self.folder.name())
    }

    fn requirement(&self, _: usize) -> InputRequirement {
        self.requirement.clone()
    }

    fn execute(self: Arc<Self>, task: OperatorTask) -> Result<BatchStream> {
        let mut input = task.input(0)?;
        Ok(sink_stream(async move {
            let file = Self::file(&self.folder, task.id);
            let held_rows = &task.job().held_rows;
            let mut batches = Vec::new();
            let mut next = input.try_next().await?;
            while let Some(rows) = &next
                && held_rows.reserve(&self.folder, rows)?
            {
                batches.extend(next);
                next = input.try_next().await?;
            }
            let has_rest = next.is_some() || batches.is_empty();
            if has_rest {
                let upload = task.services().taps.create(&file)?;
                let mut writer = StreamWriter::try_new(upload, &task.inputs[0].schema())?;
                while let Some(rows) = next {
                    writer.write(&rows)?;
                    next = input.try_next().await?;
                }
                writer.into_inner()?.finish()?;
            }
            if !batches.is_empty() {
                held_rows.insert(file, HeldFile { batches, has_rest });
            }
            Ok(())
        }))
    }

    fn add_local_paths(&self, _: &[ExecutionPlanRef], paths: &mut LocalPaths) -> Result<()> {
        paths.add_address(&self.folder);
        Ok(())
    }
}

/// Reads the [`SpoolInput`]s that each task is [assigned](crate::assign). The node's one input is
/// the assignment.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct UnspoolExec {
    /// The folder of the [`SpoolExec`] whose rows these are.
    pub folder: Address,
    /// Which of the files' columns to yield.
    pub columns: Vec<usize>,
    /// The properties of those columns. The assignment overrides the number of partitions.
    pub properties: Properties,
}

/// A file that an [`UnspoolExec`] is assigned.
#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(untagged)]
pub enum SpoolInput {
    /// A file that this run has spooled. A bare [`Address`] in an assignment is read as this.
    Spool(Address),
    /// What an earlier run cached, in place of the file that this run would have spooled.
    Cached(CachedRows),
}

impl PhysicalOperator for UnspoolExec {
    fn name(&self) -> &'static str {
        "UnspoolExec"
    }

    fn describe(&self, _: &[String]) -> String {
        format!("read {}", self.folder.name())
    }

    fn properties(&self, inputs: &[ExecutionPlanRef], _: &[PhysicalExprRef]) -> Properties {
        Properties {
            partitions: inputs[0].output_partitioning().partition_count(),
            ..self.properties.clone()
        }
    }

    fn execute(self: Arc<Self>, task: OperatorTask) -> Result<BatchStream> {
        let batches = read_assignment(&task).map_ok(move |files: Vec<SpoolInput>| {
            let schema = Arc::clone(&task.schema);
            stream::iter(files)
                .map(move |file| self.read(&task, file))
                .try_flatten()
                .map(move |rows| leading_columns(&schema, &rows?))
        });
        Ok(batches.try_flatten_stream().boxed())
    }

    fn is_source(&self) -> bool {
        true
    }
}

impl UnspoolExec {
    fn read(&self, task: &OperatorTask, file: SpoolInput) -> Result<BatchStream> {
        let taps = &task.services().taps;
        let columns = self.columns.clone();
        Ok(match file {
            SpoolInput::Spool(file) => {
                let held = task.job().held_rows.get(&file);
                stream::iter(read_file(taps, &file, held, columns)).boxed()
            }
            SpoolInput::Cached(cached) => cached
                .read(taps)?
                .map(move |rows| Ok(rows?.project(&columns)?))
                .boxed(),
        })
    }
}

/// Writes a spool file outside any job.
pub fn write_spool(
    taps: &Taps,
    file: &Address,
    schema: &Schema,
    batches: &[RecordBatch],
) -> Result<()> {
    let mut writer = StreamWriter::try_new(taps.create(file)?, schema)?;
    for rows in batches {
        writer.write(rows)?;
    }
    writer.into_inner()?.finish()?;
    Ok(())
}

/// Reads these columns of some spool files outside any job, one file after the other.
pub fn read_spool(
    taps: Taps,
    files: Vec<Address>,
    columns: Vec<usize>,
) -> impl Iterator<Item = Result<RecordBatch>> + Send {
    take_spool(taps, HeldRows::default(), files, columns)
}

/// As [`read_spool`], for files that may be among the `held` rows. Those can be read only once.
pub fn take_spool(
    taps: Taps,
    held: HeldRows,
    files: Vec<Address>,
    columns: Vec<usize>,
) -> impl Iterator<Item = Result<RecordBatch>> + Send {
    let read = move |file: Address| read_file(&taps, &file, held.take(&file), columns.clone());
    files.into_iter().flat_map(read)
}

/// The rows that are `held` of a file, and then those on disk.
fn read_file(
    taps: &Taps,
    file: &Address,
    held: Option<HeldFile>,
    columns: Vec<usize>,
) -> impl Iterator<Item = Result<RecordBatch>> + Send + use<> {
    let rest: Box<dyn Iterator<Item = Result<RecordBatch>> + Send> = match &held {
        Some(held) if !held.has_rest => Box::new(iter::empty()),
        _ => match open_spool(taps, file, columns.clone()) {
            Ok(batches) => Box::new(batches),
            Err(error) => Box::new(iter::once(Err(error))),
        },
    };
    let first = held.into_iter().flat_map(|held| held.batches);
    first
        .map(move |rows| Ok(rows.project(&columns)?))
        .chain(rest)
}

fn open_spool(
    taps: &Taps,
    file: &Address,
    columns: Vec<usize>,
) -> Result<impl Iterator<Item = Result<RecordBatch>> + Send + use<>> {
    let Some(listed) = taps.stat(file)? else {
        return Err(Error::io(format!("the run's own file `{file}` has gone")));
    };
    let bytes = BufReader::new(SequentialReader::new(taps.open(&listed)?));
    let reader = StreamReader::try_new(bytes, Some(columns))?;
    Ok(reader.map(|rows| Ok(rows?)))
}
