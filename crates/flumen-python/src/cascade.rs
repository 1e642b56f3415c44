//! Cascades, of flows that were made in Python or of a pipeline file.

use std::path::PathBuf;
use std::sync::{Arc, Mutex, PoisonError};

use flumen::{Cascade, Engine, Error, Event, Flow, Project, Result, Settings, embedding};
use pyo3::prelude::*;
use serde::Serialize;

use crate::engine::NativeEngine;
use crate::error::to_exception;
use crate::pipe::NativePipe;
use crate::waiting::{RunActivity, wait_for};

/// A result as the command line's `--json` prints it, and the error of each of its flows.
type JsonWithErrors<'py> = (String, Vec<Option<Bound<'py, PyAny>>>);

#[derive(Clone)]
enum CascadeOrigin {
    Flows(Cascade),
    /// A file is read again for each command, as the program would: it may have been edited, and
    /// its parameters may be computed from the clock.
    File {
        path: PathBuf,
        overrides: Vec<(String, String)>,
    },
}

impl CascadeOrigin {
    fn open(self, settings: Settings) -> Result<(Cascade, Engine)> {
        let (path, overrides) = match self {
            Self::Flows(cascade) => return Ok((cascade, Engine::with(settings)?)),
            Self::File { path, overrides } => (path, overrides),
        };
        let project = Project::load(&path, &overrides, settings);
        match project.mistakes.into_iter().next() {
            Some(mistake) => Err(mistake),
            None => Ok((project.cascade, Engine::with(project.settings)?)),
        }
    }
}

#[pyclass(frozen, name = "Cascade", module = "flumen._flumen")]
pub(crate) struct NativeCascade(CascadeOrigin);

impl NativeCascade {
    /// Waits for a command, which is given a listener for the cascade's events.
    fn command<T: Send + 'static>(
        &self,
        engine: &NativeEngine,
        show: &Bound<'_, PyAny>,
        command: impl FnOnce(Cascade, &Engine, &mut dyn FnMut(Event<'_>)) -> Result<T> + Send + 'static,
    ) -> PyResult<T> {
        let settings = engine.settings();
        let interrupt = settings.interrupt.clone();
        let origin = self.0.clone();
        let latest = Arc::new(Mutex::new(RunActivity::default()));
        let reported = Arc::clone(&latest);
        let activity = || {
            latest
                .lock()
                .unwrap_or_else(PoisonError::into_inner)
                .clone()
        };
        wait_for(show, &interrupt, activity, move || {
            let (cascade, engine) = origin.open(settings)?;
            command(cascade, &engine, &mut |event| {
                *reported.lock().unwrap_or_else(PoisonError::into_inner) = activity_after(event);
            })
        })
    }
}

fn activity_after(event: Event<'_>) -> RunActivity {
    let mut activity = RunActivity::default();
    match event {
        Event::Waiting => activity.is_waiting = true,
        Event::Progress(flows) => {
            let owned = flows
                .iter()
                .map(|(name, progress)| ((*name).into(), *progress));
            activity.flows = owned.collect();
        }
        _ => {}
    }
    activity
}

fn to_json(value: &impl Serialize) -> Result<String> {
    serde_json::to_string(value).map_err(Error::internal)
}

fn with_exceptions(
    py: Python<'_>,
    json: String,
    errors: Vec<Option<Error>>,
) -> PyResult<JsonWithErrors<'_>> {
    let mut exceptions = Vec::new();
    for error in errors {
        exceptions.push(error.map(|error| to_exception(py, &error)).transpose()?);
    }
    Ok((json, exceptions))
}

#[pymethods]
impl NativeCascade {
    #[new]
    fn new(
        flows: Vec<(String, Vec<PyRef<'_, NativePipe>>)>,
        name: Option<String>,
        state: Option<String>,
    ) -> Self {
        let flows = flows.into_iter().map(|(name, tails)| {
            (tails.iter()).fold(Flow::new(name), |flow, tail| flow.tail(&tail.0))
        });
        let mut cascade = Cascade::new(flows);
        if let Some(name) = name {
            cascade = cascade.named(name);
        }
        if let Some(state) = state {
            cascade = cascade.state(state);
        }
        Self(CascadeOrigin::Flows(cascade))
    }

    #[staticmethod]
    fn of_file(path: PathBuf, overrides: Vec<(String, String)>) -> Self {
        Self(CascadeOrigin::File { path, overrides })
    }

    /// The names of the flows.
    fn flows(&self, engine: &NativeEngine, show: &Bound<'_, PyAny>) -> PyResult<Vec<String>> {
        self.command(engine, show, |cascade, _, _| {
            Ok(cascade
                .flows()
                .iter()
                .map(|flow| flow.name().into())
                .collect())
        })
    }

    fn run<'py>(
        &self,
        only: Vec<String>,
        force: bool,
        engine: &NativeEngine,
        show: &Bound<'py, PyAny>,
    ) -> PyResult<JsonWithErrors<'py>> {
        let (json, errors) = self.command(engine, show, move |cascade, engine, listener| {
            let report = cascade.only(only).force(force).run_with(engine, listener)?;
            let errors = report.flows.iter().map(|flow| flow.error.clone());
            Ok((to_json(&report)?, errors.collect()))
        })?;
        with_exceptions(show.py(), json, errors)
    }

    fn status(
        &self,
        only: Vec<String>,
        engine: &NativeEngine,
        show: &Bound<'_, PyAny>,
    ) -> PyResult<String> {
        self.command(engine, show, |cascade, engine, _| {
            to_json(&cascade.only(only).status(engine)?)
        })
    }

    fn verify<'py>(
        &self,
        only: Vec<String>,
        engine: &NativeEngine,
        show: &Bound<'py, PyAny>,
    ) -> PyResult<JsonWithErrors<'py>> {
        let (json, errors) = self.command(engine, show, |cascade, engine, listener| {
            let verification = cascade.only(only).verify(engine, listener)?;
            let errors = verification.flows.iter().map(|flow| flow.error.clone());
            Ok((to_json(&verification)?, errors.collect()))
        })?;
        with_exceptions(show.py(), json, errors)
    }

    fn clean(&self, records: bool, engine: &NativeEngine, show: &Bound<'_, PyAny>) -> PyResult<()> {
        self.command(engine, show, move |cascade, engine, listener| {
            cascade.clean(engine, records, listener)
        })
    }

    /// The last run as a page of HTML.
    fn page(&self, engine: &NativeEngine, show: &Bound<'_, PyAny>) -> PyResult<String> {
        self.command(engine, show, |cascade, engine, _| {
            embedding::report_page(cascade, engine.clone())
        })
    }
}
