//! The pipeline file, as the commands open it.

use std::collections::BTreeMap;
use std::path::Path;

use flumen_cascade::Cascade;
use flumen_engine::{Engine, Settings};
use flumen_graph::{Error, Flow, Pipe, Result, Value};
use flumen_spec::Pipeline;

use super::console::Console;
use super::{App, arguments};

pub(super) const DEFAULT_FILE: &str = "flumen.yaml";

/// What the program and its pipeline file say, mistakes and all.
pub(super) struct Definition {
    pub(super) settings: Settings,
    /// Of all the flows that have no mistake.
    pub(super) cascade: Cascade,
    pub(super) pipes: BTreeMap<String, Result<Pipe>>,
    pub(super) mistakes: Vec<Error>,
    pub(super) texts: BTreeMap<String, String>,
}

impl Definition {
    pub(super) fn read(app: App, arguments: &arguments::Project) -> Self {
        let settings = Settings {
            services: app.services,
            ..Settings::default()
        };
        let with_params = |flow: Flow| {
            arguments.params.iter().fold(flow, |flow, (name, text)| {
                flow.param(name, Value::guess(text))
            })
        };
        let own_flows: Vec<Flow> = app.flows.into_iter().map(with_params).collect();
        let path = arguments.file.as_deref().unwrap_or(Path::new(DEFAULT_FILE));
        if !own_flows.is_empty() && arguments.file.is_none() && !path.exists() {
            let (pipes, mistakes, texts) = Default::default();
            return Self {
                settings,
                cascade: Cascade::new(own_flows),
                pipes,
                mistakes,
                texts,
            };
        }
        let Pipeline {
            folder,
            flows,
            pipes,
            timezone,
            state,
            mistakes,
            texts,
        } = Pipeline::load(path, &arguments.params, &settings.services.operations);
        let cascade = Cascade::new([own_flows, flows].concat());
        let cascade = path
            .file_name()
            .map(|name| name.to_string_lossy())
            .into_iter()
            .fold(cascade, Cascade::named);
        let cascade = state.into_iter().fold(cascade, Cascade::state);
        // A file that cannot be read has no folder.
        let folder = if folder.as_os_str().is_empty() {
            settings.folder.clone()
        } else {
            folder
        };
        Self {
            settings: Settings {
                folder,
                timezone,
                ..settings
            },
            cascade,
            pipes,
            mistakes,
            texts,
        }
    }
}

/// A definition with no mistakes, and an engine for it.
pub(super) struct Project {
    pub(super) engine: Engine,
    pub(super) cascade: Cascade,
}

impl Project {
    pub(super) fn open(
        app: App,
        arguments: &arguments::Project,
        console: &mut Console,
    ) -> Result<Self> {
        let Definition {
            settings,
            cascade,
            mistakes,
            texts,
            ..
        } = Definition::read(app, arguments);
        console.texts = texts;
        console.fail_with(mistakes)?;
        Ok(Self {
            engine: arguments.resources.engine(settings)?,
            cascade,
        })
    }
}
