//! Keeps a copy of a unit's partial results for later runs, and reads it back.

use std::io::BufReader;
use std::sync::Arc;

use arrow::array::{Array, AsArray, RecordBatch, UInt32Array};
use arrow::datatypes::UInt32Type;
use arrow::ipc::reader::StreamReader;
use arrow::ipc::writer::StreamWriter;
use datafusion::physical_plan::PhysicalExpr;
use flumen_graph::{Error, Result};
use flumen_taps::{Address, Source, Stored, Taps, Upload};
use futures::{StreamExt, TryStreamExt, stream};
use serde::{Deserialize, Serialize};

use super::{Behaviour, Desk, Plan, Report, Rows, Shape, Task, Unit, WrittenFile, unique_in};
use crate::source::Sequential;
use crate::types::batch;

/// A saved file up to this size is fetched once, and a larger one twice: to check it, and to use it.
const MAX_HELD: u64 = 16 << 20;

/// Passes its rows on. It reports only if it has saved them all: failing to is no reason for a flow to fail.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub(crate) struct Save {
    pub(crate) desk: Desk,
    pub(crate) folder: Address,
}

impl Behaviour for Save {
    fn describe(&self, _: &[String]) -> String {
        "save for later runs".into()
    }

    fn shape(&self, inputs: &[Plan], _: &[Arc<dyn PhysicalExpr>]) -> Result<Shape> {
        Ok(Shape::of(&inputs[0]))
    }

    fn run(self: Arc<Self>, task: Task) -> Result<Rows> {
        let copy = Unit::of(&task).map(|unit| Copy {
            writer: None,
            rows: 0,
            allowance: unit.allowance,
        });
        let rows = stream::try_unfold(
            (task.input(0)?, copy, self, task),
            |(mut input, copy, save, task)| async move {
                let Some(rows) = input.try_next().await? else {
                    if let Some(Ok(files)) = copy.map(Copy::finish) {
                        save.desk.leave(
                            &task,
                            &Report {
                                files,
                                ..Report::default()
                            },
                        )?;
                    }
                    return Ok(None);
                };
                let copy =
                    copy.and_then(|copy| copy.with(&rows, &task.services.taps, &save.folder));
                Ok(Some((rows, (input, copy, save, task))))
            },
        );
        Ok(rows.boxed())
    }
}

struct Copy {
    /// None until there are rows.
    writer: Option<StreamWriter<Upload>>,
    rows: u64,
    allowance: u64,
}

impl Copy {
    /// None once it is too large, or cannot be written.
    fn with(self, rows: &RecordBatch, taps: &Taps, folder: &Address) -> Option<Self> {
        let sizes = rows
            .columns()
            .iter()
            .map(|column| column.to_data().get_slice_memory_size().ok());
        let allowance = self
            .allowance
            .checked_sub(sizes.sum::<Option<usize>>()? as u64)?;
        let open =
            || StreamWriter::try_new(taps.create(&unique_in(folder)).ok()?, &rows.schema()).ok();
        let mut writer = self.writer.or_else(open)?;
        writer.write(rows).ok()?;
        Some(Self {
            writer: Some(writer),
            rows: self.rows + rows.num_rows() as u64,
            allowance,
        })
    }

    fn finish(self) -> Result<Vec<WrittenFile>> {
        let Some(writer) = self.writer else {
            return Ok(Vec::new());
        };
        Ok(vec![WrittenFile {
            stored: writer.into_inner()?.finish()?,
            rows: self.rows,
            folders: String::new(),
        }])
    }
}

/// Rows that an earlier run saved.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub(crate) struct SavedRows {
    pub(crate) stored: Stored,
    /// The columns that number files or splits, each with what to add, wrapping, to make them this run's numbers.
    pub(crate) shifts: Vec<(usize, u32)>,
}

impl SavedRows {
    /// A saved file, once it has proved to hold what was written.
    pub(crate) fn open(taps: &Taps, stored: &Stored) -> Result<Arc<dyn Source>> {
        let mut source = taps.open_stored(stored)?;
        if stored.size <= MAX_HELD {
            let mut bytes = vec![0; stored.size as usize];
            source.read_at(0, &mut bytes)?;
            source = Arc::new(bytes);
        }
        if flumen_taps::hash_prefix(&*source, stored.size)? != stored.hash {
            return Err(Error::data(format!(
                "the saved work in `{}` is damaged",
                stored.address
            )));
        }
        Ok(source)
    }

    /// These of their columns, or all.
    pub(super) fn read(self, taps: &Taps, columns: Option<Vec<usize>>) -> Result<Rows> {
        let reader = StreamReader::try_new(
            BufReader::new(Sequential::new(Self::open(taps, &self.stored)?)),
            None,
        )?;
        let batches = reader.map(move |rows| {
            let rows = self.shifted(&rows?)?;
            Ok(columns
                .as_ref()
                .map_or(Ok(rows.clone()), |columns| rows.project(columns))?)
        });
        Ok(stream::iter(batches).boxed())
    }

    fn shifted(&self, rows: &RecordBatch) -> Result<RecordBatch> {
        let mut columns = rows.columns().to_vec();
        for &(column, shift) in &self.shifts {
            let numbers: UInt32Array = columns[column]
                .as_primitive::<UInt32Type>()
                .unary(|old| old.wrapping_add(shift));
            columns[column] = Arc::new(numbers);
        }
        batch(rows.schema_ref(), columns, rows.num_rows())
    }
}
