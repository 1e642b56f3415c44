//! PostgreSQL's types, snapshots and ways to connect.

use std::os::unix::fs::PermissionsExt;

use flumen::prelude::*;
use rand::rngs::StdRng;
use rand::{Rng, SeedableRng};

use super::store::{TableKind, TableStore, variable};
use crate::project::{ProgramOutput, assert_contains, files_under};

fn store(statements: &[&str]) -> TableStore {
    let store = TableStore::new(TableKind::Postgres);
    store.sql(statements);
    store
}

/// The number of rows that are in just one of two tables.
fn differences(store: &TableStore, one: &str, other: &str) -> String {
    let only = |a, b| format!("(SELECT r::text FROM {a} r EXCEPT ALL SELECT r::text FROM {b} r)");
    let both = format!("{} UNION ALL {}", only(one, other), only(other, one));
    store
        .sql(&[&format!("SELECT count(*) FROM ({both}) d")])
        .concat()
}

#[test]
#[ignore = "needs a server"]
fn every_type_is_copied_back_as_it_was() {
    let store = store(&[
        "CREATE TYPE mood AS ENUM ('sad', 'it''s ok')",
        "CREATE DOMAIN positive AS numeric(6, 3) CHECK (VALUE > 0)",
        "CREATE TYPE pair AS (a int, b text)",
        "CREATE TABLE t (id int GENERATED ALWAYS AS IDENTITY PRIMARY KEY, small smallint, short real, \
         long float8, exact numeric(38, 10), free numeric, part positive, cash money, code char(4), \
         word varchar(5), bytes bytea, day date, clock time, at timestamp(3), instant timestamptz, \
         gap interval, key uuid, doc json, tree jsonb, mood mood, host inet, span int4range, pair pair, \
         ints int[], texts text[], moods mood[], keys uuid[], amounts numeric[], instants timestamptz[])",
        "INSERT INTO t VALUES (DEFAULT, -32768, 0.1, 'NaN', -9999999999999999999999999999.9999999999, \
         12345.678, 0.001, 12.34, 'ab', 'héllo', '\\x00ff', '0001-01-01', '23:59:59.999999', \
         '1969-12-31 23:59:59.999', '2024-03-31 03:30+02', '1 year 2 days 00:00:03', \
         'a0eebc99-9c0b-4ef8-bb6d-6bb9bd380a11', '{\"b\": 1,  \"a\": 2}', '{\"b\": [1.50]}', 'it''s ok', \
         '10.0.0.0/8', '[1,5)', '(1,\"x y\")', '{1,NULL,3}', '{\"a,b\",\"\",NULL}', '{sad}', \
         '{a0eebc99-9c0b-4ef8-bb6d-6bb9bd380a11}', '{1.5,NULL}', '{\"2024-01-01 00:00+00\"}')",
        "INSERT INTO t (long, ints, free) VALUES ('-Infinity', '{}', 0.001)",
        "CREATE TABLE plain (LIKE t INCLUDING ALL)",
        "CREATE TABLE keyed (LIKE t INCLUDING ALL)",
    ]);
    let steps = [
        store.read("t", ""),
        store.write("plain", ""),
        store.write("keyed", "key: [id]"),
        store.write("new", ""),
    ];
    store
        .project
        .flow(&steps.each_ref().map(String::as_str))
        .flumen(&["run"]);
    assert_eq!(differences(&store, "t", "plain"), "0");
    assert_eq!(differences(&store, "t", "keyed"), "0");
    let as_json = |table: &str| {
        let query = format!("SELECT * FROM '{}'", store.path_of(table));
        store.project.flumen(&["sql", &query, "--format", "jsonl"])
    };
    assert_eq!(as_json("new"), as_json("t"));
    assert_contains(
        &as_json("t"),
        &[
            "\"short\":0.1,",
            "\"free\":12345.678,",
            "\"ints\":[1,null,3]",
            "\"code\":\"ab\"",
        ],
    );
    store.project.flumen(&["verify"]);
}

