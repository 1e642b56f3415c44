//! Checks, and `assert: {in}` in flows that write.

use flumen::State;
use flumen::prelude::*;

use crate::project::{TestProject, assert_contains};

const PIPELINE: &str = "
flows:
  trips: [{read: trips/}, {write: {path: work/trips/, format: parquet}}]
  ports: [{read: ports.csv}, {write: work/ports.parquet}]
  sound:
    - use: trips
    - assert: miles > 0
    - assert: {unique: [id]}
    - assert: {in: ports, on: {port: name}}
  miles: [{sql: SELECT sum(miles) AS miles FROM trips}, {write: miles.csv}]
  names: [{use: ports}, {write: names.csv}]
";

fn harbour(trips: &str) -> TestProject {
    let project = TestProject::new();
    project.put("flumen.yaml", PIPELINE);
    project.put("ports.csv", "name,depth\nAyr,4\nRye,3\nRye,5\n");
    project.put("trips/a.csv", format!("id,port,miles\n{trips}"));
    project
}

#[test]
fn a_failing_check_reports_each_assertion_and_blocks_only_the_readers_of_its_subject() {
    let project = harbour("1,Ayr,5\n2,,6\n");
    project.says(&["run"], &["passed sound"]);
    let skipped = "miles skipped, sound skipped, trips skipped";
    assert_eq!(
        project.outcomes(&["miles"], 0),
        skipped.replace("sound", "ports skipped, sound")
    );

    let zeros: String = (10..17).map(|id| format!("{id},Rye,0\n")).collect();
    project.put("trips/b.csv", format!("id,port,miles\n2,Lee,\n{zeros}"));
    project.refuses(
        &["run"],
        1,
        &[
            "the check `sound` fails 3 of its 3 assertions",
            "flumen.yaml:7:7: `assert miles > 0` fails for 8 rows, of which the first 5 are:",
            "id = 13, port = \"Rye\", miles = 0\n",
            "flumen.yaml:8:7: `assert unique id` fails for 1 key:",
            "id = 2, (rows) = 2",
            "flumen.yaml:9:7: `assert in, on port = name` fails for 1 row:",
            "miles: `sound` did not pass",
        ],
    );
    assert_eq!(
        project.outcomes(&[], 1),
        "miles blocked, names skipped, ports skipped, sound failed, trips skipped"
    );
    assert_eq!(project.text("miles.csv"), "miles\n11\n");
    project.put("trips/b.csv", "id,port,miles\n3,Rye,1\n");
    project.flumen(&["run"]);
    assert_eq!(project.text("miles.csv"), "miles\n12\n");
    project.flumen(&["verify"]);
    assert_contains(&project.flumen(&["explain", "sound"]), &["assert unique"]);
}

#[test]
fn a_check_reuses_its_work_after_a_failure() {
    let project = TestProject::new();
    project.put("digits.csv", "n\n0\n1\n2\n").flow(&[
        "read: in/",
        "assert: n >= 0",
        "derive: {n: abs(n) % 3}",
        "assert: {in: [{read: digits.csv}], on: n}",
    ]);
    let numbers: String = (0..5000).map(|n| format!("{n}\n")).collect();
    let file = format!("n\n{numbers}");
    project.put("in/a.csv", &file).put("in/b.csv", "n\n-1\n");
    project.refuses(&["run"], 1, &["fails 1 of its 2", "n = -1"]);
    project.put("in/b.csv", "n\n1\n");
    let status = project.json(&["status", "--json"]);
    assert_eq!(status["flows"][0]["bytes_reused"], file.len());
    let report = project.json(&["run", "--json"]);
    assert_eq!(report["flows"][0]["bytes_reused"], file.len());
}

