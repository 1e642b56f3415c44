//! Rows kept on disk between jobs, as an Arrow stream per partition.

use std::io::BufReader;
use std::sync::Arc;

use arrow::array::RecordBatch;
use arrow::datatypes::Schema;
use arrow::ipc::reader::StreamReader;
use arrow::ipc::writer::StreamWriter;
use datafusion::physical_plan::{ExecutionPlanProperties, PhysicalExpr};
use flumen_graph::{Error, Result};
use flumen_taps::{Address, Taps};
use futures::{StreamExt, TryFutureExt, TryStreamExt, stream};
use serde::{Deserialize, Serialize};

use super::assignments::assigned;
use super::task::sink;
use super::write::leading;
use super::{Arrangement, Behaviour, Plan, Rows, SavedRows, Shape, Task};
use crate::source::Sequential;

#[derive(Clone, Debug, Serialize, Deserialize)]
pub(crate) struct Spool {
    pub(crate) folder: Address,
    pub(crate) arrangement: Arrangement,
}

impl Spool {
    /// The file of one partition. Its name is known before it is written, so its reader can be planned.
    pub(crate) fn file(folder: &Address, partition: usize) -> Address {
        folder.join(&format!("{partition}.arrows"))
    }
}

impl Behaviour for Spool {
    fn describe(&self, _: &[String]) -> String {
        format!("spool to {}", self.folder.name())
    }

    fn arrangement(&self, _: usize) -> Arrangement {
        self.arrangement.clone()
    }

    fn run(self: Arc<Self>, task: Task) -> Result<Rows> {
        let mut input = task.input(0)?;
        Ok(sink(async move {
            let upload = task
                .services
                .taps
                .create(&Self::file(&self.folder, task.number))?;
            let mut writer = StreamWriter::try_new(upload, &task.inputs[0].schema())?;
            while let Some(rows) = input.try_next().await? {
                writer.write(&rows)?;
            }
            writer.into_inner()?.finish().map(drop)
        }))
    }
}

/// Reads the spool files that each task is assigned.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub(crate) struct Unspool {
    pub(crate) folder: Address,
    /// Which of the files' columns.
    pub(crate) columns: Vec<usize>,
    pub(crate) shape: Shape,
}

/// A file that an [`Unspool`] is assigned.
#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(untagged)]
pub(crate) enum Stash {
    Spool(Address),
    Saved(SavedRows),
}

impl Behaviour for Unspool {
    fn describe(&self, _: &[String]) -> String {
        format!("read {}", self.folder.name())
    }

    fn shape(&self, inputs: &[Plan], _: &[Arc<dyn PhysicalExpr>]) -> Result<Shape> {
        Ok(Shape {
            partitions: inputs[0].output_partitioning().partition_count(),
            ..self.shape.clone()
        })
    }

    fn run(self: Arc<Self>, task: Task) -> Result<Rows> {
        let reading = assigned(&task).map_ok(move |files: Vec<Stash>| {
            let taps = task.services.taps.clone();
            let batches = stream::iter(files).map(move |file| match file {
                Stash::Spool(file) => {
                    Ok(
                        stream::iter(read_spool(taps.clone(), vec![file], self.columns.clone()))
                            .boxed(),
                    )
                }
                Stash::Saved(saved) => saved.read(&taps, Some(self.columns.clone())),
            });
            batches
                .try_flatten()
                .map(move |rows| leading(&task.schema, &rows?))
        });
        Ok(reading.try_flatten_stream().boxed())
    }
}

pub(crate) fn write_spool(
    taps: &Taps,
    file: &Address,
    schema: &Schema,
    batches: &[RecordBatch],
) -> Result<()> {
    let mut writer = StreamWriter::try_new(taps.create(file)?, schema)?;
    batches.iter().try_for_each(|rows| writer.write(rows))?;
    writer.into_inner()?.finish().map(drop)
}

/// These columns of these files, one after the other.
pub(crate) fn read_spool(
    taps: Taps,
    files: Vec<Address>,
    columns: Vec<usize>,
) -> impl Iterator<Item = Result<RecordBatch>> + Send {
    let open = move |file: Address| {
        let listed = taps
            .stat(&file)?
            .ok_or_else(|| Error::io(format!("the run's own file `{file}` has gone")))?;
        let bytes = BufReader::new(Sequential::new(taps.open(&listed)?));
        Ok(StreamReader::try_new(bytes, Some(columns.clone()))?)
    };
    files.into_iter().map(open).flat_map(|reader: Result<_>| {
        let (batches, failure) = reader.map_or_else(
            |error| (None, Some(Err(error))),
            |reader| (Some(reader), None),
        );
        batches
            .into_iter()
            .flatten()
            .map(|rows| Ok(rows?))
            .chain(failure)
    })
}