/// The server's own parser and printer are the twins of the binary encoder and decoder.
#[test]
#[ignore = "needs a server"]
fn decimals_of_every_size_are_those_that_the_server_prints() {
    let mut random = StdRng::seed_from_u64(5);
    let scales = [0, 1, 2, 3, 4, 5, 8, 19, 37];
    let mut number = |scale: usize| {
        let count = random.random_range(1..=38_usize);
        let digits: String = (0..count)
            .map(|_| ['0', '0', '1', '9', '5'][random.random_range(0..5)])
            .collect();
        let digits = format!("{digits:0>38}");
        let sign = ["", "-"][random.random_range(0..2)];
        format!("{sign}{}.{}0", &digits[..38 - scale], &digits[38 - scale..])
    };
    let rows: Vec<String> = (0..200)
        .map(|_| format!("({})", scales.map(&mut number).join(", ")))
        .collect();
    let columns = scales
        .map(|scale| format!("s{scale} numeric(38, {scale})"))
        .join(", ");
    let store = store(&[
        &format!("CREATE TABLE t ({columns})"),
        &format!("INSERT INTO t VALUES {}", rows.join(", ")),
    ]);
    let write = "write: {path: out.csv, delimiter: '|'}";
    store
        .project
        .flow(&[&store.read("t", ""), write, &store.write("copy", "")])
        .flumen(&["run"]);
    let printed = store.sql(&["SELECT * FROM t"]);
    assert_eq!(
        store
            .project
            .text("out.csv")
            .lines()
            .skip(1)
            .collect::<Vec<_>>(),
        printed
    );
    assert_eq!(differences(&store, "t", "copy"), "0");
}

#[test]
#[ignore = "needs a server"]
fn a_value_that_has_no_type_is_refused_by_name_and_read_as_text() {
    for (declared, value, problem) in [
        ("numeric", "NaN", "`NaN`"),
        (
            "numeric",
            "100000000000000000000000000000000000000.5",
            "38 digits",
        ),
        ("date", "infinity", "`infinity`"),
        ("timestamptz", "-infinity", "`infinity`"),
        ("time", "24:00:00", "24:00:00"),
        ("int[]", "{{1},{2}}", "several dimensions"),
    ] {
        let store = store(&[&format!(
            "CREATE TABLE t AS SELECT '{value}'::{declared} AS v"
        )]);
        let project = &store.project;
        project.flow(&[&store.read("t", ""), "write: out.csv"]);
        project.refuses(
            &["run"],
            1,
            &["the column `v`", problem, "types: {v: text}"],
        );
        project
            .flow(&[&store.read("t", "types: {v: text}"), "write: out.csv"])
            .flumen(&["run"]);
        assert_contains(&project.text("out.csv"), &[value]);
    }
}

#[test]
#[ignore = "needs a server"]
fn infinite_dates_and_timestamps_are_written_as_the_servers_own() {
    let store = TableStore::new(TableKind::Postgres);
    let read = "read: {path: in.csv, fields: [day, at], types: {day: date, at: timestamp}}";
    store
        .project
        .put("in.csv", "-infinity,-infinity\ninfinity,infinity\n")
        .flow(&[read, &store.write("t", "")])
        .flumen(&["run"]);
    assert_eq!(
        store.sql(&["SELECT * FROM t ORDER BY day"]),
        ["-infinity|-infinity", "infinity|infinity"]
    );
}

