//! Wide steps give the same rows in the least memory that an engine takes, and leave nothing behind.

use arrow::datatypes::{Fields, SchemaRef};
use flumen_engine::Settings;
use flumen_graph::{Buffer, Group, How, Join, Pipe, Result, count, fields_of};
use flumen_taps::Address;
use serde::{Deserialize, Serialize};
use tempfile::TempDir;

use crate::support::Bench;

const ROWS: usize = 30_000;

/// Checks a pipe over rows that take about twice the memory.
fn check(expected: &[String], pipe: impl Fn(&Pipe) -> Pipe) {
    let scratch = TempDir::new().unwrap();
    let place = Address::parse("scratch", scratch.path()).unwrap();
    let bench = Bench::with(Settings {
        memory: 16 << 20,
        parallelism: 2,
        scratch: Some(place),
        ..Settings::default()
    });
    let rows: String = (0..ROWS)
        .map(|row| format!("{},{:x<1000}\n", row * 7 % ROWS, row * 7 % ROWS))
        .collect();
    assert_eq!(
        bench.rows(&pipe(&bench.file("in.csv", format!("n,text\n{rows}")))),
        expected
    );
    assert_eq!(scratch.path().read_dir().unwrap().count(), 0);
}

/// The rows, and a sum that needs every text.
fn totals(pipe: &Pipe) -> Pipe {
    pipe.group_all()
        .every("rows", count())
        .every("bytes", "sum(octet_length(text))")
        .into()
}

fn total(rows: usize) -> [String; 1] {
    [format!("{rows} {}", rows * 1000)]
}

#[test]
fn sort() {
    let numbers: Vec<String> = (0..ROWS).rev().map(|n| format!("{n:x<1000}")).collect();
    check(&numbers, |rows| rows.sort(["n desc"]).select(["text"]));
    check(&total(ROWS - 1), |rows| {
        totals(&rows.sort(["n"]).limit(ROWS - 1))
    });
}

#[test]
fn group_and_distinct() {
    check(&total(ROWS), |rows| {
        totals(&rows.group_by(["text"]).every("rows", count()))
    });
    check(&total(ROWS), |rows| {
        totals(&rows.merge([rows]).distinct(["n"]))
    });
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
        check(&total(rows), |left| {
            let right = left
                .derive("n", format!("n + {half}"))
                .derive("text", "rpad(cast(n as text), 1000, 'x')");
            totals(&left.join(&right, Join::on(["text"]).how(how)))
        });
    }
}

#[test]
fn a_group_larger_than_memory_streams_through_a_buffer() {
    #[derive(Serialize, Deserialize)]
    struct Number {
        n: usize,
    }
    struct Ascending;
    impl Buffer for Ascending {
        fn results(&self, _: &[SchemaRef]) -> Result<Fields> {
            fields_of::<Number>()
        }

        fn operate(&self, group: &Group<'_>) -> Result<()> {
            let in_place = group
                .rows::<Number>(0)
                .enumerate()
                .filter(|(place, row)| row.as_ref().is_ok_and(|row| row.n == *place));
            group.emit(&[Number {
                n: in_place.count(),
            }])
        }
    }
    check(&[ROWS.to_string()], |rows| {
        rows.group_all().buffer(["n"], Ascending)
    });
}
