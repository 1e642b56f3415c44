//! Cascades of a program's own code.

use std::sync::atomic::{AtomicUsize, Ordering};

use flumen::arrow::array::{BooleanArray, RecordBatch};
use flumen::prelude::*;
use flumen::{Context, FlowReport, State};
use serde::{Deserialize, Serialize};

use crate::project::Project;

#[derive(Serialize, Deserialize)]
struct Row {
    v: i64,
}

fn run(project: &Project, name: &str, rows: &Pipe) -> FlowReport {
    let engine = Engine::with(Settings {
        folder: project.root().join("in/.."),
        ..Settings::default()
    })
    .unwrap();
    Cascade::new([Flow::new(name).sink(rows, format!("{name}.csv"))])
        .run(&engine)
        .unwrap()
        .flows
        .remove(0)
}

static FOLDED: AtomicUsize = AtomicUsize::new(0);

struct Squares;

impl Fold for Squares {
    type Row = Row;
    type State = i64;
    type Value = i64;

    fn partial(&self, sum: &mut i64, Row { v }: Row) {
        FOLDED.fetch_add(1, Ordering::Relaxed);
        *sum += v * v;
    }

    fn merge(&self, sum: &mut i64, other: i64) {
        *sum += other;
    }

    fn finish(&self, sum: i64) -> i64 {
        sum
    }
}

struct Counting;

impl flumen::Filter for Counting {
    fn keep(&self, rows: &RecordBatch, context: &mut Context) -> flumen::Result<BooleanArray> {
        context.count("seen", rows.num_rows() as u64);
        Ok(vec![true; rows.num_rows()].into())
    }
}

#[test]
fn an_aggregator_and_counters_are_saved_by_file_until_the_version_changes() {
    let project = Project::new();
    let squares = |version: &str| {
        let counted = Pipe::read("in/").each(Counting);
        let flow = run(
            &project,
            "main",
            &counted.group_all().every("sum", Squares).version(version),
        );
        (
            FOLDED.swap(0, Ordering::Relaxed),
            flow.counters["seen"],
            flow.reasons.join("; "),
        )
    };
    project.put("in/a.csv", "v\n1\n2\n");
    assert_eq!(
        squares("1"),
        (2, 2, "there is no record of an earlier run".into())
    );
    project.put("in/b.csv", "v\n3\n");
    assert_eq!(squares("1"), (1, 3, "`in/b.csv` is new".into()));
    assert_eq!(
        squares("2"),
        (3, 3, "the code of `group sum = Squares` changed".into())
    );
    assert_eq!(project.text("main.csv"), "sum\n14\n");
}

#[test]
fn what_cannot_be_compared_always_runs_and_says_what_to_do() {
    let project = Project::new();
    project.put("in.csv", "v\n1\n");
    let total = |rows: Pipe| {
        let flow = run(
            &project,
            "main",
            &rows.persist().group_all().every("v", "sum(v)"),
        );
        (
            flow.state,
            project.text("main.csv"),
            flow.reasons.join("; "),
        )
    };
    let times = |factor: i64| Pipe::read("in.csv").map(move |Row { v }| Row { v: v * factor });
    total(times(2));
    let (state, text, why) = total(times(3));
    assert!(
        state == State::Built && text == "v\n3\n" && why.contains("give it a `version`"),
        "{why}"
    );
    assert_eq!(
        [(); 2].map(|()| total(times(3).version("3")).0),
        [State::Built, State::Skipped]
    );
    total(Pipe::from_rows([Row { v: 4 }]));
    let (state, text, why) = total(Pipe::from_rows([Row { v: 5 }]));
    assert!(
        state == State::Built && text == "v\n5\n" && why.contains("read them from a file"),
        "{why}"
    );
}

#[test]
fn cascades_with_no_name_leave_each_others_work_alone() {
    let project = Project::new();
    project.put("a/1.csv", "v\n1\n").put("b/1.csv", "v\n2\n");
    let total = |name: &str| {
        run(
            &project,
            name,
            &Pipe::read(format!("{name}/"))
                .group_all()
                .every("v", "sum(v)"),
        )
    };
    assert_eq!(
        ["a", "b", "a"].map(|name| total(name).state),
        [State::Built, State::Built, State::Skipped]
    );
    project.put("a/2.csv", "v\n10\n");
    assert_eq!(total("a").workload.bytes_reused, 4);
}
