//! The library's actions.

use std::sync::Arc;

use flumen::arrow::array::{ArrayRef, Int32Array, RecordBatch};
use flumen::prelude::*;
use serde::{Deserialize, Serialize};

use crate::project::TestProject;

#[derive(Debug, PartialEq, Serialize, Deserialize)]
struct SerialNumber {
    n: u32,
}

fn numbers() -> Pipe {
    Pipe::from_rows((0..10_000).map(|n| SerialNumber { n }))
}

#[test]
fn collect_count_take_and_batches() {
    let engine = Engine::new().unwrap();
    let odd = numbers().filter("n % 2 = 1");
    let expected: Vec<SerialNumber> = (1..10_000).step_by(2).map(|n| SerialNumber { n }).collect();
    assert_eq!(odd.count(&engine).unwrap(), 5000);
    assert_eq!(odd.take::<SerialNumber>(2, &engine).unwrap(), expected[..2]);
    assert!(odd.collect::<SerialNumber>(&engine).unwrap() == expected);

    // The batches outlive their engine.
    let batches = odd.batches(&engine).unwrap();
    drop(engine);
    let rows: usize = batches.map(|batch| batch.unwrap().num_rows()).sum();
    assert_eq!(rows, 5000);
}

#[test]
fn batches_are_a_source_and_write_needs_an_action() {
    let project = TestProject::new();
    let engine = project.engine(Settings::default());
    let largest: ArrayRef = Arc::new(Int32Array::from(vec![i32::MAX]));
    let batch = RecordBatch::try_from_iter([("n", largest)]).unwrap();
    let written = Pipe::from_batches(batch.schema(), [batch.clone(), batch])
        .derive("n", "n + n")
        .write("out.csv");
    assert!(!project.has("out.csv"));
    assert_eq!(written.run(&engine).unwrap().rows_written, 2);
    assert_eq!(project.text("out.csv"), "n\n4294967294\n4294967294\n");
}

#[test]
fn a_mistake_points_at_the_line_of_rust() {
    let pipe = numbers().filter("m > 1");
    let line = line!() - 1;
    let error = pipe.count(&Engine::new().unwrap()).unwrap_err();
    let location = error.location().unwrap();
    assert_eq!(&*location.file, file!());
    assert_eq!(location.line, line as usize);
    assert_eq!(error.message(), "unknown field `m`");
    assert_eq!(error.hint(), Some("did you mean `n`?"));
}

#[tokio::test]
async fn an_engine_lives_and_runs_inside_tokio() {
    assert_eq!(numbers().count(&Engine::new().unwrap()).unwrap(), 10_000);
}
