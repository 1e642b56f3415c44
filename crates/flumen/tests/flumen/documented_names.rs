//! Uses every Rust name that the README and the manual show, as a user's program would, so that
//! removing or changing one breaks the build.

use std::collections::BTreeMap;
use std::io::{self, BufRead, BufReader};
use std::process::ExitCode;
use std::sync::Arc;
use std::time::Duration;

use flumen::arrow::array::{ArrayRef, BooleanArray, Int64Array, RecordBatch};
use flumen::arrow::datatypes::{DataType, Fields, Schema, SchemaRef};
use flumen::prelude::*;
use flumen::schemes::{self, Block, Column, Decoder, Encoder, Format, Grid, Joining, Layout};
use flumen::taps::{self, Address, Entry, NewFile, Node, Tap, Taps, Version};
use flumen::{
    Aggregator, Command, Context, Error, Event, Filter, FlowReport, Function, Generated, Generator,
    Old, Partials, Result, Services, fields_of,
};
use serde::{Deserialize, Serialize};

use crate::project::TestProject;

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
struct OneNumber {
    n: i64,
}

fn numbers() -> Pipe {
    Pipe::from_rows([1, 2, 3].map(|n| OneNumber { n }))
}

/// Each step of the pipeline file is a method of the same name, and building one cannot fail.
#[test]
fn steps_are_methods() {
    let options = ReadOptions {
        delimiter: Some(";".into()),
        ..ReadOptions::default()
    };
    let other = Pipe::read(Source::new(["a.csv", "b.csv"], options));
    let sink = Sink::new(
        "out/",
        WriteOptions {
            partition_by: vec!["k".into()],
            old: Some(Old::Keep),
            ..WriteOptions::default()
        },
    );
    let last = Pipe::read("in.csv")
        .filter(Expr::new("n > $least").bind("least", 1))
        .derive("m", "n * $factor")
        .bind("factor", 2)
        .select(["k", "n", "m"])
        .drop(["m"])
        .rename("n", "m")
        .cast("m", FieldType::Text)
        .parse(Parse::new("m", r"(?<n>\d+)").typed("n", FieldType::Int))
        .split(Split::on("k", " ", "word"))
        .explode("list")
        .unpivot(Unpivot::fields(["m", "n"]))
        .group_by(["k"])
        .every("n", count())
        .top(3, ["n desc"])
        .distinct(["k"])
        .group_by(["k"])
        .crosstab("n", "count(*)")
        .join(&other, Join::on(["k"]).how(How::Left))
        .merge([&other])
        .sort(["k"])
        .limit(9)
        .sample(0.5, 1)
        .partition(["k"], 2)
        .sql("SELECT * FROM input")
        .command(Command::new(["cat"]))
        .assert("k IS NOT NULL")
        .assert_unique(["k"])
        .trap("bad.csv")
        .persist()
        .write(sink);
    let flow = Flow::new("all").tail(&last).param("day", Value::guess("1"));
    assert!(flow.pipes().contains(&&other));
}

#[test]
fn sources_and_actions() -> Result<()> {
    let project = TestProject::new();
    let engine = project.engine(Settings::default());

    let batch = RecordBatch::try_from_iter([("n", Arc::new(Int64Array::from(vec![4])) as _)])?;
    let more = Pipe::from_batches(batch.schema(), [batch]);
    let query = "SELECT n FROM a UNION ALL SELECT n FROM b";
    let all = Pipe::query(query, [("a", &numbers()), ("b", &more)]);

    assert_eq!(all.collect::<(i64,)>(&engine)?, [(1,), (2,), (3,), (4,)]);
    assert_eq!(all.take::<OneNumber>(1, &engine)?, [OneNumber { n: 1 }]);
    assert_eq!(all.batches(&engine)?.next().unwrap()?.num_columns(), 1);
    assert_eq!(all.count(&Engine::new()?)?, 4);
    assert!(!all.explain(&engine)?.stages.is_empty());

    let summary = all.write("out.csv").run(&engine)?;
    assert_eq!(summary.rows_written, 4);
    assert_eq!(summary.rows_trapped, 0);
    assert_eq!(summary.counters, BTreeMap::new());
    Ok(())
}

#[test]
fn cascades_events_and_metrics() -> Result<()> {
    let project = TestProject::new();
    project.put("in.csv", "n\n1\n");
    let settings = Settings::default();
    let interrupt = settings.interrupt.clone();
    let engine = project.engine(settings);
    let flow = Flow::new("copy").sink(&Pipe::read("in.csv"), "out.csv");
    let cascade = Cascade::new([flow]).named("manual");

    assert_eq!(cascade.status(&engine)?.flows[0].name, "copy");
    let report = cascade.run_with(&engine, &mut |event| {
        if let Event::Progress([(name, progress), ..]) = event {
            assert!(progress.bytes_read <= progress.bytes_to_read, "{name}");
        }
    })?;
    let flow: &FlowReport = &report.flows[0];
    let measured = &flow.metrics.stages[0];
    assert!(measured.stage.operators[0].starts_with("scan"));
    let metrics = &measured.operators[0];
    assert_eq!(metrics.rows, 1);
    assert!(metrics.busy > Some(Duration::ZERO));
    assert!(report.into_result().is_ok());
    assert_eq!(cascade.verify(&engine, &mut |_| {})?.flows.len(), 1);

    interrupt.raise();
    assert!(cascade.force(true).run(&engine).is_err());
    Ok(())
}

