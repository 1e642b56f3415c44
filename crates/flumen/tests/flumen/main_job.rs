//! The widest daily temperature range per city: from the file, from the library and as SQL.

use std::fs;

use flumen::prelude::*;
use flumen::{Pipeline, Stage};

use crate::project::Project;

const ANSWER: &str = "city,widest\nAshby,12.4\nBrenna,14.1\nCorvo,8.0\n";
const QUERY: &str = "SELECT city, max(high - low) AS widest FROM 'temperatures.csv'
                     WHERE date BETWEEN '2024-07-01' AND '2024-07-04' GROUP BY city";

fn example() -> Project {
    let project = Project::new();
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
    let days = Pipe::read("temperatures.csv")
        .filter("date between $from and $to")
        .derive("difference", "high - low");
    let flow = Flow::new("spread").sink(
        &days.group_by(["city"]).every("widest", "max(difference)"),
        "out/spread.csv",
    );
    flow.param("from", Value::guess("2024-07-01"))
        .param("to", Value::guess("2024-07-04"))
}

fn engine(project: &Project) -> Engine {
    Engine::with(Settings {
        folder: project.root().into(),
        parallelism: 4,
        ..Settings::default()
    })
    .unwrap()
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
fn so_do_the_library_and_sql() {
    let project = example();
    assert_eq!(
        Cascade::new([in_rust()])
            .run(&engine(&project))
            .unwrap()
            .flows[0]
            .rows_written,
        3
    );
    assert_eq!(project.text("out/spread.csv"), ANSWER);
    assert_eq!(project.flumen(&["sql", QUERY]), ANSWER);
}

#[test]
fn all_three_build_the_same_graph() {
    let project = example();
    let from_file = Pipeline::load(
        &project.root().join("flumen.yaml"),
        &[],
        &Default::default(),
    )
    .flows
    .remove(0);
    let steps = |flow: &Flow| {
        serde_json::to_value(
            flow.pipes()
                .iter()
                .map(|pipe| pipe.step())
                .collect::<Vec<_>>(),
        )
        .unwrap()
    };
    assert_eq!(steps(&from_file), steps(&in_rust()));

    let as_sql = Flow::new("spread").sink(&Pipe::query(QUERY, []), "out/spread.csv");
    let outline = |flow: &Flow| {
        let stages = engine(&project).start().explain(flow).unwrap().stages;
        // A query has no name for the difference, and computes it inside the group.
        let named = |stage: Stage| {
            (
                stage.tasks,
                stage
                    .operators
                    .into_iter()
                    .filter(|operator| !operator.starts_with("derive"))
                    .collect::<Vec<_>>(),
            )
        };
        stages.into_iter().map(named).collect::<Vec<_>>()
    };
    assert_eq!(outline(&as_sql), outline(&from_file));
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
    project.put(
        "flumen.yaml",
        project
            .text("flumen.yaml")
            .replace("out/spread.csv", "{path: out/, format: csv}"),
    );
    let plan = &project.json(&["explain", "--format", "json", "--parallelism", "4"])["flows"][0];
    assert_eq!(plan["phases"], 1);
    let operators = |stage: usize| plan["stages"][stage]["operators"].to_string();
    assert_eq!(
        plan["stages"]
            .as_array()
            .unwrap()
            .iter()
            .map(|stage| &stage["tasks"])
            .collect::<Vec<_>>(),
        [4, 4]
    );
    assert!(
        ["scan", "filter", "partial", "repartition"]
            .iter()
            .all(|word| operators(0).contains(word)),
        "{plan}"
    );
    assert!(
        operators(1).contains("final") && operators(1).contains("write"),
        "{plan}"
    );
    project.flumen(&["run", "--parallelism", "4"]);
    assert_eq!(project.parts("out").len(), 4);
}

#[test]
fn splits_are_near_equal_and_keep_their_order() {
    let project = Project::new();
    let rows: String = (0..4000).map(|row| format!("{row},x\n")).collect();
    project
        .put("in.csv", format!("n,text\n{rows}"))
        .flow(&["read: in.csv", "write: {path: out/, format: csv}"]);
    project.flumen(&["run", "--parallelism", "4"]);
    let parts: Vec<String> = project
        .parts("out")
        .iter()
        .map(|part| fs::read_to_string(part).unwrap())
        .collect();
    assert!(
        parts.len() == 4
            && parts
                .iter()
                .all(|part| part.len().abs_diff(rows.len() / 4) < 20)
    );
    assert_eq!(
        parts
            .iter()
            .map(|part| part.strip_prefix("n,text\n").unwrap())
            .collect::<String>(),
        rows
    );
}

#[test]
fn a_split_that_starts_inside_a_value_which_looks_like_rows_is_found_out() {
    let project = Project::new();
    let lookalikes = "7,k9,plain\n".repeat(30_000);
    project.put(
        "in.csv",
        format!("id,key,note\n1,a,x\n2,b,\"{lookalikes}\"\n3,a,y\n4,b,\"{lookalikes}\"\n5,a,1,too many\n"),
    );
    let query = "SELECT key, count(*) AS n FROM 'in.csv' GROUP BY key";
    project.refuses(
        &["sql", query, "--parallelism", "5"],
        1,
        &["in.csv, line 60006"],
    );
    project.put("in.csv", project.text("in.csv").replace(",too many", ""));
    assert_eq!(
        project.flumen(&["sql", query, "--parallelism", "5"]),
        "key,n\na,3\nb,2\n"
    );
}

#[test]
fn where_the_evidence_sits_never_changes_the_answer() {
    let project = Project::new();
    let many = "1,90210,\n".repeat(40_000);
    for rows in [
        format!("{many}0.25,02134,7\n"),
        format!("0.25,02134,7\n{many}"),
    ] {
        project.put("in.csv", format!("amount,zip,late\n{rows}"));
        let query = "SELECT sum(amount) AS total, count(*) FILTER (WHERE zip LIKE '0%') AS zeros, sum(late) AS late FROM 'in.csv'";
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
    let project = Project::new();
    project.flow(&[
        "read: {path: in.csv, types: {b: int}}",
        "derive: {c: a / b}",
        "write: out.csv",
    ]);
    project.put("in.csv", "a,b\n1,2\n").flumen(&["run"]);
    let many = "1,2\n".repeat(30_000);
    for (row, words) in [
        ("1,two", ["`b`", "two"]),
        ("7,0", ["division by zero", "`b` is 0"]),
        ("1,2,3", ["3", "2"]),
    ] {
        project.put("in.csv", format!("a,b\n{many}{row}\n{many}"));
        project.refuses(
            &["run", "--parallelism", "3"],
            1,
            &["in.csv, line 30002", words[0], words[1]],
        );
        assert_eq!(project.text("out.csv"), "a,b,c\n1,2,0.5\n");
    }
    assert!(!project.has(".out.csv.bak"));
}
