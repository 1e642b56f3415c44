//! SQLite's columns, which may hold anything.

use super::store::{TableKind, TableStore};
use crate::project::assert_contains;

fn store(statements: &[&str]) -> TableStore {
    let store = TableStore::new(TableKind::Sqlite);
    store.sql(statements);
    store
}

#[test]
fn a_column_has_its_declared_type_only_if_its_values_bear_that_out() {
    let cases = [
        ("", "1), (2.5", "Float64", "2.5"),
        ("INTEGER", "'one'), ('two'", "Utf8", "two"),
        ("BOOLEAN", "0), (1", "Boolean", "true"),
        ("BOOLEAN", "0), (2", "Int64", "2"),
        ("NUMERIC(10, 2)", "1), (2.5", "Decimal128(10, 2)", "2.50"),
        ("NUMERIC(10, 2)", "1), (2.505", "Float64", "2.505"),
        ("DATE", "'2024-01-02'), (NULL", "Date32", "2024-01-02"),
        (
            "DATE",
            "'2024-01-02'), ('2024-01-02 03:04:05'",
            "Timestamp",
            "2024-01-02T03:04:05",
        ),
        ("DATE", "'2024-01-02'), ('soon'", "Utf8", "soon"),
        ("DATETIME", "1), (1700000000", "Int64", "1700000000"),
        (
            "DATETIME",
            "NULL), ('2024-01-02 03:04:05+01:00'",
            "UTC",
            "02:04:05",
        ),
        ("TIME", "NULL), ('03:04:05'", "Time64", "03:04:05"),
        ("TEXT", "1), ('2024-01-02'", "Utf8", "2024-01-02"),
        ("", "x'00ff'), ('a'", "Binary", "61"),
    ];
    for (declared, values, data_type, greatest) in cases {
        let store = store(&[
            &format!("CREATE TABLE t (v {declared})"),
            &format!("INSERT INTO t VALUES ({values})"),
        ]);
        let printed = store.query("t", "SELECT arrow_typeof(v) AS type, v FROM TABLE");
        assert_contains(&printed, &[data_type, greatest]);
    }
}

#[test]
fn a_mixed_column_is_refused_by_name_only_if_it_is_used() {
    let store = store(&[
        "CREATE TABLE t (id INTEGER, code)",
        "INSERT INTO t VALUES (1, 7), (2, 'n/a'), (3, 2.5)",
    ]);
    assert_eq!(store.query("t", "SELECT sum(id) AS n FROM TABLE"), "n\n6\n");
    let project = &store.project;
    project.flow(&[&store.read("t", ""), "write: out.csv"]);
    project.refuses(
        &["run"],
        1,
        &["`code` holds both numbers and text", "types: {code: text}"],
    );
    project
        .flow(&[&store.read("t", "types: {code: text}"), "write: out.csv"])
        .flumen(&["run"]);
    assert_eq!(project.text("out.csv"), "id,code\n1,7\n2,n/a\n3,2.5\n");
}

#[test]
fn what_sqlite_would_store_otherwise_is_refused() {
    let store = store(&["CREATE TABLE t (v INTEGER)"]);
    for (table, value) in [
        ("t", "'007'"),
        ("t", "'1.10'"),
        ("new", "CAST('NaN' AS DOUBLE)"),
        ("new", "CAST('12345678901234567.89' AS DECIMAL(20, 2))"),
    ] {
        let arguments = [
            "sql",
            &format!("SELECT {value} AS v"),
            "-o",
            &store.path_of(table),
        ];
        store
            .project
            .refuses(&arguments, 1, &["the column `v` cannot hold"]);
    }
    assert_eq!(store.sql(&["SELECT name FROM sqlite_schema"]), ["t"]);
}

#[test]
fn a_null_does_not_become_a_row_id() {
    let store = store(&[
        "CREATE TABLE t (id INTEGER PRIMARY KEY, v)",
        "CREATE TABLE plain (id INT PRIMARY KEY, v)",
    ]);
    let project = &store.project;
    project.put("in.csv", "id,v\n5,a\n,b\n");
    for options in ["", "key: [v]"] {
        project.flow(&["read: in.csv", &store.write("t", options)]);
        project.refuses(&["run"], 1, &["`id`", "cannot hold a null"]);
    }
    project
        .flow(&["read: in.csv", &store.write("plain", "")])
        .flumen(&["run"]);
    assert_eq!(store.sql(&["SELECT v FROM plain WHERE id IS NULL"]), ["b"]);
}

