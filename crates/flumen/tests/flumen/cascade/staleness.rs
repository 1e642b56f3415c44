//! Which flows run, and the reasons that are given.

use std::fs;
use std::io::{BufRead, BufReader};
use std::process::Stdio;

use super::support::reasons;
use crate::project::{TestProject, assert_contains};

const CHAIN: &str = "\
params: {least: 2}
flows:
  totals:
    - read: clean.csv
    - group: {by: [code], aggregate: {total: sum(amount)}}
    - write: totals.jsonl
  clean:
    - read: {path: in.csv, types: {code: text}}
    - filter: amount >= $least
    - write: clean.csv
  other: [{read: other.csv}, {write: copy.csv}]
";

/// What [`built`] returns when every flow is skipped.
const NOTHING: [&str; 0] = [];

/// A project of [`CHAIN`] that has run.
fn chain() -> TestProject {
    let project = TestProject::new();
    project
        .put("in.csv", "code,amount\n12,5\n12,3\nA7,1\n")
        .put("other.csv", "a\n1\n")
        .put("flumen.yaml", CHAIN);
    project.flumen(&["run"]);
    project
}

/// The flows that a run builds, each with its reasons.
#[track_caller]
fn built(project: &TestProject, arguments: &[&str]) -> Vec<String> {
    let report = project.json(&[&["run", "--json"], arguments].concat());
    let mut built = Vec::new();
    for flow in report["flows"].as_array().unwrap() {
        if flow["state"] != "skipped" {
            let name = flow["name"].as_str().unwrap();
            built.push(format!("{name}: {}", reasons(flow).join("; ")));
        }
    }
    built
}

#[test]
fn types_survive_csv_even_when_the_writer_is_skipped() {
    let project = chain();
    assert_eq!(
        project.text("totals.jsonl"),
        "{\"code\":\"12\",\"total\":8}\n"
    );
    project.edit("flumen.yaml", "sum(", "max(");
    let why = "the step `group total = max(amount) by code` is new; \
               the step `group total = sum(amount) by code` is no more";
    assert_eq!(built(&project, &[]), [format!("totals: {why}")]);
    assert_eq!(
        project.text("totals.jsonl"),
        "{\"code\":\"12\",\"total\":5}\n"
    );
}

#[test]
fn comments_layout_touch_and_moving_the_project_change_nothing() {
    let project = chain();
    project
        .edit("flumen.yaml", ">= $", ">=    $")
        .edit("flumen.yaml", "flows:", "# a note\nflows:")
        .edit("in.csv", "A7", "A7");
    assert_eq!(built(&project, &[]), NOTHING);
    let moved = TestProject::new();
    fs::rename(project.root(), moved.root()).unwrap();
    assert_eq!(built(&moved, &[]), NOTHING);
}

#[test]
fn each_change_is_named() {
    let project = chain();
    let by_param = [
        "clean: the parameter `least` changed from 2 to 4",
        "totals: `clean.csv` changed",
    ];
    assert_eq!(built(&project, &["-p", "least=4"]), by_param);
    project.remove("totals.jsonl").put("copy.csv", "a\n9\n");
    let by_output = [
        "other: its output `copy.csv` was changed",
        "totals: its output `totals.jsonl` is missing",
    ];
    assert_eq!(built(&project, &["-p", "least=4"]), by_output);
    assert_eq!(project.text(".copy.csv.bak"), "a\n9\n");
    project.edit("flumen.yaml", "params", "timezone: Europe/Berlin\nparams");
    assert_eq!(built(&project, &["other"]), ["other: `timezone` changed"]);
    assert_eq!(
        built(&project, &["other", "--force"]),
        ["other: the run is forced"]
    );
}

#[test]
fn the_same_bytes_stop_a_rebuild_unless_their_types_differ() {
    let project = chain();
    project.edit("in.csv", "A7,1\n", "");
    assert_eq!(built(&project, &[]), ["clean: `in.csv` changed"]);
    project.edit("flumen.yaml", "code: text", "code: int");
    assert_eq!(
        built(&project, &[])[1],
        "totals: the types that its inputs were written with changed"
    );
    assert_eq!(project.text("totals.jsonl"), "{\"code\":12,\"total\":8}\n");
}

