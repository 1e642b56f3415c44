//! List, computed and secret parameters.

use std::fs;

use flumen::compute;
use flumen::prelude::*;

use crate::project::{ProgramOutput, TestProject, assert_contains, files_under};

fn harbour(params: &str, steps: &[&str]) -> TestProject {
    let project = TestProject::new();
    project.put("boats.csv", "port,tons\nAyr,1\n\"Rye, East\",2\n,4\n");
    project.flow(&[&["read: boats.csv"], steps, &["write: out.csv"]].concat());
    project.edit(
        "flumen.yaml",
        "flows:",
        &format!("params: {params}\nflows:"),
    );
    project
}

#[test]
fn a_list_stands_for_its_items_after_in() {
    let project = harbour(
        "{ports: [Ayr], sizes: [1, 2.5]}",
        &[
            "derive: {a: port in ($ports), b: port NOT IN $ports, c: tons in ($sizes)}",
            "drop: [port, tons]",
        ],
    );
    for (ports, rows) in [
        ("ports=Ayr", "true,false,true\nfalse,true,false\n,,false\n"),
        (
            "ports=['Rye, East', \"x') or ('a\"]",
            "false,true,true\ntrue,false,false\n,,false\n",
        ),
        (
            "ports=[]",
            "false,true,true\nfalse,true,false\nfalse,true,false\n",
        ),
    ] {
        project.flumen(&["run", "-p", ports]);
        assert_eq!(project.text("out.csv"), format!("a,b,c\n{rows}"), "{ports}");
    }
    project.refuses(&["run", "-p", "ports=Ayr,Rye"], 2, &["`[Ayr,Rye]`"]);
    project.refuses(&["run", "-p", "sizes=[big]"], 2, &["`sizes`", "`big`"]);
    let query = "SELECT tons FROM 'boats.csv' WHERE tons IN ($sizes)";
    let printed = project.flumen(&["sql", query, "-p", "sizes=[2, 4]"]);
    assert_eq!(printed, "tons\n2\n4\n");
}

#[test]
fn a_list_stands_for_a_list_of_options() {
    let project = harbour(
        "{keys: [port], codes: [007, 8]}",
        &[
            "limit: 1",
            "derive: {code: $codes}",
            "explode: code",
            "select: [code, $keys]",
        ],
    );
    project.flumen(&["run", "-p", "keys=[tons, port]"]);
    assert_eq!(
        project.text("out.csv"),
        "code,tons,port\n007,1,Ayr\n8,1,Ayr\n"
    );
    project.edit("flumen.yaml", "out.csv", "out-$keys.csv");
    project.refuses(&["run"], 2, &["`$keys` is a list"]);
}

#[test]
fn a_computed_parameter_sees_the_others_and_can_be_overridden() {
    let project = harbour(
        "\n  month: {value: \"strftime($day, '%Y-%m')\"}\n  day: 2024-03-01\n  \
         before: {value: $day - 1}\n  both: {value: '[$before, $day]'}",
        &[
            "limit: 1",
            "derive: {before: $before, known: $day in ($both)}",
        ],
    );
    project.edit("flumen.yaml", "out.csv", "$month.csv");
    project.flumen(&["run"]);
    assert_contains(&project.text("2024-03.csv"), &["Ayr,1,2024-02-29,true"]);
    assert_eq!(project.outcomes(&[], 0), "main skipped");
    let reason = "the parameter `before` changed from 2024-02-29 to 2020-01-01";
    project.says(&["run", "-p", "before=2020-01-01"], &[reason]);
    project.refuses(&["run", "-p", "before=soon"], 2, &["not of type date"]);
}

#[test]
fn a_parameter_is_computed_in_the_time_zone() {
    let project = harbour(
        "{day: {value: \"CAST(TIMESTAMPTZ '2024-01-01T23:30:00Z' AS date)\"}}",
        &["limit: 1", "derive: {day: $day}"],
    );
    project.edit("flumen.yaml", "flows:", "timezone: Asia/Tokyo\nflows:");
    project.flumen(&["run"]);
    assert_contains(&project.text("out.csv"), &["2024-01-02"]);
}

#[test]
fn a_parameter_that_cannot_be_computed_is_a_mistake() {
    for (value, phrase) in [
        ("tons + 1", "unknown field `tons`"),
        ("1 / 0", "division by zero"),
        ("$later", "unknown parameter `later`"),
        ("\"nullif(1, 1)\"", "cannot be null"),
        ("upper($key)", "would be no secret"),
    ] {
        let params =
            format!("{{key: '${{env:PATH}}', a: {{value: {value}}}, later: {{value: 1}}}}");
        harbour(&params, &[]).refuses(&["check"], 2, &[phrase, "flumen.yaml:1:"]);
    }
}

