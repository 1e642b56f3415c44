//! The rules of expressions, and `flumen sql`.

use std::io::{Read, Write};
use std::process::Stdio;

use crate::project::Project;

fn project() -> Project {
    let project = Project::new();
    project.put(
        "t.csv",
        "id,Name,amount,day,ratio,none\n1,a,0.1,2024-01-01,1e-20,\n2,b,0.2,2024-01-02,2e0,\n3,a,,2024-02-01,,\n",
    );
    project
}

#[track_caller]
fn gives(query: &str, expected: &str) {
    assert_eq!(
        project()
            .flumen(&["sql", query, "--parallelism", "3"])
            .trim_end()
            .replace('\n', " | "),
        expected
    );
}

#[test]
fn arithmetic_is_exact_until_it_divides() {
    gives(
        "SELECT 7 / 2 a, 0.3 / 0.1 b, 12.8 - 5.0 c, 1.5 * 1.5 d, -7 % 2 e, round(2.345, 2) f",
        "a,b,c,d,e,f | 3.5,3.0,7.8,2.25,-1,2.35",
    );
    gives(
        "SELECT sum(amount), avg(amount), sum(DISTINCT id % 2), avg(id) FROM 't.csv'",
        "sum(amount),avg(amount),sum(DISTINCT id % 2),avg(id) | 0.3,0.15,1,2.0",
    );
    gives(
        "SELECT id FROM 't.csv' WHERE ratio > 0.0 AND coalesce(ratio, amount) < amount",
        "id | 1",
    );
}

#[test]
fn a_median_is_not_cut_to_its_fields_scale() {
    gives(
        "SELECT round(median(amount), 2) AS middle FROM 't.csv'",
        "middle | 0.15",
    );
    gives(
        "SELECT amount, amount::text FROM 't.csv' LIMIT 1",
        "amount,amount::TEXT | 0.1,0.1",
    );
}

#[test]
fn a_wide_file_is_planned_by_the_fields_that_are_named() {
    let (project, columns) = (Project::new(), 0..20_000);
    let line = |prefix: &str| {
        columns
            .clone()
            .map(|column| format!("{prefix}{column}"))
            .collect::<Vec<_>>()
            .join(",")
    };
    project.put("t.csv", format!("{}\n{}\n", line("gene_"), line("")));
    assert_eq!(
        project.flumen(&[
            "sql",
            "SELECT Gene_19999 + gene_2 AS n, count(*) AS c FROM 't.csv' GROUP BY 1"
        ]),
        "n,c\n20001,1\n"
    );
    project.flow(&[
        "read: t.csv",
        "sort: [gene_7]",
        "select: [gene_19999x]",
        "write: out.csv",
    ]);
    project.refuses(&["run"], 2, &["did you mean `gene_19999`"]);
}

#[test]
fn nothing_wraps() {
    let most = "(id - id + 9223372036854775807)";
    for value in [
        format!("{most} + 1"),
        format!("-(-{most} - 1)"),
        format!("sum({most})"),
        format!("{most} * 1.0 * {most} * 99"),
        "ratio * 1e0::double * '1e308'::double * 9".into(),
    ] {
        project().refuses(
            &["sql", &format!("SELECT {value} FROM 't.csv'")],
            1,
            &["overflow"],
        );
    }
    gives(
        &format!("SELECT avg({most}) > 9e18 AS big FROM 't.csv'"),
        "big | true",
    );
    project().refuses(
        &["sql", "SELECT ratio % (id - 2) FROM 't.csv'"],
        1,
        &["t.csv, line 3", "division by zero"],
    );
}

#[test]
fn a_row_that_an_earlier_condition_drops_cannot_fail() {
    gives(
        "SELECT id FROM (SELECT * FROM 't.csv' WHERE id <> 2) WHERE 1 / (id - 2) > 0",
        "id | 3",
    );
    gives(
        "SELECT id FROM 't.csv' WHERE id = 2 OR 1 / (id - 2) > 0",
        "id | 2 | 3",
    );
}

#[test]
fn unlike_types_do_not_compare() {
    for (condition, words) in [
        ("name > 3", "`Name` is text"),
        ("name IN (1, 2)", "`Name` is text"),
        ("id = '02'", "'02' cannot be read as int"),
        ("day > 2024-01-01", "single quotes"),
        ("day > 'soon'", "'soon' cannot be read as date"),
        ("round(name) = 1", "`round` cannot take"),
    ] {
        project().refuses(
            &["sql", &format!("SELECT id FROM 't.csv' WHERE {condition}")],
            2,
            &[words],
        );
    }
    gives(
        "SELECT id FROM 't.csv' WHERE id = '2' AND day < '2024-01-02 12:00:00'",
        "id | 2",
    );
}

#[test]
fn names_match_in_any_case_unless_two_differ_only_in_that() {
    gives(
        "SELECT NAME, T.ID AS Id FROM 't.csv' t ORDER BY ID DESC LIMIT 1",
        "Name,Id | a,3",
    );
    let project = Project::new();
    project.put("t.csv", "ab,AB\n1,2\n");
    assert_eq!(
        project.flumen(&["sql", "SELECT AB - ab AS d FROM 't.csv'"]),
        "d\n1\n"
    );
    project.refuses(&["sql", "SELECT Ab FROM 't.csv'"], 2, &["`Ab`"]);
}

