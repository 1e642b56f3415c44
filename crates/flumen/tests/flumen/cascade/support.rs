//! Ways to run a project's cascade, and to look at its folders and its state.

use std::fs;
use std::ops::Range;
use std::path::{Path, PathBuf};

use flumen::{Cascade, Engine, Pipeline, Report, Settings};
use serde_json::Value;

use crate::project::TestProject;

impl TestProject {
    /// What `run --json` says of the first flow to end.
    #[track_caller]
    pub(super) fn run_one(&self, arguments: &[&str]) -> Value {
        self.json(&[&["run", "--json"], arguments].concat())["flows"][0].take()
    }

    /// Runs the pipeline file through the library, which is quicker than the program.
    pub(super) fn run_in_process(
        &self,
        params: &[(String, String)],
        settings: Settings,
    ) -> flumen::Result<Report> {
        self.run_with_state(params, settings, ".flumen")
    }

    /// The same, with the state in this folder.
    pub(super) fn run_with_state(
        &self,
        params: &[(String, String)],
        settings: Settings,
        state: &str,
    ) -> flumen::Result<Report> {
        run_pipeline(self.root(), params, settings, state)
    }

    /// The rows of a folder of CSV in the order of its parts. Each row starts with the `key=value`
    /// folders of its part, as in `day=1/a,2`.
    pub(super) fn rows(&self, folder: &str) -> Vec<String> {
        let folder = self.root().join(folder);
        let mut rows = Vec::new();
        for part in self.parts(&folder) {
            let partition = part.parent().unwrap().strip_prefix(&folder).unwrap();
            // Joining an empty name adds a slash, except to an empty path.
            let prefix = partition.join("");
            let text = fs::read_to_string(&part).unwrap();
            for row in without_header(&text).lines() {
                rows.push(format!("{}{row}", prefix.display()));
            }
        }
        rows
    }

    /// The files of the state that lie under a folder of this name, such as `records`.
    pub(super) fn state_files(&self, folder: &str) -> Vec<PathBuf> {
        let mut files = self.parts(".flumen");
        files.retain(|file| {
            let relative = file.strip_prefix(self.root()).unwrap();
            relative.iter().any(|name| name == folder)
        });
        files
    }
}

/// Runs the pipeline file in a folder through the library.
pub(super) fn run_pipeline(
    folder: &Path,
    params: &[(String, String)],
    settings: Settings,
    state: &str,
) -> flumen::Result<Report> {
    let path = folder.join("flumen.yaml");
    let pipeline = Pipeline::load(&path, params, &settings.services.operations);
    assert_eq!(pipeline.mistakes, []);
    let engine = Engine::with(Settings {
        folder: pipeline.folder,
        ..settings
    })?;
    let cascade = Cascade::new(pipeline.flows).named("flumen.yaml");
    cascade.state(state).run_with(&engine, &mut |_| {})
}

/// A field's name may hold a line break, so the header ends at the first one outside quotes.
fn without_header(csv: &str) -> &str {
    let is_outside_quotes = |&end: &usize| csv[..end].matches('"').count().is_multiple_of(2);
    let mut line_ends = csv.match_indices('\n').map(|(end, _)| end);
    &csv[line_ends.find(is_outside_quotes).unwrap() + 1..]
}

/// Why a flow runs, from its entry in the JSON of `run` or `status`.
pub(super) fn reasons(flow: &Value) -> Vec<&str> {
    let reasons = flow["reasons"].as_array().unwrap();
    reasons
        .iter()
        .map(|reason| reason.as_str().unwrap())
        .collect()
}

/// The seeds of a property test: `default` of them, or `FLUMEN_TEST_SEEDS`, as `200` or `7..9`.
pub(super) fn test_seeds(default: u64) -> Range<u64> {
    let Ok(seeds) = std::env::var("FLUMEN_TEST_SEEDS") else {
        return 0..default;
    };
    let (start, end) = seeds.split_once("..").unwrap_or(("0", &seeds));
    start.parse().unwrap()..end.parse().unwrap()
}
