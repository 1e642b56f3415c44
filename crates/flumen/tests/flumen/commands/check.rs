//! `flumen check`.

use crate::project::Project;

fn project(pipeline: &str) -> Project {
    let project = Project::new();
    project
        .put("in.csv", "city,high,low\nAshby,21.5,8.0\n")
        .put("flumen.yaml", pipeline);
    project
}

/// The places of the mistakes that it reports.
#[track_caller]
fn places(project: &Project) -> Vec<String> {
    let ended = project.attempt(&["check"]);
    assert_eq!(ended.status, 2, "{}", ended.stderr);
    ended
        .stderr
        .lines()
        .filter_map(|line| Some(line.split_once("--> flumen.yaml:")?.1.into()))
        .collect()
}

#[test]
fn it_reports_every_mistake_once_in_the_order_of_the_file() {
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
fn it_checks_flows_whose_inputs_are_not_built() {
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
    good.refuses(&["check"], 0, &["checked 3 flows: no mistakes"]);
    assert!(!good.has("out") && !good.has(".flumen"));
    assert_eq!(
        places(&project(&pipeline.replace("FIELD", "rnage"))),
        ["4:7"]
    );

    // What a flow would write counts, and not what it last wrote.
    good.flumen(&["run"]);
    good.put(
        "flumen.yaml",
        pipeline
            .replace("FIELD", "range")
            .replace("{range:", "{spread:"),
    );
    assert_eq!(places(&good), ["12:15"]);
    good.refuses(&["check"], 2, &["`last` is not checked"]);
}

#[test]
fn it_says_what_it_cannot_check_and_runs_no_program() {
    let project = project(
        "\
flows:
  first: [read: in.csv, command: {run: [tee, ran]}, write: first.csv]
  second: [read: first.csv, write: second.csv]
",
    );
    project.refuses(
        &["check"],
        0,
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
    let cycle = "flows:\n  a: [read: b.csv, write: a.csv]\n  b: [read: a.csv, write: b.csv]\n  c: [read: in.csv, drop: x, write: c.csv]";
    project(cycle).refuses(
        &["check"],
        2,
        &["cycle", "unknown field `x`", "found 2 mistakes"],
    );
}