#[test]
fn order_is_stable_with_nulls_last() {
    gives(
        "SELECT id FROM 't.csv' ORDER BY amount DESC",
        "id | 2 | 1 | 3",
    );
    gives(
        "SELECT id FROM 't.csv' ORDER BY name LIMIT 2 OFFSET 1",
        "id | 3 | 2",
    );
    gives(
        "SELECT unnest([9, 8, 7]) AS k, id FROM 't.csv' LIMIT 4",
        "k,id | 9,1 | 8,1 | 7,1 | 9,2",
    );
    gives(
        "SELECT id FROM 't.csv' WHERE id > 1 UNION ALL SELECT 0.5",
        "id | 2.0 | 3.0 | 0.5",
    );
    gives(
        "SELECT DISTINCT ON (name) name, id FROM 't.csv' ORDER BY name, id DESC",
        "Name,id | a,3 | b,2",
    );
}

#[test]
fn subqueries_and_windows() {
    let query = "WITH big AS (SELECT * FROM 't.csv' WHERE id > (SELECT avg(id) / 2 FROM 't.csv'))
                 SELECT id, (SELECT count(*) FROM big b WHERE b.name = t.name) AS n, sum(id) OVER (ROWS 1 PRECEDING) AS s
                 FROM 't.csv' t WHERE id NOT IN (SELECT id + 9 FROM big) ORDER BY id";
    gives(query, "id,n,s | 1,1,1 | 2,1,3 | 3,1,5");
}

#[test]
fn a_field_in_doubt_is_a_key_but_has_no_order() {
    let project = Project::new();
    // The first rows look like plain text.
    project.put(
        "t.csv",
        format!(
            "id,size\n{}{}",
            "1,n/a\n".repeat(20_000),
            "2,10\n3,9\n".repeat(20_000)
        ),
    );
    assert_eq!(
        project.flumen(&["sql", "SELECT size, count(*) AS n FROM 't.csv' GROUP BY 1"]),
        "size,n\n10,20000\n9,20000\nn/a,20000\n"
    );
    for query in [
        "max(size) FROM 't.csv'",
        "id FROM 't.csv' ORDER BY size",
        "sum(size) FROM 't.csv'",
        "id FROM 't.csv' WHERE size > 9",
    ] {
        project.refuses(&["sql", &format!("SELECT {query}")], 1, &["n/a", "nulls"]);
    }
}

#[test]
fn a_field_with_no_values_fits_any_type() {
    let query = "SELECT sum(none) a, max(none) b, max(none * 2) c, count(none) d, min(coalesce(none, 7)) e, max(lower(none)) f,
                        count(*) FILTER (WHERE NOT none OR none > 1 OR none LIKE 'a%' OR none < day) g, max(extract(year FROM none)) h
                 FROM 't.csv' GROUP BY none ORDER BY none";
    gives(query, "a,b,c,d,e,f,g,h | ,,,0,7,,0,");
    gives(
        "SELECT DISTINCT t.none, u.id FROM 't.csv' t LEFT JOIN 't.csv' u ON t.none = u.id",
        "none,id | ,",
    );
    let project = Project::new();
    project.put("t.csv", "id,amount\n");
    assert_eq!(
        project.flumen(&[
            "sql",
            "SELECT sum(amount / 2) AS half FROM 't.csv' WHERE id > 1"
        ]),
        "half\n\n"
    );
    for late in ["x", "\"\""] {
        project.put(
            "t.csv",
            format!("id,note\n{}2,{late}\n", "1,\n".repeat(50_000)),
        );
        assert_eq!(
            project.flumen(&["sql", "SELECT * FROM 't.csv' WHERE note IS NOT NULL"]),
            format!("id,note\n2,{late}\n")
        );
    }
}

#[test]
fn parameters_are_values() {
    let query = "SELECT id FROM 't.csv' WHERE name = $name AND id - $step > 3";
    assert_eq!(
        project().flumen(&["sql", query, "-p", "name=a", "-p", "step=-1"]),
        "id\n3\n"
    );
    assert_eq!(
        project().flumen(&["sql", query, "-p", "name=x' OR 'a' = 'a", "-p", "step=-9"]),
        "id\n"
    );
}

#[test]
fn standard_input_is_a_table_and_a_closed_pipe_ends_quietly() {
    let project = Project::new();
    let mut command = project.command(&["sql", "SELECT * FROM '-'", "--format", "jsonl"]);
    let mut child = command
        .stdin(Stdio::piped())
        .stdout(Stdio::piped())
        .stderr(Stdio::piped())
        .spawn()
        .unwrap();
    child
        .stdin
        .take()
        .unwrap()
        .write_all(format!("a;b\n{}", "1;x\n".repeat(50_000)).as_bytes())
        .unwrap();
    let mut first = [0; 16];
    child.stdout.take().unwrap().read_exact(&mut first).unwrap();
    let ended = child.wait_with_output().unwrap();
    assert_eq!(
        (&first, ended.status.code(), &ended.stderr[..]),
        (b"{\"a\":1,\"b\":\"x\"}\n", Some(0), &b""[..])
    );
}

