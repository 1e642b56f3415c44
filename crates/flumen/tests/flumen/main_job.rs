//! The widest daily temperature range per city: from the file, from the library and as SQL.

use std::fs;

use flumen::Pipeline;
use flumen::prelude::*;

use crate::project::{TestProject, assert_contains};

const ANSWER: &str = "city,widest\nAshby,12.4\nBrenna,14.1\nCorvo,8.0\n";
const QUERY: &str = "SELECT city, max(high - low) AS widest FROM 'temperatures.csv'
                     WHERE date BETWEEN '2024-07-01' AND '2024-07-04' GROUP BY city";

fn example() -> TestProject {
    let project = TestProject::new();
    project.put(
        "flumen.yaml",
        include_str!("../../../../examples/weather/flumen.yaml"),
    );
    project.put(
        "temperatures.csv",
        include_str!("../../../../examples/weather/temperatures.csv"),
    );
    project
}

fn in_rust() -> Flow {
    let widest = Pipe::read("temperatures.csv")
        .filter("date between $from and $to")
        .derive("difference", "high - low")
        .group_by(["city"])
        .every("widest", "max(difference)");
    Flow::new("spread")
        .sink(&widest, "out/spread.csv")
        .param("from", Value::guess("2024-07-01"))
        .param("to", Value::guess("2024-07-04"))
}

#[test]
fn the_file_gives_the_answer_at_any_parallelism() {
    for parallelism in ["1", "2", "7"] {
        let project = example();
        project.flumen(&["run", "--parallelism", parallelism]);
        assert_eq!(project.text("out/spread.csv"), ANSWER);
    }
}

#[test]
fn the_library_and_sql_give_the_same_answer() {
    let project = example();
    let engine = project.engine_with_parallelism(4);
    let report = Cascade::new([in_rust()]).run(&engine).unwrap();
    assert_eq!(report.flows[0].rows_written, 3);
    assert_eq!(project.text("out/spread.csv"), ANSWER);
    assert_eq!(project.flumen(&["sql", QUERY]), ANSWER);
}

#[test]
fn the_file_the_library_and_sql_build_the_same_graph() {
    let project = example();
    let path = project.root().join("flumen.yaml");
    let from_file = &Pipeline::load(&path, &[], &Default::default()).flows[0];
    let steps = |flow: &Flow| {
        let steps: Vec<_> = flow.pipes().into_iter().map(Pipe::step).collect();
        serde_json::to_value(steps).unwrap()
    };
    assert_eq!(steps(from_file), steps(&in_rust()));

    let engine = project.engine_with_parallelism(4);
    let outline = |pipe: &Pipe| {
        let mut outline = Vec::new();
        for mut stage in pipe.explain(&engine).unwrap().stages {
            // A query has no name for the difference, and computes it inside the group.
            stage
                .operators
                .retain(|operator| !operator.starts_with("derive"));
            outline.push((stage.tasks, stage.operators));
        }
        outline
    };
    let as_sql = Pipe::query(QUERY, []).write("out/spread.csv");
    assert_eq!(outline(&as_sql), outline(&from_file.tails()[0]));
}

#[test]
fn a_parameter_is_read_as_its_defaults_type() {
    let project = example();
    project.flumen(&["run", "-p", "from=2024-07-05", "-p", "to=2024-7-5"]);
    assert_eq!(
        project.text("out/spread.csv"),
        "city,widest\nAshby,15.0\nBrenna,9.9\nCorvo,5.2\n"
    );
    project.refuses(&["run", "-p", "from=' or true --"], 2, &["`from`", "date"]);
    project.refuses(
        &["run", "-p", "form=2024-07-01"],
        2,
        &["did you mean `from`"],
    );
}