#[test]
#[ignore = "needs a server"]
fn what_the_server_would_round_or_cut_is_refused() {
    let store = store(&[
        "CREATE TABLE t (cents numeric(6, 2), whole int, small smallint, code char(2), second timestamp(0), instant timestamptz, word text, label name, letter \"char\", cash money, sums money[], day date)",
    ]);
    let long_name = "n".repeat(64);
    for (value, problem) in [
        ("1.005 AS cents", "cannot hold `1.005`"),
        ("'1.005' AS cents", "cannot hold `1.005`"),
        ("CAST(1.005 AS DOUBLE) AS cents", "cannot hold `1.005`"),
        ("1.5 AS whole", "cannot hold `1.5`"),
        ("40000 AS small", "`40000` is out of"),
        ("'abc' AS code", "cannot hold `abc`"),
        ("true AS code", "cannot hold `true`"),
        ("'1.005' AS cash", "cannot hold `1.005`"),
        ("['1', '1.005'] AS sums", "cannot hold `{1,1.005}`"),
        ("'2024-01-01 10:00' AS day", "cannot hold `2024"),
        ("'2024-01-01 10:00+02' AS second", "cannot hold `2024"),
        ("repeat('n', 64) AS label", "cannot hold `nnn"),
        ("'ab' AS letter", "cannot hold `ab`"),
        ("TIMESTAMP '2024-01-01 00:00:00.5' AS second", "cannot hold"),
        (
            "TIMESTAMP '2024-01-01 00:00:00' AS instant",
            "without a time zone",
        ),
        ("'a' || chr(0) AS word", "NUL"),
    ] {
        store.project.refuses(
            &["sql", &format!("SELECT {value}"), "-o", &store.path_of("t")],
            1,
            &[problem],
        );
    }
    let arguments = [
        "sql",
        &format!("SELECT 1 AS {long_name}"),
        "-o",
        &store.path_of("new"),
    ];
    store.project.refuses(&arguments, 2, &["63 bytes"]);
    assert_eq!(store.sql(&["SELECT count(*) FROM t"]), ["0"]);

    let exact = "SELECT '$1,200.500' AS cash, '2024-01-01 00:00' AS day, \
                 '2024-01-01T10:00:00Z' AS second";
    store
        .project
        .flumen(&["sql", exact, "-o", &store.path_of("t")]);
    assert_eq!(
        store.sql(&["SELECT cash::numeric, day, second FROM t"]),
        ["1200.50|2024-01-01|2024-01-01 10:00:00"]
    );
}

#[test]
#[ignore = "needs a server"]
fn a_column_takes_the_values_that_it_holds_exactly_and_no_others() {
    let store = store(&[
        "CREATE DOMAIN cents AS numeric(6, 2)",
        "CREATE DOMAIN code AS varchar(2)",
        "CREATE DOMAIN instant AS timestamptz",
        "CREATE DOMAIN prices AS numeric(6, 2)[]",
        "CREATE TYPE item AS (price numeric(6, 2), name text)",
        "CREATE TYPE band AS RANGE (subtype = cents)",
    ]);
    let cases = [
        ("cents[]", "['1.005']", "['1.5']", "{1.50}"),
        ("code[]", "['abc']", "['ab']", "{ab}"),
        ("code[]", "[true]", "[12]", "{12}"),
        ("varchar(2)", "'ab '", "'éé'", "éé"),
        (
            "date[]",
            "['2024-01-01 10:00']",
            "['2024-01-01']",
            "{2024-01-01}",
        ),
        (
            "timestamp[]",
            "['2024-01-01 10:00+02']",
            "['2024-01-01 10:00Z']",
            "{\"2024-01-01 10:00:00\"}",
        ),
        (
            "instant[]",
            "['2024-01-01 10:00:00.0000001']",
            "[TIMESTAMPTZ '2024-01-01T10:00:00Z']",
            "{\"2024-01-01 10:00:00+00\"}",
        ),
        (
            "time",
            "'10:00+02'",
            "'10:00:00.123456000'",
            "10:00:00.123456",
        ),
        ("time", "'2024-01-01 10:00'", "'10:00'", "10:00:00"),
        ("item", "'(1.005,a)'", "'(1.50,a)'", "(1.50,a)"),
        ("prices[]", "['{1.005}']", "['{1.50}']", "{\"{1.50}\"}"),
        ("band", "'[1.005,2.00)'", "'[1.50,2.00)'", "[1.50,2.00)"),
        (
            "daterange",
            "'[2024-01-01 10:00,)'",
            "'[2024-01-01, 2024-01-31]'",
            "[2024-01-01,2024-02-01)",
        ),
        (
            "tsrange[]",
            "['(,2024-01-01 10:00+02)']",
            "['empty', NULL, '(,)']",
            "{empty,NULL,\"(,)\"}",
        ),
        ("money", "1.005::double", "1.5::double", "$1.50"),
        ("money[]", "[1.005::double]", "[5]", "{$5.00}"),
        ("bigint", "1.5::double", "1e15::double", "1000000000000000"),
        ("real[]", "[0.123456789::double]", "[0.1::double]", "{0.1}"),
    ];
    for (index, (declared, inexact, exact, stored)) in cases.into_iter().enumerate() {
        let table = format!("t{index}");
        store.sql(&[&format!("CREATE TABLE {table} (v {declared})")]);
        let path = store.path_of(&table);
        let [inexact, exact] = [inexact, exact].map(|value| format!("SELECT {value} AS v"));
        let project = &store.project;
        project.refuses(&["sql", &inexact, "-o", &path], 1, &["cannot hold"]);
        project.flumen(&["sql", &exact, "-o", &path]);
        let select = format!("SELECT v FROM {table}");
        assert_eq!(store.sql(&["SET lc_monetary = 'C'", &select]), [stored]);
    }
}