#[derive(Deserialize)]
struct SameNumber;

impl Function for SameNumber {
    fn arguments(&self) -> Option<Vec<String>> {
        Some(vec!["n".into()])
    }

    fn results(&self, _arguments: &Schema) -> Result<Fields> {
        fields_of::<OneNumber>()
    }

    fn call(&self, rows: &RecordBatch, context: &mut Context) -> Result<Vec<ArrayRef>> {
        context.count("rows", rows.num_rows() as u64);
        for row in (0..rows.num_rows()).filter(|&row| rows.column(0).is_null(row)) {
            context.reject(row, "it has no number");
        }
        Ok(rows.columns().to_vec())
    }
}

struct KeepAll;

impl Filter for KeepAll {
    fn keep(&self, rows: &RecordBatch, _context: &mut Context) -> Result<BooleanArray> {
        Ok(vec![true; rows.num_rows()].into())
    }
}

struct OneOfEach;

impl Generator for OneOfEach {
    fn results(&self, _arguments: &Schema) -> Result<Fields> {
        fields_of::<OneNumber>()
    }

    fn keeps_fields(&self) -> bool {
        false
    }

    fn generate(&self, rows: &RecordBatch, _context: &mut Context) -> Result<Generated> {
        Ok(Generated {
            parents: (0..rows.num_rows() as u32).collect(),
            columns: rows.columns().to_vec(),
        })
    }
}

#[derive(Deserialize)]
struct SumOfN;

impl Fold for SumOfN {
    type Row = OneNumber;
    type State = i64;
    type Value = i64;

    fn partial(&self, total: &mut i64, row: OneNumber) {
        *total += row.n;
    }

    fn merge(&self, total: &mut i64, other: i64) {
        *total += other;
    }

    fn finish(&self, total: i64) -> i64 {
        total
    }
}

/// Gives 0 for every group, and holds only the number of groups.
struct AlwaysZero(usize);

impl Aggregator for AlwaysZero {
    fn result(&self, _arguments: &Schema) -> Result<DataType> {
        Ok(DataType::Int64)
    }

    fn state(&self, _arguments: &Schema) -> Result<Vec<DataType>> {
        Ok(vec![DataType::Int64])
    }

    fn start(self: Arc<Self>, _arguments: &Schema) -> Result<Box<dyn Partials>> {
        Ok(Box::new(AlwaysZero(0)))
    }
}

impl Partials for AlwaysZero {
    fn grow(&mut self, count: usize) {
        self.0 = count;
    }

    fn partial(&mut self, _rows: &RecordBatch, _groups: &[usize]) -> Result<()> {
        Ok(())
    }

    fn merge(&mut self, _states: &[ArrayRef], _groups: &[usize]) -> Result<()> {
        Ok(())
    }

    fn save(&mut self, count: usize) -> Result<Vec<ArrayRef>> {
        Ok(vec![Partials::finish(self, count)?])
    }

    fn finish(&mut self, count: usize) -> Result<ArrayRef> {
        self.0 -= count;
        Ok(Arc::new(Int64Array::from(vec![0; count])))
    }

    fn bytes(&self) -> usize {
        0
    }
}

struct FirstSide;

impl Buffer for FirstSide {
    fn results(&self, _sides: &[SchemaRef]) -> Result<Fields> {
        fields_of::<OneNumber>()
    }

    fn operate(&self, group: &Group<'_>) -> Result<()> {
        group.emit(&group.rows::<OneNumber>(0).collect::<Result<Vec<_>>>()?)
    }
}

#[test]
fn operations_of_ones_own() -> Result<()> {
    let engine = Engine::new()?;
    let keyed = numbers()
        .each(SameNumber)
        .each(KeepAll)
        .each(OneOfEach)
        .map(|row: OneNumber| row)
        .try_map(Ok::<OneNumber, String>)
        .flat_map(|row: OneNumber| [row])
        .filter_with(|row: OneNumber| row.n > 0)
        .version("1")
        .derive("k", "0");

    let totals = keyed
        .group_by(["k"])
        .every("n", SumOfN)
        .every("z", AlwaysZero(0));
    assert_eq!(totals.collect::<(i64, i64, i64)>(&engine)?, [(0, 6, 0)]);
    let reduced = keyed.reduce_by_key(["k"], |a: OneNumber, b: OneNumber| OneNumber {
        n: a.n + b.n,
    });
    assert_eq!(reduced.collect::<OneNumber>(&engine)?, [OneNumber { n: 6 }]);
    let buffered = keyed.group_by(["k"]).buffer(["n"], FirstSide);
    assert_eq!(buffered.count(&engine)?, 3);

    let sides = CoGroup::by(["k"], &keyed).required(&keyed).optional(&keyed);
    assert_eq!(sides.join().count(&engine)?, 27);
    assert_eq!(sides.buffer(["n"], FirstSide).count(&engine)?, 3);
    Ok(())
}

