//! Runs each query in several ways, and collects the faults.

use std::collections::BTreeMap;
use std::fmt::Write;
use std::fs::{self, File};
use std::ops::Range;
use std::path::PathBuf;
use std::sync::mpsc;
use std::thread;
use std::time::Duration;

use flumen::arrow::ipc::reader::FileReader;
use flumen::prelude::*;
use flumen::{Error, ErrorKind};
use serde_json::json;

use super::answer::{AnswerRows, rows_of};
use super::scope::{GeneratedQuery, QueryGenerator};
use super::tables::write_tables;
use crate::project::{TestProject, files_under, test_cluster};

const DEFAULT_SEEDS: Range<u64> = 0..100;
/// So many seeds in a row share their tables.
const SEEDS_PER_DATA_SET: u64 = 50;
/// The refusal of a query that the manual lists among a cluster's limits.
const CLUSTER_LIMIT: &str = "a cluster cannot run `FILTER` on a window function";
const TIME_LIMIT: Duration = Duration::from_secs(120);
/// What DataFusion's plans and Rust's dumps have, and no message should.
const LEAKS: [&str; 5] = ["Exec", " { ", "Some(", "__flumen", "DataFusion"];

#[test]
fn answers_do_not_depend_on_the_optimiser_the_parallelism_or_the_backend() {
    let seeds = seeds();
    let mut tally = Tally::default();
    let mut data_set = DataSet::new(seeds.start / SEEDS_PER_DATA_SET);
    for seed in seeds.clone() {
        if data_set.number != seed / SEEDS_PER_DATA_SET {
            data_set.export();
            data_set = DataSet::new(seed / SEEDS_PER_DATA_SET);
        }
        let mut generator = QueryGenerator::new(seed);
        let query = if generator.chance(0.15) {
            generator.flow()
        } else {
            generator.statement()
        };
        match data_set.check(&query) {
            Ok(rows) if generator.is_portable => data_set.keep(seed, &query, &rows),
            Ok(_) => {}
            Err(Finding::Refused(reason)) => tally.refusals.entry(reason).or_default().push(seed),
            Err(Finding::Fault(fault)) => {
                eprintln!("seed {seed}: {}\n  {fault}", query.sql);
                tally.faults += 1;
            }
        }
    }
    data_set.export();

    let queries = seeds.count();
    let refused: usize = tally.refusals.values().map(Vec::len).sum();
    for (reason, seeds) in &tally.refusals {
        eprintln!("{} refused, first seed {}: {reason}", seeds.len(), seeds[0]);
    }
    eprintln!(
        "{queries} queries, {refused} refused, {} faults",
        tally.faults
    );
    assert_eq!(tally.faults, 0);
    // A cluster's documented limit says nothing about how much SQL is understood.
    let at_cluster_limit = tally.refusals.get(CLUSTER_LIMIT).map_or(0, Vec::len);
    assert!(
        refused - at_cluster_limit <= 2 + queries / 100,
        "too many were refused"
    );
}

fn seeds() -> Range<u64> {
    let Ok(seeds) = std::env::var("FLUMEN_QUERY_SEEDS") else {
        return DEFAULT_SEEDS;
    };
    let (start, end) = seeds.split_once("..").expect("seeds are START..END");
    start.parse().unwrap()..end.parse().unwrap()
}

#[derive(Default)]
struct Tally {
    /// The seeds of the queries that were refused with each message.
    refusals: BTreeMap<String, Vec<u64>>,
    faults: usize,
}

/// Why a query has no answer that can be trusted.
enum Finding {
    Refused(String),
    Fault(String),
}