#[test]
#[ignore = "needs a server"]
fn the_order_of_an_inner_view_counts_as_a_change() {
    let store = store(&[
        "CREATE TABLE t AS SELECT id, id AS place FROM generate_series(1, 2) AS id",
        "CREATE VIEW sorted AS SELECT id FROM t ORDER BY place",
        "CREATE VIEW middle AS SELECT * FROM sorted",
        "CREATE VIEW outermost AS SELECT * FROM middle",
    ]);
    let view = store.read("outermost", "");
    let query = format!("read: {{path: '{}', query: 'TABLE Middle'}}", store.path());
    store.flows(&[
        ("view", &[&view, "write: view.csv"]),
        ("query", &[&query, "write: query.csv"]),
    ]);
    for rows in ["id\n2\n1\n", "id\n1\n2\n"] {
        store.sql(&["UPDATE t SET place = -place"]);
        store.project.flumen(&["run"]);
        assert_eq!(store.project.text("view.csv"), rows);
        assert_eq!(store.project.text("query.csv"), rows);
    }
}

#[test]
#[ignore = "needs a server"]
fn ranges_of_any_key_hold_every_row_once_and_see_every_change() {
    for (columns, values) in [
        ("k int PRIMARY KEY, j int", "i - 50000, 0"),
        ("k int8 PRIMARY KEY, j int", "i * 101, 0"),
        ("k int8 PRIMARY KEY, j int", "i + i / 150000 * 1e9, 0"),
        ("k uuid PRIMARY KEY, j int", "md5(i::text)::uuid, 0"),
        (
            "k varchar(40) COLLATE \"und-x-icu\" PRIMARY KEY, j int",
            "chr(65 + i % 58) || 'it''s \\ ' || i, 0",
        ),
        (
            "k date, j int, PRIMARY KEY (k, j)",
            "DATE '2000-01-01' + i / 7000, i",
        ),
    ] {
        let store = store(&[
            &format!("CREATE TABLE t (v int, {columns})"),
            &format!("INSERT INTO t SELECT i, {values} FROM generate_series(1, 150000) i"),
        ]);
        let total = "group: {aggregate: {rows: count(*), sum: sum(v)}}";
        store
            .project
            .flow(&[&store.read("t", ""), total, "write: out.csv"])
            .flumen(&["run"]);
        // A query has no use for fingerprints, and cuts the table by its statistics.
        store.sql(&["ANALYZE t"]);
        let counted = store.query("t", "SELECT count(*) AS n, sum(v) AS sum FROM TABLE");
        assert_eq!(counted, "n,sum\n150000,11250075000\n", "{columns}");
        for change in [
            "UPDATE t SET v = -v WHERE v = 500",
            "DELETE FROM t WHERE v = 90000",
            "ALTER TABLE t DROP COLUMN v, ADD COLUMN v int DEFAULT 2",
        ] {
            let expected = store
                .sql(&[change, "SELECT count(*) || ',' || sum(v) FROM t"])
                .concat();
            let report = store.project.json(&["run", "--json"]);
            assert_eq!(
                store.project.text("out.csv"),
                format!("rows,sum\n{expected}\n"),
                "{columns}"
            );
            assert_eq!(
                report["flows"][0]["bytes_reused"] == 0,
                change.starts_with("ALTER"),
                "{report}"
            );
        }
    }
}

