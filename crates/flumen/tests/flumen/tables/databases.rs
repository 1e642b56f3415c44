//! What the tables of both SQL databases do.

use std::fs::File;
use std::time::SystemTime;

use super::store::{TableKind, TableStore, for_kinds, numbered_csv};

for_kinds!(
    [#[ignore = "needs a server"] postgres: Postgres, sqlite: Sqlite];
    a_keyed_sink_touches_only_the_rows_that_differ,
    a_keyed_sink_matches_its_input_after_any_edit,
    a_key_is_unique_and_never_null,
    a_sink_may_gain_a_key_that_its_old_rows_repeat,
    kept_rows_stay_and_are_never_taken_for_ours,
    a_table_keeps_its_identity,
    a_cascade_does_not_empty_another_table,
    a_value_that_its_column_would_change_is_refused,
    only_a_table_of_flumens_making_gains_columns,
    a_query_is_ordered_by_its_tables_and_changes_nothing,
    a_parameter_in_a_query_is_a_value,
    only_a_change_to_its_own_table_makes_a_flow_stale,
    a_missing_table_is_named,
    a_comment_may_follow_the_semicolon_of_a_query,
    a_file_that_settle_holds_back_stays_in_a_table_without_the_state,
    a_column_of_flumens_making_does_not_turn_numbers_into_text_or_back,
    a_column_of_flumens_making_does_not_parse_text_as_a_date_or_a_bool,
    a_column_of_flumens_making_takes_only_values_of_its_kind,
);

/// Logs every change to the table `t` in the table `log`.
fn log_changes(store: &TableStore) {
    store.sql(&["CREATE TABLE log (change text)"]);
    for (change, row) in [("insert", "new"), ("update", "new"), ("delete", "old")] {
        let log = format!("INSERT INTO log VALUES ('{change} ' || {row}.id);");
        let trigger = format!("CREATE TRIGGER on_{change} AFTER {change} ON t FOR EACH ROW");
        if store.kind == TableKind::Sqlite {
            store.sql(&[&format!("{trigger} BEGIN {log} END")]);
        } else {
            store.sql(&[
                &format!("CREATE FUNCTION on_{change}() RETURNS trigger AS $$ BEGIN {log} RETURN NULL; END $$ LANGUAGE plpgsql"),
                &format!("{trigger} EXECUTE FUNCTION on_{change}()"),
            ]);
        }
    }
}

fn a_keyed_sink_touches_only_the_rows_that_differ(store: &TableStore) {
    let project = &store.project;
    project.put("in.csv", numbered_csv(1..=9000));
    project
        .flow(&["read: in.csv", &store.write("t", "key: [id]")])
        .flumen(&["run"]);
    log_changes(store);
    project
        .edit("in.csv", "\n7,name 7\n8,name 8\n", "\n7,\n9001,new\n")
        .flumen(&["run"]);
    let changes = store.sql(&["SELECT change FROM log ORDER BY 1"]);
    assert_eq!(changes, ["delete 8", "insert 9001", "update 7"]);

    // Without the hashes of the last write, the database compares every row.
    store.sql(&["DELETE FROM log", "DELETE FROM _flumen_tables"]);
    project
        .edit("in.csv", "\n7,\n", "\n7,seven\n")
        .flumen(&["run"]);
    assert_eq!(store.sql(&["SELECT change FROM log"]), ["update 7"]);
}

fn a_keyed_sink_matches_its_input_after_any_edit(store: &TableStore) {
    use rand::{Rng, SeedableRng};

    let mut random = rand::rngs::StdRng::seed_from_u64(21);
    let mut rows: std::collections::BTreeMap<(u32, String), u32> = (0..6000)
        .map(|id| ((id / 3, format!("k{}", id % 3)), id))
        .collect();
    let project = &store.project;
    project.flow(&["read: in.csv", &store.write("t", "key: [id, part]")]);
    for round in 0..8 {
        // The rounds have every mix of updates, inserts and deletes.
        let [updates, inserts, deletes] = [1, 2, 4].map(|bit| round & bit != 0);
        let mut key = |ids| (random.random_range(ids), "k1".to_owned());
        if updates {
            rows.entry(key(0..2000)).and_modify(|value| *value += 1);
        }
        if inserts {
            rows.insert(key(2000..9000), round);
        }
        if deletes {
            rows.remove(&key(0..2000));
        }
        let lines: Vec<String> = rows
            .iter()
            .map(|((id, part), value)| format!("{id}|{part}|{value}"))
            .collect();
        project
            .put("in.csv", format!("id|part|value\n{}\n", lines.join("\n")))
            .flumen(&["run"]);
        assert_eq!(
            store.sql(&["SELECT * FROM t ORDER BY id, part"]),
            lines,
            "round {round}"
        );
    }
}

fn a_key_is_unique_and_never_null(store: &TableStore) {
    let project = &store.project;
    project.flow(&["read: in.csv", &store.write("t", "key: [id]")]);
    project
        .put("in.csv", "id,name\n1,a\n77,b\n77,c\n")
        .refuses(&["run"], 1, &["77"]);
    project.put("in.csv", "id,name\n1,a\n").flumen(&["run"]);
    project
        .put("in.csv", "id,name\n2,b\n2,c\n")
        .refuses(&["run"], 1, &["the key (id) = (2)"]);
    project
        .put("in.csv", "id,name\n2,b\n,c\n")
        .refuses(&["run"], 1, &["the key `id` is null"]);
    assert_eq!(store.sql(&["SELECT * FROM t"]), ["1|a"]);
    project.flow(&["read: in.csv", &store.write("t", "key: [di]")]);
    project.refuses(&["check"], 2, &["unknown field `di`"]);
    project.flow(&["read: in.csv", "write: {path: out.csv, key: [id]}"]);
    project.refuses(&["check"], 2, &["`key` applies only"]);
}

fn a_sink_may_gain_a_key_that_its_old_rows_repeat(store: &TableStore) {
    let project = &store.project;
    project.put("in.csv", "id,name\n1,a\n1,b\n2,c\n");
    project
        .flow(&["read: in.csv", &store.write("t", "")])
        .flumen(&["run"]);
    let keyed = store.write("t", "key: [id]");
    project
        .flow(&["read: in.csv", "distinct: [id]", &keyed])
        .flumen(&["run"]);
    assert_eq!(store.sql(&["SELECT * FROM t ORDER BY id"]), ["1|a", "2|c"]);
}

fn kept_rows_stay_and_are_never_taken_for_ours(store: &TableStore) {
    let project = &store.project;
    store.sql(&[
        "CREATE TABLE t (id integer, name text)",
        "INSERT INTO t VALUES (1, 'old'), (9, 'theirs')",
    ]);
    project.put("in.csv", numbered_csv(1..=2));
    project.flow(&["read: in.csv", &store.write("t", "old: keep")]);
    project.refuses(&["run"], 2, &["needs a `key`"]);
    project
        .flow(&["read: in.csv", &store.write("t", "old: keep, key: [id]")])
        .flumen(&["run"]);
    project.put("in.csv", numbered_csv(2..=3)).flumen(&["run"]);
    let all = ["1|name 1", "2|name 2", "3|name 3", "9|theirs"];
    assert_eq!(store.sql(&["SELECT * FROM t ORDER BY id"]), all);
    assert_eq!(store.states(), ["main=skipped"]);
    project.flumen(&["verify"]);
    project.flow(&["read: in.csv", &store.write("t", "key: [id]")]);
    project.refuses(&["run"], 1, &["old: drop"]);
}

fn a_table_keeps_its_identity(store: &TableStore) {
    store.sql(&[
        "CREATE TABLE t (loaded text DEFAULT 'today', name varchar(10) UNIQUE, id smallint)",
        "CREATE VIEW v AS SELECT id, name, loaded FROM t",
    ]);
    let project = &store.project;
    project.flow(&["read: in.csv", &store.write("t", "")]);
    project.put("in.csv", "ID,Name\n1,a\n").flumen(&["run"]);
    project.put("in.csv", "ID,Name\n2,b\n").flumen(&["run"]);
    project
        .put("in.csv", "ID,Name\n3,c\n4,c\n")
        .refuses(&["run"], 1, &["constraint"]);
    assert_eq!(store.sql(&["SELECT * FROM v"]), ["2|b|today"]);
    assert_eq!(
        store.query("v", "SELECT * FROM TABLE"),
        "id,name,loaded\n2,b,today\n"
    );
    project
        .flow(&["read: in.csv", &store.write("v", "")])
        .refuses(&["run"], 2, &["not a table"]);
}

fn a_cascade_does_not_empty_another_table(store: &TableStore) {
    store.sql(&[
        "CREATE TABLE t (id integer PRIMARY KEY, name text)",
        "CREATE TABLE child (id integer REFERENCES t ON DELETE CASCADE)",
        "INSERT INTO t VALUES (1, 'a')",
        "INSERT INTO child VALUES (1)",
    ]);
    let project = &store.project;
    project.put("in.csv", numbered_csv(1..=2));
    project.flow(&["read: in.csv", &store.write("t", "old: drop")]);
    project.refuses(&["run"], 1, &["rows of `child`", "set a `key`"]);
    project
        .flow(&["read: in.csv", &store.write("t", "old: drop, key: [id]")])
        .flumen(&["run"]);
    assert_eq!(
        store.sql(&["SELECT name FROM child JOIN t USING (id)"]),
        ["name 1"]
    );
}

fn a_value_that_its_column_would_change_is_refused(store: &TableStore) {
    store.sql(&["CREATE TABLE t (v real)"]);
    let project = &store.project;
    project.flow(&["read: in.csv", &store.write("t", "")]);
    project.put("in.csv", "v\n9007199254740993\n");
    project.refuses(
        &["run"],
        1,
        &["the column `v`", "cannot hold `9007199254740993` exactly"],
    );
    project.put("in.csv", "v\n0.5\n").flumen(&["run"]);
    assert_eq!(store.sql(&["SELECT v FROM t"]), ["0.5"]);
}

fn only_a_table_of_flumens_making_gains_columns(store: &TableStore) {
    store.sql(&["CREATE TABLE theirs (id integer, name text)"]);
    let project = &store.project;
    for table in ["theirs", "ours"] {
        project.put("in.csv", "id,name\n1,a\n");
        project
            .flow(&["read: in.csv", &store.write(table, "key: [id]")])
            .flumen(&["run"]);
        project.put("in.csv", "id,name,named\n1,a,b\n");
        if table == "theirs" {
            project.refuses(&["run"], 2, &["unknown column `named`"]);
        }
    }
    project.flumen(&["run"]);
    assert_eq!(store.sql(&["SELECT * FROM ours"]), ["1|a|b"]);
}

fn a_query_is_ordered_by_its_tables_and_changes_nothing(store: &TableStore) {
    let project = &store.project;
    let query = |sql: &str| format!("read: {{path: '{}', query: \"{sql}\"}}", store.path());
    project.put("in.csv", numbered_csv(1..=3));
    store.flows(&[
        (
            "last",
            &[
                &query("SELECT id FROM doubled ORDER BY id DESC -- a remark"),
                "write: out.csv",
            ],
        ),
        (
            "double",
            &[
                &query("SELECT 2 * id AS id FROM t WHERE id > 1;"),
                &store.write("doubled", ""),
            ],
        ),
        ("load", &["read: in.csv", &store.write("t", "")]),
    ]);
    assert_eq!(store.states(), ["load=built", "double=built", "last=built"]);
    assert_eq!(project.text("out.csv"), "id\n6\n4\n");
    assert_eq!(
        store.states(),
        ["load=skipped", "double=skipped", "last=skipped"]
    );
    for sql in [
        "DELETE FROM t RETURNING id",
        "SELECT 1; DELETE FROM t",
        "SELECT id, id FROM t",
    ] {
        assert_eq!(
            project
                .flow(&[&query(sql), "write: out.csv"])
                .attempt(&["run"])
                .status,
            2,
            "{sql}"
        );
    }
    assert_eq!(store.sql(&["SELECT count(*) FROM t"]), ["3"]);
}

fn a_comment_may_follow_the_semicolon_of_a_query(store: &TableStore) {
    store.sql(&["CREATE TABLE t (id integer)", "INSERT INTO t VALUES (1)"]);
    let project = &store.project;
    for ending in ["; -- a remark", " /* a; b */ ; /* c; d */ -- e; f"] {
        let read = format!(
            "read: {{path: '{}', query: \"SELECT '; --' AS v FROM t{ending}\"}}",
            store.path()
        );
        project.flow(&[&read, "write: out.jsonl"]).flumen(&["run"]);
        assert_eq!(project.text("out.jsonl"), "{\"v\":\"; --\"}\n");
    }
}

fn a_parameter_in_a_query_is_a_value(store: &TableStore) {
    store.sql(&[
        "CREATE TABLE t (id integer, name text)",
        "INSERT INTO t VALUES (1, 'a'), (2, 'it''s \\'), (3, '$name')",
    ]);
    let query = "SELECT id FROM t WHERE (name = $name OR name = '$' || 'name') AND id-$least > 0 AND id NOT IN ($ids) ORDER BY id";
    let pipeline = format!(
        "params: {{name: a, least: -1, ids: [8, 9]}}\nflows:\n  main:\n    - read: {{path: '{}', query: \"{query}\"}}\n    - write: out.csv\n",
        store.path()
    );
    let project = &store.project;
    project.put("flumen.yaml", pipeline);
    for (name, ids) in [("a", "1\n3"), ("it's \\", "2\n3"), ("' OR ''='", "3")] {
        project.flumen(&["run", "-p", &format!("name={name}")]);
        assert_eq!(project.text("out.csv"), format!("id\n{ids}\n"));
    }
    project
        .edit("flumen.yaml", "= $name", "= '$name'")
        .refuses(&["run"], 2, &["inside quotes"]);
}

fn only_a_change_to_its_own_table_makes_a_flow_stale(store: &TableStore) {
    store.sql(&[
        "CREATE TABLE t (id integer PRIMARY KEY, a text, b text)",
        "INSERT INTO t VALUES (1, 'x', 'y'), (2, 'y', NULL)",
    ]);
    let project = &store.project;
    project.flow(&[
        &store.read("t", ""),
        "group: {aggregate: {a: \"string_agg(a, '')\"}}",
        "write: out.csv",
    ]);
    project.flumen(&["run"]);
    store.sql(&["CREATE TABLE other (id integer)", "UPDATE t SET a = a"]);
    assert_eq!(store.states(), ["main=skipped"]);
    let rename = |from: &str, to: &str| format!("ALTER TABLE t RENAME COLUMN {from} TO {to}");
    let swap = [rename("a", "c"), rename("b", "a"), rename("c", "b")];
    let changes: [(&[&str], &str); 4] = [
        (&["UPDATE t SET a = 'z' WHERE id = 1"], "zy"),
        (&["INSERT INTO t VALUES (0, 'w', 'v')"], "wzy"),
        (&["DELETE FROM t WHERE id = 2"], "wz"),
        (&[&swap[0], &swap[1], &swap[2]], "vy"),
    ];
    for (statements, expected) in changes {
        store.sql(statements);
        project.flumen(&["run"]);
        assert_eq!(project.text("out.csv"), format!("a\n{expected}\n"));
    }
}

fn a_missing_table_is_named(store: &TableStore) {
    store.sql(&["CREATE TABLE orders (id integer)"]);
    let project = &store.project;
    project.refuses(
        &["show", &store.path_of("ordres")],
        1,
        &["no such table", "did you mean `orders`?"],
    );
    project.refuses(&["show", &store.path()], 2, &["set `table`", "`orders`"]);
    project.flumen(&["sql", "SELECT 7 AS id", "-o", &store.path_of("ORDERS")]);
    assert_eq!(store.sql(&["SELECT id FROM orders"]), ["7"]);
}

fn a_column_of_flumens_making_does_not_turn_numbers_into_text_or_back(store: &TableStore) {
    let project = &store.project;
    project.flow(&["read: in.csv", &store.write("t", "")]);
    project
        .put("in.csv", "zip,score\n10001,\n")
        .flumen(&["run"]);
    for (row, problem) in [
        ("10001,9", "`score` was created as `text`"),
        ("01234,", "`zip` was created as"),
    ] {
        project
            .put("in.csv", format!("zip,score\n{row}\n"))
            .refuses(&["run"], 1, &[problem]);
    }
    // A field with no values suits any column.
    project.put("in.csv", "zip,score\n,high\n").flumen(&["run"]);
    assert_eq!(store.sql(&["SELECT * FROM t"]), ["|high"]);
}

fn a_column_of_flumens_making_does_not_parse_text_as_a_date_or_a_bool(store: &TableStore) {
    let project = &store.project;
    project.flow(&["read: in.csv", &store.write("t", "")]);
    project
        .put("in.csv", "day,paid\n2024-01-02,true\n")
        .flumen(&["run"]);
    for (row, problem) in [
        ("today,true", "`day` was created as `date`"),
        ("2024-01-02,of", "`paid` was created as `boolean`"),
    ] {
        project
            .put("in.csv", format!("day,paid\n{row}\n"))
            .refuses(&["run"], 1, &[problem]);
    }
}

fn a_column_of_flumens_making_takes_only_values_of_its_kind(store: &TableStore) {
    let project = &store.project;
    let cases = [
        ("1.5::decimal(4, 2)", "true", "2"),
        ("1.5::decimal(4, 2)", "DATE '2024-01-02'", "2.5::double"),
        ("true", "1", "false"),
        (
            "TIMESTAMP '2024-01-02 10:00:00'",
            "TIME '10:00:00'",
            "DATE '2024-01-02'",
        ),
    ];
    for (index, (first, other_kind, same_kind)) in cases.into_iter().enumerate() {
        let path = store.path_of(&format!("t{index}"));
        let [first, other_kind, same_kind] =
            [first, other_kind, same_kind].map(|value| format!("SELECT {value} AS v"));
        project.flumen(&["sql", &first, "-o", &path]);
        project.refuses(
            &["sql", &other_kind, "-o", &path],
            1,
            &["`v` was created as"],
        );
        project.flumen(&["sql", &same_kind, "-o", &path]);
    }
}

fn a_file_that_settle_holds_back_stays_in_a_table_without_the_state(store: &TableStore) {
    let project = &store.project;
    project.flow(&["read: {path: in/, settle: 10m}", &store.write("t", "")]);
    let deliver_settled = |name: &str, rows: &str| {
        let file = File::open(project.put(name, rows).root().join(name)).unwrap();
        file.set_modified(SystemTime::UNIX_EPOCH).unwrap();
    };
    deliver_settled("in/a.csv", "v\n1\n");
    deliver_settled("in/b.csv", "v\n20\n");
    project.put("in/c.csv", "v\n300\n").flumen(&["run"]);
    project.remove(".flumen").flumen(&["run"]);

    project.put("in/b.csv", "v\n40\n").remove(".flumen");
    project.refuses(&["run"], 1, &["`in/b.csv`", "`settle`"]);
    assert_eq!(store.sql(&["SELECT sum(v) FROM t"]), ["21"]);
    project.remove("in/b.csv").flumen(&["run"]);
    assert_eq!(store.sql(&["SELECT sum(v) FROM t"]), ["1"]);
}
