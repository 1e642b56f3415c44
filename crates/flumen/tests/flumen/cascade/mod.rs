//! What is rebuilt, what is not, and what a failure leaves behind.

mod faults;
#[path = "../../../../flumen-taps/tests/taps/faulty.rs"]
mod faulty;
mod history;
mod library;
mod links;
mod nightly;
mod random_edits;
mod reuse;
#[expect(dead_code, unused_imports, reason = "the taps' own tests use the rest")]
#[path = "../../../../flumen-taps/tests/taps/servers/mod.rs"]
mod servers;
mod staleness;

use std::fs;
use std::path::PathBuf;

use flumen::prelude::*;
use flumen::{Pipeline, Report};
use serde_json::Value;

use crate::project::Project;

impl Project {
    /// What `run --json` says of the first flow to end.
    #[track_caller]
    fn run_one(&self, arguments: &[&str]) -> Value {
        self.json(&[&["run", "--json"], arguments].concat())["flows"][0].take()
    }

    /// The rows of a folder of CSV in the order of its parts, each after its `key=value` folders.
    fn rows(&self, folder: &str) -> Vec<String> {
        let rows = self.parts(folder).into_iter().flat_map(|part| {
            let folders = part
                .parent()
                .unwrap()
                .strip_prefix(self.root().join(folder))
                .unwrap()
                .join("");
            let text = fs::read_to_string(&part).unwrap();
            // A field's name may have a line break in it.
            let mut ends = text.match_indices('\n').map(|(end, _)| end);
            let header = ends
                .find(|&end| text[..end].matches('"').count() % 2 == 0)
                .unwrap();
            text[header + 1..]
                .lines()
                .map(|row| format!("{}{row}", folders.display()))
                .collect::<Vec<_>>()
        });
        rows.collect()
    }

    /// The files of the state that lie under a folder of this name.
    fn state(&self, folder: &str) -> Vec<PathBuf> {
        let mut files = self.parts(".flumen");
        files.retain(|file| {
            file.strip_prefix(self.root())
                .unwrap()
                .iter()
                .any(|name| name == folder)
        });
        files
    }

    /// Runs its pipeline in this process, which is quicker than the program.
    fn run_in_process(
        &self,
        params: &[(String, String)],
        settings: Settings,
    ) -> flumen::Result<Report> {
        let pipeline = Pipeline::load(
            &self.root().join("flumen.yaml"),
            params,
            &settings.services.operations,
        );
        assert_eq!(pipeline.mistakes, []);
        let engine = Engine::with(Settings {
            folder: pipeline.folder,
            ..settings
        })?;
        Cascade::new(pipeline.flows)
            .named("flumen.yaml")
            .run_with(&engine, &mut |_| {})
    }
}

fn reasons(flow: &Value) -> Vec<&str> {
    flow["reasons"]
        .as_array()
        .unwrap()
        .iter()
        .map(|reason| reason.as_str().unwrap())
        .collect()
}
