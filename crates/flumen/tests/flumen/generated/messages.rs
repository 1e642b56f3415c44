//! Whatever is wrong with a query, its error is in the user's terms, and so is every plan that
//! `explain` shows.

use flumen::ErrorKind;
use flumen::prelude::*;
use flumen_plan::{FunctionKind, all_functions};

use super::answer::{answer, is_clear};
use super::scope::{GeneratedQuery, QueryGenerator};
use super::seeds::seeds;
use super::tables::{FIELDS, write_tables};
use crate::project::TestProject;

/// Values of the types that the tables lack, and ones at the edges.
const ODD_VALUES: [&str; 14] = [
    "NULL",
    "0",
    "-1",
    "2",
    "1.5",
    "''",
    "'day'",
    "'$.a'",
    "[]",
    "[k, NULL]",
    "[s]",
    "{'a': k}",
    "MAP {'a': 1}",
    "INTERVAL 1 MONTH",
];

/// Runs the SQL that `make` gives for each seed, most of which is wrong.
fn check_errors(make: impl Fn(&mut QueryGenerator) -> String) {
    let project = TestProject::new();
    let engine = project.engine_with_parallelism(1);
    write_tables(&project, 0, &engine);
    let mut errors = 0;
    let mut faults = 0;
    for seed in seeds(0..150) {
        let sql = make(&mut QueryGenerator::new(seed));
        let query = GeneratedQuery::unordered(sql, Vec::new());
        let Err(error) = answer(&engine, &query) else {
            continue;
        };
        errors += 1;
        if error.kind() == ErrorKind::Internal || !is_clear(error.message()) {
            eprintln!("seed {seed}: {}\n  {}", query.sql, error.message());
            faults += 1;
        }
    }
    eprintln!("{errors} errors, {faults} faults");
    assert!(errors > 0 && faults == 0);
}

#[test]
fn a_call_with_any_arguments_fails_clearly_if_at_all() {
    let functions = Vec::from_iter(all_functions().filter(|function| function.is_available()));
    check_errors(|generator| {
        let function = generator.pick(&functions);
        let count = match function.usage.split(',').count() {
            most if generator.chance(0.9) => most - generator.below(most.min(2)),
            _ => generator.below(5),
        };
        let arguments = (0..count).map(|_| {
            if generator.chance(0.5) {
                generator.pick(&FIELDS).0
            } else {
                generator.pick(&ODD_VALUES)
            }
        });
        let arguments = Vec::from_iter(arguments).join(", ");
        let window = match function.kind {
            FunctionKind::Scalar | FunctionKind::HigherOrder => "",
            _ => generator.pick(&["", " OVER (ORDER BY id ROWS 1 PRECEDING)"]),
        };
        format!(
            "SELECT {}({arguments}){window} FROM 't0/*.csv'",
            function.name
        )
    });
}

#[test]
fn a_query_with_a_slip_fails_clearly_if_at_all() {
    check_errors(|generator| {
        let sql = generator.statement().sql;
        let mut words: Vec<&str> = sql.split(' ').collect();
        // Most words cannot be replaced without a mistake of syntax, and values can.
        let is_value = |word: &str| word.starts_with(['a', 'c']) && !word.contains(['(', ')', ',']);
        let mut places = Vec::from_iter((0..words.len()).filter(|&at| is_value(words[at])));
        places.push(generator.below(words.len()));
        let place = generator.pick(&places);
        words[place] = if generator.chance(0.5) {
            words[generator.pick(&places)]
        } else {
            generator.pick(&ODD_VALUES)
        };
        words.join(" ")
    });
}

#[test]
fn explain_shows_no_dump() {
    let project = TestProject::new();
    let engine = project.engine_with_parallelism(2);
    write_tables(&project, 0, &engine);
    let mut explained = 0;
    for seed in seeds(0..50) {
        let query = QueryGenerator::new(seed).statement_or_flow();
        if let Ok(explanation) = query.pipe().explain(&engine) {
            let text = explanation.to_string();
            assert!(is_clear(&text), "seed {seed}: {}\n{text}", query.sql);
            explained += 1;
        }
    }
    assert!(explained > 0);
}