#[test]
#[ignore = "needs a server"]
fn the_tables_of_a_run_are_read_in_one_snapshot() {
    let store = store(&[
        "CREATE TABLE a AS SELECT 1 AS v",
        "CREATE TABLE b AS SELECT 1 AS v",
    ]);
    let engine = store.project.engine(Settings::default());
    let mut run = engine.start();
    let [a, b] = ["a", "b"].map(|table| Source::from(store.path_of(table)));
    run.list(&a).unwrap();
    store.sql(&["INSERT INTO a VALUES (2)", "INSERT INTO b VALUES (2)"]);
    for source in [a, b] {
        let (_, batches) = run.collect(&Pipe::read(source)).unwrap();
        assert_eq!(
            batches.map(|rows| rows.unwrap().num_rows()).sum::<usize>(),
            1
        );
    }

    // To an earlier snapshot, a table that has been truncated looks empty.
    store.sql(&["TRUNCATE a", "INSERT INTO a VALUES (3)"]);
    let error = run.collect(&Pipe::read(store.path_of("a"))).err().unwrap();
    assert_contains(error.message(), &["truncated or rewritten"]);
}

#[test]
#[ignore = "needs a server"]
fn a_filter_is_applied_by_the_server() {
    let store = store(&[
        "CREATE TABLE t AS SELECT i AS id, md5(i::text) AS name FROM generate_series(1, 20000) i",
    ]);
    store.project.flow(&[
        &store.read("t", ""),
        "filter: id in (5, 6) and name <> ''",
        "write: out.csv",
    ]);
    let report = store.project.json(&["run", "--json"]);
    assert_eq!(store.project.text("out.csv").lines().count(), 3);
    assert!(report["bytes_read"].as_u64().unwrap() < 1000, "{report}");
}

#[test]
#[ignore = "needs a server"]
fn a_role_that_may_only_change_rows_can_write() {
    let password = variable("FLUMEN_TEST_POSTGRES_PASSWORD");
    let store = store(&["CREATE SCHEMA mart", "CREATE TABLE mart.t (id int)"]);
    let role = &store.database;
    store.sql(&[
        &format!("CREATE ROLE {role} LOGIN PASSWORD '{password}'"),
        &format!("GRANT USAGE ON SCHEMA mart TO {role}"),
        &format!("GRANT SELECT, INSERT, UPDATE, DELETE ON mart.t TO {role}"),
    ]);
    let write = store
        .write("mart.t", "")
        .replace("//flumen:", &format!("//{role}:"));
    for id in [1, 2] {
        store
            .project
            .put("in.csv", format!("id\n{id}\n"))
            .flow(&["read: in.csv", &write])
            .flumen(&["run"]);
    }
    assert_eq!(store.sql(&["SELECT id FROM mart.t"]), ["2"]);
}

#[test]
#[ignore = "needs a server"]
fn it_connects_as_libpq_does() {
    let store =
        store(&["CREATE VIEW tls AS SELECT ssl FROM pg_stat_ssl WHERE pid = pg_backend_pid()"]);
    let project = &store.project;
    let server = variable("FLUMEN_TEST_POSTGRES");
    let (_, port) = server.split_once(':').unwrap();
    let password = variable("FLUMEN_TEST_POSTGRES_PASSWORD");
    let certificate = variable("FLUMEN_TEST_POSTGRES_CERTIFICATE");
    let show = |path: &str, variables: &[(&str, &str)]| {
        let mut command = project.command(&["sql", &format!("SELECT * FROM '{path}#tls'")]);
        ProgramOutput::of(
            command
                .env("HOME", project.root())
                .envs(variables.iter().copied()),
        )
    };
    let url = format!("postgresql://flumen@{server}/{}", store.database);
    show(&url, &[]).expect(1, &["password", "PGPASSWORD"]);
    let all = [
        ("PGHOST", "localhost"),
        ("PGPORT", port),
        ("PGUSER", "flumen"),
        ("PGDATABASE", &store.database),
        ("PGPASSWORD", &password),
    ];
    assert_eq!(show("postgres://", &all).expect(0, &[]), "ssl\nfalse\n");

    project.put(
        ".pgpass",
        format!("other:*:*:*:wrong\n*:{port}:*:flumen:{password}\n"),
    );
    let private = std::fs::Permissions::from_mode(0o600);
    std::fs::set_permissions(project.root().join(".pgpass"), private).unwrap();
    let required = format!("{url}?sslmode=require&channel_binding=require");
    assert_eq!(
        show("${env:URL}", &[("URL", &required)]).expect(0, &[]),
        "ssl\ntrue\n"
    );

    let verified = format!("{url}?sslmode=verify-full");
    show(&verified, &[]).expect(1, &["certificate", "PGSSLROOTCERT"]);
    let trust = [("PGSSLROOTCERT", &*certificate)];
    assert_eq!(show(&verified, &trust).expect(0, &[]), "ssl\ntrue\n");
    let by_address = verified.replace("localhost", "127.0.0.1");
    show(&by_address, &trust).expect(1, &["not valid for name"]);
    show(&by_address.replace("-full", "-ca"), &trust).expect(0, &[]);
}