#[test]
fn four_partitions_are_two_stages_in_one_phase_and_four_files() {
    let project = example();
    project.edit("flumen.yaml", "out/spread.csv", "{path: out/, format: csv}");
    let plan = &project.json(&["explain", "--format", "json", "--parallelism", "4"])["flows"][0];
    assert_eq!(plan["phases"], 1);
    let stages = plan["stages"].as_array().unwrap();
    let tasks: Vec<_> = stages.iter().map(|stage| &stage["tasks"]).collect();
    assert_eq!(tasks, [4, 4]);
    let operators = |stage: usize| stages[stage]["operators"].to_string();
    assert_contains(&operators(0), &["scan", "filter", "partial", "repartition"]);
    assert_contains(&operators(1), &["final", "write"]);

    project.flumen(&["run", "--parallelism", "4"]);
    assert_eq!(project.parts("out").len(), 4);
}

#[test]
fn splits_are_near_equal_and_keep_their_order() {
    let project = TestProject::new();
    let rows: String = (0..4000).map(|row| format!("{row},x\n")).collect();
    project
        .put("in.csv", format!("n,text\n{rows}"))
        .flow(&["read: in.csv", "write: {path: out/, format: csv}"]);
    project.flumen(&["run", "--parallelism", "4"]);

    let parts = project.parts("out");
    assert_eq!(parts.len(), 4);
    let mut written = String::new();
    for part in parts {
        let text = fs::read_to_string(part).unwrap();
        assert!(text.len().abs_diff(rows.len() / 4) < 20);
        written += text.strip_prefix("n,text\n").unwrap();
    }
    assert_eq!(written, rows);
}

#[test]
fn a_split_that_starts_inside_a_value_which_looks_like_rows_is_found_out() {
    let project = TestProject::new();
    let lookalikes = "7,k9,plain\n".repeat(30_000);
    let note = format!("\"{lookalikes}\"");
    project.put(
        "in.csv",
        format!("id,key,note\n1,a,x\n2,b,{note}\n3,a,y\n4,b,{note}\n5,a,1,too many\n"),
    );
    let query = "SELECT key, count(*) AS n FROM 'in.csv' GROUP BY key";
    project.refuses(
        &["sql", query, "--parallelism", "5"],
        1,
        &["in.csv, line 60006"],
    );
    project.edit("in.csv", ",too many", "");
    assert_eq!(
        project.flumen(&["sql", query, "--parallelism", "5"]),
        "key,n\na,3\nb,2\n"
    );
}

#[test]
fn where_the_evidence_sits_never_changes_the_answer() {
    let project = TestProject::new();
    let many = "1,90210,\n".repeat(40_000);
    for rows in [
        format!("{many}0.25,02134,7\n"),
        format!("0.25,02134,7\n{many}"),
    ] {
        project.put("in.csv", format!("amount,zip,late\n{rows}"));
        let query = "SELECT sum(amount) AS total, count(*) FILTER (WHERE zip LIKE '0%') AS zeros,
                     sum(late) AS late FROM 'in.csv'";
        assert_eq!(
            project.flumen(&["sql", query]),
            "total,zeros,late\n40000.25,1,7\n"
        );
        assert_eq!(
            project.flumen(&[
                "sql",
                "SELECT amount FROM 'in.csv' WHERE late IS NULL LIMIT 1"
            ]),
            "amount\n1.00\n"
        );
    }
}

#[test]
fn a_bad_row_is_named_and_the_old_output_stays() {
    let project = TestProject::new();
    project.flow(&[
        "read: {path: in.csv, types: {b: int}}",
        "derive: {c: a / b}",
        "write: out.csv",
    ]);
    project.put("in.csv", "a,b\n1,2\n").flumen(&["run"]);
    let many = "1,2\n".repeat(30_000);
    for (row, [first, second]) in [
        ("1,two", ["`b`", "two"]),
        ("7,0", ["division by zero", "`b` is 0"]),
        ("1,2,3", ["3", "2"]),
    ] {
        project.put("in.csv", format!("a,b\n{many}{row}\n{many}"));
        project.refuses(
            &["run", "--parallelism", "3"],
            1,
            &["in.csv, line 30002", first, second],
        );
        assert_eq!(project.text("out.csv"), "a,b,c\n1,2,0.5\n");
    }
    assert!(!project.has(".out.csv.bak"));
}
