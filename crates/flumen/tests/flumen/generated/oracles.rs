//! Runs each query in several ways, and collects the faults.

use std::collections::BTreeMap;
use std::fmt::Write;
use std::fs;
use std::ops::Range;
use std::path::PathBuf;

use flumen::prelude::*;
use flumen::{Error, ErrorKind};
use serde_json::json;

use super::answer::{AnswerRows, Finding, answer};
use super::program::answers_of_program;
use super::scope::{GeneratedQuery, QueryGenerator};
use super::seeds::{SEEDS_PER_DATA_SET, data_sets};
use super::tables::{TABLES, write_tables};
use crate::project::{PROGRAM, TestProject, test_cluster};

#[test]
fn answers_do_not_depend_on_the_optimiser_the_parallelism_or_the_backend() {
    let mut tally = Tally::default();
    for seeds in data_sets(0..100) {
        let data_set = DataSet::new(seeds);
        let answers = data_set.check();
        data_set.export(&answers);
        for (seed, answer) in answers {
            tally.queries += 1;
            match answer {
                Ok(_) => {}
                Err(Finding::Refused(reason)) => {
                    tally.refusals.entry(reason).or_default().push(seed);
                }
                Err(Finding::Fault(fault)) => {
                    eprintln!("seed {seed}: {}\n  {fault}", data_set.queries[&seed].sql);
                    tally.faults += 1;
                }
            }
        }
        let refused = tally.refused();
        let Tally {
            queries, faults, ..
        } = tally;
        eprintln!("{queries} queries, {refused} refused, {faults} faults");
    }
    for (reason, seeds) in &tally.refusals {
        eprintln!("{} refused, first seed {}: {reason}", seeds.len(), seeds[0]);
    }
    assert_eq!(tally.faults, 0);
    assert!(
        tally.refused() <= 2 + tally.queries / 100,
        "too many were refused"
    );
}

#[derive(Default)]
struct Tally {
    queries: usize,
    /// The seeds of the queries that were refused with each message.
    refusals: BTreeMap<String, Vec<u64>>,
    faults: usize,
}

impl Tally {
    fn refused(&self) -> usize {
        self.refusals.values().map(Vec::len).sum()
    }
}

/// The answer to each query, by its seed.
type Answers = BTreeMap<u64, Result<AnswerRows, Finding>>;

/// Some tables, and the queries over them.
struct DataSet {
    number: u64,
    project: TestProject,
    engine: Engine,
    queries: BTreeMap<u64, GeneratedQuery>,
    /// The seeds of the queries whose answers another engine can check.
    portable: Vec<u64>,
}

impl DataSet {
    fn new(seeds: Range<u64>) -> Self {
        let number = seeds.start / SEEDS_PER_DATA_SET;
        let project = TestProject::new();
        let engine = project.engine_with_parallelism(2);
        write_tables(&project, number, &engine);
        let mut queries = BTreeMap::new();
        let mut portable = Vec::new();
        for seed in seeds {
            let mut generator = QueryGenerator::new(seed);
            queries.insert(seed, generator.statement_or_flow());
            portable.extend(generator.is_portable.then_some(seed));
        }
        Self {
            number,
            project,
            engine,
            queries,
            portable,
        }
    }

    fn check(&self) -> Answers {
        let parallelism = [1, 3, 5][self.number as usize % 3];
        let given = std::env::var_os("FLUMEN_QUERY_PROGRAM");
        let program = given.as_deref().unwrap_or(PROGRAM.as_ref());
        let run_program = |arguments: &[&str]| {
            let queries = self.queries.iter().map(|(&seed, query)| (seed, query));
            answers_of_program(&self.project, program, arguments, queries.collect())
        };
        let mut answers;
        if given.is_some() {
            answers = run_program(&["--parallelism", "2"]);
            let other = run_program(&["--parallelism", &parallelism.to_string()]);
            compare(&mut answers, "at another parallelism", other);
        } else {
            answers = self.answers_of(&self.engine);
            let unoptimized = self.project.engine(Settings {
                parallelism: 1,
                optimize: false,
                ..Settings::default()
            });
            compare(&mut answers, "unoptimised", self.answers_of(&unoptimized));
            let finely_cut = self.project.engine(Settings {
                parallelism,
                batch_size: 2,
                ..Settings::default()
            });
            compare(&mut answers, "finely cut", self.answers_of(&finely_cut));
        }
        if let Some(cluster) = test_cluster() {
            let other = run_program(&["--cluster", &cluster]);
            compare(&mut answers, "on the cluster", other);
        }
        answers
    }

    fn answers_of(&self, engine: &Engine) -> Answers {
        let finding =
            |error: Error| Finding::of_error(error.kind() == ErrorKind::Mistake, error.message());
        let queries = self.queries.iter();
        queries
            .map(|(&seed, query)| (seed, answer(engine, query).map_err(finding)))
            .collect()
    }

    /// Leaves the tables, and a line of JSON for each answer that another engine can check.
    fn export(&self, answers: &Answers) {
        let Some(folder) = std::env::var_os("FLUMEN_QUERY_EXPORT") else {
            return;
        };
        let mut lines = String::new();
        for seed in &self.portable {
            if let Ok(rows) = &answers[seed] {
                let GeneratedQuery {
                    sql, is_ordered, ..
                } = &self.queries[seed];
                let line = json!({"seed": seed, "sql": sql, "ordered": is_ordered, "rows": rows});
                writeln!(lines, "{line}").unwrap();
            }
        }
        let folder = PathBuf::from(folder).join(self.number.to_string());
        for table in TABLES {
            fs::create_dir_all(folder.join(table)).unwrap();
            for file in self.project.parts(table) {
                fs::copy(&file, folder.join(table).join(file.file_name().unwrap())).unwrap();
            }
        }
        fs::write(folder.join("answers.jsonl"), lines).unwrap();
    }
}

/// Makes a fault of each answer that is another when the queries run in some other way. A query
/// that is refused must be so in every way.
fn compare(answers: &mut Answers, how: &str, others: Answers) {
    for (answer, other) in answers.values_mut().zip(others.into_values()) {
        match (&*answer, &other) {
            (Err(Finding::Fault(_)), _) | (Err(Finding::Refused(_)), Err(Finding::Refused(_))) => {}
            _ if *answer == other => {}
            _ => *answer = Err(Finding::Fault(format!("{answer:?}\n  {how}: {other:?}"))),
        }
    }
}
