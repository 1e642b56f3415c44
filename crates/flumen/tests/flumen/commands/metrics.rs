//! The events and metrics of the library, and those that come back from a cluster.

use std::sync::Arc;

use flumen::prelude::*;
use flumen::{Event, Metrics};

use super::support::numbers;
use crate::project::{TestProject, assert_contains};

const PARALLELISM: usize = 3;

/// The rows of the first operator whose text has these words.
#[track_caller]
fn rows(metrics: &Metrics, words: &str) -> Option<u64> {
    let mut operators = metrics
        .stages
        .iter()
        .flat_map(|stage| stage.stage.operators.iter().zip(&stage.operators));
    operators
        .find(|(text, _)| text.contains(words))
        .map(|(_, measured)| measured.rows)
}

#[test]
fn flows_that_run_together_each_get_their_own_operators() {
    let project = TestProject::new();
    let engine = project.engine_with_parallelism(PARALLELISM);
    project.put("in.csv", numbers(3000));
    let read = Pipe::read("in.csv");
    let flows = [
        Flow::new("counts").sink(&read.group_by(["key"]).every("rows", count()), "counts.csv"),
        Flow::new("small").sink(&read.filter("n < 10"), "small.csv"),
    ];
    let report = Cascade::new(flows).run(&engine).unwrap();
    let [counts, small] = [0, 1].map(|flow| &report.flows[flow].metrics);
    let words = [
        "scan",
        "partial group",
        "final group",
        "write counts.csv",
        "filter",
        "write small.csv",
    ];
    assert_eq!(
        words.map(|words| rows(counts, words)),
        [Some(3000), Some(21), Some(7), Some(7), None, None]
    );
    assert_eq!(
        words.map(|words| rows(small, words)),
        [Some(3000), None, None, None, Some(10), Some(10)]
    );

    let tasks = &small.stages[0].tasks;
    let partitions: Vec<usize> = tasks.iter().map(|task| task.partition).collect();
    assert_eq!(partitions, [0, 1, 2]);
    assert_eq!(
        tasks.iter().map(|task| task.bytes_read).sum::<u64>(),
        (numbers(3000).len() - "n,key\n".len()) as u64
    );
    for task in tasks {
        assert!(task.started < task.ended);
        assert!(!task.busy.is_zero());
    }
}

#[test]
fn a_restart_counts_once() {
    let project = TestProject::new();
    let engine = project.engine_with_parallelism(PARALLELISM);
    project.put("in.csv", numbers(100_000).replacen("\n50000,", "\n0.5,", 1));
    let flow = Flow::new("total").sink(
        &Pipe::read("in.csv").group_all().every("total", "sum(n)"),
        "total.csv",
    );
    let report = Cascade::new([flow]).run(&engine).unwrap();
    let metrics = &report.flows[0].metrics;
    assert_eq!(metrics.restarts, 1);
    assert_eq!(rows(metrics, "scan"), Some(100_000));
}

#[test]
fn a_listener_and_tracing_hear_of_progress() {
    let project = TestProject::new();
    let engine = project.engine_with_parallelism(PARALLELISM);
    project.put("in.csv", numbers(500));
    let wait = flumen::Command::new(["sh", "-c", "cat; until [ -e go ]; do sleep 0.05; done"]);
    let cascade =
        Cascade::new([Flow::new("main").sink(&Pipe::read("in.csv").command(wait), "out.csv")]);

    // While there is only one subscriber, `tracing` lets the first thread that reaches an event
    // decide for all threads whether it is wanted, and that thread may be another test's.
    let _second = tracing::Dispatch::new(tracing::subscriber::NoSubscriber::new());
    let log = std::fs::File::create(project.root().join("log")).unwrap();
    let subscriber = tracing_subscriber::fmt()
        .with_max_level(tracing::Level::TRACE)
        .with_ansi(false)
        .without_time()
        .with_writer(Arc::new(log))
        .finish();

    let mut heard = Vec::new();
    let mut listener = |event: Event<'_>| match event {
        Event::Started { name, .. } => heard.push(format!("started {name}")),
        Event::Progress([(name, progress)])
            if progress.bytes_read == progress.bytes_to_read && progress.rows == 500 =>
        {
            heard.push(format!("{name} has read all"));
            project.put("go", "");
        }
        Event::Ended(flow) => heard.push(format!("{} wrote {}", flow.name, flow.rows_written)),
        _ => {}
    };
    let run = || cascade.run_with(&engine, &mut listener);
    let _report = tracing::subscriber::with_default(subscriber, run).unwrap();
    heard.dedup();
    assert_eq!(
        heard,
        ["started main", "main has read all", "main wrote 500"]
    );
    assert_contains(
        &project.text("log"),
        &[
            r#"started flow="main""#,
            r#"progress flow="main""#,
            r#"state="built" rows_written=500"#,
            "operator=\"scan in.csv",
        ],
    );
}

#[test]
#[cfg(feature = "cluster")]
fn workers_bring_their_metrics_back() {
    let project = TestProject::new();
    let engine = project.engine_with_parallelism(PARALLELISM);
    project.put("in.csv", numbers(3000));
    project.flow(&[
        "read: in.csv",
        "group: {by: key, aggregate: {rows: count(*)}}",
        "write: out.csv",
    ]);
    project.flumen(&["run", "--cluster", "local:2", "--parallelism", "3"]);
    let run = Cascade::new([])
        .named("flumen.yaml")
        .last_run(&engine)
        .unwrap()
        .unwrap();
    let metrics = &run.flows[0].report.metrics;
    assert_eq!(
        ["scan", "partial group", "write"].map(|words| rows(metrics, words)),
        [Some(3000), Some(21), Some(7)]
    );
    let tasks: Vec<usize> = metrics
        .stages
        .iter()
        .map(|stage| stage.tasks.len())
        .collect();
    assert_eq!(tasks, [3, 3, 1]);
}