#[test]
fn a_program_computes_values() {
    let engine = Engine::new().unwrap();
    for (expr, text, field_type) in [
        ("1.50 * 2", "3.00", FieldType::Decimal),
        ("7 / 2", "3.5", FieldType::Float),
        ("'007'", "007", FieldType::Text),
        ("[1, 2]", "[1, 2]", FieldType::Int),
    ] {
        let value = compute(expr, &engine).unwrap();
        assert_eq!(
            (&*value.to_string(), value.field_type()),
            (text, field_type)
        );
    }
}

fn with_salt(project: &TestProject, salt: &str, arguments: &[&str]) -> ProgramOutput {
    let output = ProgramOutput::of(project.command(arguments).env("SALT", salt));
    let said = format!("{}{}", output.stdout, output.stderr).to_lowercase();
    assert!(!said.contains("saffron"), "{said}");
    output
}

#[track_caller]
fn assert_not_stored(project: &TestProject) {
    for file in files_under(project.root()) {
        let bytes = fs::read(project.root().join(&file)).unwrap();
        let text = String::from_utf8_lossy(&bytes).to_lowercase();
        assert!(!text.contains("saffron"), "{file:?} has the secret");
    }
}

#[test]
fn a_secret_is_used_and_rebuilds_but_is_neither_shown_nor_stored() {
    let project = harbour(
        "{salt: '${env:SALT}'}",
        &[
            "filter: port <> upper($salt)",
            "sql: SELECT length(port || $salt), md5(upper($salt)) FROM input",
            "write: {path: parts/, format: csv}",
        ],
    );
    for (salt, length, reason) in [
        ("saffron", "\n10,", "no record"),
        ("more saffron", "\n15,", "main: the secret `salt` changed\n"),
    ] {
        with_salt(&project, salt, &["run", "-v"]).expect(0, &[reason]);
        assert_contains(&project.text("out.csv"), &[length]);
        with_salt(&project, salt, &["run"]).expect(0, &["1 up to date"]);
        with_salt(&project, salt, &["report"]).expect(0, &[]);
        let plan = with_salt(&project, salt, &["explain"]).expect(0, &[]);
        assert_contains(&plan, &["$salt"]);
    }
    assert_not_stored(&project);
    with_salt(&project, "", &["run"]).expect(2, &["`SALT` is empty"]);
}

#[test]
fn a_secret_is_redacted_before_a_value_is_shortened_or_quoted() {
    for step in [
        "derive: {n: json(port || $salt)}",
        "derive: {n: \"strptime(port || $salt, '%Y')\"}",
    ] {
        let project = harbour("{salt: '${env:SALT}'}", &[step]);
        for salt in ["saffron".repeat(20), "saffron\"".to_owned()] {
            with_salt(&project, &salt, &["run"]).expect(1, &["Ayr${env:SALT}"]);
        }
    }
}

#[test]
fn a_secret_is_cut_out_of_errors_and_traps() {
    let steps = ["derive: {n: CAST(port || $salt AS int)}"];
    let project = harbour("{salt: '${env:SALT}'}", &steps);
    with_salt(&project, "saffron", &["run"]).expect(1, &["Ayr${env:SALT}"]);
    let trap = "trap: {path: bad.csv, max: 5}\n    - write";
    project.edit("flumen.yaml", "write", trap);
    with_salt(&project, "saffron", &["run"]).expect(0, &["2 trapped"]);
    assert_not_stored(&project);
}

#[test]
fn a_query_refuses_a_parameter_that_it_does_not_use() {
    let arguments = ["sql", "SELECT '$port' AS port", "-p", "port=Ayr"];
    TestProject::new().refuses(&arguments, 2, &["does not use the parameter `$port`"]);
}

#[test]
fn a_query_takes_the_last_value_of_a_parameter() {
    let arguments = ["sql", "SELECT $n AS n", "-p", "n=1", "-p", "n=2"];
    assert_eq!(TestProject::new().flumen(&arguments), "n\n2\n");
}

#[test]
fn a_timestamp_parameter_may_be_in_a_far_year() {
    let query = "SELECT year($end - INTERVAL 1 YEAR) AS y";
    let arguments = ["sql", query, "-p", "end=9999-12-31T00:00:00"];
    assert_eq!(TestProject::new().flumen(&arguments), "y\n9998\n");
}
