//! In the least memory that an engine takes, wide steps spill, give the right rows, and leave
//! nothing behind.

use std::fs::File;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::UNIX_EPOCH;

use arrow::datatypes::{Fields, SchemaRef};
use datafusion::execution::TaskContext;
use datafusion::physical_plan::ExecutionPlan;
use flumen_exec::{Backend, Settings};
use flumen_graph::{Buffer, Group, How, Join, Pipe, Result, count, fields_of};
use flumen_taps::Address;
use futures::future::BoxFuture;
use serde::{Deserialize, Serialize};
use tempfile::TempDir;

use crate::support::{RoundTripBackend, TestEngine};

const ROWS: usize = 30_000;
const TEXT_BYTES: usize = 1000;
/// About half of what the rows take.
const LITTLE_MEMORY: usize = 16 << 20;

/// Notes whether any job that succeeded made a spill file.
#[derive(Default)]
struct SpillDetector {
    has_spilled: AtomicBool,
}

impl Backend for SpillDetector {
    /// Spill files are gone when the job ends, but making one changes the time of its folder.
    fn run(
        &self,
        job: Arc<dyn ExecutionPlan>,
        context: Arc<TaskContext>,
    ) -> BoxFuture<'_, Result<()>> {
        Box::pin(async move {
            let folders = context.runtime_env().disk_manager.temp_dir_paths();
            let folder = File::open(&folders[0])?;
            folder.set_modified(UNIX_EPOCH)?;
            RoundTripBackend.run(job, context).await?;
            if folder.metadata()?.modified()? != UNIX_EPOCH {
                self.has_spilled.store(true, Ordering::Relaxed);
            }
            Ok(())
        })
    }
}

fn text_of(n: usize) -> String {
    format!("{n:x<TEXT_BYTES$}")
}

/// Runs `steps` on shuffled rows of `n` and `text`, checks the result, and says whether it spilled.
#[track_caller]
fn spills(memory: usize, expected: &[String], steps: impl Fn(&Pipe) -> Pipe) -> bool {
    let scratch = TempDir::new().unwrap();
    let settings = Settings {
        memory,
        parallelism: 2,
        scratch: Some(Address::parse("scratch", scratch.path()).unwrap()),
        ..Settings::default()
    };
    let detector = Arc::new(SpillDetector::default());
    let engine = TestEngine::on_backend(detector.clone(), settings);

    let shuffled = (0..ROWS).map(|row| row * 7 % ROWS);
    let rows: String = shuffled.map(|n| format!("{n},{}\n", text_of(n))).collect();
    let input = engine.file("in.csv", format!("n,text\n{rows}"));
    assert_eq!(engine.rows(&steps(&input)), expected);
    assert_eq!(scratch.path().read_dir().unwrap().count(), 0);
    detector.has_spilled.load(Ordering::Relaxed)
}

#[track_caller]
fn assert_spills(expected: &[String], steps: impl Fn(&Pipe) -> Pipe) {
    assert!(spills(LITTLE_MEMORY, expected, steps), "nothing spilled");
}

/// The number of rows, and a sum that needs every text.
fn totals(pipe: &Pipe) -> Pipe {
    pipe.group_all()
        .every("rows", count())
        .every("bytes", "sum(octet_length(text))")
        .into()
}

/// What [`totals`] gives for so many rows.
fn totals_of(rows: usize) -> [String; 1] {
    [format!("{rows} {}", rows * TEXT_BYTES)]
}

#[test]
fn sort() {
    let texts: Vec<String> = (0..ROWS).rev().map(text_of).collect();
    assert_spills(&texts, |rows| rows.sort(["n desc"]).select(["text"]));
    assert_spills(&totals_of(ROWS - 1), |rows| {
        totals(&rows.sort(["n"]).limit(ROWS - 1))
    });
}

#[test]
fn group_and_distinct() {
    assert_spills(&totals_of(ROWS), |rows| {
        totals(&rows.group_by(["text"]).every("rows", count()))
    });
    assert_spills(&totals_of(ROWS), |rows| {
        totals(&rows.merge([rows]).distinct(["n"]))
    });
}

#[test]
fn nothing_spills_in_ample_memory() {
    let group = |rows: &Pipe| totals(&rows.group_by(["text"]).every("rows", count()));
    assert!(!spills(1 << 30, &totals_of(ROWS), group));
}

#[test]
fn every_kind_of_join() {
    let half = ROWS / 2;
    for (how, rows) in [
        (How::Inner, half),
        (How::Left, ROWS),
        (How::Right, ROWS),
        (How::Full, ROWS + half),
        (How::Semi, half),
        (How::Anti, half),
    ] {
        let has_spilled = spills(LITTLE_MEMORY, &totals_of(rows), |left| {
            let right = left
                .derive("n", format!("n + {half}"))
                .derive("text", format!("rpad(cast(n as text), {TEXT_BYTES}, 'x')"));
            totals(&left.join(&right, Join::on(["text"]).how(how)))
        });
        assert!(has_spilled, "nothing spilled in the {how:?} join");
    }
}

#[derive(Serialize, Deserialize)]
struct NumberRow {
    n: usize,
}

/// Counts the rows whose `n` is their position in the group.
struct CountInPosition;

impl Buffer for CountInPosition {
    fn results(&self, _: &[SchemaRef]) -> Result<Fields> {
        fields_of::<NumberRow>()
    }

    fn operate(&self, group: &Group<'_>) -> Result<()> {
        let mut in_position = 0;
        for (position, row) in group.rows::<NumberRow>(0).enumerate() {
            if row?.n == position {
                in_position += 1;
            }
        }
        group.emit(&[NumberRow { n: in_position }])
    }
}

#[test]
fn a_group_larger_than_memory_streams_through_a_buffer() {
    assert_spills(&[ROWS.to_string()], |rows| {
        rows.group_all().buffer(["n"], CountInPosition)
    });
}
