//! A pipeline file, made ready to run.

use std::collections::BTreeMap;
use std::path::Path;

use flumen_cascade::Cascade;
use flumen_engine::Engine;
use flumen_exec::Settings;
use flumen_graph::{Error, Expr, Pipe, Result};
use flumen_spec::Pipeline;

use crate::compute::compute;

/// The cascade of a pipeline file, and the settings that it runs with.
///
/// ```no_run
/// use flumen::{Engine, Project, Settings};
///
/// let overrides = [("from".to_owned(), "2024-07-02".to_owned())];
/// let project = Project::load("flumen.yaml".as_ref(), &overrides, Settings::default());
/// if let Some(mistake) = project.mistakes.into_iter().next() {
///     return Err(mistake);
/// }
/// let report = project.cascade.run(&Engine::with(project.settings)?)?;
/// # Ok::<(), flumen::Error>(())
/// ```
pub struct Project {
    /// The settings that were given, with the file's folder and time zone.
    pub settings: Settings,
    /// A cascade of all the flows that could be read without a mistake.
    pub cascade: Cascade,
    /// The file's named pipes, as in [`Pipeline::pipes`].
    pub pipes: BTreeMap<String, Result<Pipe>>,
    /// Every mistake that can be found without looking at data.
    pub mistakes: Vec<Error>,
    /// The text of the pipeline file, its includes and its queries, by name.
    pub texts: BTreeMap<String, String>,
}

impl Project {
    /// Loads the file at `path`, and computes its parameters. `overrides` replace their values, as
    /// `-p` does.
    ///
    /// Loading never fails: check [`mistakes`](Self::mistakes).
    pub fn load(path: &Path, overrides: &[(String, String)], mut settings: Settings) -> Self {
        let evaluate = |expr: Expr, timezone: Option<&str>| {
            // One value needs neither threads nor a cluster.
            let engine = Engine::with(Settings {
                services: settings.services.clone(),
                timezone: timezone.map(String::from),
                parallelism: 1,
                ..Settings::default()
            })?;
            compute(expr, &engine)
        };
        let operations = &settings.services.operations;
        let pipeline = Pipeline::load_with(path, overrides, operations, &evaluate);

        let mut cascade = Cascade::new(pipeline.flows);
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