#[test]
fn a_query_that_names_the_main_schema_runs_after_its_tables_flow() {
    let store = TableStore::new(TableKind::Sqlite);
    let query = "read: {path: shop.sqlite, query: 'SELECT * FROM main.t'}";
    store.flows(&[
        ("export", &[query, "write: out.csv"]),
        ("load", &["read: in.csv", "write: shop.sqlite#t"]),
    ]);
    for rows in ["id\n1\n", "id\n22\n"] {
        store.project.put("in.csv", rows).flumen(&["run"]);
        assert_eq!(store.project.text("out.csv"), rows);
    }
}

#[test]
fn a_conflict_clause_does_not_drop_or_change_rows() {
    for (constraint, options, rows) in [
        ("UNIQUE ON CONFLICT REPLACE", "key: [id], old: keep", "3,a"),
        ("UNIQUE ON CONFLICT IGNORE", "key: [id], old: keep", "3,a"),
        (
            "unique on conflict ignore",
            "key: [id], old: drop",
            "1,b\n2,a",
        ),
        (
            "NOT NULL ON CONFLICT REPLACE DEFAULT 'x'",
            "old: drop",
            "1,\n2,b",
        ),
    ] {
        let store = store(&[
            &format!("CREATE TABLE t (id INTEGER PRIMARY KEY, v TEXT {constraint})"),
            "INSERT INTO t VALUES (1, 'a'), (2, 'b')",
        ]);
        store
            .project
            .put("in.csv", format!("id,v\n{rows}\n"))
            .flow(&["read: in.csv", &store.write("t", options)])
            .refuses(&["run"], 1, &["constraint failed: t.v"]);
        assert_eq!(
            store.sql(&["SELECT id || v FROM t ORDER BY id"]),
            ["1a", "2b"]
        );
    }
}

#[test]
fn a_trigger_keeps_its_own_conflict_clause() {
    let store = store(&[
        "CREATE TABLE t (v)",
        "CREATE TABLE seen (v UNIQUE)",
        "CREATE TRIGGER note AFTER INSERT ON t BEGIN INSERT OR IGNORE INTO seen VALUES (new.v); END",
    ]);
    let query = "SELECT 1 AS v UNION ALL SELECT 1";
    store
        .project
        .flumen(&["sql", query, "-o", &store.path_of("t")]);
    assert_eq!(store.sql(&["SELECT 'v' || v FROM seen"]), ["v1"]);
}

#[test]
fn a_trigger_does_not_drop_rows_in_silence() {
    let store = store(&[
        "CREATE TABLE t (v)",
        "CREATE TRIGGER once BEFORE INSERT ON t WHEN new.v IN t BEGIN SELECT RAISE(IGNORE); END",
    ]);
    let arguments = [
        "sql",
        "SELECT 1 AS v UNION ALL SELECT 1",
        "-o",
        &store.path_of("t"),
    ];
    store
        .project
        .refuses(&arguments, 1, &["would have 1 rows, and not the flow's 2"]);
}

#[test]
fn rows_in_the_write_ahead_log_are_seen_and_those_of_an_open_transaction_are_not() {
    let store = store(&["PRAGMA journal_mode = WAL", "CREATE TABLE t (id)"]);
    let writer = rusqlite::Connection::open(store.project.root().join(store.path())).unwrap();
    writer
        .execute_batch("INSERT INTO t VALUES (1); BEGIN; INSERT INTO t VALUES (2)")
        .unwrap();
    assert_eq!(store.query("t", "SELECT * FROM TABLE"), "id\n1\n");
}

