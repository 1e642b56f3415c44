//! Which bad rows a trap catches, what it writes of them, and when they still fail the flow.

use serde_json::{Value, json};

use crate::project::TestProject;

/// Some fields of each row of a trap in JSON Lines, as an array of arrays.
fn trapped(project: &TestProject, trap: &str, fields: &[&str]) -> Value {
    let pick = |line: &str| -> Value {
        let row: Value = serde_json::from_str(line).unwrap();
        fields.iter().map(|field| row[field].clone()).collect()
    };
    project.text(trap).lines().map(pick).collect()
}

#[test]
fn one_trap_catches_every_kind_with_its_line_and_record() {
    let project = TestProject::new();
    project.put(
        "in.csv",
        "id,size,unused\n1,4,1\n2,\"two\nlines\",1\n3,0,1\n4,5,x\n\
         5,5\n6,-5,1\n1,2,1\n8,2.5,1\n9,10,1\n",
    );
    project.flow(&[
        "read: {path: in.csv, types: {size: decimal, unused: int}}",
        "derive: {rate: 20 / size}",
        "assert: size > 0",
        "cast: {size: int}",
        "assert: {unique: [id]}",
        "trap: bad.jsonl",
        "filter: id <> 3",
        "select: [id, rate]",
        "write: out.csv",
    ]);
    for parallelism in ["1", "4"] {
        let report = project.json(&["run", "--json", "--parallelism", parallelism]);
        assert_eq!(report["flows"][0]["rows_trapped"], 7);
        assert_eq!(project.text("out.csv"), "id,rate\n1,5.0\n9,2.0\n");
        let expected = json!([
            ["in.csv", 3, "read in.csv", "2,\"two\nlines\",1"],
            ["in.csv", 6, "read in.csv", "4,5,x"],
            ["in.csv", 7, "read in.csv", "5,5"],
            ["in.csv", 5, "derive rate = 20 / size", "3,0,1"],
            ["in.csv", 8, "assert size > 0", "6,-5,1"],
            ["in.csv", 10, "cast size to int", "8,2.5,1"],
            ["in.csv", 9, "assert unique id", "1,2,1"],
        ]);
        assert_eq!(
            trapped(&project, "bad.jsonl", &["file", "line", "step", "record"]),
            expected
        );
        // With an output missing, the next run builds the flow again.
        project.remove("bad.jsonl");
    }
}

#[test]
fn after_a_group_the_record_is_json_and_the_nearest_trap_gets_it() {
    let project = TestProject::new();
    project.put("in.csv", "k,v\na,1\na,-1\nb,2\nc,0\n");
    project.flow(&[
        "read: in.csv",
        "group: {by: [k], aggregate: {total: sum(4 / v)}}",
        "trap: early.jsonl",
        "sql: SELECT k, 1 / total AS inverse FROM input",
        "trap: late.jsonl",
        "write: out.csv",
    ]);
    project.flumen(&["run"]);
    assert_eq!(project.text("out.csv"), "k,inverse\nb,0.5\n");
    assert_eq!(
        trapped(&project, "early.jsonl", &["line", "record"]),
        json!([[5, "c,0"]])
    );
    assert_eq!(
        trapped(&project, "late.jsonl", &["file", "line", "record"]),
        json!([[null, null, "{\"k\":\"a\",\"total\":0.0}"]])
    );
}

#[test]
fn a_trap_catches_nothing_below_it() {
    let project = TestProject::new();
    project.put("in.csv", "k,v\na,1\nb,\n").flow(&[
        "read: in.csv",
        "trap: bad.csv",
        "assert: v > 0",
        "write: out.csv",
    ]);
    project.refuses(
        &["run"],
        1,
        &["in.csv, line 3", "`v` is null", "flumen.yaml:5"],
    );
    assert!(!project.has("bad.csv"));
    assert!(!project.has("out.csv"));
}

#[test]
fn too_many_bad_rows_fail_the_flow() {
    let rows =
        |bad: usize, good: usize| format!("k,v\n{}{}", "a,1\n".repeat(good), "a,0\n".repeat(bad));
    // `~` leaves the default, which fails once bad rows are over both 100 and 5%.
    for (max, bad, good, succeeds) in [
        ("~", 100, 1, true),
        ("~", 100, 0, false),
        ("~", 101, 1919, true),
        ("~", 101, 1918, false),
        ("2", 2, 0, true),
        ("2", 3, 999, false),
        ("1%", 1, 99, true),
        ("1%", 2, 99, false),
    ] {
        let project = TestProject::new();
        project.put("in.csv", rows(bad, good));
        project.flow(&[
            "read: in.csv",
            "assert: v > 0",
            &format!("trap: {{path: bad.csv, max: {max}}}"),
            "write: out.csv",
        ]);
        if succeeds {
            project.says(&["run"], &["trapped"]);
        } else {
            project.refuses(&["run"], 1, &["rows are bad"]);
        }
        assert_eq!(project.has("out.csv"), succeeds);
    }
}
