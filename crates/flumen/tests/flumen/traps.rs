//! Bad rows.

use serde_json::{Value, json};

use crate::project::Project;

fn trapped(project: &Project, name: &str, fields: &[&str]) -> Value {
    let rows = project
        .text(name)
        .lines()
        .map(|line| serde_json::from_str::<Value>(line).unwrap())
        .collect::<Vec<_>>();
    rows.iter()
        .map(|row| {
            fields
                .iter()
                .map(|field| row[field].clone())
                .collect::<Value>()
        })
        .collect()
}

#[test]
fn one_trap_catches_every_kind_with_its_line_and_record() {
    let project = Project::new();
    project.put(
        "in.csv",
        "id,size,unused\n1,4,1\n2,\"two\nlines\",1\n3,0,1\n4,5,x\n5,5\n6,-5,1\n1,2,1\n8,2.5,1\n9,10,1\n",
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
        std::fs::remove_file(project.root().join("bad.jsonl")).ok();
        assert_eq!(
            project.json(&["run", "--json", "--parallelism", parallelism])["flows"][0]["rows_trapped"],
            7
        );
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
    }
}

#[test]
fn after_a_group_the_record_is_json_and_the_nearest_trap_gets_it() {
    let project = Project::new();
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
    let project = Project::new();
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
    assert!(!project.has("bad.csv") && !project.has("out.csv"));
}

#[test]
fn too_many_bad_rows_fail_the_flow() {
    let rows =
        |bad: usize, good: usize| format!("k,v\n{}{}", "a,1\n".repeat(good), "a,0\n".repeat(bad));
    for (max, bad, good, status) in [
        ("~", 100, 0, 0),
        ("~", 101, 1919, 0),
        ("~", 101, 1918, 1),
        ("2", 2, 0, 0),
        ("2", 3, 999, 1),
        ("1%", 1, 99, 0),
        ("1%", 2, 99, 1),
    ] {
        let project = Project::new();
        project.put("in.csv", rows(bad, good));
        project.flow(&[
            "read: in.csv",
            "assert: v > 0",
            &format!("trap: {{path: bad.csv, max: {max}}}"),
            "write: out.csv",
        ]);
        project.refuses(
            &["run"],
            status,
            &[if status == 0 {
                "trapped"
            } else {
                "rows are bad"
            }],
        );
        assert_eq!(project.has("out.csv"), status == 0);
    }
}
