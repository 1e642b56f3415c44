//! Flows by name, and queries in files.

use flumen::Query;
use flumen::prelude::*;

use crate::project::{TestProject, assert_contains};

fn harbour(flows: &str) -> TestProject {
    let project = TestProject::new();
    project.put("boats.csv", "code,port,tons\n007,Ayr,3\n12,Rye,4\n");
    project.put("flumen.yaml", flows);
    project
}

#[test]
fn a_name_reads_the_last_sink_in_every_place_that_takes_a_pipe() {
    let project = harbour(
        "
params: {year: 2024}
pipes:
  publish:
    - write: {path: 'work/${year}/$name', format: csv, delimiter: '|', partition_by: [port]}
    - trap: work/bad.csv
flows:
  used: [{use: Boats}, {select: [code]}, {write: used.csv}]
  merged: [{merge: [boats, boats]}, {group: {aggregate: {t: sum(tons)}}}, {write: merged.csv}]
  joined:
    - sql: SELECT port FROM boats WHERE tons > 3
    - join: {with: boats, on: [port]}
    - write: joined.csv
  boats:
    - read: boats.csv
    - write: work/first.csv
    - derive: {tons: tons * 2}
    - use: {pipe: publish, with: {name: doubled}}
",
    );
    project.flumen(&["run", "-p", "year=2025"]);
    assert!(project.has("work/2025/doubled/port=Ayr"));
    assert_eq!(project.text("used.csv"), "code\n007\n12\n");
    assert_eq!(project.text("merged.csv"), "t\n28\n");
    assert_contains(&project.text("joined.csv"), &["Ayr,007,6", "Rye,12,8"]);
}

#[test]
fn a_pipe_hides_a_flow() {
    let project = harbour(
        "
pipes:
  boats: [{read: boats.csv}]
flows:
  boats: [{use: boats}, {limit: 1}, {write: one.csv}]
  all: [{use: boats}, {select: [port]}, {write: all.csv}]
",
    );
    assert_eq!(project.outcomes(&["all"], 0), "all built");
    assert_eq!(project.text("all.csv"), "port\nAyr\nRye\n");
}

#[test]
fn a_name_that_cannot_be_read_is_a_mistake() {
    for (steps, phrase) in [
        ("{use: boatz}", "did you mean `boats`?"),
        ("{use: sound}", "`sound` ends in no `write`"),
        ("{use: {pipe: boats, with: {a: 1}}}", "takes no `with`"),
        ("{read: boats.csv}, {use: boats}", "would drop the rows"),
        ("{use: loop}", "cycle"),
        ("{use: main}", "would read its own output"),
        ("{sql: models/a.sql}", "{file: models/a.sql}"),
        ("{sql: {file: models/a.sql}}", "there is no `models/a.sql`"),
    ] {
        let project = harbour(&format!(
            "
flows:
  boats: [{{read: boats.csv}}, {{write: work/boats.csv}}]
  sound: [{{use: boats}}, {{assert: tons > 0}}]
  loop: [{{use: main}}, {{write: loop.csv}}]
  main: [{steps}, {{write: out.csv}}]
"
        ));
        project.refuses(&["run"], 2, &[phrase]);
    }
}

#[test]
fn a_query_file_takes_parameters_and_is_named_by_its_path() {
    let project = harbour(
        "
params: {least: 1}
pipes:
  heavy: [{sql: {file: sql/heavy.sql}}]
flows:
  main:
    - read: boats.csv
    - use: {pipe: heavy, with: {most: 3}}
    - write: out.csv
",
    );
    let query = "\u{feff}-- Heavy boats\r\nSELECT port\r\nFROM input\r\n\
                 WHERE tons BETWEEN $least AND $most;\r\n";
    project.put("sql/heavy.sql", query).flumen(&["run"]);
    assert_eq!(project.text("out.csv"), "port\nAyr\n");

    project.edit("sql/heavy.sql", "Heavy boats", "The large ones");
    assert_eq!(project.outcomes(&[], 0), "main skipped");
    project.edit("sql/heavy.sql", "SELECT port", "SELECT code");
    let changed = "the step `sql sql/heavy.sql with $least, $most` changed";
    project.says(&["run"], &[changed]);
    project.edit("sql/heavy.sql", "SELECT code", "SELECT kode");
    project.refuses(&["check"], 2, &["sql/heavy.sql:", "did you mean `code`?"]);
}

#[test]
fn reasons_quote_no_whole_query_and_count_many_parts() {
    let project = TestProject::new();
    let pipeline = |total: &str| {
        format!(
            "
flows:
  parts: [{{read: in/}}, {{write: {{path: work/, format: csv}}}}]
  total:
    - sql: SELECT count(*) AS boats, min(n) AS least, max(n) AS most, {total} AS total FROM parts
    - write: out.csv
"
        )
    };
    project.put("in/0.csv", "n\n0\n");
    project.put("flumen.yaml", pipeline("sum(n)"));
    project.flumen(&["run"]);
    for n in 1..=20 {
        project.put(&format!("in/{n}.csv"), format!("n\n{n}\n"));
    }
    project.put("flumen.yaml", pipeline("sum(2 * n)"));
    let said = project.attempt(&["run"]).stderr;
    assert_contains(
        &said,
        &[
            "and likewise 17 more",
            "the step `sql SELECT count(*) AS boats, min(n) AS …` changed",
            "`work/` has other files: 20 new",
        ],
    );
    assert_contains(&project.flumen(&["explain", "total"]), &["FROM parts"]);
}

#[test]
fn a_program_reads_flows_and_query_files() {
    let project = harbour("");
    project.put("total.sql", "SELECT sum(tons) AS tons\nFROM boats");
    let boats = Flow::new("boats").sink(&Pipe::read("boats.csv"), "boats.parquet");
    let query = Query::from_file(project.root().join("total.sql")).unwrap();
    let total = Pipe::query(query, [("boats", &boats.output().unwrap())]);
    let cascade = Cascade::new([Flow::new("total").sink(&total, "total.csv"), boats]);
    let report = cascade.run(&project.engine(Settings::default())).unwrap();
    assert_eq!(report.flows[0].name, "boats");
    assert_eq!(project.text("total.csv"), "tons\n7\n");
    assert!(Flow::new("empty").output().is_err());
}
