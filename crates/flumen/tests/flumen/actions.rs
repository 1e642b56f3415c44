//! The library's actions.

use std::sync::Arc;

use flumen::arrow::array::{ArrayRef, Int32Array, RecordBatch};
use flumen::prelude::*;
use serde::{Deserialize, Serialize};

use crate::project::Project;

#[derive(Debug, PartialEq, Serialize, Deserialize)]
struct Number {
    n: u32,
}

fn numbers() -> Pipe {
    Pipe::from_rows((0..10_000).map(|n| Number { n }))
}

#[test]
fn collect_count_take_and_batches() {
    let (engine, odd) = (Engine::new().unwrap(), numbers().filter("n % 2 = 1"));
    assert_eq!(odd.count(&engine).unwrap(), 5000);
    assert_eq!(
        odd.take::<Number>(2, &engine).unwrap(),
        [Number { n: 1 }, Number { n: 3 }]
    );
    assert!(
        odd.collect::<Number>(&engine)
            .unwrap()
            .iter()
            .map(|row| row.n)
            .eq((1..10_000).step_by(2))
    );
    let batches = odd.batches(&engine).unwrap();
    drop(engine);
    assert_eq!(
        batches
            .map(|batch| batch.unwrap().num_rows())
            .sum::<usize>(),
        5000
    );
}

#[test]
fn batches_are_a_source_and_write_needs_an_action() {
    let project = Project::new();
    let engine = Engine::with(Settings {
        folder: project.root().into(),
        ..Settings::default()
    })
    .unwrap();
    let batch =
        RecordBatch::try_from_iter([("n", Arc::new(Int32Array::from(vec![i32::MAX])) as ArrayRef)])
            .unwrap();
    let written = Pipe::from_batches(batch.schema(), [batch.clone(), batch])
        .derive("n", "n + n")
        .write("out.csv");
    assert!(!project.has("out.csv"));
    assert_eq!(written.run(&engine).unwrap().rows_written, 2);
    assert_eq!(project.text("out.csv"), "n\n4294967294\n4294967294\n");
}

#[test]
fn a_mistake_points_at_the_line_of_rust() {
    let (pipe, line) = (numbers().filter("m > 1"), line!());
    let error = pipe.count(&Engine::new().unwrap()).unwrap_err();
    assert_eq!(
        error
            .location()
            .map(|location| (&*location.file, location.line)),
        Some((file!(), line as usize))
    );
    assert_eq!(
        (error.message(), error.hint()),
        ("unknown field `m`", Some("did you mean `n`?"))
    );
}

#[tokio::test]
async fn an_engine_lives_and_runs_inside_tokio() {
    assert_eq!(numbers().count(&Engine::new().unwrap()).unwrap(), 10_000);
}
