//! Runs many queries through the program, as the flows of one pipeline. The program, and a cluster,
//! then start only once for them all.

use std::collections::BTreeMap;
use std::ffi::OsStr;
use std::fmt::Write;
use std::process::Command;

use serde_json::{Value, json};

use super::answer::{AnswerRows, Finding, rows_of_file};
use super::scope::GeneratedQuery;
use crate::project::{ProgramOutput, TestProject};

/// The exit status of a run that has a mistake.
const MISTAKE: i32 = 2;

/// The answer to each query, by its seed.
pub fn answers_of_program(
    project: &TestProject,
    program: &OsStr,
    arguments: &[&str],
    mut queries: BTreeMap<u64, &GeneratedQuery>,
) -> BTreeMap<u64, Result<AnswerRows, Finding>> {
    let mut answers = BTreeMap::new();
    // A mistake in one flow blocks the others, which then run again without it.
    while !queries.is_empty() {
        let mut pipeline = String::from("flows:\n");
        for (seed, query) in &queries {
            let steps = json!([{"sql": query.sql}, {"write": format!("out/{seed}.arrow")}]);
            writeln!(pipeline, "  q{seed}: {steps}").unwrap();
        }
        project.put("flumen.yaml", pipeline);
        let mut command = Command::new(program);
        command.args(["run", "--force", "--json"]).args(arguments);
        let output = ProgramOutput::of(command.current_dir(project.root()));
        let report: Value = serde_json::from_str(&output.stdout).expect(&output.stderr);
        let mut flows = report["flows"].as_array().unwrap().clone();
        flows.retain(|flow| flow["state"] != "blocked");
        assert!(!flows.is_empty(), "{}", output.stderr);
        for flow in flows {
            let seed = flow["name"].as_str().unwrap()[1..].parse().unwrap();
            let query = queries.remove(&seed).unwrap();
            let answer = if flow["state"] == "built" {
                let path = project.root().join(format!("out/{seed}.arrow"));
                Ok(rows_of_file(&path, query.is_ordered))
            } else {
                let message = flow["reasons"].to_string();
                Err(Finding::of_error(output.status == MISTAKE, &message))
            };
            answers.insert(seed, answer);
        }
    }
    answers
}
