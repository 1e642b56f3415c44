//! Expressions and `flumen sql`, where a case needs more than a query and its answer. Those that
//! need no more are in `tests/slt`.

use std::io::{Read, Write};
use std::process::Stdio;

use crate::project::TestProject;

#[test]
fn a_filter_on_a_cast_skips_no_row_of_parquet() {
    let project = TestProject::new();
    let rows = "at\n2025-03-01 06:00:00\n2025-03-01 21:00:00\n2025-03-02 07:00:00\n";
    project.put("t.csv", rows);
    project.flumen(&["sql", "FROM 't.csv'", "-o", "t.parquet"]);

    project.flow(&[
        "read: t.parquet",
        "filter: at::time > '20:00:00'",
        "write: out.csv",
    ]);
    project.flumen(&["run"]);
    assert_eq!(
        project.flumen(&["sql", "SELECT hour(at) AS h FROM 'out.csv'"]),
        "h\n21\n"
    );
}

#[test]
fn a_range_holds_the_null_keys_of_every_batch() {
    let project = TestProject::new();
    project.put("t.csv", format!("id,k\n1,1\n{}", "2,\n".repeat(10_000)));
    let query = "SELECT DISTINCT count(*) OVER \
                 (ORDER BY k RANGE BETWEEN 2 PRECEDING AND 1 PRECEDING) AS n FROM 't.csv'";
    assert_eq!(project.flumen(&["sql", query]), "n\n0\n10000\n");
}

#[test]
fn a_distinct_count_of_structs_fits_in_little_memory() {
    let query = "SELECT count(DISTINCT (i, i % 7)) AS n FROM range(20000) t(i)";
    let rows = TestProject::new().flumen(&["sql", query, "--memory", "64MiB"]);
    assert_eq!(rows, "n\n20000\n");
}

#[test]
fn a_wide_file_is_planned_by_the_fields_that_are_named() {
    let line = |prefix: &str| {
        let values = (0..20_000).map(|column| format!("{prefix}{column}"));
        values.collect::<Vec<_>>().join(",")
    };
    let project = TestProject::new();
    project.put("t.csv", format!("{}\n{}\n", line("gene_"), line("")));

    let query = "SELECT Gene_19999 + gene_2 AS n, count(*) AS c FROM 't.csv' GROUP BY 1";
    assert_eq!(project.flumen(&["sql", query]), "n,c\n20001,1\n");

    project.flow(&[
        "read: t.csv",
        "sort: [gene_7]",
        "select: [gene_19999x]",
        "write: out.csv",
    ]);
    project.refuses(&["run"], 2, &["did you mean `gene_19999`"]);
}

#[test]
fn a_field_in_doubt_is_a_key_but_has_no_order() {
    // The first rows look like plain text.
    let texts = "1,n/a\n".repeat(20_000);
    let numbers = "2,10\n3,9\n".repeat(20_000);
    let project = TestProject::new();
    project.put("t.csv", format!("id,size\n{texts}{numbers}"));

    assert_eq!(
        project.flumen(&["sql", "SELECT size, count(*) AS n FROM 't.csv' GROUP BY 1"]),
        "size,n\n10,20000\n9,20000\nn/a,20000\n"
    );
    for query in [
        "SELECT max(size) FROM 't.csv'",
        "SELECT id FROM 't.csv' ORDER BY size",
        "SELECT sum(size) FROM 't.csv'",
        "SELECT id FROM 't.csv' WHERE size > 9",
    ] {
        project.refuses(&["sql", query], 1, &["n/a", "nulls"]);
    }
}

