//! Runs a pipeline file that has operations which count: in this process, or in one that is killed.
//!
//! The program lacks those operations, so the other process is this test binary again.

use std::io::{BufRead, BufReader};
use std::path::PathBuf;
use std::process::{Command, Stdio};
use std::time::Duration;

use flumen::arrow::array::{AsArray, BooleanArray, RecordBatch};
use flumen::arrow::datatypes::{Fields, Int64Type, SchemaRef};
use flumen::prelude::*;
use flumen::taps::Taps;
use flumen::{Context, Filter, Report};
use serde::{Deserialize, Serialize};

use super::support::run_pipeline;

const OPTIONS_VARIABLE: &str = "FLUMEN_TEST_KILLED_RUN";
const STARTED: &str = "the run starts";

/// Drops the multiples of 7, and counts them.
#[derive(Deserialize)]
struct CountedFilter {}

impl Filter for CountedFilter {
    fn keep(&self, rows: &RecordBatch, context: &mut Context) -> flumen::Result<BooleanArray> {
        let values = rows["v"].as_primitive::<Int64Type>().iter();
        let kept: BooleanArray = values.map(|v| Some(v.unwrap_or(1) % 7 != 0)).collect();
        if kept.false_count() > 0 {
            context.count("sevens", kept.false_count() as u64);
        }
        Ok(kept)
    }
}

/// Keeps the first two values of a group. It counts the groups, and the values that it drops.
#[derive(Deserialize)]
struct FirstTwo {}

#[derive(Serialize, Deserialize)]
struct NullableValue {
    v: Option<i64>,
}

impl Buffer for FirstTwo {
    fn results(&self, _: &[SchemaRef]) -> flumen::Result<Fields> {
        flumen::fields_of::<NullableValue>()
    }

    fn operate(&self, group: &Group<'_>) -> flumen::Result<()> {
        group.count("groups", 1);
        for (place, row) in group.rows::<NullableValue>(0).enumerate() {
            match place {
                0 | 1 => group.emit(&[row?])?,
                _ => group.count("dropped", 1),
            }
        }
        Ok(())
    }
}

/// All that a run needs besides its project's files.
#[derive(Serialize, Deserialize)]
pub(super) struct RunOptions {
    pub(super) folder: PathBuf,
    pub(super) parallelism: usize,
    pub(super) params: Vec<(String, String)>,
    /// The path or URL of the state.
    pub(super) state: String,
    /// The variables that reach a remote state.
    pub(super) environment: Vec<(String, String)>,
}

impl RunOptions {
    /// Runs the project, which must succeed.
    pub(super) fn run(&self) -> Report {
        let mut settings = Settings {
            parallelism: self.parallelism,
            ..Settings::default()
        };
        settings.services.taps = Taps::with_environment(self.environment.clone());
        let operations = &mut settings.services.operations;
        operations.register::<CountedFilter, _>("counted_filter");
        operations.register::<FirstTwo, _>("first_two");
        for name in ["counted_filter", "first_two"] {
            operations.set_version(name, "1");
        }
        let report = run_pipeline(&self.folder, &self.params, settings, &self.state);
        report
            .and_then(Report::into_result)
            .unwrap_or_else(|error| {
                let pipeline = std::fs::read_to_string(self.folder.join("flumen.yaml")).unwrap();
                panic!("{error}\n{pipeline}")
            })
    }

    /// Starts a run in another process, and kills that after a `delay`. Returns whether it was
    /// still running then.
    pub(super) fn run_and_kill(&self, delay: Duration) -> bool {
        let test = "cascade::killed_runs::a_run_that_another_test_kills";
        let mut run = Command::new(std::env::current_exe().unwrap())
            .args(["--exact", test, "--ignored", "--nocapture"])
            .env(OPTIONS_VARIABLE, serde_json::to_string(self).unwrap())
            .stdout(Stdio::piped())
            .spawn()
            .unwrap();
        let mut lines = BufReader::new(run.stdout.take().unwrap()).lines();
        assert!(lines.any(|line| line.unwrap().contains(STARTED)));
        std::thread::sleep(delay);
        run.kill().unwrap();
        let status = run.wait().unwrap();
        assert!(matches!(status.code(), None | Some(0)), "{status}");
        status.code().is_none()
    }
}

#[test]
#[ignore = "the other process of `RunOptions::run_and_kill`"]
fn a_run_that_another_test_kills() {
    if let Ok(options) = std::env::var(OPTIONS_VARIABLE) {
        let options: RunOptions = serde_json::from_str(&options).unwrap();
        println!("{STARTED}");
        let _report = options.run();
    }
}
