//! Building pipes.

use std::collections::BTreeMap;
use std::path::PathBuf;

use arrow::array::{RecordBatch, RecordBatchReader};
use arrow::ffi_stream::ArrowArrayStreamReader;
use arrow_pyarrow::FromPyArrow;
use flumen::{Error, Flow, Location, Pipe, Result, Step};
use flumen_graph::{PythonFunction, PythonTarget};
use flumen_interpreter::{decode_rows, described_function, new_session, normalize_rows};
use flumen_spec::ProgramStep;
use pyo3::prelude::*;

use crate::error::IntoPyResult;
use crate::values::{NativeParam, program_value};

/// The file and the line of a call.
type CallerPlace = (String, usize);

fn location((file, line): CallerPlace) -> Location {
    Location {
        file: file.into(),
        line,
        column: 1,
    }
}

/// A function that has been described and pickled.
#[pyclass(frozen, name = "Function", module = "flumen._flumen")]
pub(crate) struct NativeFunction(PythonFunction);

#[pymethods]
impl NativeFunction {
    #[new]
    fn new(
        py: Python<'_>,
        name: &str,
        description: &str,
        pickle: String,
        path: Vec<String>,
        interpreter: PathBuf,
    ) -> PyResult<Self> {
        let description = serde_json::from_str(description).map_err(Error::internal);
        let session = new_session(&std::env::current_dir()?, Some(interpreter));
        let target = PythonTarget::Pickled { pickle, path };
        let function = described_function(&session, name, target, description.or_raise(py)?);
        Ok(Self(function))
    }
}

#[pyclass(frozen, name = "Pipe", module = "flumen._flumen")]
pub(crate) struct NativePipe(pub(crate) Pipe);

impl NativePipe {
    /// The library's methods give a step the place of their caller in Rust.
    fn placed(pipe: &Pipe, place: CallerPlace) -> Self {
        Self(Pipe::new(
            pipe.step().clone(),
            pipe.inputs().to_vec(),
            location(place),
        ))
    }
}

#[pymethods]
impl NativePipe {
    /// Decodes a step as a pipeline file's would be.
    #[staticmethod]
    fn step(
        step: (String, Bound<'_, PyAny>),
        input: Option<PyRef<'_, Self>>,
        pipes: Vec<(String, PyRef<'_, Self>)>,
        params: BTreeMap<String, NativeParam>,
        function: Option<PyRef<'_, NativeFunction>>,
        place: CallerPlace,
    ) -> PyResult<Self> {
        let (name, argument) = step;
        let py = argument.py();
        let location = location(place);
        let mut values = BTreeMap::new();
        for (name, param) in params {
            let value = param.to_value();
            let value = value.map_err(|error| error.context(format!("`${name}`")).at(&location));
            values.insert(name, value.or_raise(py)?);
        }
        let step = ProgramStep {
            name,
            argument: program_value(&argument)?,
            input: input.map(|input| input.0.clone()),
            pipes: Vec::from_iter(pipes.into_iter().map(|(name, pipe)| (name, pipe.0.clone()))),
            params: values,
            function: function.map(|function| function.0.clone()),
            location,
        };
        step.build().map(Self).or_raise(py)
    }

    /// The rows of anything that has `__arrow_c_stream__`.
    #[staticmethod]
    fn from_arrow(table: &Bound<'_, PyAny>, place: CallerPlace) -> PyResult<Self> {
        let reader = ArrowArrayStreamReader::from_pyarrow_bound(table)?;
        // The producer may need the interpreter's lock on a thread of its own.
        let pipe = table.py().detach(move || {
            let empty = normalize_rows(&RecordBatch::new_empty(reader.schema()))?;
            let batches = reader.map(|rows| normalize_rows(&rows?));
            let batches = batches.collect::<Result<Vec<_>>>()?;
            Ok(Pipe::from_batches(empty.schema(), batches))
        });
        Ok(Self::placed(&pipe.or_raise(table.py())?, place))
    }

    /// The rows that a `BodyWriter` has encoded.
    #[staticmethod]
    fn from_columns(
        py: Python<'_>,
        fields: &str,
        body: &[u8],
        count: usize,
        place: CallerPlace,
    ) -> PyResult<Self> {
        let rows = decode_rows(fields, body, count);
        let rows = rows
            .map_err(|error| error.at(&location(place.clone())))
            .or_raise(py)?;
        Ok(Self::placed(
            &Pipe::from_batches(rows.schema(), [rows]),
            place,
        ))
    }

    fn persist(&self, place: CallerPlace) -> Self {
        Self::placed(&self.0.persist(), place)
    }

    /// A pipe that reads this one's last sink.
    fn output(&self, py: Python<'_>, place: CallerPlace) -> PyResult<Self> {
        let read = Flow::new("this pipe").tail(&self.0).output();
        let read = read.map_err(|error| error.without_location().at(&location(place.clone())));
        Ok(Self::placed(&read.or_raise(py)?, place))
    }

    /// Each step as a plan shows it, after its inputs.
    fn steps(&self) -> Vec<String> {
        let pipes = Pipe::upstream([&self.0], |_| false);
        pipes.iter().map(|pipe| pipe.step().to_string()).collect()
    }

    /// Whether running the pipe would call a function or a program.
    fn calls_users_code(&self) -> bool {
        let pipes = Pipe::upstream([&self.0], |_| false);
        (pipes.iter()).any(|pipe| matches!(pipe.step(), Step::Python(_) | Step::Command(_)))
    }
}