/// Holds one file, `/one.words`, and cannot be written.
struct OneFileTap;

const WORDS: &[u8] = b"1\n2\n";

impl Tap for OneFileTap {
    fn stat(&self, path: &str) -> io::Result<Option<Node>> {
        Ok(path.ends_with("one.words").then(|| Node::File {
            size: WORDS.len() as u64,
            version: Version::remote(Some("1".into()), None),
        }))
    }

    fn list(&self, _folder: &str, _wanted: &dyn Fn(&str) -> bool) -> io::Result<Vec<Entry>> {
        let name = "one.words".to_owned();
        let node = self.stat(&name)?.unwrap();
        Ok(vec![Entry { name, node }])
    }

    fn open(&self, _: &str, _size: u64, _: &Version) -> io::Result<Arc<dyn taps::Source>> {
        Ok(Arc::new(WORDS.to_vec()))
    }

    fn create(&self, _path: &str) -> io::Result<Box<dyn NewFile>> {
        Err(io::ErrorKind::Unsupported.into())
    }

    fn rename(&self, _from: &str, _to: &str) -> io::Result<()> {
        Err(io::ErrorKind::Unsupported.into())
    }

    fn remove(&self, _path: &str) -> io::Result<()> {
        Err(io::ErrorKind::Unsupported.into())
    }
}

/// Reads a field `word` from each line.
struct WordScheme;

impl schemes::Scheme for WordScheme {
    fn name(&self) -> &str {
        "words"
    }

    fn extensions(&self) -> &[&str] {
        &["words"]
    }

    fn recognises(&self, _head: &[u8]) -> bool {
        false
    }

    fn inspect(&self, _source: &schemes::Source, _options: &ReadOptions) -> Result<Layout> {
        Ok(Layout::new([Column::untyped("word")]))
    }

    fn decoder(
        &self,
        source: &schemes::Source,
        _layout: &Layout,
        split: schemes::Split,
    ) -> Result<Box<dyn Decoder>> {
        let lines = BufReader::new(source.stream()?).lines();
        Ok(Box::new(WordDecoder {
            lines: lines.collect::<io::Result<_>>()?,
            grid: Grid::new(&split.columns),
        }))
    }

    fn encoder(&self, _format: &Format, _schema: &SchemaRef) -> Result<Box<dyn Encoder>> {
        Err(Error::data("words cannot be written"))
    }

    fn joining(&self, _format: &Format, _schema: &Schema) -> Joining {
        Joining::Reencode
    }
}

struct WordDecoder {
    lines: Vec<String>,
    grid: Grid,
}

impl Decoder for WordDecoder {
    fn next(&mut self) -> Result<Option<Block<'_>>> {
        self.grid.clear();
        for (line, number) in self.lines.drain(..).zip(0..) {
            if line.contains(' ') {
                self.grid.reject(number, &line, Error::data("two words"));
            } else {
                self.grid.push(number, &line, &[Some(line.as_str())]);
            }
        }
        Ok((self.grid.size() > 0).then_some(Block::Text(&mut self.grid)))
    }
}

fn register(services: &mut Services) {
    let mut taps = Taps::default();
    taps.register("one", |_server| Ok(OneFileTap));
    services.taps = taps;
    services.schemes.register(Arc::new(WordScheme));
    services.operations.register::<SumOfN, _>("total");
}

#[test]
fn a_tap_and_a_scheme_of_ones_own() -> Result<()> {
    let project = TestProject::new();
    let mut settings = Settings {
        scratch: Some(Address::parse("scratch", project.root())?),
        ..Settings::default()
    };
    register(&mut settings.services);
    let total = Pipe::read("one://host/one.words").sql("SELECT total(word) FROM input");
    assert_eq!(total.collect::<(i64,)>(&Engine::with(settings)?)?, [(3,)]);
    Ok(())
}

#[expect(dead_code, reason = "it would take over the test's command line")]
fn a_command_line_of_ones_own() -> ExitCode {
    App::new()
        .operation::<SameNumber, _>("identity")
        .services(register)
        .flow(Flow::new("numbers").sink(&numbers(), "out.csv"))
        .main()
}

#[cfg(feature = "cluster")]
#[expect(dead_code, reason = "the cluster's own tests start the processes")]
mod clusters {
    use flumen::cluster::{Cluster, Credentials, Scheduler, Worker, work_if_asked};

    use super::*;

    fn local(mut settings: Settings) -> Result<Engine> {
        work_if_asked(&settings.services);
        settings.backend = Arc::new(Cluster::local(4, &settings)?);
        Engine::with(settings)
    }

    fn standing(scheduler: &str, credentials: Credentials) -> Result<Cluster> {
        Cluster::at(scheduler, credentials)
    }

    fn schedule(scheduler: Scheduler, credentials: Credentials, settings: &Settings) -> Result<()> {
        scheduler.run(credentials, &settings.interrupt, |_message| {})
    }

    fn work(worker: Worker, credentials: Credentials, settings: &Settings) -> Result<()> {
        worker.run(credentials, &settings.interrupt, |_message| {})
    }
}