#[test]
#[ignore = "needs a server"]
fn a_password_reaches_no_output_and_no_file() {
    let store = store(&["CREATE TABLE t AS SELECT 1 AS id"]);
    let project = &store.project;
    let folder = "write: {path: copy/, format: parquet}";
    project.flow(&[&store.read("t", ""), folder, &store.write("u", "")]);
    let mut seen = String::new();
    for arguments in [
        &["run", "-v"][..],
        &["run", "--json"],
        &["explain"],
        &["status"],
        &["verify"],
        &["report"],
    ] {
        let output = project.attempt(arguments);
        assert_eq!(output.status, 0, "{}", output.stderr);
        seen.extend([output.stdout, output.stderr]);
    }
    for file in files_under(project.root()) {
        seen += &String::from_utf8_lossy(&std::fs::read(project.root().join(file)).unwrap());
    }
    seen += &store.sql(&["SELECT * FROM _flumen_tables"]).concat();
    assert!(seen.contains("${env:FLUMEN_TEST_POSTGRES_PASSWORD}"));
    assert!(!seen.contains(&variable("FLUMEN_TEST_POSTGRES_PASSWORD")));
}

#[test]
fn a_password_in_a_url_is_refused_and_not_repeated() {
    let project = crate::project::TestProject::new();
    for login in [
        "me:sesame@localhost/shop",
        "me:ses#ame@localhost/shop",
        "me:ses?ame@localhost/shop",
        "me@localhost/shop?password=sesame",
    ] {
        let output = project.attempt(&["show", &format!("postgres://{login}#t")]);
        assert!(!output.stderr.contains("ses"), "{}", output.stderr);
        output.expect(2, &["holds a password"]);
    }
}

#[test]
#[ignore = "needs a server"]
fn a_preview_reads_only_the_first_rows() {
    // The last row would fail.
    let store = store(&[
        "CREATE VIEW v AS SELECT 1000000 / (1000000 - i) AS id FROM generate_series(1, 1000000) i",
    ]);
    store
        .project
        .says(&["show", &store.path_of("v")], &["the rest was not read"]);
}

#[test]
#[ignore = "needs a server"]
fn a_copy_of_a_table_fetches_only_the_range_that_changed() {
    let store = store(&[
        "CREATE TABLE t AS SELECT i::int8 AS id, md5(i::text) AS name FROM generate_series(1, 90000) i",
        "ALTER TABLE t ADD PRIMARY KEY (id)",
    ]);
    let project = &store.project;
    project.flow(&[&store.read("t", ""), &store.write("copy", "key: [id]")]);
    let bytes_read = || {
        project.json(&["run", "--json"])["bytes_read"]
            .as_u64()
            .unwrap()
    };
    let whole = bytes_read();
    store.sql(&[
        "UPDATE t SET name = NULL WHERE id = 500",
        "DELETE FROM t WHERE id = 501",
    ]);
    assert!(bytes_read() < whole / 2);
    assert_eq!(differences(&store, "t", "copy"), "0");
}