/// Some tables, and the engines that query them.
struct DataSet {
    number: u64,
    project: TestProject,
    usual: Engine,
    others: [(&'static str, Engine); 2],
    /// A line of JSON for each answer that another engine can check.
    answers: String,
}

impl DataSet {
    fn new(number: u64) -> Self {
        let project = TestProject::new();
        let usual = project.engine_with_parallelism(2);
        let unoptimized = project.engine(Settings {
            parallelism: 1,
            optimize: false,
            ..Settings::default()
        });
        let finely_cut = project.engine(Settings {
            parallelism: [1, 3, 5][number as usize % 3],
            batch_size: 2,
            ..Settings::default()
        });
        write_tables(&project, number, &usual);
        Self {
            number,
            project,
            usual,
            others: [("unoptimised", unoptimized), ("finely cut", finely_cut)],
            answers: String::new(),
        }
    }

    fn check(&self, query: &GeneratedQuery) -> Result<AnswerRows, Finding> {
        let rows = answer(&self.usual, query).map_err(|error| {
            let message = error.message();
            let is_clear = !LEAKS.iter().any(|leak| message.contains(leak));
            // A mistake is one whether or not the plan is optimised.
            let [(_, unoptimized), _] = &self.others;
            if error.kind() == ErrorKind::Mistake && is_clear && answer(unoptimized, query).is_err()
            {
                Finding::Refused(message.into())
            } else {
                Finding::Fault(format!("failed: {message}"))
            }
        })?;
        let compare = |how: &str, other: Result<AnswerRows, String>| match other {
            Ok(other) if other == rows => Ok(()),
            Ok(other) => Err(Finding::Fault(format!("{rows:?}\n  {how}: {other:?}"))),
            Err(message) => Err(Finding::Fault(format!("failed when {how}: {message}"))),
        };
        for (how, engine) in &self.others {
            compare(
                how,
                answer(engine, query).map_err(|error| error.to_string()),
            )?;
        }
        if test_cluster().is_some() {
            match self.answer_of_program(query) {
                Err(message) if message.contains(CLUSTER_LIMIT) => {
                    return Err(Finding::Refused(CLUSTER_LIMIT.into()));
                }
                answer => compare("on the cluster", answer)?,
            }
        }
        Ok(rows)
    }

    fn answer_of_program(&self, query: &GeneratedQuery) -> Result<AnswerRows, String> {
        let mut command = self
            .project
            .command(&["sql", &query.sql, "-o", "answer.arrow"]);
        let output = command.output().unwrap();
        if !output.status.success() {
            return Err(String::from_utf8_lossy(&output.stderr).into());
        }
        let file = File::open(self.project.root().join("answer.arrow")).unwrap();
        let reader = FileReader::try_new(file, None).unwrap();
        let batches: Vec<_> = reader.map(Result::unwrap).collect();
        Ok(rows_of(&batches, query.is_ordered))
    }

    fn keep(&mut self, seed: u64, query: &GeneratedQuery, rows: &AnswerRows) {
        let line =
            json!({"seed": seed, "sql": query.sql, "ordered": query.is_ordered, "rows": rows});
        writeln!(self.answers, "{line}").unwrap();
    }

    fn export(&self) {
        let Some(folder) = std::env::var_os("FLUMEN_QUERY_EXPORT") else {
            return;
        };
        let folder = PathBuf::from(folder).join(self.number.to_string());
        self.project.put("answers.jsonl", &self.answers);
        for file in files_under(self.project.root()) {
            let copy = folder.join(&file);
            fs::create_dir_all(copy.parent().unwrap()).unwrap();
            fs::copy(self.project.root().join(file), copy).unwrap();
        }
    }
}

/// The query runs on a thread of its own, so that one that hangs can be named.
fn answer(engine: &Engine, query: &GeneratedQuery) -> Result<AnswerRows, Error> {
    let (sender, receiver) = mpsc::channel();
    let engine = engine.clone();
    let steps = query.steps.clone();
    let pipe = steps.unwrap_or_else(|| Pipe::query(query.sql.as_str(), []));
    thread::spawn(move || {
        let batches = pipe.batches(&engine);
        sender.send(batches.and_then(Iterator::collect::<Result<Vec<_>, _>>))
    });
    match receiver.recv_timeout(TIME_LIMIT) {
        Ok(batches) => Ok(rows_of(&batches?, query.is_ordered)),
        Err(reason) => panic!("{reason}: {}", query.sql),
    }
}
