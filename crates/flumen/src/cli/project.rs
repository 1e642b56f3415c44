//! Loads the pipeline file, and combines it with the program's own flows and the flags.

use std::collections::BTreeMap;
use std::path::Path;

use flumen_cascade::Cascade;
use flumen_engine::Engine;
use flumen_exec::Settings;
use flumen_graph::{Error, Flow, Pipe, Result, Value};
use flumen_spec::Pipeline;
use serde::Serialize;

use super::args::{FlowSelectionArgs, ProjectArgs};
use super::config::AppConfig;
use super::console::Console;
use super::output::print_json;

pub(super) const DEFAULT_FILE: &str = "flumen.yaml";

/// What the program and its pipeline file define, including any mistakes.
pub(super) struct ProjectDefinition {
    pub(super) settings: Settings,
    /// A cascade of all the flows that could be read without a mistake.
    pub(super) cascade: Cascade,
    /// The file's named pipes.
    pub(super) pipes: BTreeMap<String, Result<Pipe>>,
    pub(super) mistakes: Vec<Error>,
    /// The text of the pipeline file and of each file that it includes, by name.
    pub(super) texts: BTreeMap<String, String>,
}

impl ProjectDefinition {
    pub(super) fn load(app: &AppConfig, args: &ProjectArgs) -> Self {
        let mut settings = app.settings();
        let mut flows = flows_with_params(&app.flows, &args.params);
        let path = args.file.as_deref().unwrap_or(Path::new(DEFAULT_FILE));
        // A program with flows of its own needs no pipeline file, unless the user names one.
        if !flows.is_empty() && args.file.is_none() && !path.exists() {
            return Self {
                settings,
                cascade: Cascade::new(flows),
                pipes: BTreeMap::new(),
                mistakes: Vec::new(),
                texts: BTreeMap::new(),
            };
        }

        let pipeline = Pipeline::load(path, &args.params, &settings.services.operations);
        flows.extend(pipeline.flows);
        let mut cascade = Cascade::new(flows);
        // Several pipeline files may share a folder, and each gets its own part of the state.
        if let Some(file_name) = path.file_name() {
            cascade = cascade.named(file_name.to_string_lossy());
        }
        if let Some(state) = pipeline.state {
            cascade = cascade.state(state);
        }
        // A file that could not be read has no folder.
        if !pipeline.folder.as_os_str().is_empty() {
            settings.folder = pipeline.folder;
        }
        settings.timezone = pipeline.timezone;
        Self {
            settings,
            cascade,
            pipes: pipeline.pipes,
            mistakes: pipeline.mistakes,
            texts: pipeline.texts,
        }
    }
}

/// Sets the parameters of flows that were written in Rust. No file declares their types, so each
/// type is guessed from the value.
fn flows_with_params(flows: &[Flow], params: &[(String, String)]) -> Vec<Flow> {
    let with_params = |mut flow: Flow| {
        for (name, text) in params {
            flow = flow.param(name, Value::guess(text));
        }
        flow
    };
    flows.iter().cloned().map(with_params).collect()
}

/// A project that was read without a mistake, and an engine for it.
pub(super) struct OpenProject {
    pub(super) engine: Engine,
    pub(super) cascade: Cascade,
}

impl OpenProject {
    pub(super) fn open(app: &AppConfig, args: &ProjectArgs, console: &mut Console) -> Result<Self> {
        let definition = ProjectDefinition::load(app, args);
        console.source_texts = definition.texts;
        console.fail_if_any(definition.mistakes)?;
        Ok(Self {
            engine: args.engine.start(definition.settings)?,
            cascade: definition.cascade,
        })
    }
}

/// Opens the project, and calls `action` with a cascade of the selected flows.
///
/// With `--json`, the result is printed too. A script gets JSON of the same shape even on failure:
/// an empty result, with the message in a field `error`.
pub(super) fn with_selected_flows<T: Default + Serialize>(
    app: &AppConfig,
    args: &FlowSelectionArgs,
    console: &mut Console,
    action: impl FnOnce(Cascade, &Engine, &mut Console) -> Result<T>,
) -> Result<T> {
    let result = OpenProject::open(app, &args.project, console)
        .and_then(|project| action(project.cascade.only(&args.flows), &project.engine, console));
    if args.json {
        let to_json = |value: &T| serde_json::to_value(value).map_err(Error::internal);
        match &result {
            Ok(value) => print_json(&to_json(value)?)?,
            Err(error) => {
                let mut json = to_json(&T::default())?;
                json["error"] = error.message().into();
                print_json(&json)?;
            }
        }
    }
    result
}
