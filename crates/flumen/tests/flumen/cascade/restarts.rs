//! What a restart has taught is remembered, so a flow does not fail once on every run.

use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};

use datafusion::execution::TaskContext;
use datafusion::physical_plan::ExecutionPlan;
use flumen::{Backend, Embedded, Result, Settings, State};
use futures::future::BoxFuture;

use crate::project::TestProject;

#[derive(Default)]
struct JobCounter(AtomicUsize);

impl Backend for JobCounter {
    fn run(
        &self,
        job: Arc<dyn ExecutionPlan>,
        context: Arc<TaskContext>,
    ) -> BoxFuture<'_, Result<()>> {
        self.0.fetch_add(1, Ordering::Relaxed);
        Embedded.run(job, context)
    }
}

/// Builds the project's flow again, and returns how many jobs that took.
fn jobs_to_build(project: &TestProject) -> usize {
    if project.has("out.csv") {
        project.remove("out.csv");
    }
    let counter = Arc::new(JobCounter::default());
    let settings = Settings {
        backend: counter.clone(),
        parallelism: 4,
        ..Settings::default()
    };
    let report = project.run_in_process(&[], settings).unwrap();
    assert_eq!(report.flows[0].state, State::Built, "{report:?}");
    counter.0.load(Ordering::Relaxed)
}

/// Checks that the first run restarts, and that the second gives the same rows in one job.
#[track_caller]
fn assert_restarts_only_once(csv: String, steps: &[&str]) {
    let project = TestProject::new();
    project
        .put("in.csv", csv)
        .flow(&[&["read: in.csv"], steps, &["write: out.csv"]].concat());
    assert!(jobs_to_build(&project) > 1);
    let rows = project.text("out.csv");
    assert_eq!(jobs_to_build(&project), 1);
    assert!(project.text("out.csv") == rows);
}

#[test]
fn a_type_that_a_late_value_widens() {
    let csv = format!("v\n{0}0.5\n{0}", "1\n".repeat(400_000));
    assert_restarts_only_once(csv, &[]);
}

#[test]
fn a_step_that_fits_only_a_late_value() {
    let csv = format!("k,v\n{0}a,x\n{0}", "a,1\n".repeat(200_000));
    assert_restarts_only_once(csv, &["filter: v = 'x'"]);
}

#[test]
fn a_split_that_starts_inside_a_quoted_value() {
    let csv = format!("k,v\na,\"{}\"\nb,c\n", "looks,like a row\n".repeat(200_000));
    assert_restarts_only_once(csv, &["derive: {v: length(v)}"]);
}

#[test]
fn an_expression_that_fails_only_ahead_of_its_filter() {
    let steps = ["filter: v <> 0", "filter: 10 % v = 0"];
    assert_restarts_only_once(format!("v\n0\n{}", "1\n2\n3\n".repeat(10)), &steps);
}