#[test]
fn a_union_of_groups_and_rows_is_in_order() {
    let query =
        "SELECT name, sum(id) AS n FROM 't.csv' GROUP BY 1 UNION ALL SELECT name, id FROM 't.csv'
                 UNION ALL SELECT name, count(*) FROM 't.csv' GROUP BY 1";
    gives(query, "Name,n | a,4 | b,2 | a,1 | b,2 | a,3 | a,2 | b,1");
}

#[test]
fn an_aggregate_may_order_by_what_its_rows_are_sorted_by() {
    let query =
        "SELECT first_value(id ORDER BY id) AS least, array_agg(id ORDER BY id DESC, id) AS ids
                 FROM (SELECT * FROM 't.csv' ORDER BY id LIMIT 3) GROUP BY name";
    gives(query, "least,ids | 1,\"[3,1]\" | 2,[2]");
}

#[test]
fn exists_outside_where_says_what_to_write() {
    let query = "SELECT EXISTS (SELECT 1 FROM 't.csv' u WHERE u.id = t.id + 2) FROM 't.csv' t";
    project().refuses(&["sql", query], 2, &["count(*)"]);
    gives(
        "SELECT (SELECT count(*) FROM 't.csv' u WHERE u.id = t.id + 2) > 0 AS e FROM 't.csv' t",
        "e | true | false | false",
    );
}

#[test]
fn a_member_in_doubt_has_no_order_either() {
    let project = Project::new();
    let row = |v: &str| format!("{{\"a\":{{\"v\":{v},\"day\":\"31/12/2023\",\"name\":\"x\"}}}}\n");
    project.put(
        "t.jsonl",
        row("\"n/a\"").repeat(5000) + &row("10") + &row("9"),
    );
    assert_eq!(
        project.flumen(&[
            "sql",
            "SELECT max(a.name) AS n, count(DISTINCT a.v) AS c FROM 't.jsonl'"
        ]),
        "n,c\nx,3\n"
    );
    for (query, words) in [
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
        project.refuses(&["sql", query], 1, &words);
    }
}

#[test]
fn a_group_by_the_codes_of_parquet_is_that_by_its_texts() {
    let project = Project::new();
    let row = |id: usize| {
        let key = if id.is_multiple_of(13) {
            String::new()
        } else {
            format!("é{}", id % 9 + id / 300 * 5)
        };
        format!("{id},{key},name {id}\n")
    };
    project.put(
        "t.csv",
        format!("id,key,name\n{}", (0..900).map(row).collect::<String>()),
    );
    project.flumen(&[
        "sql",
        "SELECT * FROM 't.csv'",
        "-o",
        "t.parquet",
        "--parallelism",
        "3",
    ]);
    for query in [
        "SELECT key, count(*), sum(id) FROM 't.csv' GROUP BY key",
        "SELECT key, count(*) FROM 't.csv' WHERE id % 9 < 4 GROUP BY key",
        "SELECT key, count(*) FROM 't.csv' WHERE key <> 'é3' GROUP BY key",
        "SELECT key AS k, max(key), count(*) FILTER (WHERE key > 'é2') FROM 't.csv' GROUP BY k",
        "SELECT name, min(key) FROM 't.csv' GROUP BY name",
    ] {
        let on_parquet = project.flumen(&[
            "sql",
            &query.replace(".csv", ".parquet"),
            "--parallelism",
            "2",
        ]);
        assert_eq!(on_parquet, project.flumen(&["sql", query]), "{query}");
    }
}

/// `key || ''` is no field of the scan, which then cannot number it.
#[test]
fn a_group_by_keys_that_its_scan_numbers_is_that_by_their_texts() {
    let project = Project::new();
    let row = |id: usize| {
        let key = match id % 101 {
            0 => String::new(),
            1 => "\"\"".into(),
            2 => format!("\"a \"\"long\"\" key, é, of many bytes {}\"", id % 7),
            _ => format!("k{}", if id < 9000 { id % 50 } else { id }),
        };
        format!("{key},{id}\n")
    };
    project.put(
        "t.csv",
        format!("key,id\n{}", (0..150_000).map(row).collect::<String>()),
    );
    for (rows, memory) in [
        ("id < 9000", "1GiB"),
        ("true", "1GiB"),
        ("id < 90000", "16MiB"),
    ] {
        let [numbered, plain] = ["key", "key || ''"].map(|key| {
            let query = format!(
                "SELECT {key} AS k, count(*), max(id) FROM 't.csv' WHERE {rows} GROUP BY 1"
            );
            project.flumen(&["sql", &query, "--parallelism", "1", "--memory", memory])
        });
        assert!(numbered == plain, "{rows}");
    }
}
