//! `flumen check`.

use crate::project::TestProject;

fn project(pipeline: &str) -> TestProject {
    let project = TestProject::new();
    project
        .put("in.csv", "city,high,low\nAshby,21.5,8.0\n")
        .put("flumen.yaml", pipeline);
    project
}

/// The line and column of each mistake that `check` reports.
#[track_caller]
fn places(project: &TestProject) -> Vec<String> {
    let output = project.attempt(&["check"]);
    assert_eq!(output.status, 2, "{}", output.stderr);
    let lines = output.stderr.lines();
    lines
        .filter_map(|line| line.split_once("--> flumen.yaml:"))
        .map(|(_, place)| place.into())
        .collect()
}

#[test]
fn check_reports_every_mistake_once_in_the_order_of_the_file() {
    let project = project(
        "\
pipes:
  days:
    - read: in.csv
    - filter: hihg > 3
flows:
  one:
    - use: days
    - derive:
        range: high - lwo
    - sort: [rnge]
    - filter: range > 1 and upper(range) = 'X'
    - select: [town]
    - write: one.csv
  two:
    - use: days
    - write: two.cvs
  three:
    - reed: in.csv
    - limit: many
",
    );
    assert_eq!(
        places(&project),
        ["4:15", "9:23", "10:7", "12:7", "16:7", "18:7", "19:14"]
    );
    project.refuses(
        &["check"],
        2,
        &[
            "did you mean `high`?",
            "did you mean `range`?",
            "found 7 mistakes",
        ],
    );
}

#[test]
fn check_covers_flows_whose_inputs_are_not_built() {
    let pipeline = "\
flows:
  last:
    - read: {path: out/parts/, path_field: part}
    - select: [city, part, FIELD]
    - write: out/last.csv
  first:
    - read: in.csv
    - derive: {range: high - low}
    - write: out/first.csv.gz
  second:
    - read: out/fir*
    - filter: range > 1.5
    - write: {path: out/parts/, format: parquet, partition_by: [city]}
";
    let good = project(&pipeline.replace("FIELD", "range"));
    good.says(&["check"], &["checked 3 flows: no mistakes"]);
    assert!(!good.has("out") && !good.has(".flumen"));
    assert_eq!(
        places(&project(&pipeline.replace("FIELD", "rnage"))),
        ["4:7"]
    );

    // What a flow would write counts, and not what it last wrote.
    good.flumen(&["run"]);
    good.edit("flumen.yaml", "{range:", "{spread:");
    assert_eq!(places(&good), ["12:15"]);
    good.refuses(&["check"], 2, &["`last` is not checked"]);
}

#[test]
fn check_says_what_it_cannot_check_and_runs_no_program() {
    let project = project(
        "\
flows:
  first: [read: in.csv, command: {run: [tee, ran]}, write: first.csv]
  second: [read: first.csv, write: second.csv]
",
    );
    project.says(
        &["check"],
        &["`first` is checked as far as", "`second` is not checked"],
    );
    assert!(!project.has("ran"));
}

#[test]
fn a_missing_input_and_a_cycle_are_found() {
    project("flows: {a: [read: gone.csv, write: a.csv]}").refuses(
        &["check"],
        1,
        &["no file matches `gone.csv`"],
    );
    let cycle = "\
flows:
  a: [read: b.csv, write: a.csv]
  b: [read: a.csv, write: b.csv]
  c: [read: in.csv, drop: x, write: c.csv]
";
    project(cycle).refuses(
        &["check"],
        2,
        &["cycle", "unknown field `x`", "found 2 mistakes"],
    );
}