#[test]
fn status_says_what_a_run_would_and_changes_nothing() {
    let project = chain();
    project.edit("in.csv", "12,5", "12,6");
    let expected = "\
stale clean: 27 bytes to read
  `in.csv` changed
fresh other
stale totals
  it needs `clean`, which is stale
";
    assert_eq!(project.flumen(&["status"]), expected);
    assert_eq!(built(&project, &["clean"]), ["clean: `in.csv` changed"]);
    project.remove("other.csv");
    let status = project.flumen(&["status", "other"]);
    assert_contains(&status, &["it would fail: no file matches `other.csv`"]);
}

#[test]
fn the_next_run_goes_on_from_a_failure() {
    let project = chain();
    project
        .edit("in.csv", "A7,1", "A7,1,2")
        .put("other.csv", "a\n2\n");
    project.refuses(
        &["run"],
        1,
        &["failed clean", "blocked totals", "built other"],
    );
    project.edit("in.csv", "A7,1,2", "A7,9");
    assert_eq!(
        built(&project, &[]),
        ["clean: `in.csv` changed", "totals: `clean.csv` changed"]
    );
}

#[test]
fn a_mistake_below_a_skipped_flow_stops_the_others() {
    let project = chain();
    project
        .edit("flumen.yaml", "sum(amount)", "sum(amont)")
        .put("other.csv", "a\n2\n");
    project.refuses(&["run"], 2, &["flumen.yaml:5", "amount", "blocked other"]);
    assert_eq!(project.text("copy.csv"), "a\n1\n");
}

#[test]
fn a_damaged_record_means_a_rebuild_and_a_newer_one_an_error() {
    let project = TestProject::new();
    project
        .put("in.csv", "a\n1\n")
        .flow(&["read: in.csv", "write: out.csv"])
        .flumen(&["run"]);
    let file = &project.state_files("records")[0];
    let record = fs::read_to_string(file).unwrap();
    for damaged in [
        "",
        &record[..record.len() / 2],
        &record.replace("Int64", "Int32"),
    ] {
        fs::write(file, damaged).unwrap();
        assert_eq!(
            built(&project, &[]),
            ["main: there is no record of an earlier run"]
        );
    }
    fs::write(file, record.replace("flumen record 1 ", "flumen record 2 ")).unwrap();
    for command in ["run", "status"] {
        project.refuses(
            &[command],
            1,
            &["format version 2, from a newer Flumen", "clean --all"],
        );
    }
    project.flumen(&["clean", "--all"]);
    assert_eq!(built(&project, &[]).len(), 1);
}

#[test]
fn what_differs_from_run_to_run_always_runs() {
    let project = TestProject::new();
    project
        .put("in.csv", "a\n1\n")
        .flow(&["read: in.csv", "derive: {r: random()}", "write: out.csv"])
        .flumen(&["run"]);
    assert_eq!(
        built(&project, &[]),
        ["main: it always runs, because `derive r = random()` differs from run to run"]
    );
    project.says(&["verify"], &["skipped main"]);
}

#[test]
fn files_that_a_command_names_are_inputs() {
    let project = TestProject::new();
    project
        .put("in.csv", "a\nx\n")
        .put("rule.csv", "s/x/y/\ns/y/y/\n")
        .put(
            "flumen.yaml",
            "flows:
           main: [{read: in.csv}, {command: {run: [sed, --file=script.csv]}}, {write: out.csv}]
           script: [{read: rule.csv}, {write: script.csv}]",
        );
    project.flumen(&["run"]);
    assert_eq!(built(&project, &[]), NOTHING);
    project.edit("rule.csv", "y/y", "y/z");
    assert_eq!(
        built(&project, &[]),
        ["script: `rule.csv` changed", "main: `script.csv` changed"]
    );
    assert_eq!(project.text("out.csv"), "a\nz\n");
}

#[test]
fn flows_that_share_a_sink_do_not_keep_rebuilding_each_other() {
    let project = TestProject::new();
    let rows: String = (0..100).map(|row| format!("{row}\n")).collect();
    project.put("in.csv", format!("a\n{rows}")).put(
        "flumen.yaml",
        "pipes: {kept: [{read: in.csv}, {write: {path: kept/, format: csv}}]}\nflows:
           one: [{use: kept}, {write: one.csv}]
           two: [{use: kept}, {filter: a > 1}, {write: two.csv}]",
    );
    project.flumen(&["run", "--parallelism", "2"]);
    project.edit("flumen.yaml", "a > 1", "a > 2");
    assert_eq!(built(&project, &["--parallelism", "3"]).len(), 1);
    assert_eq!(built(&project, &[]), NOTHING);
}

