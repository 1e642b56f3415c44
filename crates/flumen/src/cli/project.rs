//! The pipeline file, as the commands open it.

use std::ffi::OsStr;
use std::path::Path;

use flumen_cascade::Cascade;
use flumen_engine::{Engine, Settings};
use flumen_graph::{Flow, Result, Value};
use flumen_spec::Pipeline;

use super::console::Console;
use super::{App, arguments};

const DEFAULT_FILE: &str = "flumen.yaml";

pub(super) struct Project {
    pub(super) engine: Engine,
    pub(super) flows: Vec<Flow>,
}

impl Project {
    /// Shows all the file's mistakes but the last, which it returns.
    pub(super) fn open(app: App, arguments: &arguments::Project, console: &mut Console) -> Result<Self> {
        Ok(Self::with_cascade(app, arguments, console)?.0)
    }

    /// As [`open`](Self::open), with the cascade of all the flows, which knows where their state is.
    pub(super) fn with_cascade(
        app: App,
        arguments: &arguments::Project,
        console: &mut Console,
    ) -> Result<(Self, Cascade)> {
        let mut settings = Settings { services: app.services, ..Settings::default() };
        let with_params =
            |flow: Flow| arguments.params.iter().fold(flow, |flow, (name, text)| flow.param(name, Value::guess(text)));
        let mut flows: Vec<Flow> = app.flows.into_iter().map(with_params).collect();
        let path = arguments.file.as_deref().unwrap_or(Path::new(DEFAULT_FILE));
        let (mut name, mut state) = (None, None);
        if flows.is_empty() || arguments.file.is_some() || path.exists() {
            let mut pipeline = Pipeline::load(path, &arguments.params, &settings.services.operations);
            console.texts.append(&mut pipeline.texts);
            if let Some(last) = pipeline.mistakes.pop() {
                pipeline.mistakes.iter().for_each(|mistake| console.error(mistake));
                return Err(last);
            }
            (name, state) = (path.file_name().map(OsStr::to_string_lossy), pipeline.state);
            flows.append(&mut pipeline.flows);
            settings = Settings { folder: pipeline.folder, timezone: pipeline.timezone, ..settings };
        }
        let cascade = name.into_iter().fold(Cascade::new(flows.clone()), Cascade::named);
        let cascade = state.into_iter().fold(cascade, Cascade::state);
        Ok((Self { engine: arguments.resources.engine(settings)?, flows }, cascade))
    }
}
