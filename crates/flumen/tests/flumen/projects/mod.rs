//! What `docs/projects.md` describes: flows by name, SQL in files, checks and parameters.

mod checks;
mod names;
mod params;

use std::collections::BTreeMap;

use crate::project::TestProject;

impl TestProject {
    /// Runs the cascade, and returns how each flow ended, as in `a built, b skipped`.
    #[track_caller]
    fn outcomes(&self, arguments: &[&str], status: i32) -> String {
        let output = self.attempt(&[&["run", "--json"], arguments].concat());
        let report: serde_json::Value = serde_json::from_str(&output.expect(status, &[])).unwrap();
        let flows = report["flows"].as_array().unwrap().iter();
        let states: BTreeMap<_, _> = flows
            .map(|flow| (flow["name"].as_str(), flow["state"].as_str()))
            .collect();
        let outcomes = states
            .iter()
            .map(|(name, state)| format!("{} {}", name.unwrap(), state.unwrap()));
        outcomes.collect::<Vec<_>>().join(", ")
    }
}
