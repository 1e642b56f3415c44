//! The settings of an engine, and the actions on a pipe.

use flumen::embedding::{self, TextColumn};
use flumen::{Actions, Engine, Flow, Interrupt, Pipe, Result, Settings, Summary};
use flumen_engine::{ACTION_FLOW, Run};
use flumen_exec::Meter;
use pyo3::prelude::*;

use crate::error::IntoPyResult;
use crate::pipe::NativePipe;
use crate::rows::NativeRows;
use crate::waiting::{RunActivity, wait_for};

/// The rows written, the rows trapped, and the notes.
type SummaryTuple = (u64, u64, Vec<String>);
/// A column's name and type, whether it holds numbers, and its values as text.
type ColumnTuple = (String, String, bool, Vec<String>);

/// Settings, from which each action makes an engine of its own. An engine cannot be used after an
/// interrupt, and fixes the current folder when it starts.
#[pyclass(frozen, name = "Engine", module = "flumen._flumen")]
pub(crate) struct NativeEngine(Settings);

impl NativeEngine {
    /// The settings for one action, with an interrupt of their own.
    pub(crate) fn settings(&self) -> Settings {
        Settings {
            interrupt: Interrupt::default(),
            ..self.0.clone()
        }
    }

    /// Waits for an action that is given a run, and shows its progress.
    fn measured<T: Send + 'static>(
        &self,
        pipe: &NativePipe,
        show: &Bound<'_, PyAny>,
        action: impl FnOnce(Run, &Pipe) -> Result<T> + Send + 'static,
    ) -> PyResult<T> {
        let settings = self.settings();
        let interrupt = settings.interrupt.clone();
        let meter = Meter::start();
        let flow = Flow::new(ACTION_FLOW).tail(&pipe.0);
        let activity = || RunActivity {
            is_waiting: false,
            flows: Vec::from_iter(
                meter
                    .progress(&flow)
                    .map(|progress| (String::new(), progress)),
            ),
        };
        let run_meter = meter.clone();
        let pipe = pipe.0.clone();
        wait_for(show, &interrupt, activity, move || {
            action(Engine::with(settings)?.start().with_meter(run_meter), &pipe)
        })
    }

    /// Waits for an action that has no progress to show.
    fn unmeasured<T: Send + 'static>(
        &self,
        pipe: &NativePipe,
        show: &Bound<'_, PyAny>,
        action: impl FnOnce(&Engine, &Pipe) -> Result<T> + Send + 'static,
    ) -> PyResult<T> {
        let settings = self.settings();
        let interrupt = settings.interrupt.clone();
        let pipe = pipe.0.clone();
        wait_for(show, &interrupt, RunActivity::default, move || {
            action(&Engine::with(settings)?, &pipe)
        })
    }
}

fn summary_tuple(summary: Summary) -> SummaryTuple {
    (summary.rows_written, summary.rows_trapped, summary.notes)
}

#[pymethods]
impl NativeEngine {
    /// `flags` are those of the command line, such as `--memory=2GiB`.
    #[new]
    fn new(py: Python<'_>, flags: Vec<String>, timezone: Option<String>) -> PyResult<Self> {
        let mut settings = Settings {
            timezone,
            ..Settings::default()
        };
        embedding::apply_flags(&flags, &mut settings).or_raise(py)?;
        Ok(Self(settings))
    }

    fn run(&self, pipe: &NativePipe, show: &Bound<'_, PyAny>) -> PyResult<SummaryTuple> {
        self.measured(pipe, show, |mut run, pipe| {
            Ok(summary_tuple(run.perform(pipe)?.publish()?))
        })
    }

    fn collect(
        &self,
        pipe: &NativePipe,
        show: &Bound<'_, PyAny>,
    ) -> PyResult<(NativeRows, SummaryTuple)> {
        self.measured(pipe, show, |mut run, pipe| {
            let (built, batches) = run.collect(pipe)?;
            Ok((NativeRows::new(batches), summary_tuple(built.publish()?)))
        })
    }

    /// The plan as text, and as SVG.
    fn explain(&self, pipe: &NativePipe, show: &Bound<'_, PyAny>) -> PyResult<(String, String)> {
        self.unmeasured(pipe, show, |engine, pipe| {
            let explanation = pipe.explain(engine)?;
            Ok((
                explanation.to_string(),
                embedding::plan_picture(&explanation)?,
            ))
        })
    }

    /// The first rows, and the number of all rows if that is known.
    fn preview(
        &self,
        pipe: &NativePipe,
        rows: usize,
        show: &Bound<'_, PyAny>,
    ) -> PyResult<(Vec<ColumnTuple>, Option<usize>)> {
        self.unmeasured(pipe, show, move |engine, pipe| {
            let (columns, total_rows) = embedding::first_rows(pipe, rows, engine)?;
            let as_tuple = |column: TextColumn| {
                (
                    column.name,
                    column.type_name,
                    column.is_number,
                    column.values,
                )
            };
            Ok((columns.into_iter().map(as_tuple).collect(), total_rows))
        })
    }
}