#[test]
fn a_member_in_doubt_has_no_order_either() {
    let row = |v: &str| format!(r#"{{"a":{{"v":{v},"day":"31/12/2023","name":"x"}}}}"#) + "\n";
    let project = TestProject::new();
    project.put(
        "t.jsonl",
        row("\"n/a\"").repeat(5000) + &row("10") + &row("9"),
    );

    let query = "SELECT max(a.name) AS n, count(DISTINCT a.v) AS c FROM 't.jsonl'";
    assert_eq!(project.flumen(&["sql", query]), "n,c\nx,3\n");
    for (query, phrases) in [
        (
            "SELECT max(a.v) FROM 't.jsonl' WHERE a.v <> 'n/a'",
            ["`a.v`", "nulls"],
        ),
        (
            "SELECT v FROM (SELECT a.v AS v FROM 't.jsonl') ORDER BY v",
            ["`a.v`", "nulls"],
        ),
        (
            "SELECT min(a.day) FROM 't.jsonl'",
            ["`a.day`", "date_format"],
        ),
    ] {
        project.refuses(&["sql", query], 1, &phrases);
    }
}

#[test]
fn the_items_of_a_list_can_be_in_doubt() {
    let project = TestProject::new();
    let row = r#"{"sizes":[10,"NA",9],"box":{"sizes":[10,"NA",9]},"tags":["b","a"]}"#;
    project.put("t.jsonl", format!("{row}\n"));

    let query = "SELECT sizes[2] AS size, list_min(tags) AS tag FROM 't.jsonl' ORDER BY tags[1]";
    assert_eq!(project.flumen(&["sql", query]), "size,tag\nNA,a\n");
    for query in [
        "SELECT max(size) FROM (SELECT unnest(sizes) AS size FROM 't.jsonl')",
        "SELECT max(size) FROM (SELECT unnest(box.sizes) AS size FROM 't.jsonl')",
        "SELECT max(size) FROM 't.jsonl', unnest(sizes) AS items(size)",
        "SELECT max(size) FROM 't.jsonl' CROSS JOIN unnest(box.sizes) AS items(size)",
        "SELECT max(sizes[1]) FROM 't.jsonl'",
        "SELECT list_max(sizes) FROM 't.jsonl'",
        "SELECT list_sort(sizes) FROM 't.jsonl'",
    ] {
        project.refuses(&["sql", query], 1, &["sizes` is in doubt", "nulls"]);
    }
    project.flow(&[
        "read: t.jsonl",
        "explode: sizes",
        "sort: [sizes]",
        "write: out.csv",
    ]);
    project.refuses(&["run"], 1, &["`sizes` is in doubt"]);
}

#[test]
fn the_only_value_of_a_field_may_come_late() {
    let empty_notes = "1,\n".repeat(50_000);
    for late in ["x", "\"\""] {
        let project = TestProject::new();
        project.put("t.csv", format!("id,note\n{empty_notes}2,{late}\n"));
        assert_eq!(
            project.flumen(&["sql", "SELECT * FROM 't.csv' WHERE note IS NOT NULL"]),
            format!("id,note\n2,{late}\n")
        );
    }
}

#[test]
fn parameters_are_values() {
    let project = TestProject::new();
    project.put("t.csv", "id,name\n1,a\n2,b\n3,a\n");
    let query = "SELECT id FROM 't.csv' WHERE name = $name AND id - $step > 3";
    assert_eq!(
        project.flumen(&["sql", query, "-p", "name=a", "-p", "step=-1"]),
        "id\n3\n"
    );
    assert_eq!(
        project.flumen(&["sql", query, "-p", "name=x' OR 'a' = 'a", "-p", "step=-9"]),
        "id\n"
    );
}

#[test]
fn standard_input_is_a_table_and_a_closed_pipe_ends_quietly() {
    let project = TestProject::new();
    let mut child = project
        .command(&["sql", "SELECT * FROM '-'", "--format", "jsonl"])
        .stdin(Stdio::piped())
        .stdout(Stdio::piped())
        .stderr(Stdio::piped())
        .spawn()
        .unwrap();

    let rows = format!("a;b\n{}", "1;x\n".repeat(50_000));
    let mut stdin = child.stdin.take().unwrap();
    stdin.write_all(rows.as_bytes()).unwrap();
    drop(stdin);

    let mut first_row = [0; 16];
    let mut stdout = child.stdout.take().unwrap();
    stdout.read_exact(&mut first_row).unwrap();
    drop(stdout);

    let output = child.wait_with_output().unwrap();
    assert_eq!(&first_row, b"{\"a\":1,\"b\":\"x\"}\n");
    assert_eq!(output.status.code(), Some(0));
    assert_eq!(output.stderr, b"");
}

#[test]
fn an_instant_is_compared_and_cast_on_the_clock_of_the_time_zone() {
    let project = TestProject::new();
    project
        .put("in.csv", "t\n2024-03-30T23:30:00Z\n2024-03-28T00:00:00Z\n")
        .flow(&[
            "read: in.csv",
            "filter: t >= date '2024-03-31'",
            "derive: {t: 't::timestamp'}",
            "write: out.csv",
        ])
        .edit("flumen.yaml", "flows:", "timezone: Europe/Berlin\nflows:");
    project.flumen(&["run"]);
    assert_eq!(project.text("out.csv"), "t\n2024-03-31T00:30:00\n");
}

#[test]
fn no_step_rounds_a_long_whole_number_among_floats() {
    let project = TestProject::new();
    project.put(
        "ids.csv",
        "id,x\n7,1e0\n9007199254740993,9007199254740992e0\n",
    );
    for step in [
        "unpivot: {fields: [id, x]}",
        "join: {with: [{read: ids.csv}], on: {id: x}}",
    ] {
        project
            .flow(&["read: ids.csv", step, "write: out.csv"])
            .refuses(&["run"], 1, &["would lose digits", "`id` needs a `cast`"]);
    }
}

/// The engine's `fast_paths` tests show that such a group looks its keys up by their codes. This
/// one runs it on either backend, over row groups whose dictionaries differ.
#[test]
fn a_group_of_parquet_equals_that_of_csv() {
    let row = |id: usize| {
        let key = if id.is_multiple_of(13) {
            String::new()
        } else {
            format!("é{}", id % 9 + id / 300 * 5)
        };
        format!("{id},{key},name {id}\n")
    };
    let rows: String = (0..900).map(row).collect();
    let project = TestProject::new();
    project.put("t.csv", format!("id,key,name\n{rows}"));
    let copy = "SELECT * FROM 't.csv'";
    project.flumen(&["sql", copy, "-o", "t.parquet", "--parallelism", "3"]);

    for on_csv in [
        "SELECT key, count(*), sum(id) FROM 't.csv' GROUP BY key",
        "SELECT key, count(*) FROM 't.csv' WHERE id % 9 < 4 GROUP BY key",
        "SELECT key, count(*) FROM 't.csv' WHERE key <> 'é3' GROUP BY key",
        "SELECT key AS k, max(key), count(*) FILTER (WHERE key > 'é2') FROM 't.csv' GROUP BY k",
        "SELECT name, min(key) FROM 't.csv' GROUP BY name",
    ] {
        let on_parquet = on_csv.replace(".csv", ".parquet");
        assert_eq!(
            project.flumen(&["sql", &on_parquet, "--parallelism", "2"]),
            project.flumen(&["sql", on_csv]),
            "{on_csv}"
        );
    }
}

#[test]
fn the_name_of_a_cte_hides_a_table_only_inside_its_own_query() {
    let query = "sql: SELECT n, v FROM (WITH input AS (SELECT 7 AS n) SELECT n FROM input), input";
    let project = TestProject::new();
    project
        .put("in.csv", "v\n1\n")
        .flow(&["read: in.csv", query, "write: out.csv"])
        .flumen(&["run"]);
    assert_eq!(project.text("out.csv"), "n,v\n7,1\n");
}

#[test]
fn a_dash_is_not_the_name_of_an_output() {
    let project = TestProject::new();
    project.put("t.csv", "n\n1\n");
    for write in ["write: '-'", "write: {path: '-', format: csv}"] {
        project.flow(&["read: t.csv", write]);
        project.refuses(&["run"], 2, &["standard output", "flumen sql"]);
    }
}