#[test]
#[ignore = "needs a server"]
fn rows_that_change_places_in_a_sorted_query_or_view_are_a_change() {
    let sorted = "SELECT name FROM t ORDER BY score";
    let store = store(&[
        "CREATE TABLE t (name text, score int)",
        "INSERT INTO t VALUES ('a', 1), ('b', 2)",
        &format!("CREATE VIEW v AS {sorted}"),
    ]);
    let query = format!("read: {{path: '{}', query: {sorted}}}", store.path());
    store.flows(&[
        ("query", &[&query, "write: query.csv"]),
        ("view", &[&store.read("v", ""), "write: view.csv"]),
    ]);
    for expected in ["name\nb\na\n", "name\na\nb\n"] {
        store.sql(&["UPDATE t SET score = -score"]);
        store.project.flumen(&["run"]);
        assert_eq!(store.project.text("query.csv"), expected);
        assert_eq!(store.project.text("view.csv"), expected);
    }
    assert!(
        store
            .states()
            .iter()
            .all(|state| state.ends_with("skipped"))
    );
}

#[test]
#[ignore = "needs a server"]
fn replacing_every_row_loses_nothing_through_an_heir_or_a_partition() {
    let store = store(&[
        "CREATE TABLE parent (id int)",
        "CREATE TABLE heir (remark text) INHERITS (parent)",
        "INSERT INTO heir VALUES (1, 'theirs')",
        "CREATE TABLE whole (id int PRIMARY KEY) PARTITION BY RANGE (id)",
        "CREATE TABLE part PARTITION OF whole DEFAULT",
        "CREATE TABLE child (id int REFERENCES part ON DELETE CASCADE)",
        "INSERT INTO whole VALUES (1)",
        "INSERT INTO child VALUES (1)",
    ]);
    let project = &store.project;
    project.put("in.csv", "id\n1\n2\n");
    for (table, other) in [("parent", "rows of `heir`"), ("whole", "rows of `child`")] {
        project.flow(&["read: in.csv", &store.write(table, "")]);
        project.refuses(&["run"], 1, &[other]);
    }
}

#[test]
#[ignore = "needs a server"]
fn an_array_of_flumens_making_does_not_turn_numbers_into_text_or_back() {
    let store = TableStore::new(TableKind::Postgres);
    let project = &store.project;
    project.flow(&["read: in.jsonl", &store.write("t", "")]);
    project
        .put("in.jsonl", r#"{"zips": [10001], "tags": ["a"]}"#)
        .flumen(&["run"]);
    for (row, problem) in [
        (
            r#"{"zips": ["01234"], "tags": ["a"]}"#,
            "`zips` was created as `bigint[]`",
        ),
        (
            r#"{"zips": [10001], "tags": [9]}"#,
            "`tags` was created as `text[]`",
        ),
    ] {
        project
            .put("in.jsonl", row)
            .refuses(&["run"], 1, &[problem]);
    }
}

#[test]
#[ignore = "needs a server"]
fn a_key_that_ignores_letter_case_takes_the_new_spelling() {
    let store = store(&[
        "CREATE EXTENSION citext",
        "CREATE COLLATION loose (provider = icu, locale = '@colStrength=secondary', deterministic = false)",
        "CREATE TABLE t (name citext, town text COLLATE loose, PRIMARY KEY (name, town))",
    ]);
    let project = &store.project;
    project.flow(&["read: in.csv", &store.write("t", "key: [name, town]")]);
    for row in ["ann|york", "Ann|york", "Ann|York"] {
        project
            .put("in.csv", format!("name|town\n{row}\n"))
            .flumen(&["run"]);
        assert_eq!(store.sql(&["SELECT * FROM t"]), [row]);
    }
}

#[test]
fn a_port_tells_servers_apart_wherever_the_url_has_it() {
    let place = |url: &str| {
        let sink = Sink::from(format!("postgres://{url}#t"));
        flumen::tables::sink_place(&sink, "/".as_ref()).unwrap()
    };
    for url in [
        "db/shop?port=5433",
        ":5433/shop?host=db",
        "db:1/shop?port=5433",
    ] {
        assert_eq!(place(url), place("db:5433/shop"), "{url}");
        assert_ne!(place(url), place("db/shop"), "{url}");
    }
    assert_eq!(place("db/shop?port=5432"), place("db/shop"));
}