#[test]
fn a_file_that_is_no_database_is_named_and_left_alone() {
    let store = TableStore::new(TableKind::Sqlite);
    let project = &store.project;
    project.refuses(
        &["show", "shop.sqlite#t"],
        1,
        &["there is no file `shop.sqlite`"],
    );
    assert!(!project.has("shop.sqlite"));
    let text = "not a database\n".repeat(20);
    project.put("shop.sqlite", &text);
    project.refuses(&["show", "shop.sqlite#t"], 1, &["not a SQLite file"]);
    project.refuses(
        &["sql", "SELECT 1 AS v", "-o", "shop.sqlite#t"],
        1,
        &["not a SQLite file"],
    );
    assert_eq!(project.text("shop.sqlite"), text);
}

#[test]
fn a_kept_key_does_not_come_twice_when_its_type_of_date_changes() {
    for (first, respelled) in [
        ("2025-03-02", "2025-03-02 00:00:00"),
        ("2025-03-02 00:00:00", "2025-03-02"),
        ("2025-03-02 10:00:00", "2025-03-02 10:00:00Z"),
    ] {
        let store = TableStore::new(TableKind::Sqlite);
        let project = &store.project;
        let write = store.write("t", "key: [shop, day], old: keep");
        project.flow(&["read: in.csv", &write]);
        project
            .put("in.csv", format!("shop,day,n\na,{first},1\n"))
            .flumen(&["run"]);
        project
            .put("in.csv", format!("shop,day,n\na,{respelled},20\n"))
            .refuses(&["run"], 1, &[&format!("(shop, day) = (a, {first})")]);
        project
            .put("in.csv", format!("shop,day,n\na,{first},300\n"))
            .flumen(&["run"]);
        project
            .put("in.csv", format!("shop,day,n\nb,{respelled},4000\n"))
            .flumen(&["run"]);
        assert_eq!(store.sql(&["SELECT sum(n) FROM t"]), ["4300"]);
    }
}

#[test]
fn a_kept_key_does_not_come_twice_when_another_program_spelled_its_timestamp() {
    for (kept, same, other) in [
        ("T10:00:00", "10:00:00", "10:00:01"),
        (" 10:00", "10:00:00", "10:00:00.000001"),
        (" 10:00:00.000000", "10:00:00", "10:00:00.000001"),
        (" 10:00:00.500000", "10:00:00.5", "10:00:00.500001"),
        (" 11:00:00+01:00", "10:00:00Z", "11:00:00Z"),
        (" 10:00:00+00", "10:00:00Z", "10:00:01Z"),
        (" 05:00:00.5-05", "10:00:00.5Z", "10:00:00Z"),
        ("T15:30:00+0530", "10:00:00Z", "15:30:00Z"),
    ] {
        let store = store(&[
            "CREATE TABLE t (at TIMESTAMP PRIMARY KEY, n INTEGER)",
            &format!("INSERT INTO t VALUES ('2025-03-02{kept}', 1)"),
        ]);
        let project = &store.project;
        let write = store.write("t", "key: [at], old: keep");
        project.flow(&["read: in.csv", &write]);
        project
            .put("in.csv", format!("at,n\n2025-03-02 {same},20\n"))
            .refuses(&["run"], 1, &[&format!("(at) = (2025-03-02{kept})")]);
        project
            .put("in.csv", format!("at,n\n2025-03-02 {other},300\n"))
            .flumen(&["run"]);
        assert_eq!(store.sql(&["SELECT sum(n) FROM t"]), ["301"]);
    }
}

#[test]
fn a_kept_key_does_not_come_twice_when_another_program_spelled_its_time() {
    for kept in ["10:00", "10:00:00.000000"] {
        let store = store(&[
            "CREATE TABLE t (at TIME PRIMARY KEY, n INTEGER)",
            &format!("INSERT INTO t VALUES ('{kept}', 1)"),
        ]);
        let project = &store.project;
        let write = store.write("t", "key: [at], old: keep");
        project.flow(&["read: {path: in.csv, types: {at: time}}", &write]);
        project.put("in.csv", "at,n\n10:00:00,20\n").refuses(
            &["run"],
            1,
            &[&format!("(at) = ({kept})")],
        );
        project
            .put("in.csv", "at,n\n10:00:00.5,300\n")
            .flumen(&["run"]);
        assert_eq!(store.sql(&["SELECT sum(n) FROM t"]), ["301"]);
    }
}