#[test]
fn two_pipeline_files_share_a_folder_and_state_can_be_moved() {
    let project = TestProject::new();
    project
        .put("in.csv", "a\n1\n")
        .flow(&["read: in.csv", "write: out.csv"]);
    project.put(
        "more.yaml",
        project.text("flumen.yaml").replace("out.csv", "more.csv"),
    );
    let moved = project.text("more.yaml").replace("more", "moved");
    project.put("moved.yaml", format!("state: elsewhere\n{moved}"));
    // Each file's flow is built in the first round, and skipped in the second.
    for expected in [1, 0] {
        for file in ["flumen.yaml", "more.yaml", "moved.yaml"] {
            assert_eq!(built(&project, &["-f", file]).len(), expected);
        }
    }
    assert!(project.has("elsewhere/cascades/moved.yaml/records"));
    assert!(!project.has(".flumen/cascades/moved.yaml"));
}

#[test]
fn a_second_run_waits_and_says_so() {
    let project = chain();
    let lock = fs::File::open(project.root().join(".flumen/lock")).unwrap();
    lock.lock().unwrap();
    let mut run = project
        .command(&["run", "--force"])
        .stderr(Stdio::piped())
        .spawn()
        .unwrap();
    let mut said = BufReader::new(run.stderr.take().unwrap())
        .lines()
        .map(Result::unwrap);
    assert!(said.next().unwrap().starts_with("waiting for another run"));
    drop(lock);
    assert_eq!(said.filter(|line| line.starts_with("built")).count(), 3);
    assert!(run.wait().unwrap().success());
}

#[test]
fn verify_compares_rows_and_their_order() {
    let project = chain();
    project.says(
        &["verify", "--parallelism", "5"],
        &["verified clean", "verified totals"],
    );
    project.edit("in.csv", "12,5\n12,3", "12,3\n12,5");
    project.refuses(
        &["verify"],
        1,
        &["the rows in `clean.csv` differ", "verified other"],
    );
    project.put("other.csv", "a\n1\n2\n").remove("totals.jsonl");
    project.refuses(
        &["verify"],
        1,
        &[
            "`copy.csv` has 1 rows, and a clean run writes 2",
            "`totals.jsonl` is missing",
        ],
    );
    assert_eq!(project.text("copy.csv"), "a\n1\n");
}

#[test]
fn with_no_record_only_the_users_own_files_are_set_aside() {
    let project = TestProject::new();
    for value in ["1", "2"] {
        project.flumen(&["sql", &format!("SELECT {value} AS a"), "-o", "out.csv"]);
    }
    assert!(
        !project.has(".out.csv.bak"),
        "the file system may have no extended attributes"
    );
    project
        .put("out.csv", "mine\n")
        .flumen(&["sql", "SELECT 3 AS a", "-o", "out.csv"]);
    assert_eq!(project.text(".out.csv.bak"), "mine\n");
}

#[test]
fn a_field_with_no_values_still_fits_any_type_in_the_next_flow() {
    for (sink, source) in [
        ("clean.csv", "clean.csv"),
        ("clean.parquet", "clean.parquet"),
        ("clean.jsonl", "clean.jsonl"),
        ("clean.xlsx", "clean.xlsx"),
        (
            "{path: clean/, format: arrow, partition_by: [id]}",
            "clean/",
        ),
    ] {
        let project = TestProject::new();
        let flows = format!(
            "flows:
               clean: [{{read: in.csv}}, {{write: {sink}}}]
               total:
                 - read: {source}
                 - group: {{aggregate: {{n: count(*), v: sum(v)}}}}
                 - write: total.csv"
        );
        project.put("flumen.yaml", flows);
        for (rows, total) in [("", "0,"), ("1,\n", "1,"), ("1,2\n", "1,2")] {
            project
                .put("in.csv", format!("id,v\n{rows}"))
                .flumen(&["check"]);
            project.flumen(&["run"]);
            assert_eq!(
                project.text("total.csv"),
                format!("n,v\n{total}\n"),
                "{sink}"
            );
        }
        project.flumen(&["verify"]);
    }
}