#[test]
fn a_check_does_not_wait_for_a_reader_that_it_needs_or_for_another_check() {
    let project = harbour("1,Ayr,-5\n");
    project.put(
        "flumen.yaml",
        "
flows:
  trips: [{read: trips/}, {write: work/trips.csv}]
  visited: [{use: trips}, {distinct: [port]}, {write: work/visited.csv}]
  first: [{use: trips}, {assert: {in: visited, on: port}}, {assert: miles > 0}]
  second:
    - read: ports.csv
    - assert: {unique: []}
    - use: trips
    - assert: id > 1
    - assert: {in: visited, on: port}
  copy: [{use: trips}, {write: copy.csv}]
",
    );
    assert_eq!(
        project.outcomes(&[], 1),
        "copy blocked, first failed, second failed, trips built, visited built"
    );
}

#[test]
fn assertions_above_a_trap_send_their_rows_there() {
    let project = harbour("1,Ayr,-5\n2,Rye,6\n2,Rye,7\n");
    let steps = [
        "read: trips/",
        "assert: miles > 0",
        "trap: {path: bad.csv, max: 1}",
    ];
    project
        .flow(&steps)
        .says(&["run"], &["passed", "1 trapped"]);
    assert_contains(&project.text("bad.csv"), &["trips/a.csv,2,"]);
    project.flow(&[&steps[..], &["assert: {unique: [port]}"]].concat());
    project.refuses(&["run"], 1, &["the check `main` fails\n", "port = \"Rye\""]);
}

#[test]
fn a_mistake_in_a_check_names_the_step_that_was_written() {
    for (steps, phrase) in [
        (&["assert: miles"][..], "flumen.yaml:4:"),
        (&["assert: {unique: [idd]}"], "did you mean `id`?"),
        (&["assert: {in: [{read: ports.csv}]}"], "`on` is missing"),
        (
            &["assert: {in: [{read: ports.csv}], on: {id: name}}"],
            "the keys cannot match",
        ),
        (&["assert: miles > 0", "limit: 1"], "end it in an `assert`"),
        (
            &["assert: miles > 0", "read: ports.csv", "write: out.csv"],
            "would drop the rows",
        ),
    ] {
        let project = harbour("1,Ayr,5\n");
        project.flow(&[&["read: trips/"], steps].concat());
        project.refuses(&["run"], 2, &[phrase]);
    }
}

#[test]
fn in_a_flow_that_writes_a_missing_key_is_a_bad_row() {
    let project = harbour("4,Rye,1\n3,Lee,2\n2,,3\n1,Ayr,4\n");
    let start = [
        "read: trips/",
        "assert: {in: [{read: ports.csv}], on: {port: name}}",
    ];
    project.flow(&[&start[..], &["write: out.csv"]].concat());
    let message = "trips/a.csv, line 3: the key is not found";
    project.refuses(&["run"], 1, &[message, "\"Lee\""]);

    project.flow(&[&start[..], &["trap: bad.csv", "write: out.csv"]].concat());
    project.flumen(&["run"]);
    let kept = "id,port,miles\n4,Rye,1\n2,,3\n1,Ayr,4\n";
    assert_eq!(project.text("out.csv"), kept);
    assert_contains(&project.text("bad.csv"), &["trips/a.csv,3,", "3,Lee,2"]);
}

#[test]
fn a_program_has_checks_too() {
    let project = harbour("1,Lee,5\n");
    let trips = Flow::new("trips").sink(&Pipe::read("trips/"), "trips.parquet");
    let rows = trips.output().unwrap();
    let known = rows.assert_in(&Pipe::read("ports.csv"), [("port", "name")]);
    let flows = [
        Flow::new("copy").sink(&rows, "copy.csv"),
        Flow::new("known").tail(&known),
        trips,
    ];
    let engine = project.engine(Settings::default());
    let report = Cascade::new(flows).run_with(&engine, &mut |_| {}).unwrap();
    let states: Vec<State> = report.flows.iter().map(|flow| flow.state).collect();
    assert_eq!(states, [State::Built, State::Failed, State::Blocked]);
    assert_contains(&report.flows[1].reasons[0], &["port = \"Lee\""]);
}
